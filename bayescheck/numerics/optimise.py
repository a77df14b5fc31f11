"""BFGS for many small problems at once, where SciPy's cost for each call would dominate."""

from collections.abc import Callable, Sequence

import numpy as np

Objective = Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]]
"""From vectors, and the problem that each belongs to, to the objective and its gradient."""

# An expected gain in log-likelihood that no test statistic could show.
TOLERANCE = 1e-7
# A judgement: BFGS needs a few steps for each dimension, so only a runaway reaches this.
MAX_STEPS = 2000
# A judgement: one negligible step may only reflect a poor Hessian; this many in a row end a search.
PATIENCE = 3
# Armijo's constant, at the value of Nocedal and Wright (2006, section 3.1).
SUFFICIENT_GAIN = 1e-4
# An inverse Hessian is not doubled beyond this, as it would be until it overflowed beside a pole.
MAX_INVERSE = 1e50


def maximise(
    objective: Objective, starts: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The optimum from each start, and the objective there: minus infinity for an invalid start."""

    def evaluate(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, gradient = objective(x * scale, rows)
        finite = np.isfinite(value) & np.isfinite(gradient).all(axis=1)
        return np.where(finite, value, -np.inf), np.where(finite[:, None], gradient * scale, 0)

    x = starts / scale
    value, gradient = evaluate(x, np.arange(len(x)))
    inverse, radius = np.tile(np.eye(len(scale)), (len(x), 1, 1)), np.ones(len(x))
    stalled = np.where(np.isfinite(value), 0, PATIENCE)
    for _ in range(MAX_STEPS):
        if not len(at := np.flatnonzero(stalled < PATIENCE)):
            break
        # A limit on the step keeps the search from jumping onto a plateau, as a log scale has.
        step = np.matvec(inverse[at], gradient[at])
        length = np.maximum(np.abs(step).max(axis=1), 1e-300)
        step *= np.minimum(1, radius[at] / length)[:, None]
        length, expected_gain = np.minimum(length, radius[at]), np.vecdot(step, gradient[at])
        new_value, new_gradient = evaluate(x[at] + step, at)
        accepted = new_value >= value[at] + SUFFICIENT_GAIN * expected_gain
        radius[at] = np.where(accepted, np.maximum(radius[at], 2 * length), length / 3)
        done = expected_gain < TOLERANCE + 1e-14 * np.abs(value[at])
        stalled[at] = np.where(done, stalled[at] + 1, 0)
        moved = at[accepted]
        inverse[moved] = _updated(
            inverse[moved], step[accepted], gradient[moved] - new_gradient[accepted]
        )
        x[moved], value[moved], gradient[moved] = (
            x[moved] + step[accepted],
            new_value[accepted],
            new_gradient[accepted],
        )
    return x * scale, value


def differenced(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], steps: np.ndarray
) -> Objective:
    """The function with its central differences, as (vector, coordinate, ...), from one call."""
    offsets = np.vstack([0 * steps, np.diag(steps), -np.diag(steps)])

    def evaluate(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = function((x[:, None] + offsets).reshape(-1, len(steps)), rows.repeat(len(offsets)))
        values = values.reshape(len(x), len(offsets), *values.shape[1:])
        up, down = np.split(values[:, 1:], 2, axis=1)
        with np.errstate(invalid="ignore"):
            return values[:, 0], (up - down) / (2 * steps.reshape(-1, *[1] * (values.ndim - 2)))

    return evaluate


def _updated(inverse: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The BFGS update of the inverse Hessian. Where the objective is convex, it is doubled."""
    curvature = np.vecdot(step, change)
    concave = curvature > 1e-10 * np.linalg.norm(step, axis=1) * np.linalg.norm(change, axis=1)
    weight = (concave / np.where(concave, curvature, 1))[:, None]
    projected = np.matvec(inverse, change) * weight
    half = step * weight * (1 + np.vecdot(change, projected))[:, None] / 2 - projected
    outer = half[:, :, None] * step[:, None, :]
    doubled = ~concave & (inverse.diagonal(axis1=1, axis2=2).max(axis=1) < MAX_INVERSE)
    return (inverse + outer + outer.mT) * np.where(doubled, 2, 1)[:, None, None]
