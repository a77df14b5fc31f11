"""How an outcome's values were recorded: exactly, to a grid, or as angles."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import stats

from bayescheck.graph.draws import Draws, take
from bayescheck.numerics.periodic import turn
from bayescheck.numerics.rounding import grid_step

if TYPE_CHECKING:
    from bayescheck.graph.distribution import Distribution

# A jump in a distribution function above this is a point mass, and no error of arithmetic.
MIN_ATOM = 1e-8


@dataclass(frozen=True, eq=False)
class Rounding:
    """The grid of a continuous outcome. Arrays have one element for each of its values."""

    step: float
    half: np.ndarray
    """How far the true value may be from the recorded one."""
    is_rounded: np.ndarray
    """False at a point mass of the model, such as a censoring bound."""

    def narrowed(self, replicates: np.ndarray, means: np.ndarray, factor: float) -> np.ndarray:
        """Unbounded replicates without the rounding error that their fitted scale includes.

        Counting those that round to a value would otherwise add that error a second time.
        """
        return means + (replicates - means) / factor if self.is_rounded.all() else replicates


def rounding_in_model(distribution: "Distribution", draws: Draws) -> Rounding | None:
    """The grid that the observed values of a continuous distribution lie on, if any."""
    first = take(draws, slice(1))
    y = distribution.values(first).ravel()
    if distribution.is_discrete or len(np.unique(y.astype(np.float32))) == len(y):
        return None
    at_atom = is_exact = np.zeros(len(y), dtype=bool)
    if distribution.is_censored:
        low, high = (bound.ravel() for bound in distribution.bounds(first))
        at_atom = (y <= low) | (y >= high)
        # A bound that only censored rows have is their own time, and not a limit of the scale.
        is_exact = (y <= low) & np.isinf(low).any() | (y >= high) & np.isinf(high).any()
    elif not distribution.is_normal and distribution.has_cdf:
        with np.errstate(all="ignore"):
            at_atom = distribution.pmf(first, distribution.values(first)).ravel() > MIN_ATOM
    step = grid_step(y[~at_atom])
    return Rounding(step, np.where(is_exact, 0, step / 2), ~at_atom) if step else None


def rounding_in_replicates(y: np.ndarray, replicates: np.ndarray) -> Rounding | None:
    """The same from replicates, as (draw, value), which repeat a value only at a point mass."""
    if len(np.unique(y.astype(np.float32))) == len(y) or np.all(replicates % 1 == 0):
        return None
    at_atom = (replicates == y).sum(axis=0) > 1
    step = grid_step(y[~at_atom])
    return Rounding(step, np.where(at_atom, 0, step / 2), ~at_atom) if step else None


def directions(distribution: "Distribution", draws: Draws) -> np.ndarray | None:
    """The mean direction of each value at each draw, if the values are angles."""
    from bayescheck.graph.outcomes.circular import direction_and_concentration, is_circular

    is_angle = is_circular(distribution.rv)
    return direction_and_concentration(distribution, draws)[0] if is_angle else None


def interval_cdf(
    distribution: "Distribution", draws: Draws, at: np.ndarray, half: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray] | None:
    """The probabilities below the interval around `at`, and up to its end; None with no formula.

    Angles are counted from the point opposite their mean direction, whatever the origin.
    """
    from bayescheck.graph.outcomes.circular import direction_and_concentration, is_circular

    if is_circular(distribution.rv):
        direction, concentration = direction_and_concentration(distribution, draws)
        offset = turn(at - direction)
        if half is None:
            upto = stats.vonmises.cdf(offset, concentration)
            return upto, upto
        below, upto = (stats.vonmises.cdf(offset + h, concentration) for h in (-half, half))
        return below, upto
    if not distribution.has_cdf:
        return None
    if half is None:
        return distribution.cdf(draws, at)
    below, upto = distribution.cdf(draws, at - half)[0], distribution.cdf(draws, at + half)[1]
    # One end may be outside the support, where some formulas are undefined.
    return (
        np.where(np.isnan(below) & ~np.isnan(upto), 0, below),
        np.where(np.isnan(upto) & ~np.isnan(below), 1, upto),
    )
