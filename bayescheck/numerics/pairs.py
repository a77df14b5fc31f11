"""Correlation between residuals that are neighbours, in time or in space (Moran's I).

The moments are exact for independent normal residuals (Durbin and Watson, 1950; Cliff and Ord,
1981). The weights are sparse, so nothing grows with the square of the number of rows.
"""

from functools import cached_property

import numpy as np
from scipy import sparse, spatial

# A judgement: neighbours of each place. The nearest count most, so about half as many matter.
NEIGHBOURS = 12
# A judgement: a statistic with less variance than this, times its degrees of freedom, is constant.
MIN_VARIANCE = 1e-9


class Pairs:
    """Weighted pairs of values. Each value is centred in its block, and no pair spans two."""

    def __init__(
        self, first: np.ndarray, second: np.ndarray, weights: np.ndarray, blocks: np.ndarray
    ) -> None:
        self.first, self.second, self.weights, self.blocks = first, second, weights, blocks
        n = len(blocks)
        self._half = sparse.csr_array((weights / 2, (first, second)), shape=(n, n))
        self._sizes = np.bincount(blocks)
        self._means = sparse.csr_array((1 / self._sizes[blocks], (blocks, np.arange(n))))
        self._dof = n - len(self._sizes)

    def centred(self, z: np.ndarray) -> np.ndarray:
        """Values laid out as (value, ...), less the mean of their block."""
        return z - (self._means @ z)[self.blocks if len(self._sizes) > 1 else 0]

    @cached_property
    def _moments(self) -> tuple[float, float, float, float]:
        """The ratio's mean, variance and skewness; and the skewness per squared skewness of z."""
        w, dof = self._half + self._half.T, max(self._dof, 1)
        once = w.sum(axis=1)
        a1, a2, a3 = (self._means @ v for v in (once, once * once, once * (w @ once)))
        t1 = -a1.sum()
        t2 = np.sum(w.data**2) - 2 * a2.sum() + a1 @ a1
        t3 = (w @ w).multiply(w).sum() - 3 * a3.sum() + 3 * a1 @ a2 - np.sum(a1**3)
        mean = t1 / dof
        second, third = t2 - dof * mean**2, t3 - 3 * mean * t2 + 2 * dof * mean**3
        if second < MIN_VARIANCE * dof:
            return mean, np.inf, 0.0, 0.0
        variance = 2 * second / (dof * (dof + 2))
        skew = 8 * third / (dof * (dof + 2) * (dof + 4)) / variance**1.5
        return mean, variance, skew, 4 * np.sum(w.data**3) / (2 * np.sum(w.data**2)) ** 1.5

    @property
    def can_vary(self) -> bool:
        """Whether the statistic depends on the values at all. In blocks of two it does not."""
        return bool(np.isfinite(self._moments[1]))

    def scores(self, z: np.ndarray) -> np.ndarray:
        """For each draw of (draw, value), the statistic with mean 0 and variance 1."""
        centred = self.centred(np.ascontiguousarray(z.T))
        squares = np.maximum(np.einsum("ij,ij->j", centred, centred), 1e-100)
        ratio = 2 * np.einsum("ij,ij->j", centred, self._half @ centred) / squares
        return (ratio - self._moments[0]) / np.sqrt(self._moments[1])

    def skewness(self, values: np.ndarray) -> float:
        """The statistic's skewness. Skewed values, as of rare events, add to it."""
        centred = self.centred(values)
        third = np.mean(centred**3) / max(np.mean(centred**2), 1e-100) ** 1.5
        return float(self._moments[2] + self._moments[3] * third**2)

    def correlation(self, values: np.ndarray) -> float:
        """The weighted correlation between the two ends of the pairs."""
        centred = self.centred(values)
        a, b, w = centred[self.first], centred[self.second], self.weights
        return float(w @ (a * b) / max(np.sqrt((w @ a**2) * (w @ b**2)), 1e-100))


def without_skew(score: float, skewness: float) -> float:
    """A normal score by Wilson and Hilferty's cube root, applied on the heavy side only."""
    if score * skewness < 1e-6:
        return score
    g, size = abs(skewness), abs(score)
    return float(np.sign(score) * min(size, 6 / g * (np.cbrt(1 + g * size / 2) - 1) + g / 6))


def nearest(points: np.ndarray) -> Pairs:
    """Each distinct point with its neighbours.

    The weight falls to zero at the first neighbour left out, so ties on a grid need no breaking.
    """
    n = len(points)
    k = min(NEIGHBOURS, n // 2)
    distances, others = (a[:, 1:] for a in spatial.KDTree(points).query(points, k + 2))
    weights = 1 - distances / np.maximum(distances[:, -1:], 1e-100)
    own = np.broadcast_to(np.arange(n)[:, None], others.shape)
    kept = (weights > 1e-9) & (own != others)
    return Pairs(own[kept], others[kept], weights[kept], np.zeros(n, int))


def on_sphere(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Unit vectors for degrees. Their straight distances rank as great-circle distances do."""
    north, east = np.radians(latitude), np.radians(longitude)
    vectors = [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    # Rounding makes one place of the longitudes -180 and 180, and of all those at a pole.
    return np.round(np.column_stack(vectors), 12) + 0.0
