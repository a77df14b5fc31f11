"""Finds posterior mass that one unit rules out, which no reweighting of the draws can reach.

Pareto k judges the ratios at the draws, so it is blind to a region that has none. Here each
leave-one-out density is integrated along lines, which run from a draw to far beyond all of them.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from bayescheck.common.parallel import plain_blas
from bayescheck.graph.draws import Draws, count, evenly_spaced, take
from bayescheck.graph.latent.blocks import Codes, factor_units
from bayescheck.graph.latent.factors import Coordinates, Factors, slices
from bayescheck.graph.latent.overlaps import Overlaps
from bayescheck.graph.model import ModelGraph

# Distances along a line: in posterior standard deviations, and in steps of a discrete variable.
DISTANCES = 2.0 ** np.arange(-5, 9)
STEPS = np.unique(np.round(2 ** np.arange(0, 10, 0.5)))
# No draw is expected this far below a line's highest log density: 4.5 sd, for a normal.
UNREACHED = 10.0
# A judgement: a line with this much unseen mass, or a wall, is followed from this many draws.
SUSPECT, STARTS = 1e-3, 24
# A judgement: a wall bounds most elements of a variable alike, so a few are tried before the rest.
FIRST_LINES, MAX_LINES = 6, 300
# A density of zero is a wall within this distance. Farther out a smooth one can underflow.
WALL_WITHIN = 16
# The exponential of anything lower is slow, and as good as zero.
LOG_TINY = -300.0
# Enough draws for a rough standard deviation.
SCALE_DRAWS = 200


class Unseen(NamedTuple):
    """For each unit, about how much too high reweighting puts its log density."""

    ruled_out: np.ndarray
    """Because of regions where the unit is impossible."""
    unreached: np.ndarray
    """Because of all the regions that it makes negligible."""


def unseen_mass(
    model: ModelGraph, draws: Draws, codes: Codes, integrated: Mapping[str, np.ndarray]
) -> Unseen:
    """Along each element's axis, except those that `integrated` marks as integrated out."""
    variables = model.variables
    factors = Factors(model, variables.free, draws)
    units = factor_units(
        factors, {name: own for name, own in codes.items() if model.likelihood(name).factorises}
    )
    found = np.zeros((2, max(int(own.max()) for own in codes.values()) + 1))
    read = {p for name in factors.likelihood for p in model.dependencies.parents(name)}
    for name in variables.free:
        moving = ~integrated.get(name, np.zeros(variables.size(name), dtype=bool))
        # A transform to fewer coordinates keeps the variable on a surface that its axes leave.
        if name in read and moving.any() and model.space.shapes[name] == variables.shapes[name]:
            lines = _Lines(factors, name, units, draws)
            with np.errstate(all="ignore"), plain_blas():
                for errors in lines.errors(moving):
                    for row, values in zip(found, errors, strict=True):
                        np.fmax.at(row, lines.overlaps.units, values)
    return Unseen(*found)


class _Lines:
    """One element of each slice moves at a time, since no factor reads two slices."""

    def __init__(self, factors: Factors, name: str, units: np.ndarray, draws: Draws) -> None:
        self._factors, self._name, size = factors, name, factors.model.variables.size(name)
        self._coordinates = Coordinates(factors.model, name)
        self._starts = take(draws, evenly_spaced(count(draws), STARTS))
        cut = slices(factors, name) if size > 1 else None
        self._n = cut.n if cut else 1
        of_element = cut.of_element if cut else np.zeros(size, dtype=int)
        self._elements = np.argsort(of_element, kind="stable").reshape(self._n, -1).T
        self.overlaps = Overlaps(cut.of_factor if cut else 0 * units, self._n, units)
        spread = draws[name][evenly_spaced(count(draws), SCALE_DRAWS)].std(axis=0).ravel()
        self._scale = np.where(spread > 0, spread, 1.0)

    def errors(self, moving: np.ndarray) -> Iterator[np.ndarray]:
        """For each set of lines, the two fields of `Unseen` for each overlap."""
        first = evenly_spaced(len(self._elements), FIRST_LINES)
        others = np.setdiff1d(evenly_spaced(len(self._elements), MAX_LINES), first)
        is_suspect = self._coordinates.is_discrete
        for tried, elements in enumerate(self._elements[np.r_[first, others]]):
            if tried == len(first) and not is_suspect:
                return
            masses, has_wall = self._masses(elements, moving[elements], 0)
            if has_wall or (masses[1] - masses[2] > np.log(SUSPECT)).any():
                is_suspect = True
                for start in range(1, count(self._starts)):
                    more = self._masses(elements, moving[elements], start)[0]
                    masses = np.logaddexp(masses, more)
                yield np.logaddexp(0, masses[:2] - masses[2])

    def _masses(
        self, elements: np.ndarray, moving: np.ndarray, start: int
    ) -> tuple[np.ndarray, bool]:
        """Log masses without each overlap (ruled out, unreached, reached), and if a wall is met."""
        origin = self._starts[self._name][start].ravel()[elements]
        offsets = self._offsets(start)
        scale = 1.0 if self._coordinates.is_discrete else self._scale[elements]
        # The last point is the mirror image, where a parameter of unknown sign has a second mode.
        points = np.vstack([origin + offsets[:, None] * scale, -origin])
        values, allowed = self._evaluate(elements, np.where(moving, points, origin), start)
        whole, rest = self.overlaps(values)
        lines, centre = self.overlaps.blocks, len(offsets) // 2
        widths = np.r_[np.gradient(offsets), 0][:, None] * allowed
        top = whole.max(axis=0)
        total = (widths * np.exp(whole - top)).sum(axis=0)
        unreached = whole < top - UNREACHED
        if not self._coordinates.is_discrete:
            widths[-1] = allowed[-1] * unreached[-1] * total / np.exp(whole[centre] - top)
        has_wall = bool(np.isinf(whole[np.r_[np.abs(offsets) < WALL_WITHIN, False]]).any())
        highest = rest.max(axis=0)
        mass = (
            np.exp(np.maximum(rest - highest, LOG_TINY)) * np.nan_to_num(widths / total)[:, lines]
        )
        parts = (np.isinf(whole), unreached, ~unreached)
        sums = np.log([(mass * part[:, lines]).sum(axis=0) for part in parts])
        return np.nan_to_num(sums + highest - top[lines], nan=-np.inf, neginf=-np.inf), has_wall

    def _offsets(self, start: int) -> np.ndarray:
        """Each start has a grid of its own, so that together they find a narrow gap."""
        stretched = DISTANCES * 2 ** (start / STARTS)
        outward = STEPS if self._coordinates.is_discrete else stretched
        return np.r_[-outward[::-1], 0, outward]

    def _evaluate(
        self, elements: np.ndarray, points: np.ndarray, start: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The factors at each point, and whether the prior allows it. Others are not visited."""
        name, model = self._name, self._factors.model
        draws = take(self._starts, np.full(len(points), start))
        values = draws[name].reshape(len(points), -1)
        origin = values[0, elements]

        def at(moved: np.ndarray) -> Draws:
            values[:, elements] = moved
            return draws | {name: values.reshape(draws[name].shape)}

        prior = model.expressions.term(name)(at(points))[0].reshape(len(points), -1)
        within = np.isfinite(self._coordinates.of(at(points)))[:, elements]
        if prior.shape == values.shape:
            allowed = within & np.isfinite(prior[:, elements])
        else:
            allowed = within & np.isfinite(prior).all(axis=1, keepdims=True)
        return self._factors(at(np.where(allowed, points, origin))), allowed
