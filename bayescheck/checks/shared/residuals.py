"""Quantile residuals: standard normal and independent under a correct model, of any family."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.recording import (
    Rounding,
    directions,
    interval_cdf,
    rounding_in_model,
    rounding_in_replicates,
)
from bayescheck.checks.shared.replicates import replicate
from bayescheck.common.errors import InputError, Unavailable
from bayescheck.common.parallel import spans, threaded
from bayescheck.fit.outcomes import Outcome
from bayescheck.graph.draws import Draws, count, evenly_spaced, gathered, take
from bayescheck.numerics.discrepancy import pooled_scores
from bayescheck.numerics.periodic import around_mean
from bayescheck.numerics.rounding import coarseness, sheppard_factor

if TYPE_CHECKING:
    from bayescheck.graph.distribution import Distribution
    from bayescheck.graph.likelihood.restated import Restated

# A judgement of speed: about this many residuals are computed, over draws and observations.
CELLS = 3 * 10**5
# Pooled residuals are ranks among replicates, so they need this many times more.
POOLED_CELLS = 12 * CELLS
# Judgements: a mean over draws needs MIN_DRAWS, is steady at FEW_DRAWS, and gains nothing past
# MAX_DRAWS. A variable of over HUGE values gets the fewest.
MIN_DRAWS, FEW_DRAWS, MAX_DRAWS, HUGE = 20, 50, 1000, 10**5
# Judgements: the fewest replicates that a rank can be taken among, and the fewest asked for.
MIN_REPLICATES, FEW_REPLICATES = 50, 100
# A judgement: replicates at each draw that stand in for a missing CDF, in steps of 1 / 25.
NESTED = 24
# The normal CDF rounds to 1 just beyond this.
MAX_RESIDUAL = 8.0
# Fitting p parameters to n values lowers the dispersion z-score by p / sqrt(2 n). This is a
# judgement of how much can be ignored.
MAX_OVERFIT_Z = 0.25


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
    zero_probabilities: np.ndarray | None = None
    is_censored: bool = False
    grid: float = 0.0
    """The step that a continuous outcome was recorded to, or 0."""
    coarseness: float = 0.0
    """That step in standard deviations of the fitted noise, or 0 if it is not known."""
    overparameterised: bool = False
    """Whether so many parameters were fitted that pooled residuals look too good."""
    labels: dict[int, str] = field(default_factory=dict)
    """By position, the labels of rows that are not among the outcome's own values."""

    @property
    def typical(self) -> np.ndarray:
        """One residual for each observation."""
        return self.z[0] if self.pooled else self.z.mean(axis=0)


def residuals(fitted: FittedModel, outcome: Outcome, seed: int) -> Residuals:
    """Randomised quantile residuals (Dunn and Smyth, 1996), given each draw where possible."""
    assert outcome.data is not None
    y = outcome.data.to_numpy().ravel().astype(float)
    if fitted.model is None:
        return _pooled(fitted, outcome, y, seed)
    rows = fitted.restated(outcome.name)
    distribution = rows.distribution if rows else fitted.model.likelihood(outcome.name).conditional
    if distribution.event_ndim and not distribution.is_normal:
        return _pooled(fitted, outcome, y, seed)
    if rows is None:
        return _given_draws(fitted, distribution, y, seed)
    return _placed(_given_draws(fitted, distribution, rows.values.astype(float), seed), rows)


def _placed(found: Residuals, rows: "Restated") -> Residuals:
    """The residuals of restated rows, in the order to test them in."""
    order, first = rows.order, len(rows.positions) - len(rows.borrowed)
    names = ("y", "z", "replicates", "fitted", "zero_probabilities")
    arrays = {n: a[..., order] for n in names if (a := getattr(found, n)) is not None}
    labels = {at: f"{name}[{i}]" for at, (name, i) in enumerate(rows.borrowed, first)}
    # `is_censored` speaks of the model's own variable, whose bounds the plots read.
    return replace(
        found, positions=rows.positions[order], labels=labels, is_censored=False, **arrays
    )


