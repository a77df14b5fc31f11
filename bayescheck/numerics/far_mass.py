"""Looks for mass that a set of draws has missed, by adaptive importance sampling.

The proposal is a mixture of Student-t densities, weighted as one (Owen and Zhou, 2000).
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special, stats

from bayescheck.numerics.bridge import LogDensity

# A judgement: heavy enough tails to reach past each component's scale.
DEGREES_OF_FREEDOM = 4
# A judgement: a point is far beyond this multiple of the furthest draw's distance, so that the
# tail of the draws' own mode does not count.
FAR = 1.5
# A judgement: far mass matters if it is this share of the rest, or adds this share to a variance.
MIN_MASS, MIN_VARIANCE = 0.01, 0.2
# A judgement: draws this much further out than a normal's are excursions, whose share a chain
# measures poorly. The draws are then checked against the weighted variance.
EXCURSION = 6
# A judgement: this share of the draws, the most central, gives the shape of their own mode.
CORE = 0.7
# Multiples of the draws' spread. Steps of six leave no distance between them unsearched.
WIDTHS = (5, 30, 180)
# A judgement: the rounds of adaptation, and the separate places that each follows up.
ROUNDS, PEAKS = 3, 8
# A judgement: draws that give the mean log density to a few tenths, and a covariance's least ESS.
FOR_MEAN, FOR_COVARIANCE = 200, 30
# A judgement: the draws that weigh the mass, and the ESS that they and their far part need.
WEIGHING, MIN_ESS, MIN_FAR_ESS = 60_000, 400, 50


class Weighted(NamedTuple):
    """Draws from the whole density, and the `share` of it that was missed."""

    vectors: np.ndarray
    weights: np.ndarray
    share: float
    is_accurate: bool

    @property
    def ess(self) -> float:
        """The effective sample size."""
        return _ess(self.weights)


class _Student(NamedTuple):
    centre: np.ndarray
    cholesky: np.ndarray

    @classmethod
    def fitted(cls, vectors: np.ndarray, weights: np.ndarray | None = None) -> "_Student":
        covariance = np.atleast_2d(np.cov(vectors.T, aweights=weights))
        ridge = np.diag(1e-9 * np.diag(covariance) + 1e-300)
        return cls(np.average(vectors, 0, weights), np.linalg.cholesky(covariance + ridge))

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        scale = np.sqrt(DEGREES_OF_FREEDOM / rng.chisquare(DEGREES_OF_FREEDOM, (size, 1)))
        return self.centre + scale * rng.standard_normal((size, len(self.centre))) @ self.cholesky.T

    def whitened(self, x: np.ndarray) -> np.ndarray:
        return linalg.solve_triangular(self.cholesky, (x - self.centre).T, lower=True).T

    def distance(self, x: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.whitened(x), axis=1)

    @property
    def log_volume(self) -> float:
        return float(np.log(np.diag(self.cholesky)).sum())

    def log_density(self, x: np.ndarray) -> np.ndarray:
        df, size = DEGREES_OF_FREEDOM, len(self.centre)
        constant = special.gammaln((df + size) / 2) - special.gammaln(df / 2)
        constant -= size / 2 * np.log(df * np.pi) + self.log_volume
        return constant - (df + size) / 2 * np.log1p(self.distance(x) ** 2 / df)


class _Search:
    def __init__(self, log_density: LogDensity, found: np.ndarray, rng: np.random.Generator):
        self.log_density, self.rng, self.near = log_density, rng, _Student.fitted(found)
        self.radius, self.variance = FAR * self.near.distance(found).max(), found.var(axis=0)
        # The log of the draws' own mass is their mean log density plus their entropy.
        entropy = self.near.log_volume + found.shape[1] * stats.norm.entropy()
        self.log_near = log_density(found[:: max(1, len(found) // FOR_MEAN)]).mean() + entropy

    def broad(self, centre: np.ndarray, scale: np.ndarray) -> list[list[_Student]]:
        """The draws' own shape made wider; the prior; and the prior along one axis at a time."""
        near, along = self.near, []
        for moved in np.eye(len(centre), dtype=bool):
            kept = near.cholesky @ near.cholesky.T * np.outer(~moved, ~moved)
            cholesky = np.linalg.cholesky(kept + np.diag(moved * scale**2))
            along.append(_Student(np.where(moved, centre, near.centre), cholesky))
        wider = [near._replace(cholesky=width * near.cholesky) for width in WIDTHS]
        return [wider, [_Student(centre, np.diag(scale))], along]

    def sample(self, groups: list[list[_Student]], size: int) -> tuple[np.ndarray, np.ndarray]:
        """Equally many from each group, and log weights that sum to the mass over the draws'."""
        parts = [(p, max(1, size // len(groups) // len(group))) for group in groups for p in group]
        x = np.concatenate([part.draw(n, self.rng) for part, n in parts])
        proposal = special.logsumexp([np.log(n) + part.log_density(x) for part, n in parts], axis=0)
        ratios = self.log_density(x) - proposal - self.log_near
        is_finite = np.isfinite(ratios)
        return x[is_finite], ratios[is_finite]

    def is_far(self, x: np.ndarray) -> np.ndarray:
        return self.near.distance(x) > self.radius

    def matters(self, x: np.ndarray, weights: np.ndarray) -> bool:
        added = weights @ (x - self.near.centre) ** 2 / self.variance
        return bool(weights.sum() > MIN_MASS or added.max() > MIN_VARIANCE)

    def follow(self, x: np.ndarray, log_weights: np.ndarray) -> list[list[_Student]]:
        """Components at the heaviest separate points, for peaks; one over all, for a plateau."""
        peaks: list[_Student] = []
        scores, left = self.near.whitened(x), log_weights.copy()
        while len(peaks) < PEAKS and left[best := left.argmax()] > -np.inf:
            peaks.append(_Student(x[best], 2 * self.near.cholesky))
            left[np.linalg.norm(scores - scores[best], axis=1) < self.radius] = -np.inf
        for power in 0.5 ** np.arange(20):
            if _ess(weights := special.softmax(power * log_weights)) > FOR_COVARIANCE + x.shape[1]:
                return [peaks, [_Student.fitted(x, weights)]]
        return [peaks]

    def adapt(self, broad: list[list[_Student]], size: int) -> tuple[list[list[_Student]], bool]:
        """A proposal for the far mass, and whether any round found some that matters."""
        groups, matters = broad, False
        for _ in range(ROUNDS):
            x, log_weights = self.sample(groups, size)
            if (far := self.is_far(x)).any():
                matters |= self.matters(x[far], np.exp(np.minimum(log_weights[far], 0)))
                groups = self.follow(x[far], log_weights[far])
        return groups, matters


def _ess(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def far_mass(
    log_density: LogDensity,
    found: np.ndarray,
    prior: tuple[np.ndarray, np.ndarray],
    size: int,
    rng: np.random.Generator,
) -> Weighted | None:
    """None unless mass that matters is found away from the draws in `found`.

    `prior` is a centre and a scale for each coordinate. Each round of the search has `size` draws.
    """
    search = _Search(log_density, found, rng)
    broad = search.broad(*prior)
    groups, matters = search.adapt(broad, size)
    strays = search.radius / FAR > np.sqrt(found.shape[1]) + EXCURSION
    if not (matters or strays):
        return None
    distances = search.near.distance(found)
    core = _Student.fitted(found[distances <= np.quantile(distances, CORE)])
    groups = [*groups, *search.adapt(broad, WEIGHING // ROUNDS)[0], *broad, [search.near], [core]]
    x, log_weights = search.sample(groups, WEIGHING)
    order = rng.permutation(len(x))
    x, weights = x[order], special.softmax(log_weights[order])
    far = search.is_far(x)
    if not search.matters(x[far], weights[far]):
        ratios = weights @ (x - search.near.centre) ** 2 / search.variance
        is_wrong = _ess(weights) >= MIN_ESS and np.abs(ratios - 1).max() > MIN_VARIANCE
        return Weighted(x, weights, float(weights[far].sum()), True) if is_wrong else None
    is_accurate = _ess(weights) >= MIN_ESS and _ess(weights[far]) >= MIN_FAR_ESS
    return Weighted(x, weights, float(weights[far].sum()), is_accurate)


def systematic_resample(weights: np.ndarray, size: int) -> np.ndarray:
    """Positions drawn by weight. They stay in order, so that chains still mean something."""
    at = np.searchsorted(np.cumsum(weights), (np.arange(size) + 0.5) / size)
    return np.minimum(at, len(weights) - 1)
