"""Tests whether draws come from a density that is known up to a constant.

Pair each draw with a rival from any proposal, and let the gap be the difference of their log
importance ratios. If the draws are exact, then given the gap's size the rival has the larger ratio
with probability expit(-size): the detailed balance of an independence sampler. This holds for any
shape and dimension. A normal approximation loses to a normal fitted to it half of the time.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from bayescheck.numerics import mixing
from bayescheck.numerics.events import saddlepoint

# The best weight for a pair is its gap. It is capped, so that no single pair decides the test.
MAX_GAP = 5.0
# A judgement: a covariance matrix needs this many draws for each coordinate.
DRAWS_PER_COORDINATE = 5
# Added to the diagonal of a correlation matrix, which keeps it positive definite.
RIDGE = 1e-10


@dataclass(frozen=True)
class Normal:
    """`root` is the Cholesky factor of the correlations, or None if there are none."""

    mean: np.ndarray
    scale: np.ndarray
    root: np.ndarray | None = None

    @classmethod
    def fitted(cls, vectors: np.ndarray) -> "Normal":
        """With correlations only if those from half of the draws predict the other half better."""
        first, second = np.array_split(vectors, 2)
        is_dense = len(first) > DRAWS_PER_COORDINATE * vectors.shape[1] and (
            cls._of(first, True).log_density(second).mean()
            > cls._of(first, False).log_density(second).mean()
        )
        return cls._of(vectors, bool(is_dense))

    @classmethod
    def _of(cls, vectors: np.ndarray, is_dense: bool) -> "Normal":
        mean, scale = vectors.mean(axis=0), np.maximum(vectors.std(axis=0), 1e-100)
        if not is_dense:
            return cls(mean, scale)
        z = (vectors - mean) / scale
        return cls(mean, scale, np.linalg.cholesky(z.T @ z / len(z) + RIDGE * np.eye(len(mean))))

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Draws, as (draw, coordinate)."""
        z = rng.standard_normal((size, len(self.mean)))
        return self.mean + self.scale * (z if self.root is None else z @ self.root.T)

    def log_density(self, vectors: np.ndarray) -> np.ndarray:
        """Up to a constant that depends only on the dimension."""
        z, volume = (vectors - self.mean) / self.scale, np.log(self.scale).sum()
        if self.root is not None:
            z = linalg.solve_triangular(self.root, z.T, lower=True).T
            volume += np.log(np.diag(self.root)).sum()
        return -np.vecdot(z, z) / 2 - volume


def imbalance(gaps: np.ndarray) -> tuple[float, float]:
    """A one-sided p-value, and the share of pairs that rivals win beyond their due.

    `gaps` are the draws' log ratios less their rivals', in the order of the draws.
    """
    weights, due = np.minimum(np.abs(gaps), MAX_GAP), special.expit(-np.abs(gaps))
    excess = (1 - np.sign(gaps)) / 2 - due
    # One win's worth is added, since wins that are all but impossible have no variance.
    variance = weights**2 @ (due * (1 - due)) + np.mean(weights**2) + 1e-300
    z = saddlepoint(float(weights @ excess / np.sqrt(variance)), weights, due)
    # The draws may be a chain that lost its statistics. The size of the gaps, too, shows that.
    efficiency = min(
        1.0, mixing.ess(np.stack([weights * excess, weights])[:, None]).min() / len(gaps)
    )
    return float(special.ndtr(-z * np.sqrt(efficiency))), float(excess.mean())