def _given_draws(
    fitted: FittedModel, distribution: "Distribution", y: np.ndarray, seed: int
) -> Residuals:
    draws = some_draws(fitted, len(y))
    has_zeros = not distribution.is_censored and y.min() >= 0 and distribution.has_cdf
    has_zeros = has_zeros and (distribution.is_discrete or bool((y == 0).any()))

    rounding = rounding_in_model(distribution, draws)
    # The residuals of a normal vector mix its values, so they have no intervals of their own.
    is_spread = rounding is not None and not distribution.event_ndim
    half = rounding.half.reshape(distribution.shape) if rounding and is_spread else None

    def work(block: Draws, rng: np.random.Generator) -> list[np.ndarray]:
        z, widths = _scores(distribution, block, rng, half)
        replicates, means = distribution.replicate(block, rng), directions(distribution, block)
        found = [z, widths, replicates, distribution.mean(block, rng) if means is None else means]
        if has_zeros:
            found.append(_zero_probabilities(distribution, block, half))
        return [array.reshape(len(array), -1) for array in found]

    blocks = distribution.expressions.blocks(work, draws, seed)
    z, widths, replicates, means, *zeros = gathered(blocks)
    _check_finite(z, distribution.name)
    if is_angle := directions(distribution, take(draws, slice(1))) is not None:
        means = around_mean(means.ravel()).reshape(means.shape)
    width = coarseness(widths[:, rounding.is_rounded]) if rounding and is_spread else 0.0
    if rounding and width:
        factor = sheppard_factor(z, width)
        z = np.clip(z * factor, -MAX_RESIDUAL, MAX_RESIDUAL)
        if not is_angle and (distribution.is_normal or replicates.min() < 0):
            replicates = rounding.narrowed(replicates, means, factor)
    return Residuals(
        y,
        np.arange(len(y)),
        z,
        replicates,
        fitted=means,
        zero_probabilities=next(iter(zeros), None),
        is_censored=distribution.is_censored,
        grid=rounding.step if rounding else 0.0,
        coarseness=width,
    )


def _zero_probabilities(
    distribution: "Distribution", draws: Draws, half: np.ndarray | None
) -> np.ndarray:
    """The probability that each value is recorded as zero."""
    if half is None:
        return distribution.pmf(draws, np.zeros(1))
    interval = interval_cdf(distribution, draws, np.zeros(1), half)
    assert interval is not None
    return interval[1] - interval[0]


