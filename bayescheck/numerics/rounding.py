"""Continuous values that were recorded to a grid."""

import numpy as np
from scipy import special

# Two distinct values lie on a grid whatever they are.
MIN_DISTINCT = 3
# A judgement: gaps within this share of a step from a whole number of steps are on the grid. It
# allows for single precision, and for converted units that were rounded again.
OFF_GRID = 0.02
# Values that differ by less than this share of the largest are equal but for arithmetic.
SAME = 1e-12
# A step of two noise standard deviations is this many of the rounded values' own, whose variance
# is larger by a twelfth of the squared step (Sheppard, 1898).
COARSE = 2 / np.sqrt(1 + 2**2 / 12)


def grid_step(values: np.ndarray) -> float:
    """The step of the grid that the values lie on, wherever it starts; 0 without ties or a grid."""
    gaps = np.diff(np.sort(values))
    gaps = gaps[gaps > SAME * np.abs(values).max(initial=0)]
    if not MIN_DISTINCT <= len(gaps) + 1 < len(values):
        return 0.0
    step = gaps[gaps < 1.5 * gaps.min()].mean()
    steps = np.round(gaps / step)
    is_on_grid = np.abs(gaps / step - steps).max() < OFF_GRID
    return float(gaps.sum() / steps.sum()) if is_on_grid else 0.0


def coarseness(probabilities: np.ndarray) -> float:
    """The step in standard deviations of a normal whose values' intervals are as probable."""
    mean = min(float(probabilities.mean()), 1 - 1e-9)
    return float(2 * np.sqrt(2) * special.ndtri((1 + mean) / 2))


def sheppard_factor(z: np.ndarray, width: float) -> float:
    """What to multiply residuals by that were spread over intervals of this `coarseness`.

    A scale that is fitted to rounded values includes the rounding error, and a known scale does
    not. Spreading takes that error out, so a shortfall of variance up to its size is restored.
    """
    least = 1 - min(width, COARSE) ** 2 / 12
    return float(np.clip(np.mean(z**2), least, 1) ** -0.5)
