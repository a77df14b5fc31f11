"""Ratios of normalising constants, by importance sampling and by bridge sampling."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from bayescheck.numerics import mixing
from bayescheck.numerics.psis import Weights, k_limit, smooth

LogDensity = Callable[[np.ndarray], np.ndarray]
# Monte Carlo errors of a log ratio. A judgement: a tenth hardly moves a difference in elpd, and
# beyond a half the ratio itself is not known within a factor of two.
GOOD_ERROR, MAX_ERROR = 0.1, 0.5
# A judgement: the effective draws that two densities must share for a bridge's error to hold.
MIN_SHARED = 20
# A judgement: enough draws from the normal proposal that they add little to the error.
MIN_PROPOSAL_DRAWS = 2000
# The limit on moment matching's iterations in R's `loo`.
MAX_MOVES = 30
# A judgement: a move must raise the effective sample size by this factor to be more than noise.
MIN_ESS_GAIN = 1.1
# A judgement: an effective sample size under the first is too noisy to judge a move, which may
# then raise the median log ratio by the second instead.
DEGENERATE_ESS, MIN_MEDIAN_GAIN = 20, 0.2
# A judgement: the effective draws needed to match variances, and for each dimension, a covariance.
ESS_FOR_VARIANCES, ESS_FOR_COVARIANCE = 10, 5


class Estimate(NamedTuple):
    """The logarithm of a ratio. `k` is 0 for methods that have no Pareto diagnostic."""

    value: float
    mcse: float
    k: float = 0.0


FAILED = Estimate(np.nan, np.inf, np.inf)


def is_sound(estimate: Estimate, n_draws: int, max_error: float = MAX_ERROR) -> bool:
    """Whether both its Pareto k and its Monte Carlo error are small enough to trust it."""
    return bool(estimate.k <= k_limit(n_draws) and estimate.mcse <= max_error)


def _relative_error(terms: np.ndarray) -> float:
    return mixing.mcse(terms) / terms.mean()


def importance(log_ratios: np.ndarray) -> Estimate:
    """The log of the mean ratio."""
    if not np.isfinite(top := log_ratios.max()):
        return FAILED
    ratios = np.exp(log_ratios - top)
    return Estimate(top + np.log(ratios.mean()), _relative_error(ratios), smooth(log_ratios).k)


def bridge(at_first: np.ndarray, at_second: np.ndarray) -> Estimate:
    """log(Z1 / Z2), from log(q1 / q2) at draws from each (Meng and Wong, 1996)."""
    first, second = (
        np.clip(np.nan_to_num(v, nan=-np.inf), -1e100, 1e100) for v in (at_first, at_second)
    )
    odds = np.log(len(first) / len(second))

    def terms(value: float) -> tuple[np.ndarray, np.ndarray]:
        return special.expit(value - first - odds), special.expit(second + odds - value)

    def imbalance(value: float) -> float:
        first_terms, second_terms = terms(value)
        return float(first_terms.sum() - second_terms.sum())

    ends = (
        np.quantile(first, 0.9) + 50,
        max(np.quantile(second, 0.1), np.quantile(first, 0.01) - 1e3) - 50,
    )
    if not imbalance(min(ends)) < 0 < imbalance(max(ends)):
        return FAILED
    value = optimize.brentq(imbalance, min(ends), max(ends), xtol=1e-8, maxiter=500)
    first_terms, second_terms = terms(value)
    # With hardly any draws where both densities matter, the error formula is worthless too.
    if first_terms.sum() < MIN_SHARED:
        return Estimate(value, np.inf)
    return Estimate(
        value, float(np.hypot(_relative_error(first_terms), _relative_error(second_terms)))
    )


def log_normaliser(
    log_density: LogDensity, chains: np.ndarray, rng: np.random.Generator
) -> Estimate:
    """Bridge each half of the draws to a normal that was fitted to the other half."""
    halves = [half.reshape(-1, chains.shape[-1]) for half in np.array_split(chains, 2, axis=1)]
    found = []
    for fitted, held in (halves, halves[::-1]):
        centre, lower = (
            fitted.mean(axis=0),
            _cholesky(fitted, np.full(len(fitted), 1 / len(fitted))),
        )
        constant = np.log(np.diag(lower)).sum() + len(centre) * np.log(2 * np.pi) / 2
        whitened = linalg.solve_triangular(lower, (held - centre).T, lower=True).T
        proposed = rng.standard_normal((max(MIN_PROPOSAL_DRAWS, 2 * len(held)), len(centre)))
        ratios = [
            log_density(centre + z @ lower.T) + np.vecdot(z, z) / 2 + constant
            for z in (whitened, proposed)
        ]
        found.append(bridge(*ratios))
    first, second = found
    error = max(np.hypot(first.mcse, second.mcse) / 2, abs(first.value - second.value) / 4)
    return Estimate((first.value + second.value) / 2, error)


def _cholesky(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of the weighted covariance, shrunk to its diagonal when the draws are few for its size."""
    centred = vectors - weights @ vectors
    covariance = (centred.T * weights) @ centred
    shrink = min(1.0, max(1e-10, (len(covariance) * (weights @ weights)) ** 2))
    return np.linalg.cholesky(
        (1 - shrink) * covariance + shrink * np.diag(np.diag(covariance) + 1e-300)
    )


