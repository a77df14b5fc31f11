"""Values of the parameters to simulate data at."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayescheck.common.errors import InputError, Unavailable
from bayescheck.common.text import listing
from bayescheck.fit.inference_data import chosen
from bayescheck.graph.draws import Draws, count
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.simulation import Reshaped, forward_prior
from bayescheck.refit.config import SamplerConfig
from bayescheck.refit.refitter import Refitter
from bayescheck.refit.target import Target

# Each Newton step inverts a Jacobian for every simulation, at the cube of this size.
MAX_SOLVED = 500
# A judgement: an exponential overshot by e^50 comes back by about one unit a step.
NEWTON_STEPS = 60
# Far below any Monte Carlo error, and well above rounding.
RELATIVE_TOLERANCE, DIFFERENCE_STEP = 1e-9, 1e-6


def from_prior(refitter: Refitter, size: int, seed: int) -> Draws:
    """A prior that an ordering or a Potential reshapes is sampled, with the likelihood off."""
    try:
        return forward_prior(refitter.model, size, np.random.default_rng([seed, 1]), {})
    except Reshaped:
        config = SamplerConfig(tune=1000, draws=max(1000, 5 * size), min_ess=2 * size)
    prior = refitter(Target(likelihood=0), [seed, 1], config)
    if prior.problem:
        reason = f"Nothing can be drawn from the prior: sampling it {prior.problem}."
        raise Unavailable(reason, "Make it proper, or pass fit= to draw from the posterior.")
    return refitter.draws(prior, size)


def at_values(
    model: ModelGraph, truth: Mapping[str, Any], size: int, rng: np.random.Generator
) -> tuple[Draws, list[str]]:
    """Draws with these values, and the variables that were left to be drawn from their priors."""
    chosen(list(truth), list(model.reporting.shapes), "the model's variables")
    given = {name: _repeated(model, name, value, size) for name, value in truth.items()}
    fixed = {name: values for name, values in given.items() if name in model.variables.free}
    solved = {_source(model, name, fixed): name for name in given if name not in fixed}
    origin = model.space.constrain(np.tile(model.space.origin, (size, 1)))[0]
    try:
        draws = forward_prior(model, size, rng, fixed | {name: origin[name] for name in solved})
    except Unavailable as why:
        raise Unavailable(why.reason, "Give its value in truth.") from why
    draws |= {
        name: values for name, values in model.reporting.internal(draws).items() if name in fixed
    }
    for free, derived in solved.items():
        draws[free] = _solved(model, draws, free, derived, given[derived])
    if outside := [name for name in given if _is_outside(model, draws, name)]:
        raise InputError(f"The truth of {listing(outside)} lies outside its prior's support.")
    return draws, [
        name for name in model.variables.free if name not in fixed and name not in solved
    ]


def _repeated(model: ModelGraph, name: str, value: Any, size: int) -> np.ndarray:
    shape = model.reporting.shapes[name]
    try:
        labels = model.variables.layout(name, shape)
        if hasattr(value, "keys") and labels.ndim == 1:
            value = [value[key] for key in labels.get_index(labels.dims[0])]
        values = np.broadcast_to(np.asarray(value, dtype=float), shape)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"The truth of {name} must be numbers of shape {shape}, or a mapping from its labels."
        ) from error
    whole = name in model.variables.free and model.variables.is_discrete(name)
    if not np.isfinite(values).all() or (whole and (values % 1).any()):
        raise InputError(f"The truth of {name} must be {'whole' if whole else 'finite'} numbers.")
    return np.repeat(values[None], size, axis=0).astype(int if whole else float)


def _is_outside(model: ModelGraph, draws: Draws, name: str) -> bool:
    """A bound itself, such as a signal of zero, is allowed."""
    if name not in model.variables.free:
        return False
    return bool(np.isnan(model.space.flatten(draws)[:, model.space.parts[name]]).all(axis=0).any())


def _source(model: ModelGraph, name: str, fixed: Draws) -> str:
    """The free variable to solve for, so that a derived one takes its value."""
    size = int(np.prod(model.reporting.shapes[name]))
    parents = [parent for parent in model.dependencies.parents(name) if parent not in fixed]
    fitting = [parent for parent in parents if model.variables.size(parent) == size <= MAX_SOLVED]
    if len(fitting) != 1:
        options = listing(model.dependencies.parents(name))
        raise InputError(
            f"{name} does not settle the model's variables. Give truths for {options}."
        )
    return fitting[0]


def _solved(
    model: ModelGraph, draws: Draws, free: str, derived: str, wanted: np.ndarray
) -> np.ndarray:
    """By Newton's method, at every draw at once."""
    size, x = count(draws), draws[free].reshape(count(draws), -1).astype(float)

    def residual(x: np.ndarray) -> np.ndarray:
        moved = draws | {free: x.reshape(draws[free].shape)}
        values = model.expressions.derive([derived], moved)[derived]
        return (values - wanted).reshape(size, -1)

    for _ in range(NEWTON_STEPS):
        current = residual(x)
        if (np.abs(current) <= RELATIVE_TOLERANCE * (1 + np.abs(wanted).max())).all():
            return x.reshape(draws[free].shape)
        steps = DIFFERENCE_STEP * np.eye(x.shape[1])
        jacobian = np.stack([residual(x + step) - current for step in steps], -1) / DIFFERENCE_STEP
        if not np.isfinite(jacobian).all():
            break
        x = x - np.matvec(np.linalg.pinv(jacobian), current)
    raise InputError(f"No value of {free} was found that gives this {derived}. Give {free} itself.")
