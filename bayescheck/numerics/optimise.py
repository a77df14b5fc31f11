"""BFGS for many small problems at once, where SciPy's cost for each call would dominate."""

from collections.abc import Callable, Sequence

import numpy as np

Objective = Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]]
"""From vectors, and the problem that each belongs to, to heights and slopes."""

TOLERANCE = 1e-7
MAX_STEPS = 2000


def maximise(
    objective: Objective, starts: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The summit reached from each start, and its height; minus infinity if it never set out."""

    def evaluate(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, gradient = objective(x * scale, rows)
        sound = np.isfinite(value) & np.isfinite(gradient).all(axis=1)
        return np.where(sound, value, -np.inf), np.where(sound[:, None], gradient * scale, 0)

    x = starts / scale
    value, gradient = evaluate(x, np.arange(len(x)))
    inverse, radius = np.tile(np.eye(len(scale)), (len(x), 1, 1)), np.ones(len(x))
    stalled = np.where(np.isfinite(value), 0, 99)
    for _ in range(MAX_STEPS):
        if not len(at := np.flatnonzero(stalled < 3)):
            break
        # A limit on the step keeps a climb from leaping onto a plateau, as a log scale has.
        step = np.matvec(inverse[at], gradient[at])
        length = np.maximum(np.abs(step).max(axis=1), 1e-300)
        step *= np.minimum(1, radius[at] / length)[:, None]
        length, expected_gain = np.minimum(length, radius[at]), np.vecdot(step, gradient[at])
        new_value, new_gradient = evaluate(x[at] + step, at)
        accepted = new_value >= value[at] + 1e-4 * expected_gain
        radius[at] = np.where(accepted, np.maximum(radius[at], 2 * length), length / 3)
        done = expected_gain < TOLERANCE + 1e-14 * np.abs(value[at])
        stalled[at] = np.where(done, stalled[at] + 1, 0)
        up = at[accepted]
        inverse[up] = _updated(inverse[up], step[accepted], gradient[up] - new_gradient[accepted])
        x[up], value[up], gradient[up] = (
            x[up] + step[accepted],
            new_value[accepted],
            new_gradient[accepted],
        )
    return x * scale, value


def _updated(inverse: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Where the surface bends the wrong way, the next step is simply longer."""
    curvature = np.vecdot(step, change)
    concave = curvature > 1e-10 * np.linalg.norm(step, axis=1) * np.linalg.norm(change, axis=1)
    weight = (concave / np.where(concave, curvature, 1))[:, None]
    turned = np.matvec(inverse, change) * weight
    half = step * weight * (1 + np.vecdot(change, turned))[:, None] / 2 - turned
    outer = half[:, :, None] * step[:, None, :]
    return (inverse + outer + outer.mT) * np.where(concave, 1, 2)[:, None, None]
