"""Leave-one-out probability integral transforms, by importance weighting of replicates."""

import numpy as np

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.replicates import replicate, unpaired
from bayescheck.common.parallel import spans
from bayescheck.fit.outcomes import Outcome
from bayescheck.graph.draws import Draws, evenly_spaced, take

# The square of a smaller weight would underflow.
MIN_LOG_WEIGHT = -300
# Values handled at a time, few enough to stay in the processor's cache.
BLOCK_CELLS = 2**16


def transforms(
    fitted: FittedModel, outcome: Outcome, draws: int, seed: int, rng: np.random.Generator
) -> np.ndarray:
    """Each observation's rank among its weighted replicates, spread by `rng` to be continuous."""
    assert outcome.data is not None
    y = outcome.data.to_numpy().ravel()[outcome.positions]
    source = _stored_sums if fitted.model is None else _simulated_sums
    below, tied, total, squares = source(fitted, outcome, y, draws, seed)
    ess = total**2 / squares
    return (below / total * ess + rng.random(outcome.n) * (tied / total * ess + 1)) / (ess + 1)


def _sums(
    y: np.ndarray, log_cap: np.ndarray, log_likelihood: np.ndarray, replicates: np.ndarray
) -> np.ndarray:
    """The weight of the replicates below y, tied with it and in all; and the squared weights."""
    weights = np.exp(np.clip(-log_cap - log_likelihood, MIN_LOG_WEIGHT, 0))
    parts = (replicates < y, replicates == y, weights)
    below, tied, squares = (np.einsum("ij,ij->j", weights, part) for part in parts)
    return np.stack([below, tied, weights.sum(axis=0), squares])


def _stored_sums(
    fitted: FittedModel, outcome: Outcome, y: np.ndarray, draws: int, seed: int
) -> np.ndarray:
    log_cap, stored = fitted.summary(outcome).log_cap, replicate(fitted, outcome, draws, seed)
    if stored.rows is None:
        raise unpaired()
    sums, replicates = np.zeros((4, outcome.n)), stored.values.reshape(len(stored.rows), -1)
    for span, points, values in fitted.tiles(outcome):
        first, last = np.searchsorted(stored.rows, [span.start, span.stop])
        for part in spans(last - first, BLOCK_CELLS // values.shape[1]):
            rows = slice(first + part.start, first + part.stop)
            block = replicates[rows].take(outcome.positions[points], axis=1)
            log_likelihood = values[stored.rows[rows] - span.start]
            sums[:, points] += _sums(y[points], log_cap[points], log_likelihood, block)
    return sums


def _simulated_sums(
    fitted: FittedModel, outcome: Outcome, y: np.ndarray, draws: int, seed: int
) -> np.ndarray:
    model, log_cap = fitted.need_model("LOO-PIT"), fitted.summary(outcome).log_cap
    pointwise = model.likelihood(outcome.name).pointwise
    distribution = model.likelihood(outcome.name).conditional

    def work(block: Draws, rng: np.random.Generator) -> np.ndarray:
        arrays = pointwise(block)[0], distribution.replicate(block, rng)
        return _sums(y, log_cap, *(array.reshape(len(array), -1) for array in arrays))

    thinned = take(fitted.draws, evenly_spaced(fitted.fit.n_draws, draws))
    return sum(distribution.expressions.blocks(work, thinned, seed), np.zeros((4, outcome.n)))