class _AffineMap(NamedTuple):
    """x -> shift + x @ matrix, where a matrix of one row is a diagonal."""

    shift: np.ndarray
    matrix: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.shift + (x * self.matrix if self.matrix.ndim == 1 else x @ self.matrix)

    @property
    def log_volume(self) -> float:
        return float(np.log(self.matrix if self.matrix.ndim == 1 else np.diag(self.matrix)).sum())


def moment_matched(target: LogDensity, vectors: np.ndarray, source: np.ndarray) -> Estimate:
    """log(Z target / Z source), after moving the source's draws to match the target's moments.

    After Paananen, Piironen, Bürkner and Vehtari (2021). The moves are learnt on a quarter of the
    draws and the ratio is estimated on the rest, so that overfitting cannot hide its error.
    """
    learning = np.arange(len(vectors)) % 4 == 0
    x, moves = vectors[learning], []
    ratios = target(x) - source[learning]
    volume, weights = 0.0, smooth(ratios)
    for _ in range(MAX_MOVES):
        if weights.ess > len(x) / 2:
            break
        for move in _moves(x, weights):
            tried = target(move(x)) + volume + move.log_volume - source[learning]
            after = smooth(tried)
            closer = np.median(tried) > np.median(ratios) + MIN_MEDIAN_GAIN
            if (weights.ess < DEGENERATE_ESS and closer) or after.ess > MIN_ESS_GAIN * weights.ess:
                x, ratios, weights, volume = move(x), tried, after, volume + move.log_volume
                moves.append(move)
                break
        else:
            break
    x = vectors[~learning]
    for move in moves:
        x = move(x)
    return importance(target(x) + volume - source[~learning]) if moves else FAILED


def _moves(x: np.ndarray, weights: Weights) -> list[_AffineMap]:
    """Match the mean; with enough weight to go on, the variances; then the covariance."""
    mean, weighted_mean = x.mean(axis=0), weights.weights @ x
    matrices = [np.ones(x.shape[1])]
    if weights.ess > ESS_FOR_VARIANCES:
        matrices.append(np.sqrt(weights.weights @ (x - weighted_mean) ** 2 / x.var(axis=0)))
    if x.shape[1] > 1 and weights.ess > ESS_FOR_COVARIANCE * x.shape[1]:
        plain = _cholesky(x, np.full(len(x), 1 / len(x)))
        matrices.append(linalg.solve_triangular(plain.T, _cholesky(x, weights.weights).T))
    return [
        _AffineMap(weighted_mean - _AffineMap(0 * mean, matrix)(mean), matrix)
        for matrix in matrices
    ]
