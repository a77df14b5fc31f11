"""Draws latent values given the parameters and the data, by Metropolis within Gibbs."""

import numpy as np
from scipy import sparse

from bayescheck.graph.draws import Draws, count, joined
from bayescheck.graph.latent.factors import NONE, Factors, Slices, slices
from bayescheck.graph.latent.search import latent_names
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.simulation import simulate
from bayescheck.numerics import quadrature
from bayescheck.refit.integrated import factor_terms, likelihood_inputs

# A judgement: proposals around the mode have tails this heavy, and most are accepted, so that a
# few forget the start. Discrete proposals come from the prior, and fewer are accepted.
DEGREES_OF_FREEDOM, SMOOTH_STEPS, DISCRETE_STEPS = 5, 8, 60
# Where a unit has several latent values, a correlation of 0.9 between them leaves under 2% of the
# start after this many sweeps.
SWEEPS = 20


def with_latent_values(model: ModelGraph, draws: Draws, rng: np.random.Generator) -> Draws:
    """The draws, with latent values from their distribution given each draw's parameters."""
    inputs, latent = likelihood_inputs(model), latent_names(model)
    read, unread = [n for n in latent if n in inputs], [n for n in latent if n not in inputs]
    factors = Factors(model, read, draws, factor_terms(model))
    cuts = [cut for name in read if (cut := slices(factors, name))]
    is_alone = len(cuts) == 1 and cuts[0].n == len(cuts[0].of_element)

    def work(block: Draws, stream: np.random.Generator) -> Draws:
        for cut in cuts * (1 if is_alone else SWEEPS):
            update = _discrete if cut.coordinates.is_discrete else _smooth
            block = update(factors, cut, block, stream)
        return block

    draws = joined(list(model.expressions.blocks(work, draws, rng)))
    return draws | (simulate(model, unread, draws, rng) if unread else {})


def _slice_sums(cut: Slices, values: np.ndarray) -> np.ndarray:
    """From (draw, factor) to (draw, slice)."""
    at = np.flatnonzero(cut.of_factor != NONE)
    shape = (cut.n, len(cut.of_factor))
    return (sparse.csr_array((np.ones(len(at)), (cut.of_factor[at], at)), shape) @ values.T).T


def _discrete(factors: Factors, cut: Slices, draws: Draws, rng: np.random.Generator) -> Draws:
    name = cut.coordinates.name

    def rest(values: np.ndarray) -> np.ndarray:
        terms = factors(draws | {name: values})
        terms[:, factors.parts[name]] = 0  # The prior cancels against the proposal.
        return _slice_sums(cut, terms)

    state, value = draws[name], rest(draws[name])
    for _ in range(DISCRETE_STEPS):
        proposed = simulate(factors.model, [name], draws, rng)[name]
        new = rest(proposed)
        accepted = np.log(rng.random(new.shape)) < new - value
        state = np.where(accepted[:, cut.of_element].reshape(state.shape), proposed, state)
        value = np.where(accepted, new, value)
    return draws | {name: state}


def _smooth(factors: Factors, cut: Slices, draws: Draws, rng: np.random.Generator) -> Draws:
    coordinates, order = cut.coordinates, np.argsort(cut.of_element, kind="stable")
    state = coordinates.of(draws)[:, order].reshape(count(draws), cut.n, -1)

    def placed(points: np.ndarray) -> tuple[Draws, np.ndarray | None]:
        flat = points.reshape(len(points), -1)[:, np.argsort(order)]
        value, jacobian = coordinates.value(flat, draws)
        return draws | {coordinates.name: value}, jacobian

    def density(points: np.ndarray) -> np.ndarray:
        moved, jacobian = placed(points)
        total = _slice_sums(cut, factors(moved))
        return total if jacobian is None else total + jacobian[:, order].reshape(state.shape).sum(2)

    def log_ratio(z: np.ndarray) -> np.ndarray:
        tail = np.log1p(np.vecdot(z, z) / DEGREES_OF_FREEDOM)
        return density(around.at(z)) + (DEGREES_OF_FREEDOM + z.shape[-1]) / 2 * tail

    around = quadrature.laplace(density, state, np.ones(state.shape))
    # The start may be far out for these parameters, where a chain could stick. The mode is not.
    z = np.zeros(state.shape)
    value = log_ratio(z)
    for _ in range(SMOOTH_STEPS):
        spread = rng.chisquare(DEGREES_OF_FREEDOM, (*value.shape, 1)) / DEGREES_OF_FREEDOM
        proposed = rng.standard_normal(z.shape) / np.sqrt(spread)
        new = log_ratio(proposed)
        accepted = np.log(rng.random(new.shape)) < new - value
        z, value = np.where(accepted[..., None], proposed, z), np.where(accepted, new, value)
    return placed(around.at(z))[0]
