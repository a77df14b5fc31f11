"""The likelihood at the posterior mean, which DIC needs."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from bayescheck.common.errors import Unavailable
from bayescheck.graph.draws import Draws
from bayescheck.graph.expressions import Expression, stabilised
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.offsets import scaled_product


def likelihood_at_mean(model: ModelGraph, draws: Draws) -> float:
    """Effects enter at their own mean, so centred and non-centred forms agree."""
    if not model.space.is_smooth:
        raise Unavailable("A discrete variable has no posterior mean to plug in.", "Use LOO.")
    expressions, pymc_model = model.expressions, model.variables.pymc_model
    products = {scaled_product(model.dependencies, n) for n in model.roles.named("offset")} - {None}
    fixed = {
        product: pt.constant(
            Expression(expressions, expressions.close([product])).over(draws)[0].mean(axis=0)
        )
        for product in products
    }
    terms = [
        pm.logp(pymc_model[name], expressions.inputs[name], warn_rvs=False)
        if name in model.variables.observed
        else pymc_model[name]
        for name in model.roles.likelihood
    ]
    graphs = stabilised(expressions.close(graph_replace(terms, fixed, strict=False)))
    mean = {name: values.mean(axis=0, keepdims=True) for name, values in draws.items()}
    return float(sum(values.sum() for values in Expression(expressions, graphs)(mean)))
