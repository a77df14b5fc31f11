"""The likelihood at the posterior mean, which DIC needs."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, graph_replace

from bayescheck.common.errors import Unavailable
from bayescheck.graph.draws import Draws, count, evenly_spaced, summed, take
from bayescheck.graph.expressions import Expression, Expressions, stabilised
from bayescheck.graph.latent.marginal import TRIAL_DRAWS, Marginal, not_integrable
from bayescheck.graph.latent.search import marginal, state_names
from bayescheck.graph.likelihood.weights import unsummed
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.operations import op_name
from bayescheck.graph.outcomes.partly_observed import has_marginal, imputed_parts, marginal_logp
from bayescheck.graph.terms.offsets import scaled_product

JOINT = "their density is joint with that of the observed entries"


def mean_likelihood(model: ModelGraph, draws: Draws) -> float:
    """The posterior mean of the log-likelihood that `likelihood_at_mean` evaluates."""
    terms = _terms(model, {})
    if found := _without_latents(model, draws, terms):
        return float(found(draws).mean())
    return float(sum(term.over(draws, reduce=summed)[0].mean() for term in terms.values()))


def likelihood_at_mean(model: ModelGraph, draws: Draws) -> float:
    """Imputed values and discrete states are integrated out; they are no parameters."""
    terms, latent = _with_mean_effects(model, draws), _latent(model)
    some = take(draws, evenly_spaced(count(draws), TRIAL_DRAWS))
    some |= {
        name: np.broadcast_to(values.mean(axis=0), some[name].shape)
        for name, values in draws.items()
        if name not in latent and not model.variables.is_discrete(name)
    }
    found, mean = _without_latents(model, some, terms), take(some, slice(1))
    if found is None:
        return float(sum(term(mean)[0].sum() for term in terms.values()))
    return float(found(mean).sum())


def _latent(model: ModelGraph) -> list[str]:
    return [*model.roles.named("imputed"), *state_names(model)]


def _without_latents(
    model: ModelGraph, draws: Draws, terms: dict[str, Expression]
) -> Marginal | None:
    """The likelihood of all the data as one unit."""
    latent, likelihood = _latent(model), model.roles.likelihood
    read = {parent for name in likelihood for parent in model.dependencies.parents(name)}
    if any(model.variables.is_discrete(name) for name in read.difference(latent)):
        raise Unavailable("A discrete variable has no posterior mean to plug in.", "Use LOO.")
    if not (needed := [name for name in latent if name in read]):
        return None
    found = marginal(model, draws, dict.fromkeys(likelihood, np.array(0)), latent, terms)
    if left := [name for name in needed if found is None or name not in found.integrated]:
        raise not_integrable(left, "they do not split into independent groups")
    return found


def _unscaled(rv: Variable) -> Variable:
    """Without `total_size`, which scales the posterior's density but not the data's score."""
    return rv.owner.inputs[0] if op_name(rv) == "MinibatchRandomVariable" else rv


def _with_mean_effects(model: ModelGraph, draws: Draws) -> dict[str, Expression]:
    """Effects enter at their own mean, so centred and non-centred forms agree."""
    expressions = model.expressions
    products = {scaled_product(model.dependencies, n) for n in model.roles.named("offset")} - {None}
    fixed = {
        product: pt.constant(
            Expression(expressions, expressions.close([product])).over(draws)[0].mean(axis=0)
        )
        for product in products
    }
    return _terms(model, fixed)


def _terms(model: ModelGraph, fixed: dict[Variable, Variable]) -> dict[str, Expression]:
    expressions, pymc_model = model.expressions, model.variables.pymc_model
    own = graph_replace([pymc_model[name] for name in model.roles.likelihood], fixed, strict=False)
    terms = [
        _scored(expressions, name, term) if name in model.variables.observed else term
        for name, term in zip(model.roles.likelihood, own, strict=True)
    ]
    for at, name in enumerate(model.roles.likelihood):
        if added := [pymc_model[potential] for potential in model.roles.joined_to(name)]:
            parts = [
                unsummed(part) for part in (terms[at], *graph_replace(added, fixed, strict=False))
            ]
            is_rows = len({part.ndim for part in parts}) == 1
            terms[at] = pt.add(*(part if is_rows else part.sum() for part in parts))
    graphs = stabilised(expressions.close(terms))
    pairs = zip(model.roles.likelihood, graphs, strict=True)
    return {name: Expression(expressions, [graph]) for name, graph in pairs}


def _scored(expressions: Expressions, name: str, rv: Variable) -> Variable:
    """The parents are closed first, or PyMC would take them for part of a derived distribution."""
    if name in imputed_parts(expressions.variables):
        if not has_marginal(rv):
            raise not_integrable([imputed_parts(expressions.variables)[name]], JOINT)
        return marginal_logp(expressions, name, rv)
    closed = expressions.close([rv], random=[name])[0]
    return pm.logp(_unscaled(closed), expressions.inputs[name], warn_rvs=False)
