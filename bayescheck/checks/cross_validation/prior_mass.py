"""The total mass of the prior as it is sampled, which the evidence is divided by."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.errors import Unavailable
from bayescheck.graph.draws import Draws, take
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.normalisation import is_normalised, own_density
from bayescheck.graph.simulation import forward_prior
from bayescheck.numerics.bridge import Estimate, log_normaliser
from bayescheck.numerics.periodic import one_period
from bayescheck.refit.target import Target

# Prior draws for the medians: plenty, but within 80 MB.
MIN_DRAWS, MAX_DRAWS, MAX_CELLS = 200, 20_000, 10**7
# A judgement: these measure a mass to about 1%, and some distributions are slow to draw from.
MEASURING_DRAWS = 4000
# A judgement: two masses differ beyond this many Monte Carlo errors.
MAX_Z = 4
# A judgement: a transform and its inverse move a coordinate less than this, but for rounding in
# the far tails, which affects less than this share of the draws.
ROUND_TRIP, MAX_MOVED = 1e-3, 0.01
USE_LOO = "Give every variable a proper prior, or compare the models by LOO."


class Prior(NamedTuple):
    """The prior's log mass, with independent draws from it or else the sampler that was needed."""

    log_mass: Estimate
    draws: Draws
    samplers: dict[str, int]


def log_mass(
    model: ModelGraph, target: Target, chains: np.ndarray, rng: np.random.Generator
) -> Estimate:
    """The log integral of a target's density, from draws of it. An angle counts for one turn."""
    density = partial(model.density, target=target)
    return log_normaliser(*one_period(density, chains, model.space.periodic), rng)


def measured_prior(
    fitted: FittedModel, model: ModelGraph, rng: np.random.Generator, seed: int
) -> Prior:
    """A transform, a Potential or a missing constant can leave the prior unnormalised."""
    unsure = [name for name in model.variables.free if not is_normalised(model, name)]
    most = MEASURING_DRAWS if unsure else MAX_DRAWS
    size = int(np.clip(MAX_CELLS // model.space.size, MIN_DRAWS, most))
    try:
        draws = forward_prior(model, size, rng, {})
    except Unavailable:
        return _sampled(fitted, model, rng, seed)
    masses = []
    for name in unsure:
        if not model.dependencies.parents(name):
            masses.append(_own_mass(model, name, draws, rng))
            continue
        first, second = (
            _own_mass(model, name, _given_first(model, name, source, size, rng), rng)
            for source in (fitted.draws, draws)
        )
        # A mass that depends on the parents changes their prior too.
        if not abs(first.value - second.value) < MAX_Z * np.hypot(first.mcse, second.mcse) < np.inf:
            return _sampled(fitted, model, rng, seed)
        masses.append(first)
    error = float(np.linalg.norm([mass.mcse for mass in masses]))
    return Prior(Estimate(sum(mass.value for mass in masses), error), draws, {})


def _given_first(
    model: ModelGraph, name: str, draws: Draws, size: int, rng: np.random.Generator
) -> Draws:
    """New draws of one variable, with the others as in the first draw."""
    others = {other: values for other, values in draws.items() if other != name}
    return forward_prior(model, size, rng, take(others, np.zeros(size, int)))


def _own_mass(model: ModelGraph, name: str, draws: Draws, rng: np.random.Generator) -> Estimate:
    """Of one variable's density, from draws that share its parents' values."""
    part = model.space.parts[name]
    vectors = model.space.flatten(draws)[:, part]
    chains = vectors[None, np.isfinite(vectors).all(axis=1)]
    density = own_density(model, name, draws)
    return log_normaliser(*one_period(density, chains, model.space.periodic[part]), rng)


def _sampled(fitted: FittedModel, model: ModelGraph, rng: np.random.Generator, seed: int) -> Prior:
    no_data = Target(likelihood=0)
    prior = fitted.refitter(no_data, [seed])
    if prior.problem:
        raise Unavailable(
            f"The evidence needs the prior's total mass, but sampling the prior {prior.problem}. "
            "It may be improper.",
            USE_LOO,
        )
    space = model.space
    moved = np.abs(space.flatten(space.constrain(prior.vectors)[0]) - prior.vectors)
    if np.mean((np.isfinite(moved) & (moved > ROUND_TRIP))[:, ~space.periodic].any(1)) > MAX_MOVED:
        raise Unavailable(
            "A transform maps several points to one value, so the prior's mass is undefined.",
            "Use a transform that is one to one, or compare the models by LOO.",
        )
    return Prior(log_mass(model, no_data, prior.chains, rng), {}, {prior.sampler: 1})
