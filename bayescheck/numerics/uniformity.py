"""Are these values uniform, and if not, in what way?"""

import numpy as np
from scipy import special

# The normal quantile for a two-sided 99% band.
Z_99 = 2.576
# Bonferroni weights of the tests of centre, spread and shape. A judgement: the last is the weakest.
WEIGHTS = np.array([[0.4], [0.4], [0.2]])


def dependent_p(values: np.ndarray) -> float:
    """ArviZ's test (Tesso and Vehtari, 2026), which allows for the dependence of LOO-PIT."""
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):
        return float(array_stats.uniformity_test(values, method="pot_c")[0])


def ecdf_difference(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grid, the ECDF minus the uniform one there, and the half-width of a pointwise 99% band."""
    grid = np.linspace(0, 1, 101)
    difference = np.searchsorted(np.sort(values), grid, "right") / len(values) - grid
    return grid, difference, Z_99 * np.sqrt(grid * (1 - grid) / len(values))


def departures(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """z-scores for the values being too high, and for their being too near the ends."""
    z = special.ndtri(np.clip(values, 1e-4, 1 - 1e-4))
    return z.mean(axis=0) * np.sqrt(len(z)), (z.var(axis=0) - 1) * np.sqrt(len(z) / 2)


def independent_p(values: np.ndarray) -> np.ndarray:
    """For each column of independent values: exact tests of centre, spread and shape, joined."""
    n, z = len(values), special.ndtri(values)
    centre = 2 * special.ndtr(-np.abs(z.mean(axis=0)) * np.sqrt(n))
    squares = n * z.var(axis=0)
    spread = 2 * np.minimum(special.chdtr(n - 1, squares), special.chdtrc(n - 1, squares))
    steps = (np.arange(n)[:, None] + 0.5) / n
    distance = np.abs(np.sort(values, axis=0) - steps).max(axis=0) + 0.5 / n
    shape = special.kolmogorov(distance * np.sqrt(n))
    return np.minimum(1, np.min(np.stack([centre, spread, shape]) / WEIGHTS, axis=0))
