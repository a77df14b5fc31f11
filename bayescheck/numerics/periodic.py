"""Densities that repeat along some coordinates, whose mass is that of one period."""

from collections.abc import Callable

import numpy as np


def _centre(vectors: np.ndarray, periodic: np.ndarray) -> np.ndarray:
    angles = vectors.reshape(-1, len(periodic))[:, periodic]
    return np.angle(np.exp(1j * angles).mean(axis=0))


def wrapped(vectors: np.ndarray, periodic: np.ndarray) -> np.ndarray:
    """The vectors, with each angle moved to within pi of its circular mean."""
    if not periodic.any():
        return vectors
    low, moved = _centre(vectors, periodic) - np.pi, vectors.copy()
    moved[..., periodic] = low + (vectors[..., periodic] - low) % (2 * np.pi)
    return moved


def one_period(
    log_density: Callable[[np.ndarray], np.ndarray], vectors: np.ndarray, periodic: np.ndarray
) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
    """The density cut down to the period that is centred on these draws, and the draws in it."""
    centre = _centre(vectors, periodic)

    def cut(points: np.ndarray) -> np.ndarray:
        inside = (np.abs(points[:, periodic] - centre) <= np.pi).all(axis=1)
        return np.where(inside, log_density(points), -np.inf)

    return cut, wrapped(vectors, periodic)


def turn(angles: np.ndarray) -> np.ndarray:
    """The same angles between -pi and pi."""
    return (angles + np.pi) % (2 * np.pi) - np.pi


def around_mean(angles: np.ndarray) -> np.ndarray:
    """Angles moved by whole turns to within pi of their circular mean along the first axis.

    That mean is taken on the turn where most of them lie, so those far from a cut stay as they are.
    """
    mean = np.angle(np.exp(1j * angles).mean(axis=0))
    mean += 2 * np.pi * np.round((np.median(angles, axis=0) - mean) / (2 * np.pi))
    return angles - 2 * np.pi * np.round((angles - mean) / (2 * np.pi))
