"""Quantile residuals: standard normal and independent under a correct model, of any family."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from bayescheck.common.errors import InputError, Unavailable
from bayescheck.common.parallel import spans, threaded
from bayescheck.engine.case import SEED, Case
from bayescheck.engine.points import Point, gathered, spread, take
from bayescheck.fit.outcomes import Outcome
from bayescheck.numerics.discrepancy import pooled_scores

if TYPE_CHECKING:
    from bayescheck.engine.response import Response

CELLS = 3 * 10**5
NESTED = 24
FARTHEST = 8.0


@dataclass(frozen=True, eq=False)
class Residuals:
    """Arrays are (draw, observation), over the observations that are not missing.

    With `pooled`, the residuals are taken against the whole predictive distribution: the first
    row is the data's and the others are its replicates'. Otherwise each row is the data's
    residuals given one posterior draw.
    """

    y: np.ndarray
    positions: np.ndarray
    z: np.ndarray
    replicates: np.ndarray
    pooled: bool = False
    fitted: np.ndarray | None = None
    zero_chances: np.ndarray | None = None
    is_censored: bool = False
    flattered: bool = False
    """Whether so many parameters were fitted that pooled residuals look too good."""

    @property
    def typical(self) -> np.ndarray:
        """One residual for each observation."""
        return self.z[0] if self.pooled else self.z.mean(axis=0)


def residuals(case: Case, outcome: Outcome, seed: Any) -> Residuals:
    assert outcome.data is not None
    y = outcome.data.to_numpy().ravel().astype(float)
    response = case.model.response(outcome.name) if case.model else None
    if response is None or (response.event_ndim and response.family != "MvNormalRV"):
        return _pooled(case, outcome, y, seed)
    point = some_draws(case, len(y))
    has_zeros = not response.is_censored and y.min() >= 0 and response.has_cdf
    has_zeros = has_zeros and (response.program.is_discrete(outcome.name) or bool((y == 0).any()))

    def work(some: Point, rng: np.random.Generator) -> list[np.ndarray]:
        found = [
            scores(response, some, rng),
            response.replicate(some, rng),
            response.centre(some, rng),
        ]
        if has_zeros:
            found.append(response.chance(some, np.zeros(1)))
        return [array.reshape(len(array), -1) for array in found]

    z, replicates, fitted, *zeros = gathered(response.program.blocks(work, point, seed))
    _check_finite(z, outcome.name)
    return Residuals(
        y,
        np.arange(len(y)),
        z,
        replicates,
        False,
        fitted,
        next(iter(zeros), None),
        response.is_censored,
    )


def some_draws(case: Case, size: int) -> Point:
    if case.fit.n_draws < 20:
        raise Unavailable(
            f"{case.fit.n_draws} draws are too few for predictive checks.", "Sample at least 1,000."
        )
    least = 50 if size <= 10**5 else 20
    return take(case.point, spread(case.fit.n_draws, int(np.clip(CELLS // size, least, 1000))))


def scores(response: "Response", point: Point, rng: np.random.Generator) -> np.ndarray:
    """Residuals of the variable's values at each draw. Ties are spread at random."""
    z = response.standardised(point)
    if z is not None:
        return np.clip(z, -FARTHEST, FARTHEST)
    values = response.values(point)
    if response.has_cdf:
        below, upto = response.cdf(point, values)
    else:
        # The value's rank among a few replicates is exactly uniform, if coarse.
        below, upto = np.zeros(values.shape), np.ones(values.shape)
        for _ in range(NESTED):
            replicate = response.replicate(point, rng)
            below += replicate < values
            upto += replicate <= values
        below, upto = below / (NESTED + 1), upto / (NESTED + 1)
    uniform = upto if below is upto else below + rng.random(values.shape) * (upto - below)
    return np.clip(special.ndtri(np.clip(uniform, 0, 1)), -FARTHEST, FARTHEST)


def prior_scores(case: Case, name: str, seed: Any = SEED) -> np.ndarray | None:
    """A free variable's residuals under its own distribution, as (draw, element), if it has any."""
    model = case.model
    if model is None or name not in model.free or not model.is_plain(name):
        return None
    response, size = model.response(name), model.size(name)
    if response.family in ("FlatRV", "HalfFlatRV") or not (
        response.family in ("NormalRV", "MvNormalRV") or response.has_cdf
    ):
        return None
    blocks = model.blocks(partial(scores, response), some_draws(case, size), seed)
    z = np.concatenate(list(blocks)).reshape(-1, size)
    _check_finite(z, name)
    return z


def _pooled(case: Case, outcome: Outcome, y: np.ndarray, seed: Any) -> Residuals:
    positions = np.flatnonzero(~np.isnan(y))
    values = case.replicates(outcome, int(np.clip(12 * CELLS // len(y), 100, 1000)), seed).values
    if len(values) < 50 or not len(positions):
        raise Unavailable(
            f"{len(values)} replicates of {len(positions)} values are too few to "
            f"check {outcome.name}.",
            "Keep at least 500 replicates.",
        )
    stacked = np.vstack([y, values.reshape(len(values), -1)])[:, positions]
    _check_finite(stacked, outcome.name)
    parts = spans(len(positions), 2**17 // len(stacked))
    z = np.hstack(list(threaded(lambda part: pooled_scores(stacked[:, part]), parts)))
    sizes = (array.size // case.fit.n_draws for array in case.fit.posterior.values())
    fitted = case.model.space.size if case.model else sum(sizes) or np.inf
    flattered = bool(fitted > np.sqrt(len(positions) / 8))
    return Residuals(y[positions], positions, z, stacked[1:], pooled=True, flattered=flattered)


def _check_finite(values: np.ndarray, name: str) -> None:
    if bad := np.count_nonzero(~np.isfinite(values)):
        raise InputError(
            f"{bad:,} of the predictions for {name} are NaN or infinite. "
            "Check the draws and the data."
        )
