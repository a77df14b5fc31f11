"""Everything that LOO and WAIC need from a log-likelihood matrix, in one streaming pass.

The matrix arrives in tiles of any shape and order. Each observation keeps running sums and its
largest importance ratios, so memory does not grow with the number of draws.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from bayescheck.common.parallel import spans, threaded
from bayescheck.numerics.psis import smooth_tails, tail_length

Tile = tuple[slice, slice, np.ndarray]
"""Draws, observations and their values."""

CACHE_CELLS = 2**17
MOST_TAIL_CELLS = 2 * 10**8


@dataclass(frozen=True)
class Pointwise:
    """One value for each observation, except `total`, which has one for each draw."""

    elpd: np.ndarray
    mcse: np.ndarray
    k: np.ndarray
    log_cap: np.ndarray
    """The largest smoothed log ratio."""
    lppd: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    invalid: np.ndarray
    """How many draws were NaN or infinite. The other fields mean nothing where this is not 0."""
    total: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Pointwise"]) -> "Pointwise":
        arrays = {f.name: [getattr(part, f.name) for part in parts] for f in fields(cls)}
        total = np.sum(arrays.pop("total"), axis=0)
        return cls(total=total, **{name: np.concatenate(each) for name, each in arrays.items()})


def summarise(tiles: Iterable[Tile], n_draws: int, n_points: int, r_eff: float) -> Pointwise:
    sums = _Sums(n_draws, n_points, r_eff)
    total = np.zeros(n_draws)
    for draws, points, values in tiles:
        total[draws] += sums.add(points.start, values)
    elpd, mcse, k, log_cap = np.hstack(list(threaded(sums.loo, spans(n_points, 128))))
    return Pointwise(
        elpd=elpd,
        mcse=mcse / np.sqrt(r_eff),
        k=k,
        log_cap=log_cap,
        lppd=sums.peak + np.log(sums.density / n_draws),
        mean=sums.mean,
        variance=sums.squares / max(1, n_draws - 1),
        invalid=sums.invalid,
        total=total,
    )


def unit_sums(
    sources: Iterable[tuple[Iterable[Tile], np.ndarray]], wanted: np.ndarray, n_draws: int
) -> np.ndarray:
    """Sums over the observations of each wanted unit, as (draw, unit).

    Each source is a matrix and the unit of each of its observations. `wanted` is ascending.
    """
    found = np.zeros((n_draws, len(wanted)))
    for tiles, units in sources:
        for draws, points, values in tiles:
            inside = np.flatnonzero(np.isin(units[points], wanted))
            inside = inside[np.argsort(units[points][inside], kind="stable")]
            present, starts = np.unique(units[points][inside], return_index=True)
            if len(inside):
                sums = np.add.reduceat(values[:, inside], starts, axis=1, dtype=float)
                found[draws, np.searchsorted(wanted, present)] += sums
    return found


class _Sums:
    def __init__(self, n_draws: int, n_points: int, r_eff: float) -> None:
        # Autocorrelation lengthens the tail, but only as far as memory allows.
        affordable = max(tail_length(n_draws), MOST_TAIL_CELLS // n_points)
        self.kept = min(tail_length(n_draws, r_eff), affordable) + 1
        self.n_draws = n_draws
        self.lowest = np.empty((n_points, self.kept))
        self.seen = np.zeros(n_points, dtype=int)
        self.invalid = np.zeros(n_points, dtype=int)
        self.mean, self.squares, self.density, self.body, self.body2 = np.zeros((5, n_points))
        self.peak = np.full(n_points, -np.inf)
        self.cutoff = np.full(n_points, np.inf)

    def add(self, first: int, values: np.ndarray) -> np.ndarray:
        """Take in one tile and return its sum for each draw."""

        def work(part: slice) -> np.ndarray:
            with np.errstate(all="ignore"):
                return self._add(slice(first + part.start, first + part.stop), values[:, part])

        parts = spans(values.shape[1], max(16, CACHE_CELLS // (len(values) + self.kept)))
        return sum(threaded(work, parts), np.zeros(len(values)))

    def _add(self, at: slice, values: np.ndarray) -> np.ndarray:
        held = min(self.seen[at.start], self.kept)
        merged = np.empty((values.shape[1], held + len(values)))
        merged[:, :held] = self.lowest[at, :held]
        fresh = merged[:, held:]
        fresh[:] = values.T
        total = fresh.sum(axis=0)
        if not np.isfinite(total).all():
            bad = ~np.isfinite(fresh)
            self.invalid[at] += bad.sum(axis=1)
            fresh[bad] = 0
        self._add_moments(at, fresh)
        self._add_ratios(at, merged)
        self.seen[at] += len(values)
        return total

    def _add_moments(self, at: slice, fresh: np.ndarray) -> None:
        before, added = self.seen[at.start], fresh.shape[1]
        mean = fresh.mean(axis=1)
        work = fresh - mean[:, None]
        step = mean - self.mean[at]
        self.squares[at] += np.vecdot(work, work) + step**2 * before * added / (before + added)
        self.mean[at] += step * added / (before + added)
        peak = np.maximum(self.peak[at], fresh.max(axis=1))
        np.exp(np.subtract(fresh, peak[:, None], out=work), out=work)
        self.density[at] = self.density[at] * np.exp(self.peak[at] - peak) + work.sum(axis=1)
        self.peak[at] = peak

    def _add_ratios(self, at: slice, merged: np.ndarray) -> None:
        """Keep the lowest log-likelihoods; sum the others' ratios relative to the cutoff's."""
        if merged.shape[1] >= self.kept:
            merged.partition(self.kept - 1, axis=1)
            cutoff = merged[:, self.kept - 1].copy()
            ratios = np.subtract(cutoff[:, None], merged[:, self.kept :])
            np.exp(ratios, out=ratios)
            rescale = np.exp(cutoff - self.cutoff[at])
            self.body[at] = self.body[at] * rescale + ratios.sum(axis=1)
            self.body2[at] = self.body2[at] * rescale**2 + np.vecdot(ratios, ratios)
            self.cutoff[at] = cutoff
        self.lowest[at, : merged.shape[1]] = merged[:, : self.kept]

    def loo(self, at: slice) -> np.ndarray:
        tails = np.sort(-self.lowest[at], axis=1)
        body, body2 = self.body[at] + 1, self.body2[at] + 1
        smoothed, k = smooth_tails(tails, body)
        top = smoothed.max(axis=1, initial=0.0)
        shrink = np.exp(-top)
        weights = np.exp(smoothed - top[:, None])
        mass = body * shrink + weights.sum(axis=1)
        # Weight times likelihood is 1 for every draw that was not smoothed.
        plain = self.n_draws - self.kept + 1
        with np.errstate(all="ignore"):
            products = np.exp(smoothed - (tails[:, 1:] - tails[:, :1]))
            product = plain + products.sum(axis=1)
            error = ((products / product[:, None] - weights / mass[:, None]) ** 2).sum(axis=1)
            scale = shrink / mass
            error += plain / product**2 - 2 * body * scale / product + body2 * scale**2
            elpd = np.log(product / mass) - top - tails[:, 0]
        return np.stack([elpd, np.sqrt(np.maximum(error, 0)), k, top + tails[:, 0]])
