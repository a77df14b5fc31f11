"""Are these values uniform, and if not, in what way?"""

import numpy as np
from scipy import special


def uniformity_p(values: np.ndarray, method: str) -> float:
    """ArviZ's tests (Tesso and Vehtari, 2026), which allow for some dependence."""
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):
        return float(array_stats.uniformity_test(values, method=method)[0])


def ecdf_difference(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grid, the ECDF minus the uniform one there, and the half-width of a pointwise 99% band."""
    grid = np.linspace(0, 1, 101)
    difference = np.searchsorted(np.sort(values), grid, "right") / len(values) - grid
    return grid, difference, 2.576 * np.sqrt(grid * (1 - grid) / len(values))


def departures(values: np.ndarray) -> tuple[float, float]:
    """z-scores for the values being too high, and for their being too near the ends."""
    z = special.ndtri(np.clip(values, 1e-4, 1 - 1e-4))
    return float(z.mean() * np.sqrt(len(z))), float((z.var() - 1) * np.sqrt(len(z) / 2))
