"""Pareto-smoothed importance sampling, for many sets of ratios at once.

Follows Vehtari, Simpson, Gelman, Yao and Gabry (2024) and is pinned to R's `loo`.
"""

import math
from typing import NamedTuple

import numpy as np

# R's `loo` fits no Pareto distribution to fewer ratios than this.
SHORTEST_TAIL = 5
# The paper's limit on k for any number of draws: above it the error shrinks impractically slowly.
MAX_K = 0.7
# Above this k the ratios have infinite variance.
FINITE_VARIANCE_K = 0.5
# A judgement: a tail is discrete if it has this few steps, or one step to this many ratios.
FEW_STEPS, RATIOS_PER_STEP = 3, 10
# A judgement: log ratios within this of each other are equal for the purpose of an average.
FLAT_TAIL = 1e-3
# A judgement: the largest ratio dominates an average if it has this share of the weight, and is
# rare if fewer than this many draws have it.
DOMINANT_SHARE, RARE = 0.1, 50
# Far below the logarithm of the smallest float, so it is a weight of zero that is still finite.
LOG_FLOOR = -1e4


class Weights(NamedTuple):
    """Normalised importance weights and their Pareto k."""

    weights: np.ndarray
    k: float

    @property
    def ess(self) -> float:
        """The effective sample size of the weights."""
        return float(1 / np.sum(self.weights**2))


def k_limit(n_draws: int) -> float:
    """The largest Pareto k at which an estimate from this many draws can be trusted."""
    return min(1 - 1 / math.log10(max(n_draws, 2)), MAX_K)


def tail_length(n_draws: int, r_eff: float = 1.0) -> int:
    """How many of the largest ratios are smoothed."""
    return min(n_draws - 1, math.ceil(min(0.2 * n_draws, 3 * math.sqrt(n_draws / r_eff))))


def fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shape and scale for each ascending row, by the method of Zhang and Stephens (2009)."""
    n = excess.shape[1]
    quartile = excess[:, int(n / 4 + 0.5) - 1, None]
    x = excess / quartile
    size = 30 + int(math.sqrt(n))
    theta = 1 / x[:, -1:] + (1 - np.sqrt(size / (np.arange(size) + 0.5))) / 3
    k = _sum_log1m(theta, x) / n
    profile = n * (np.log(-theta / k) - k - 1)
    weight = np.exp(profile - profile.max(axis=1, keepdims=True))
    best = (theta * weight).sum(axis=1) / weight.sum(axis=1)
    shape = np.log1p(-best[:, None] * x).mean(axis=1)
    return (shape * n + 5) / (n + 10), -shape / best * quartile[:, 0]


def _sum_log1m(theta: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Sum of log(1 - theta x) over each row of x, for each of that row's thetas.

    Logarithms are the cost of the fit. A product of four factors is a quartic in theta, which a
    matrix product evaluates; and one logarithm serves four of those. Each product takes factors
    from all along the sorted row, which keeps it away from zero and from overflow.
    """
    rows, n = x.shape
    padded = np.zeros((rows, -(-n // 16) * 16))
    padded[:, :n] = x
    a, b, c, d = padded.reshape(rows, 4, -1).swapaxes(0, 1).copy()
    ab, cd, low, high = a * b, c * d, a + b, c + d
    terms = [np.ones_like(a), low + high, ab + cd + low * high, ab * high + cd * low, ab * cd]
    square = theta * theta
    powers = np.stack([np.ones_like(theta), -theta, square, -square * theta, square * square], 1)
    first, *rest = np.split(np.stack(terms, 1).mT, 4, axis=1)
    products = first @ powers
    for quarter in rest:
        products *= quarter @ powers
    return np.log(products, out=products).sum(axis=1)


def smooth_tails(tails: np.ndarray, body: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Smooth ascending rows of log ratios, each starting with the cutoff below its tail.

    `body` is the sum of the ratios outside the tail, relative to the cutoff. Returns the smoothed
    log ratios of the tail, also relative to the cutoff, and Pareto k.
    """
    raw = tails[:, 1:] - tails[:, :1]
    n = raw.shape[1]
    if n < SHORTEST_TAIL:
        return raw, np.full(len(raw), np.inf)
    with np.errstate(all="ignore"):
        k, scale = fit_pareto(np.expm1(raw))
        survival = np.log1p(-(np.arange(n) + 0.5) / n)
        quantiles = scale[:, None] * np.expm1(-k[:, None] * survival) / k[:, None]
        smoothed = np.minimum(np.log1p(quantiles), raw[:, -1:])
        k = np.where(np.isfinite(k), k, np.inf)
        # No Pareto law describes a few tied values, or ratios that are all but equal. Their plain
        # average is exact, unless a rare value carries it: rarer ones may then have been missed.
        steps = np.count_nonzero(np.diff(tails, axis=1), axis=1)
        tied = (steps <= max(FEW_STEPS, n // RATIOS_PER_STEP)) | (raw[:, int(n / 4 + 0.5) - 1] == 0)
        plain = tied | ((raw[:, -1] < FLAT_TAIL) & (k > FINITE_VARIANCE_K))
        ratios = np.exp(raw[plain])
        top = np.count_nonzero(raw[plain] == raw[plain, -1:], axis=1)
        share = top * ratios[:, -1] / (body[plain] + ratios.sum(axis=1))
        even = (share < DOMINANT_SHARE) | (top >= min(n, RARE))
    k[plain] = np.where(even, 0.0, np.inf)
    return np.where((plain | np.isinf(k))[:, None], raw, smoothed), k


def smooth(log_ratios: np.ndarray, r_eff: float = 1.0) -> Weights:
    """Normalised smoothed weights for one set of ratios. A ratio of zero is allowed."""
    n = log_ratios.size
    if not np.isfinite(log_ratios.max()):
        return Weights(np.full(n, 1 / n), math.inf)
    top = np.argsort(log_ratios, kind="stable")[-tail_length(n, r_eff) - 1 :]
    floored = np.maximum(log_ratios - log_ratios.max(), LOG_FLOOR)
    relative = floored - floored[top[0]]
    body = np.exp(np.delete(relative, top[1:])).sum(keepdims=True)
    tail, k = smooth_tails(relative[None, top], body)
    relative[top[1:]] = tail[0]
    weights = np.exp(relative - relative.max())
    return Weights(weights / weights.sum(), float(k[0]))
