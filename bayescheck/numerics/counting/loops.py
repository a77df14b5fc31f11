"""The recurrences and sums behind the belt, which NumPy cannot vectorise."""

import math

import numba
import numpy as np

# Just over the most that the belt lets a row leave out, which is 0.75.
MAX_DROPPED = 0.8

compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


@compiled
def poisson_rows(means: np.ndarray, firsts: np.ndarray, width: int) -> np.ndarray:
    """Each mean's probabilities, from its first count on."""
    rows = np.empty((len(means), width))
    for row in range(len(means)):
        mean, first = means[row], firsts[row]
        value = math.exp((first * math.log(mean) if first else 0) - mean - math.lgamma(first + 1))
        for column in range(width):
            rows[row, column] = value
            value = value * mean / (first + column + 1) if value > 1e-200 else 0.0
    return rows


@compiled
def _on_pmf(signal: float, c: float, p: float, first: int, size: int) -> np.ndarray:
    """Of the on counts given the signal. The recurrence soon forgets its rough start."""
    pmf = np.empty(size)
    slope = (p * first + signal + c) / (first + 1)
    root = (slope + math.sqrt(max(slope**2 - 4 * signal * p / (first + 1), 0.0))) / 2
    before, now = (1e-100 / root if first else 0.0), 1e-100
    for at in range(size):
        pmf[at] = now
        n = first + at
        before, now = now, max(((p * n + signal + c) * now - signal * p * before) / (n + 1), 1e-300)
    return pmf / pmf.sum()


@compiled
def _marginal_steps(q: float, c: float, p: float, first: int, size: int) -> np.ndarray:
    """How much likelier each on count is than the one before, averaged over the signal's prior."""
    steps, share = np.full(size, q), 1 / (1 - q)
    mean = c / (1 - p)
    for n in range(max(0, min(first, int(mean - 8 * math.sqrt(mean / (1 - p))))) + 1, first + size):
        share *= (c + p * (n - 1)) / n
        step = q + (1 - q) * share
        share /= step
        if n >= first:
            steps[n - first] = step
        if share < 1e-17 and n > mean:
            break
    return steps


@compiled
def peel(
    signal: float, q: float, c: np.ndarray, p: float, firsts: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Drop on counts from the ends of each row, where the signal's posterior density is lowest.

    Returns, after each number of steps, the probability dropped and how many left the low end.
    """
    dropped = np.ones((len(c), sizes.max()))
    from_below = np.zeros(dropped.shape, np.int32)
    for row in range(len(c)):
        size = sizes[row]
        pmf = _on_pmf(signal, c[row], p, firsts[row], size)
        steps = _marginal_steps(q, c[row], p, firsts[row], size)
        low, high, total = 0, size - 1, 0.0
        log_ratio = np.log(steps[1:]).sum()
        while low < high and total < MAX_DROPPED:
            dropped[row, low + size - 1 - high], from_below[row, low + size - 1 - high] = total, low
            if math.log(pmf[high] / pmf[low]) > log_ratio:
                total += pmf[low]
                low += 1
                log_ratio -= math.log(steps[low])
            else:
                total += pmf[high]
                log_ratio -= math.log(steps[high])
                high -= 1
    return dropped, from_below


@compiled
def misses(
    low: np.ndarray,
    high: np.ndarray,
    off_pmf: np.ndarray,
    off_spans: np.ndarray,
    on_cdf: np.ndarray,
    on_firsts: np.ndarray,
    knots: np.ndarray,
    leverage: np.ndarray,
) -> np.ndarray:
    """At each background, the chance of counts outside the limits, or beyond the tables.

    Adds to `leverage`, as (background, knot), how far the rows near each knot can move it.
    """
    found, last = np.ones(len(on_firsts)), on_cdf.shape[1] - 1
    for at in range(len(found)):
        cdf, first, (start, stop), held = on_cdf[at], on_firsts[at], off_spans[at], 0.0
        for row in range(start, stop):
            below, top = min(low[row] - 1 - first, last), min(high[row] - first, last)
            inside = (cdf[top] if top >= 0 else 0.0) - (cdf[below] if below >= 0 else 0.0)
            held += off_pmf[at, row - start] * inside
            leverage[at, knots[row]] += off_pmf[at, row - start] * inside * (1 - inside)
        found[at] -= held
    return found
