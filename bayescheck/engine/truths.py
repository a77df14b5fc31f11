"""Values of the parameters to simulate data at."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayescheck.common.errors import InputError, Unavailable
from bayescheck.common.text import listing
from bayescheck.engine.opened import Opened
from bayescheck.engine.points import Point, count
from bayescheck.engine.refits import Refitter
from bayescheck.engine.samplers import Effort
from bayescheck.engine.setting import Setting
from bayescheck.engine.simulation import Reshaped, forward_prior
from bayescheck.fit.draws import chosen

MOST_SOLVED = 500
NEWTON_STEPS = 60


def from_prior(refitter: Refitter, size: int, seed: int) -> Point:
    """A prior that an ordering or a Potential reshapes is sampled, with the likelihood off."""
    try:
        return forward_prior(refitter.model, size, np.random.default_rng([seed, 1]), {})
    except Reshaped:
        effort = Effort(tune=1000, draws=max(1000, 5 * size), least_ess=2 * size)
    prior = refitter(Setting(likelihood=0), [seed, 1], effort)
    if prior.problem:
        reason = f"Nothing can be drawn from the prior: sampling it {prior.problem}."
        raise Unavailable(reason, "Make it proper, or pass fit= to draw from the posterior.")
    return refitter.point(prior, size)


def at_values(
    model: Opened, truth: Mapping[str, Any], size: int, rng: np.random.Generator
) -> tuple[Point, list[str]]:
    """Points with these values, and the variables that were left to be drawn from their priors."""
    chosen(list(truth), list(model.reported_shapes), "the model's variables")
    given = {name: _repeated(model, name, value, size) for name, value in truth.items()}
    fixed = {name: values for name, values in given.items() if name in model.free}
    solved = {_source(model, name, fixed): name for name in given if name not in fixed}
    origin = model.space.constrain(np.tile(model.origin, (size, 1)))[0]
    try:
        point = forward_prior(model, size, rng, fixed | {name: origin[name] for name in solved})
    except Unavailable as why:
        raise Unavailable(why.reason, "Give its value in truth.") from why
    point |= {name: values for name, values in model.internal(point).items() if name in fixed}
    for free, derived in solved.items():
        point[free] = _solved(model, point, free, derived, given[derived])
    if outside := [name for name in given if _is_outside(model, point, name)]:
        raise InputError(f"The truth of {listing(outside)} lies outside its prior's support.")
    return point, [name for name in model.free if name not in fixed and name not in solved]


def _repeated(model: Opened, name: str, value: Any, size: int) -> np.ndarray:
    shape = model.reported_shapes[name]
    try:
        labels = model.layout(name, shape)
        if hasattr(value, "keys") and labels.ndim == 1:
            value = [value[key] for key in labels.get_index(labels.dims[0])]
        values = np.broadcast_to(np.asarray(value, dtype=float), shape)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"The truth of {name} must be numbers of shape {shape}, or a mapping from its labels."
        ) from error
    whole = name in model.free and model.is_discrete(name)
    if not np.isfinite(values).all() or (whole and (values % 1).any()):
        raise InputError(f"The truth of {name} must be {'whole' if whole else 'finite'} numbers.")
    return np.repeat(values[None], size, axis=0).astype(int if whole else float)


def _is_outside(model: Opened, point: Point, name: str) -> bool:
    """A bound itself, such as a signal of zero, is allowed."""
    if name not in model.free:
        return False
    return bool(np.isnan(model.space.flatten(point)[:, model.space.parts[name]]).all(axis=0).any())


def _source(model: Opened, name: str, fixed: Point) -> str:
    """The free variable to solve for, so that a derived one takes its value."""
    size = int(np.prod(model.reported_shapes[name]))
    parents = [parent for parent in model.structure.parents(name) if parent not in fixed]
    fitting = [parent for parent in parents if model.size(parent) == size <= MOST_SOLVED]
    if len(fitting) != 1:
        options = listing(model.structure.parents(name))
        raise InputError(
            f"{name} does not settle the model's variables. Give truths for {options}."
        )
    return fitting[0]


def _solved(model: Opened, point: Point, free: str, derived: str, wanted: np.ndarray) -> np.ndarray:
    """By Newton's method, at every draw at once."""
    size, x = count(point), point[free].reshape(count(point), -1).astype(float)

    def gap(x: np.ndarray) -> np.ndarray:
        values = model.derive([derived], point | {free: x.reshape(point[free].shape)})[derived]
        return (values - wanted).reshape(size, -1)

    for _ in range(NEWTON_STEPS):
        now = gap(x)
        if (np.abs(now) <= 1e-9 * (1 + np.abs(wanted).max())).all():
            return x.reshape(point[free].shape)
        slopes = np.stack([gap(x + step) - now for step in 1e-6 * np.eye(x.shape[1])], -1) / 1e-6
        if not np.isfinite(slopes).all():
            break
        x = x - np.matvec(np.linalg.pinv(slopes), now)
    raise InputError(f"No value of {free} was found that gives this {derived}. Give {free} itself.")
