"""How long a refit runs, and where it starts."""

from typing import NamedTuple

import numpy as np

# The interquartile range of a standard normal.
NORMAL_IQR = 1.35
# Scores are clipped here, so that a heavy tail does not set the correlations.
MAX_SCORE = 5


class SamplerConfig(NamedTuple):
    """A refit whose bulk effective sample size is under `min_ess` is retried."""

    chains: int = 4
    tune: int = 300
    draws: int = 1000
    target_accept: float = 0.85
    min_ess: float = 200


class Initialisation(NamedTuple):
    """`scale` is a vector, or a Cholesky factor that also removes correlations."""

    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def around(cls, vectors: np.ndarray, dense: bool) -> "Initialisation":
        """At the median of these draws, in units of their interquartile range."""
        vectors = vectors[np.isfinite(vectors).all(axis=1)]
        centre = np.median(vectors, axis=0)
        spread = np.subtract(*np.quantile(vectors, [0.75, 0.25], axis=0)) / NORMAL_IQR
        spread = np.where(spread > 0, spread, 1.0)
        if not dense:
            return cls(centre, spread)
        scores = np.clip((vectors - centre) / spread, -MAX_SCORE, MAX_SCORE)
        ridge = (1e-8 + 4 / len(scores) ** 2) * np.eye(len(centre))
        moments = scores.T @ scores / len(scores) + ridge
        return cls(centre, spread[:, None] * np.linalg.cholesky(moments))

    @property
    def is_dense(self) -> bool:
        """Whether the scale is a matrix."""
        return self.scale.ndim == 2

    @property
    def cholesky(self) -> np.ndarray:
        """The scale as a matrix."""
        return self.scale if self.is_dense else np.diag(self.scale)

    def place(self, x: np.ndarray) -> np.ndarray:
        """From standardised coordinates to the unconstrained ones."""
        return self.centre + (x @ self.scale.T if self.is_dense else x * self.scale)
