"""Test statistics on residuals, laid out as (draw, observation).

Under a correct model each draw's residuals are independent standard normals, and each statistic
here is then close to a standard normal. Large values mean misfit.
"""

import numpy as np
from scipy import special

# Keeps a tail probability's normal score finite.
TINY = 1e-300
# A judgement: a test is uninformative once the parameters absorb this share of its variance.
MAX_ABSORBED = 0.85
# A judgement: the variance that is left is a noisy difference, so z is at most doubled for it.
MIN_VARIANCE = 0.25
# A judgement: replicates that hardly vary must not make a small departure look enormous.
MIN_REPLICATE_SD = 0.3
# The normal score of 1e-15, beyond which a tail probability is lost to rounding.
MAX_EXACT_Z = 7.9
# The fewest groups for a test between them; two are compared by the test of trend.
MIN_GROUPS = 3


def from_chi_squared(value: np.ndarray, dof: float) -> np.ndarray:
    """Wilson and Hilferty's cube root, which stays finite however far out the value is."""
    variance = 2 / (9 * dof)
    return (np.cbrt(value / dof) - 1 + variance) / np.sqrt(variance)


def from_tail(probability: np.ndarray) -> np.ndarray:
    """The normal score of an upper tail probability."""
    return -special.ndtri(np.clip(probability, TINY, 1 - 1e-4))


def dispersion(z: np.ndarray) -> np.ndarray:
    """The score of the sum of squares."""
    return from_chi_squared(np.vecdot(z, z), z.shape[1])


def _moments(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred = z - z.mean(axis=1, keepdims=True)
    squares = centred * centred
    variance = np.maximum(squares.mean(axis=1), 1e-100)
    third, fourth = (np.vecdot(squares, other) / z.shape[1] for other in (centred, squares))
    return third / variance**1.5, fourth / variance**2


def shape(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """D'Agostino's score for skewness, and Anscombe and Glynn's for kurtosis."""
    n = float(z.shape[1])
    skewness, kurtosis = _moments(z)
    beta = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w2 = np.sqrt(2 * (beta - 1)) - 1
    scaled = skewness * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)) * (w2 - 1) / 2)
    skew = np.arcsinh(scaled) / np.sqrt(np.log(w2) / 2)

    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    excess = (kurtosis - 3 * (n - 1) / (n + 1)) / np.sqrt(variance)
    kurtosis_skew = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    kurtosis_skew *= np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    a = 6 + 8 / kurtosis_skew * (2 / kurtosis_skew + np.sqrt(1 + 4 / kurtosis_skew**2))
    ratio = (1 - 2 / a) / np.maximum(1 + excess * np.sqrt(2 / (a - 4)), 0.05)
    return skew, (1 - 2 / (9 * a) - np.cbrt(ratio)) / np.sqrt(2 / (9 * a))


def outlier(z: np.ndarray) -> np.ndarray:
    """The score of the largest absolute residual, with Sidak's correction."""
    each = 2 * special.ndtr(-np.abs(z).max(axis=1))
    return from_tail(-np.expm1(z.shape[1] * np.log1p(-np.minimum(each, 1 - 1e-12))))


def excess_count(count: float, probabilities: np.ndarray, jitter: np.ndarray) -> np.ndarray:
    """The score of a count of independent events, by a binomial with its mean and variance."""
    squares = np.vecdot(probabilities, probabilities)
    return count_scores(count, probabilities.sum(axis=1), squares, jitter)


def count_scores(
    count: float | np.ndarray, mean: np.ndarray, squares: np.ndarray, jitter: np.ndarray
) -> np.ndarray:
    """`excess_count`, from the sum of the probabilities and the sum of their squares."""
    mean = np.maximum(mean, 1e-100)
    p = np.clip(squares / mean, 1e-100, 1 - 1e-12)
    trials = mean / p

    def at_least(k: float | np.ndarray) -> np.ndarray:
        rest = trials - k + 1
        tail = special.betainc(np.maximum(k, 1), np.maximum(rest, 1e-9), p)
        return np.where(k > 0, np.where(rest > 0, tail, 0), 1)

    tail = at_least(count + 1) + jitter * (at_least(count) - at_least(count + 1))
    exact = -special.ndtri(np.clip(tail, 1e-15, 1 - 1e-15))
    far = (count - mean) / np.sqrt(mean * (1 - p) + abs(count - mean) / 2 + 1)
    return np.where((np.abs(exact) > MAX_EXACT_Z) & (np.abs(far) > np.abs(exact)), far, exact)


