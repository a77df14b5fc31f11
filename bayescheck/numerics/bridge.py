"""Ratios of normalising constants, by importance sampling and by bridge sampling."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from bayescheck.numerics import mixing
from bayescheck.numerics.psis import Weights, smooth

LogDensity = Callable[[np.ndarray], np.ndarray]
MIN_SHARED = 20
MAX_MOVES = 30


class Estimate(NamedTuple):
    """The logarithm of a ratio. `k` is 0 for methods that have no Pareto diagnostic."""

    value: float
    mcse: float
    k: float = 0.0


FAILED = Estimate(np.nan, np.inf, np.inf)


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
        mine, theirs = terms(value)
        return float(mine.sum() - theirs.sum())

    ends = (
        np.quantile(first, 0.9) + 50,
        max(np.quantile(second, 0.1), np.quantile(first, 0.01) - 1e3) - 50,
    )
    if not imbalance(min(ends)) < 0 < imbalance(max(ends)):
        return FAILED
    value = optimize.brentq(imbalance, min(ends), max(ends), xtol=1e-8, maxiter=500)
    mine, theirs = terms(value)
    # With hardly any draws where both densities matter, the error formula is worthless too.
    if mine.sum() < MIN_SHARED:
        return Estimate(value, np.inf)
    return Estimate(value, float(np.hypot(_relative_error(mine), _relative_error(theirs))))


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
        white = linalg.solve_triangular(lower, (held - centre).T, lower=True).T
        fresh = rng.standard_normal((max(2000, 2 * len(held)), len(centre)))
        ratios = [
            log_density(centre + z @ lower.T) + np.vecdot(z, z) / 2 + constant
            for z in (white, fresh)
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


class _Map(NamedTuple):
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
    draws and the ratio is estimated on the rest, so that overfitting cannot flatter it.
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
            far = weights.ess < 20 and np.median(tried) > np.median(ratios) + 0.2
            if far or after.ess > 1.1 * weights.ess:
                x, ratios, weights, volume = move(x), tried, after, volume + move.log_volume
                moves.append(move)
                break
        else:
            break
    x = vectors[~learning]
    for move in moves:
        x = move(x)
    return importance(target(x) + volume - source[~learning]) if moves else FAILED


def _moves(x: np.ndarray, weights: Weights) -> list[_Map]:
    """Match the mean; with enough weight to go on, the variances; then the covariance."""
    mean, wanted = x.mean(axis=0), weights.weights @ x
    matrices = [np.ones(x.shape[1])]
    if weights.ess > 10:
        matrices.append(np.sqrt(weights.weights @ (x - wanted) ** 2 / x.var(axis=0)))
    if weights.ess > 5 * x.shape[1] > 5:
        plain = _cholesky(x, np.full(len(x), 1 / len(x)))
        matrices.append(linalg.solve_triangular(plain.T, _cholesky(x, weights.weights).T))
    return [_Map(wanted - _Map(0 * mean, matrix)(mean), matrix) for matrix in matrices]
