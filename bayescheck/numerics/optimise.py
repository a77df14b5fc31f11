"""BFGS for many small problems at once, where SciPy's cost for each call would dominate."""

from collections.abc import Callable, Sequence

import numpy as np

Surface = Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]]
"""From vectors, and the problem that each belongs to, to heights and slopes."""

TOLERANCE = 1e-7
MOST_STEPS = 2000


def maximise(
    surface: Surface, starts: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The summit reached from each start, and its height; minus infinity if it never set out."""

    def look(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        height, slope = surface(x * scale, rows)
        sound = np.isfinite(height) & np.isfinite(slope).all(axis=1)
        return np.where(sound, height, -np.inf), np.where(sound[:, None], slope * scale, 0)

    x = starts / scale
    height, slope = look(x, np.arange(len(x)))
    inverse, reach = np.tile(np.eye(len(scale)), (len(x), 1, 1)), np.ones(len(x))
    calm = np.where(np.isfinite(height), 0, 99)
    for _ in range(MOST_STEPS):
        if not len(at := np.flatnonzero(calm < 3)):
            break
        # A limit on the step keeps a climb from leaping onto a plateau, as a log scale has.
        step = np.matvec(inverse[at], slope[at])
        length = np.maximum(np.abs(step).max(axis=1), 1e-300)
        step *= np.minimum(1, reach[at] / length)[:, None]
        length, promised = np.minimum(length, reach[at]), np.vecdot(step, slope[at])
        new_height, new_slope = look(x[at] + step, at)
        rose = new_height >= height[at] + 1e-4 * promised
        reach[at] = np.where(rose, np.maximum(reach[at], 2 * length), length / 3)
        done = promised < TOLERANCE + 1e-14 * np.abs(height[at])
        calm[at] = np.where(done, calm[at] + 1, 0)
        up = at[rose]
        inverse[up] = _updated(inverse[up], step[rose], slope[up] - new_slope[rose])
        x[up], height[up], slope[up] = x[up] + step[rose], new_height[rose], new_slope[rose]
    return x * scale, height


def _updated(inverse: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Where the surface bends the wrong way, the next step is simply longer."""
    bend = np.vecdot(step, change)
    concave = bend > 1e-10 * np.linalg.norm(step, axis=1) * np.linalg.norm(change, axis=1)
    weight = (concave / np.where(concave, bend, 1))[:, None]
    turned = np.matvec(inverse, change) * weight
    half = step * weight * (1 + np.vecdot(change, turned))[:, None] / 2 - turned
    outer = half[:, :, None] * step[:, None, :]
    return (inverse + outer + outer.mT) * np.where(concave, 1, 2)[:, None, None]
