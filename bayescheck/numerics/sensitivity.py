"""Power-scaling sensitivity (Kallioinen, Paananen, Bürkner and Vehtari, 2024)."""

import numpy as np

from bayescheck.common.parallel import spans, threaded
from bayescheck.numerics.psis import smooth

# The finite difference that priorsense, the paper's own package, takes by default.
POWERS = (0.99, 1.01)
# Draws in a block of work, whose arrays then fit in a processor's cache.
BLOCK = 2**17


def scaling_weights(log_density: np.ndarray) -> tuple[np.ndarray, float]:
    """One row of weights for each power, and the worse of their Pareto ks."""
    fits = [smooth((power - 1) * log_density) for power in POWERS]
    return np.stack([fit.weights for fit in fits]), max(fit.k for fit in fits)


def sensitivity(
    draws: np.ndarray, weights: np.ndarray, r_eff: float
) -> tuple[np.ndarray, np.ndarray]:
    """Sensitivities and their Monte Carlo errors, as (component, parameter).

    `draws` is (parameter, draw) and `weights` is (component, power, draw).
    """
    # Held as departures from 1, the weights lose nothing that matters to single precision.
    excess = (weights / weights.mean(axis=-1, keepdims=True) - 1).astype(np.float32)

    def work(part: slice) -> np.ndarray:
        with np.errstate(all="ignore"):
            order, widths = _sorted(draws[part])
            return np.stack([_gradient(pair, order, widths) for pair in excess], axis=1)

    parts = spans(len(draws), BLOCK // draws.shape[1])
    value, error = np.concatenate(list(threaded(work, parts)), axis=2)
    return value, error / np.sqrt(r_eff)


def _sorted(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's order, and the gap after each sorted draw as a share of the range.

    A draw's position is written into its last bits, so that one plain sort gives both.
    """
    n = draws.shape[1]
    keys = np.subtract(draws, draws[:, :1], order="C", dtype=float)
    is_sound, bits, mask = (
        np.isfinite(keys.sum(axis=1)),
        keys.view(np.int64),
        2 ** n.bit_length() - 1,
    )
    keys[~is_sound] = 0
    keys += 1e-290  # Clear of the subnormal numbers, which are slow.
    bits &= ~mask
    bits |= np.arange(n)
    keys.sort(axis=1)
    widths, extent = np.zeros(keys.shape, np.float32), keys[:, -1:] - keys[:, :1]
    scale = np.where(extent > 1e-280, 1 / extent, 0)
    np.multiply(np.diff(keys, axis=1), scale, out=widths[:, :-1], casting="same_kind")
    widths[~is_sound] = np.nan
    return bits & mask, widths


def _gradient(pair: np.ndarray, order: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The distance per unit of log2 power, and its error by the delta method."""
    n = order.shape[1]
    below = 2 * np.arange(1, n + 1, dtype=np.float32)
    above = np.maximum(2 * n - below, 2)
    value = 0 * widths[:, 0].astype(float)
    if not np.ptp(pair, axis=1).any():
        return np.stack([value, value])
    for power, excess in zip(POWERS, pair, strict=True):
        ordered = excess.take(order, mode="wrap")
        shift = np.cumsum(ordered, axis=1)
        left, gradient = _cjs(below + shift, shift, widths)
        value += np.maximum(left, _cjs(above - shift, shift, widths)[0]) / abs(np.log2(power)) / 2
    # A draw's weight moves the distribution function at every point above it.
    size = np.maximum(np.vecdot(gradient, shift), 1e-30)
    influence = np.cumsum(gradient, axis=1)
    influence -= influence.mean(axis=1, keepdims=True)
    influence *= ordered
    return np.stack([value, value * np.sqrt(np.vecdot(influence, influence) / size / size + 1 / n)])


def _cjs(both: np.ndarray, shift: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cumulative Jensen-Shannon distance between two distribution functions.

    They have the sum `both` and the difference `shift`. The divergence is a power series in the
    ratio of those, which is about 1% here. Two terms replace the logarithms, and do not cancel as
    they would. Also returns the slope of the first term by the shift, up to a factor.
    """
    total = np.maximum(np.vecdot(both, widths), 1e-30)
    relative = np.divide(shift, both, out=both)
    gradient = relative * widths
    terms = gradient * shift
    divergence = terms.sum(axis=1) + np.vecdot(terms, np.square(relative, out=relative)) / 6
    return np.sqrt(divergence / (2 * np.log(2)) / total), gradient
