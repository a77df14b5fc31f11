"""Mixtures of normals, fitted to draws. The difference of two such mixtures is another."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayescheck.common.parallel import spans, threaded

# Numbers of components to try, growing geometrically so that few fits are needed.
SIZES = (2, 3, 5, 8, 12, 16)
# A judgement: half of the importance draws are this much wider, so as to reach four sigma.
WIDENING = 1.8
# A judgement: each component's scatter gains this many draws' worth of the whole covariance.
RIDGE = 0.1
# A gain in total log-likelihood far below the penalty of one parameter.
EM_TOLERANCE = 0.03
# A judgement, between AIC and BIC: components cost little, but a normal should stay one.
PARAMETER_PENALTY, MIXTURE_PENALTY = 1.5, 4
# A judgement: a heavy tail needs no more concentric components than this.
MAX_SHELLS = 5


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mixture of multivariate normals. Each array has a row for each component."""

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
        """At each row, up to a constant."""
        parts = spans(len(x), 2**17 // self.means.size)
        return np.concatenate(
            list(threaded(lambda part: _normalised(self.terms(x[part]))[1], parts))
        )

    def minus(self, other: "Mixture") -> "Mixture":
        """The distribution of the difference of independent draws from the two."""
        size = self.means.shape[1]
        return Mixture(
            np.outer(self.weights, other.weights).ravel(),
            (self.means[:, None] - other.means).reshape(-1, size),
            (self.covariances[:, None] + other.covariances).reshape(-1, size, size),
        )

    def tail(self, point: np.ndarray, rng: np.random.Generator, size: int) -> float:
        """The mass whose density is below the point's. Widened draws reach the far tail."""
        if len(self.weights) == 1:
            offset = point - self.means[0]
            return float(
                special.chdtrc(len(offset), offset @ np.linalg.solve(self.covariances[0], offset))
            )
        which = rng.choice(len(self.weights), size, p=self.weights)
        z = rng.standard_normal((size, len(point))) * np.resize([1, WIDENING], (size, 1))
        ratio = np.exp(np.minimum(np.vecdot(z, z) / 2 * (1 - WIDENING**-2), 600)) / WIDENING ** len(
            point
        )
        x = self.means[which] + np.matvec(np.linalg.cholesky(self.covariances)[which], z)
        below = self.log_density(x) < self.log_density(point[None])[0]
        return float(np.average(below, weights=1 / (1 + ratio)))


def _normalised(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    top = terms.max(axis=0)
    responsibilities = np.exp(np.maximum(terms - top, -60))
    total = responsibilities.sum(axis=0)
    return responsibilities / total, top + np.log(total)


def _maximisation_step(x: np.ndarray, responsibilities: np.ndarray) -> Mixture:
    """A little of the whole covariance keeps a component from collapsing onto a few draws."""
    responsibilities = responsibilities[responsibilities.sum(axis=1) > 2]
    counts = responsibilities.sum(axis=1)
    means = responsibilities @ x / counts[:, None]
    squares = (responsibilities[:, None] * x.T) @ x - counts[:, None, None] * means[
        :, None
    ] * means[..., None]
    whole = np.atleast_2d(np.cov(x.T))
    return Mixture(counts / counts.sum(), means, (squares + RIDGE * whole) / counts[:, None, None])


def refined(mixture: Mixture, x: np.ndarray, steps: int = 200) -> Mixture:
    """By expectation-maximisation."""
    before = -np.inf
    for _ in range(steps):
        responsibilities, log_density = _normalised(mixture.terms(x))
        mixture = _maximisation_step(x, responsibilities)
        if log_density.sum() - before < EM_TOLERANCE:
            break
        before = log_density.sum()
    return mixture


def fitted(x: np.ndarray, efficiency: float, rng: np.random.Generator) -> Mixture:
    """Components are added while they pay, for draws of this relative efficiency."""
    size, n = x.shape[1], len(x) * efficiency

    def score(mixture: Mixture) -> float:
        components = len(mixture.weights)
        n_parameters = components * (size + 1) * (size + 2) / 2
        cost = PARAMETER_PENALTY * n_parameters + MIXTURE_PENALTY * (components > 1)
        return float(mixture.log_density(x).mean() * n - cost)

    found = [_maximisation_step(x, np.ones((1, len(x))))]
    scores = [score(found[0])]
    for count in SIZES:
        tries = [
            refined(_maximisation_step(x, responsibilities), x)
            for responsibilities in _initial_partitions(x, count, rng)
        ]
        found.append(max(tries, key=score))
        scores.append(score(found[-1]))
        if np.argmax(scores) < len(scores) - 2:
            break
    return found[int(np.argmax(scores))]


def _initial_partitions(x: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Starts: patches around random draws, which suit a bend, and shells, which suit a tail."""
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    centres = z[rng.choice(len(z), count, replace=False)]
    patches = np.argmax(z @ centres.T - np.vecdot(centres, centres) / 2, axis=1)
    shells = np.argsort(np.argsort(np.vecdot(z, z))) * count // len(z)
    return [
        1.0 * (labels == np.arange(count)[:, None])
        for labels in (patches, shells)[: 1 + (count <= MAX_SHELLS)]
    ]
