"""Leave-one-out probability integral transforms, by importance weighting of replicates."""

import numpy as np
from scipy import special

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.recording import (
    Rounding,
    directions,
    rounding_in_model,
    rounding_in_replicates,
)
from bayescheck.checks.shared.replicates import replicate, unpaired
from bayescheck.common.parallel import spans
from bayescheck.fit.outcomes import Outcome
from bayescheck.graph.draws import Draws, evenly_spaced, take
from bayescheck.numerics.periodic import turn
from bayescheck.numerics.rounding import coarseness, sheppard_factor

# The square of a smaller weight would underflow.
MIN_LOG_WEIGHT = -300
# Values handled at a time, few enough to stay in the processor's cache.
BLOCK_CELLS = 2**16
# A judgement: so many replicates show a point mass of a few percent.
MASS_DRAWS = 200


def transforms(
    fitted: FittedModel, outcome: Outcome, draws: int, seed: int, rng: np.random.Generator
) -> np.ndarray:
    """Each observation's rank among its weighted replicates, spread by `rng` to be continuous."""
    assert outcome.data is not None
    y = outcome.data.to_numpy().ravel()[outcome.positions]
    source = _stored_sums if fitted.model is None else _simulated_sums
    (below, tied, total, squares), rounding = source(fitted, outcome, y, draws, seed)
    ess = total**2 / squares
    pit = (below / total * ess + rng.random(outcome.n) * (tied / total * ess + 1)) / (ess + 1)
    if rounding is None:
        return pit
    z = special.ndtri(pit)
    return special.ndtr(z * sheppard_factor(z, coarseness((tied / total)[rounding.is_rounded])))


def _sums(
    y: np.ndarray,
    log_cap: np.ndarray,
    log_likelihood: np.ndarray,
    replicates: np.ndarray,
    half: np.ndarray | float,
) -> np.ndarray:
    """The weight of the replicates below y, within `half` of it and in all; and its squares."""
    weights = np.exp(np.clip(-log_cap - log_likelihood, MIN_LOG_WEIGHT, 0))
    parts = (replicates < y - half, np.abs(replicates - y) <= half, weights)
    below, tied, squares = (np.einsum("ij,ij->j", weights, part) for part in parts)
    return np.stack([below, tied, weights.sum(axis=0), squares])


def _stored_sums(
    fitted: FittedModel, outcome: Outcome, y: np.ndarray, draws: int, seed: int
) -> tuple[np.ndarray, Rounding | None]:
    log_cap, stored = fitted.summary(outcome).log_cap, replicate(fitted, outcome, draws, seed)
    if stored.rows is None:
        raise unpaired()
    sums, replicates = np.zeros((4, outcome.n)), stored.values.reshape(len(stored.rows), -1)
    rounding = rounding_in_replicates(y, replicates[:MASS_DRAWS, outcome.positions])
    half = rounding.half if rounding else np.zeros(outcome.n)
    for span, points, values in fitted.tiles(outcome):
        first, last = np.searchsorted(stored.rows, [span.start, span.stop])
        for part in spans(last - first, BLOCK_CELLS // values.shape[1]):
            rows = slice(first + part.start, first + part.stop)
            block = replicates[rows].take(outcome.positions[points], axis=1)
            log_likelihood = values[stored.rows[rows] - span.start]
            sums[:, points] += _sums(
                y[points], log_cap[points], log_likelihood, block, half[points]
            )
    return sums, rounding


def _simulated_sums(
    fitted: FittedModel, outcome: Outcome, y: np.ndarray, draws: int, seed: int
) -> tuple[np.ndarray, Rounding | None]:
    model, log_cap = fitted.need_model("LOO-PIT"), fitted.summary(outcome).log_cap
    pointwise = model.likelihood(outcome.name).pointwise
    distribution = model.likelihood(outcome.name).conditional
    rounding = rounding_in_model(distribution, fitted.draws)
    half = rounding.half if rounding else 0.0

    def work(block: Draws, rng: np.random.Generator) -> np.ndarray:
        arrays = pointwise(block)[0], distribution.replicate(block, rng)
        log_likelihood, replicates = (array.reshape(len(array), -1) for array in arrays)
        if (mean := directions(distribution, block)) is None:
            return _sums(y, log_cap, log_likelihood, replicates, half)
        # Angles are ranked by how far they turn from the mean direction, whatever the origin.
        mean = mean.reshape(replicates.shape)
        return _sums(turn(y - mean), log_cap, log_likelihood, turn(replicates - mean), half)

    thinned = take(fitted.draws, evenly_spaced(fitted.fit.n_draws, draws))
    blocks = distribution.expressions.blocks(work, thinned, seed)
    return sum(blocks, np.zeros((4, outcome.n))), rounding
