"""Power-scaling sensitivity (Kallioinen, Paananen, Bürkner and Vehtari, 2024)."""

import numpy as np

from bayescheck.common.parallel import spans, threaded
from bayescheck.numerics.psis import smooth

POWERS = (0.99, 1.01)
BATCHES = 6


def scaling_weights(log_density: np.ndarray) -> tuple[np.ndarray, float]:
    """One row of weights for each power, and the worse of their Pareto ks."""
    fits = [smooth((power - 1) * log_density) for power in POWERS]
    return np.stack([fit.weights for fit in fits]), max(fit.k for fit in fits)


def sensitivity(draws: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sensitivities and their Monte Carlo errors, as (component, parameter).

    `draws` is (parameter, draw) and `weights` is (component, power, draw). The error comes from
    the spread between consecutive batches of draws.
    """
    batches = spans(draws.shape[1], draws.shape[1] // BATCHES)[:BATCHES]

    def work(part: slice) -> np.ndarray:
        block = np.ascontiguousarray(draws[part], dtype=float)
        spread = np.std([_gradient(block[:, at], weights[..., at]) for at in batches], 0, ddof=1)
        return np.stack([_gradient(block, weights), spread / np.sqrt(BATCHES)])

    parts = spans(len(draws), 2**16 // draws.shape[1])
    value, error = np.concatenate(list(threaded(work, parts)), axis=2)
    return value, error


def _gradient(draws: np.ndarray, weights: np.ndarray) -> np.ndarray:
    n = draws.shape[1]
    order = np.argsort(draws, axis=1)[:, :-1]
    widths = np.diff(np.sort(draws, axis=1), axis=1)
    widths /= np.maximum(widths.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    below = np.arange(1, n) / n
    result = np.zeros((len(weights), len(draws)))
    for component, pair in enumerate(weights):
        for power, weight in zip(POWERS, pair, strict=True):
            if np.ptp(weight) > 0:
                shift = np.cumsum((weight / weight.sum() - 1 / n)[order], axis=1)
                distance = np.maximum(_cjs(below, shift, widths), _cjs(1 - below, -shift, widths))
                result[component] += distance / abs(np.log2(power)) / len(POWERS)
    return result


def _cjs(cdf: np.ndarray, shift: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The cumulative Jensen-Shannon distance between `cdf` and `cdf + shift`.

    The divergence at each point is a power series in the relative shift, which is about 1% at
    these powers. Two terms replace the logarithms, and do not cancel as they would.
    """
    both = 2 * cdf + shift
    relative = np.square(shift / both)
    both *= widths
    first = np.vecdot(both, relative)
    relative *= relative
    divergence = (first + np.vecdot(both, relative) / 6) / (2 * np.log(2))
    return np.sqrt(divergence / np.maximum(both.sum(axis=1), np.finfo(float).tiny))