def unit(weights: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Weights of length one, orthogonal to a constant and to other such weights; or zeros."""
    size = np.sqrt(np.vecdot(weights, weights))[..., None]
    weights = weights - weights.mean(axis=-1, keepdims=True)
    for other in others:
        weights = weights - np.vecdot(weights, other)[..., None] * other
    length = np.sqrt(np.vecdot(weights, weights))[..., None]
    return weights / np.where(length > 1e-9 * size, length, np.inf)


def midranks(values: np.ndarray) -> np.ndarray:
    """Ranks along the last axis, from 0, with ties sharing their mean rank."""
    order = np.argsort(values, axis=-1)
    ordered = np.take_along_axis(values, order, axis=-1)
    is_first = np.ones(values.shape, dtype=bool)
    is_first[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    starts = np.flatnonzero(is_first)
    lengths = np.diff(starts, append=values.size)
    shared = np.repeat(starts % values.shape[-1] + (lengths - 1) / 2, lengths)
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, order, shared.reshape(values.shape), axis=-1)
    return ranks


def spread_scores(z: np.ndarray) -> np.ndarray:
    """Squared residuals, scaled to unit variance within each draw, as Koenker's test has them."""
    return unit(z * z) * np.sqrt(z.shape[1] - 1)


def lag(z: np.ndarray, step: int = 1) -> np.ndarray:
    """The correlation between residuals `step` rows apart."""
    n, scores = z.shape[1], unit(z)
    pairs = n - step
    correlation = np.vecdot(scores[:, step:], scores[:, :-step]) + pairs / (n * (n - 1))
    return correlation * np.sqrt(n * (n + 2) / pairs)


def shift_profile(z: np.ndarray) -> np.ndarray:
    """The standardised difference between the means after and before each row."""
    n = z.shape[1]
    before = np.arange(1, n)
    cusum = np.cumsum(z - z.mean(axis=1, keepdims=True), axis=1)[:, :-1]
    return -cusum / np.sqrt(before * (n - before) / n)


def trimmed_rows(n: int) -> int:
    """How many rows at each end of a series are too near it for a change point: 5%."""
    return max(2, n // 20)


def shift(z: np.ndarray) -> np.ndarray:
    """The largest difference in the middle 90% of rows (Miller and Siegmund's approximation)."""
    edge = trimmed_rows(z.shape[1])
    largest = np.maximum(np.abs(shift_profile(z)[:, edge:-edge]).max(axis=1), 1.0)
    span = 2 * np.log(z.shape[1] / edge - 1)
    # The rows are a coarse grid for the continuous process, whose maximum would be higher.
    b = largest + 0.583 * np.sqrt(6 / z.shape[1])
    log_tail = -b * b / 2 + np.log(((b - 1 / b) * span + 4 / b) / np.sqrt(2 * np.pi))
    return -special.ndtri_exp(
        np.log(-np.expm1(-np.exp(np.maximum(log_tail, -30)))) + np.minimum(log_tail + 30, 0)
    )


def group_sums(z: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each draw's sum within each group."""
    order = np.argsort(codes, kind="stable")
    return np.add.reduceat(z[:, order], np.flatnonzero(np.diff(codes[order], prepend=-1)), axis=1)


def between_groups(z: np.ndarray, codes: np.ndarray, x: np.ndarray | None = None) -> np.ndarray:
    """Do the groups differ in their mean residual or, given x, in their slope on it?"""
    sizes = np.bincount(codes)
    weights = np.ones(len(codes)) if x is None else x - (np.bincount(codes, x) / sizes)[codes]
    mass = np.bincount(codes, weights**2)
    varying = mass > 1e-12 * np.sum(weights**2)
    if varying.sum() < MIN_GROUPS:
        return np.zeros(len(z))
    sums = group_sums(z * weights, codes)[:, varying]
    total = (sums**2 / mass[varying]).sum(axis=1) - sums.sum(axis=1) ** 2 / mass[varying].sum()
    return from_chi_squared(np.maximum(total, 0), int(varying.sum()) - 1)


def clustering(z: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The score of the F ratio between and within groups, which the noise's scale cannot move.

    A group of one row says nothing of the likeness within groups, so it is left out.
    """
    shared = np.bincount(codes)[codes] > 1
    if not shared.all():
        z, codes = z[:, shared], np.unique(codes[shared], return_inverse=True)[1]
    sizes = np.bincount(codes)
    if len(sizes) < 2:
        return np.zeros(len(z))
    sums = group_sums(z, codes)
    explained = sums**2 @ (1 / sizes)
    between = np.maximum(explained - sums.sum(axis=1) ** 2 / len(codes), 0)
    within = np.maximum(np.vecdot(z, z) - explained, 1e-12)
    top, bottom = len(sizes) - 1, len(codes) - len(sizes)
    tail = special.fdtrc(top, bottom, between / top / (within / bottom))
    # Where the tail underflows, the likelihood ratio's chi-squared carries on.
    far = np.sqrt(np.maximum(bottom * np.log1p(between / within) - top, 0))
    return np.maximum(from_tail(tail), np.where(tail < TINY, far, -np.inf))


def folded(z: np.ndarray) -> np.ndarray:
    """Normal scores of the residuals' sizes."""
    return -special.ndtri(np.clip(2 * special.ndtr(-np.abs(z)), 1e-5, 1 - 1e-3))


def combine(scores: np.ndarray) -> tuple[float, bool]:
    """One z-score from a statistic's value at each draw, and whether the data inform it.

    The statistic has variance 1 over data and draws together. Its variance over the draws is the
    part that parameters or random tie-breaking absorb; the rest belongs to its posterior mean.
    """
    absorbed = float(np.var(scores, ddof=1))
    margin = absorbed * (np.sqrt(2 / len(scores)) + 1 / len(scores))
    return float(
        np.mean(scores) / np.sqrt(max(1 - absorbed + margin, MIN_VARIANCE))
    ), absorbed < MAX_ABSORBED


def against_replicates(scores: np.ndarray) -> tuple[float, bool]:
    """The z-score of the first value among the others, extrapolated only past their range."""
    observed, others = scores[0], scores[1:]
    if np.ptp(scores) < 1e-9:
        return 0.0, False
    above = np.sum(others > observed) + (np.sum(others == observed) + 1) / 2
    z = float(-special.ndtri(above / len(scores)))
    if others.min() <= observed <= others.max():
        return z, True
    normal = (observed - others.mean()) / max(others.std(), MIN_REPLICATE_SD)
    return float(max(z, normal, key=abs)), True


def pooled_scores(values: np.ndarray) -> np.ndarray:
    """Normal scores of each column's ranks, with an exponential tail for its two extremes."""
    size = len(values)
    z = special.ndtri((midranks(np.ascontiguousarray(values.T)).T + 0.5) / size)
    ordered, columns = np.sort(values, axis=0), np.arange(values.shape[1])
    tail = max(3, size // 20)
    for sign, top, rows in ((1, ordered[::-1], z.argmax(axis=0)), (-1, -ordered, z.argmin(axis=0))):
        scale = (top[1:tail] - top[tail]).mean(axis=0)
        beyond = (top[0] - top[1]) / np.where(scale > 0, scale, np.inf)
        extreme = -special.ndtri_exp(np.log(1.5 / size) - np.minimum(beyond, 30))
        z[rows, columns] = np.where(beyond > 1, sign * extreme, z[rows, columns])
    return z
