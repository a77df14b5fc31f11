"""Mixtures of normals, fitted to draws. The difference of two such mixtures is another."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayescheck.common.parallel import spans, threaded

SIZES = (2, 3, 5, 8, 12, 16)


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def terms(self, x: np.ndarray) -> np.ndarray:
        """Each component's weighted log density, up to a constant, as (component, point)."""
        whiten = np.linalg.inv(np.linalg.cholesky(self.covariances))
        z = whiten @ x.T - whiten @ self.means[..., None]
        constant = np.log(self.weights) + np.log(np.diagonal(whiten, 0, 1, 2)).sum(axis=1)
        return constant[:, None] - np.einsum("kdn,kdn->kn", z, z) / 2

    def log_density(self, x: np.ndarray) -> np.ndarray:
        parts = spans(len(x), 2**17 // self.means.size)
        return np.concatenate(
            list(threaded(lambda part: _normalised(self.terms(x[part]))[1], parts))
        )

    def minus(self, other: "Mixture") -> "Mixture":
        size = self.means.shape[1]
        return Mixture(
            np.outer(self.weights, other.weights).ravel(),
            (self.means[:, None] - other.means).reshape(-1, size),
            (self.covariances[:, None] + other.covariances).reshape(-1, size, size),
        )

    def tail(self, point: np.ndarray, rng: np.random.Generator, size: int) -> float:
        """The mass whose density is below the point's. Widened draws reach the far tail."""
        if len(self.weights) == 1:
            gap = point - self.means[0]
            return float(special.chdtrc(len(gap), gap @ np.linalg.solve(self.covariances[0], gap)))
        which = rng.choice(len(self.weights), size, p=self.weights)
        z = rng.standard_normal((size, len(point))) * np.resize([1, 1.8], (size, 1))
        ratio = np.exp(np.minimum(np.vecdot(z, z) / 2 * (1 - 1.8**-2), 600)) / 1.8 ** len(point)
        x = self.means[which] + np.matvec(np.linalg.cholesky(self.covariances)[which], z)
        below = self.log_density(x) < self.log_density(point[None])[0]
        return float(np.average(below, weights=1 / (1 + ratio)))


def _normalised(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    top = terms.max(axis=0)
    shares = np.exp(np.maximum(terms - top, -60))
    total = shares.sum(axis=0)
    return shares / total, top + np.log(total)


def _from_shares(x: np.ndarray, shares: np.ndarray) -> Mixture:
    """A little of the whole covariance keeps a component from collapsing onto a few draws."""
    shares = shares[shares.sum(axis=1) > 2]
    counts = shares.sum(axis=1)
    means = shares @ x / counts[:, None]
    squares = (shares[:, None] * x.T) @ x - counts[:, None, None] * means[:, None] * means[
        ..., None
    ]
    whole = np.atleast_2d(np.cov(x.T))
    return Mixture(counts / counts.sum(), means, (squares + 0.1 * whole) / counts[:, None, None])


def refined(mixture: Mixture, x: np.ndarray, steps: int = 200) -> Mixture:
    """By expectation-maximisation."""
    before = -np.inf
    for _ in range(steps):
        shares, log_density = _normalised(mixture.terms(x))
        mixture = _from_shares(x, shares)
        if log_density.sum() - before < 0.03:
            break
        before = log_density.sum()
    return mixture


def fitted(x: np.ndarray, efficiency: float, rng: np.random.Generator) -> Mixture:
    """Components are added while they pay, for draws of this relative efficiency."""
    size, n = x.shape[1], len(x) * efficiency

    def score(mixture: Mixture) -> float:
        # Between AIC and BIC: extra components cost little, but a normal should stay one.
        cost = 1.5 * len(mixture.weights) * (size + 1) * (size + 2) / 2 + 4 * (
            len(mixture.weights) > 1
        )
        return float(mixture.log_density(x).mean() * n - cost)

    found = [_from_shares(x, np.ones((1, len(x))))]
    scores = [score(found[0])]
    for count in SIZES:
        tries = [refined(_from_shares(x, shares), x) for shares in _splits(x, count, rng)]
        found.append(max(tries, key=score))
        scores.append(score(found[-1]))
        if np.argmax(scores) < len(scores) - 2:
            break
    return found[int(np.argmax(scores))]


def _splits(x: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Starts: patches around random draws, which suit a bend, and shells, which suit a tail."""
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    centres = z[rng.choice(len(z), count, replace=False)]
    patches = np.argmax(z @ centres.T - np.vecdot(centres, centres) / 2, axis=1)
    shells = np.argsort(np.argsort(np.vecdot(z, z))) * count // len(z)
    return [
        1.0 * (labels == np.arange(count)[:, None])
        for labels in (patches, shells)[: 1 + (count < 6)]
    ]