def some_draws(fitted: FittedModel, size: int) -> Draws:
    """Evenly spaced draws: the fewer, the larger the variable's `size`."""
    if fitted.fit.n_draws < MIN_DRAWS:
        raise Unavailable(
            f"{fitted.fit.n_draws} draws are too few for predictive checks.",
            "Sample at least 1,000.",
        )
    fewest = FEW_DRAWS if size <= HUGE else MIN_DRAWS
    return take(
        fitted.draws,
        evenly_spaced(fitted.fit.n_draws, int(np.clip(CELLS // size, fewest, MAX_DRAWS))),
    )


def scores(distribution: "Distribution", draws: Draws, rng: np.random.Generator) -> np.ndarray:
    """Residuals of the variable's values at each draw. Ties are spread at random."""
    return _scores(distribution, draws, rng, None)[0]


def _scores(
    distribution: "Distribution", draws: Draws, rng: np.random.Generator, half: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Residuals spread over `half` on each side of the values, and those intervals' probability."""
    unrounded = np.empty((count(draws), 0))
    if half is None and (z := distribution.standardised(draws)) is not None:
        return np.clip(z, -MAX_RESIDUAL, MAX_RESIDUAL), unrounded
    values = distribution.values(draws)
    interval = interval_cdf(distribution, draws, values, half)
    below, upto = interval or _ranks(distribution, draws, rng, 0.0 if half is None else half)
    uniform = upto if below is upto else below + rng.random(values.shape) * (upto - below)
    z = np.clip(special.ndtri(np.clip(uniform, 0, 1)), -MAX_RESIDUAL, MAX_RESIDUAL)
    if half is None:
        return z, unrounded
    # A rank's interval includes the value's own place among the replicates.
    return z, upto - below if interval else ((upto - below) * (NESTED + 1) - 1) / NESTED


def _ranks(
    distribution: "Distribution", draws: Draws, rng: np.random.Generator, half: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """The value's rank among a few replicates is exactly uniform, if coarse."""
    values = distribution.values(draws)
    below, upto = np.zeros(values.shape), np.ones(values.shape)
    for _ in range(NESTED):
        replicated = distribution.replicate(draws, rng)
        below += replicated < values - half
        upto += replicated <= values + half
    return below / (NESTED + 1), upto / (NESTED + 1)


def prior_scores(fitted: FittedModel, name: str, seed: int = SEED) -> np.ndarray | None:
    """A free variable's residuals under its own distribution, as (draw, element), if it has any."""
    model = fitted.model
    if model is None or name not in model.variables.free or not model.roles.has_plain_prior(name):
        return None
    distribution, size = model.distribution(name), model.variables.size(name)
    if distribution.is_flat or not (distribution.is_normal or distribution.has_cdf):
        return None
    blocks = model.expressions.blocks(partial(scores, distribution), some_draws(fitted, size), seed)
    z = np.concatenate(list(blocks)).reshape(-1, size)
    _check_finite(z, name)
    return z


def _pooled(fitted: FittedModel, outcome: Outcome, y: np.ndarray, seed: int) -> Residuals:
    positions = np.flatnonzero(~np.isnan(y))
    n_draws = int(np.clip(POOLED_CELLS // len(y), FEW_REPLICATES, MAX_DRAWS))
    values = replicate(fitted, outcome, n_draws, seed).values
    if len(values) < MIN_REPLICATES or not len(positions):
        raise Unavailable(
            f"{len(values)} replicates of {len(positions)} values are too few to "
            f"check {outcome.name}.",
            "Keep at least 500 replicates.",
        )
    stacked = np.vstack([y, values.reshape(len(values), -1)])[:, positions]
    _check_finite(stacked, outcome.name)
    rounding = rounding_in_replicates(stacked[0], stacked[1:])
    stacked[0], width = _unrounded(stacked[0], stacked[1:], rounding)
    parts = spans(len(positions), 2**17 // len(stacked))
    z = np.hstack(list(threaded(lambda part: pooled_scores(stacked[:, part]), parts)))
    if rounding:
        factor = sheppard_factor(z[0], width)
        z[0] *= factor
        if stacked[1:].min() < 0:
            stacked[1:] = rounding.narrowed(stacked[1:], stacked[1:].mean(axis=0), factor)
    sizes = (array.size // fitted.fit.n_draws for array in fitted.fit.posterior.values())
    n_parameters = fitted.model.space.size if fitted.model else sum(sizes) or np.inf
    overparameterised = bool(n_parameters > MAX_OVERFIT_Z * np.sqrt(2 * len(positions)))
    return Residuals(
        y[positions],
        positions,
        z,
        stacked[1:],
        pooled=True,
        overparameterised=overparameterised,
        grid=rounding.step if rounding else 0.0,
        coarseness=width,
    )


def _unrounded(
    y: np.ndarray, replicates: np.ndarray, rounding: Rounding | None
) -> tuple[np.ndarray, float]:
    """Each value swapped for a replicate that rounds to it, if any; and the grid's coarseness."""
    if rounding is None:
        return y, 0.0
    inside = np.abs(replicates - y) <= rounding.half
    first = replicates[inside.argmax(axis=0), np.arange(len(y))]
    return np.where(inside.any(axis=0), first, y), coarseness(inside[:, rounding.is_rounded])


def _check_finite(values: np.ndarray, name: str) -> None:
    if bad := np.count_nonzero(~np.isfinite(values)):
        raise InputError(
            f"{bad:,} of the predictions for {name} are NaN or infinite. "
            "Check the draws and the data."
        )
