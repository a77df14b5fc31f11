"""Credible intervals from sorted draws, laid out as (draw, quantity)."""

import numpy as np

KINDS = ("eti", "hdi", "upper", "lower")
# The grid on which the lowest covering HDI is sought: finer at the levels that people report.
HDI_LEVELS = np.r_[np.arange(2, 80, 2), np.arange(80, 100), 99.5] / 100
# A judgement: an HDI that ends within this many draws of the extreme is taken to reach a bound.
EDGE = 10


def interval(ordered: np.ndarray, level: float, kind: str) -> np.ndarray:
    """The two ends. These quantiles hold a further draw with exactly the stated chance."""
    if kind == "hdi":
        return _shortest(ordered, level)
    below = {"eti": (1 - level) / 2, "upper": 0.0, "lower": 1 - level}[kind]
    ends = np.quantile(ordered, [below, min(1.0, below + level)], axis=0, method="weibull")
    if kind != "eti":
        ends[int(kind == "lower")] = np.inf if kind == "lower" else -np.inf
    return ends


def _shortest(ordered: np.ndarray, level: float) -> np.ndarray:
    n, columns = len(ordered), np.arange(ordered.shape[1])
    span = min(n - 1, int(np.ceil(level * (n + 1))))
    first = np.argmin(ordered[span:] - ordered[:-span], axis=0)
    low, high = ordered[first, columns], ordered[first + span, columns]
    # Where the density is highest at a bound, the interval reaches it, though no draw does.
    resolved = n - span > 4 * EDGE
    low = np.where(resolved & (first < EDGE), 2 * ordered[0] - ordered[EDGE], low)
    high = np.where(
        resolved & (first + span >= n - EDGE), 2 * ordered[-1] - ordered[-EDGE - 1], high
    )
    return np.stack([low, high])


def least_level(ordered: np.ndarray, truth: np.ndarray, kind: str) -> np.ndarray:
    """The lowest level whose interval holds the truth, or 1 if the draws resolve none."""
    if kind == "hdi":
        least = np.ones(len(truth))
        for level in HDI_LEVELS[::-1]:
            low, high = _shortest(ordered, level)
            least[(low <= truth) & (truth <= high)] = level
        return least
    n = len(ordered)
    below, above = ((sign * ordered < sign * truth).sum(axis=0) for sign in (1, -1))
    below, above = (np.where(side == n, 1.0, (side + 0.5) / (n + 1)) for side in (below, above))
    both = np.maximum(2 * np.maximum(below, above) - 1, 0)
    return {"eti": both, "upper": below, "lower": above}[kind]
