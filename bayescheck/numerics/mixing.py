"""R-hat and effective sample sizes for many parameters at once.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), pinned to
ArviZ by a test. Arrays are (parameter, chain, draw), and every chain is split in two.
"""

from functools import lru_cache

import numpy as np
from scipy import fft, special

from bayescheck.common.parallel import spans, threaded

# Each half of a chain needs four draws for an autocorrelation at two lags.
MIN_DRAWS = 8
# The quantiles that define the tail ESS in the paper.
TAIL_LEVELS = (0.05, 0.95)
# Draws diagnosed at a time: 512 kB, which stays in a core's cache.
BLOCK_CELLS = 2**16


def diagnose(draws: np.ndarray) -> np.ndarray:
    """Rows of rank-normalised R-hat, bulk ESS and tail ESS."""
    parts = spans(len(draws), BLOCK_CELLS // draws[0].size)
    return np.hstack(list(threaded(lambda part: _diagnose(draws[part]), parts)))


def ess(draws: np.ndarray) -> np.ndarray:
    """The effective sample size for a mean."""
    if draws.shape[-1] < MIN_DRAWS:
        return np.ones(len(draws))
    return _ess(_split(np.asarray(draws, dtype=float)))


def bulk(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bulk R-hat and bulk ESS alone, at a third of the cost."""
    scores = _normal_scores(_split(draws))
    return _rhat(scores), _ess(scores)


def bulk_and_folded(draws: np.ndarray) -> np.ndarray:
    """R-hat and ESS, each with a row for the draws and one for their distances from the median."""

    def work(part: slice) -> np.ndarray:
        halves = _split(np.ascontiguousarray(draws[part], dtype=float))
        both = _normal_scores(halves), _folded_scores(halves)
        return np.array([[measure(scores) for scores in both] for measure in (_rhat, _ess)])

    parts = spans(len(draws), BLOCK_CELLS // draws[0].size)
    return np.concatenate(list(threaded(work, parts)), axis=2)


def mcse(series: np.ndarray) -> float:
    """The Monte Carlo error of the mean of a series, with its chains laid end to end."""
    effective = min(float(ess(series.reshape(1, 1, -1))[0]), series.size)
    return float(np.std(series) / np.sqrt(effective))


def _diagnose(draws: np.ndarray) -> np.ndarray:
    draws = np.ascontiguousarray(draws, dtype=float)
    halves = _split(draws)
    ordered = np.sort(draws.reshape(len(draws), -1), axis=1)
    rhat, ess_bulk = bulk(draws)
    folded = _rhat(_folded_scores(halves))
    tails = [
        _ess((halves <= _quantile(ordered, level)[:, None, None]).astype(float))
        for level in TAIL_LEVELS
    ]
    return np.stack([np.fmax(rhat, folded), ess_bulk, np.minimum(*tails)])


def _folded_scores(halves: np.ndarray) -> np.ndarray:
    median = np.median(halves.reshape(len(halves), -1), axis=1)
    return _normal_scores(np.abs(halves - median[:, None, None]))


def _quantile(ordered: np.ndarray, level: float) -> np.ndarray:
    below, part = divmod(level * (ordered.shape[1] - 1), 1)
    low, high = ordered[:, int(below)], ordered[:, int(below) + 1]
    return low + part * (high - low)


def _split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[-1] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


@lru_cache(maxsize=4)
def _score_table(n: int) -> np.ndarray:
    """Normal scores for ranks 1, 1.5, 2, ..., n."""
    return special.ndtri((np.arange(2 * n - 1) / 2 + 1 - 3 / 8) / (n + 1 / 4))


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    flat = draws.reshape(len(draws), -1)
    n = flat.shape[1]
    order = (np.argsort(flat, axis=1) + n * np.arange(len(flat))[:, None]).ravel()
    ordered = flat.ravel()[order]
    is_new_value = np.ones(flat.size, dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new_value[1:])
    is_new_value[::n] = True
    starts = np.flatnonzero(is_new_value)
    lengths = np.diff(starts, append=flat.size)
    scores = np.empty(flat.size)
    scores[order] = np.repeat(_score_table(n)[2 * (starts % n) + lengths - 1], lengths)
    return scores.reshape(draws.shape)


def _rhat(halves: np.ndarray) -> np.ndarray:
    n = halves.shape[-1]
    between = halves.mean(axis=2).var(axis=1, ddof=1)
    within = halves.var(axis=2, ddof=1).mean(axis=1)
    with np.errstate(all="ignore"):
        return np.sqrt(between / within + (n - 1) / n)


def _ess(halves: np.ndarray) -> np.ndarray:
    count, chains, n = halves.shape
    means = halves.mean(axis=2)
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(halves - means[..., None], length).view(float)
    power = np.einsum("pcf,pcf->pf", spectrum, spectrum).reshape(count, -1, 2).sum(axis=2)
    covariance = fft.irfft(power, length)[:, :n] / (n * chains)
    pooled = covariance[:, :1] + means.var(axis=1, ddof=1)[:, None]
    with np.errstate(all="ignore"):
        rho = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / pooled
    rho[:, 0] = 1
    tau = np.maximum(_geyer_time(rho), 1 / np.log10(chains * n))
    return chains * n / np.where(pooled[:, 0] > 0, tau, 1)


def _geyer_time(rho: np.ndarray) -> np.ndarray:
    """Sum pairs of autocorrelations while they stay positive, forcing them to decrease."""
    n_pairs = (rho.shape[1] - 1) // 2
    pairs = rho[:, 0 : 2 * n_pairs : 2] + rho[:, 1 : 2 * n_pairs : 2]
    ended = pairs <= 0
    ended[:, -1] = True
    last = ended.argmax(axis=1)
    rows = np.arange(len(rho))
    used = np.arange(n_pairs) < last[:, None]
    even = rho[rows, 2 * last]
    final = np.where((even > 0) | (pairs[rows, last] >= 0), even, 0)
    return -1 + 2 * np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=used) + final


def rhat_by_chance(effective: np.ndarray, chains: int, probability: float) -> np.ndarray:
    """The R-hat that well-mixed chains with this ESS exceed with the given probability."""
    freedom = 2 * chains - 1
    excess = special.chdtri(freedom, probability) / freedom - 1
    return np.sqrt(1 + excess * 2 * chains / effective)


def bfmi(energy: np.ndarray) -> np.ndarray:
    """The Bayesian fraction of missing information of each chain."""
    with np.errstate(all="ignore"):
        return np.mean(np.diff(energy, axis=1) ** 2, axis=1) / energy.var(axis=1, ddof=1)
