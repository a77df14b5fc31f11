"""Finds PyMC's own log densities inside a Potential, with the value that each is taken at."""

import inspect
from functools import cache
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable

from bayescheck.graph.dependencies import unwrapped
from bayescheck.graph.operations import op_name

FAMILIES = (
    *(pm.Normal, pm.HalfNormal, pm.LogNormal, pm.StudentT, pm.HalfStudentT, pm.Cauchy),
    *(pm.HalfCauchy, pm.Laplace, pm.Logistic, pm.Gumbel, pm.SkewNormal, pm.VonMises, pm.Uniform),
    *(pm.Exponential, pm.Gamma, pm.InverseGamma, pm.Weibull, pm.Pareto, pm.Beta, pm.Wald),
    *(pm.Bernoulli, pm.Binomial, pm.BetaBinomial, pm.Poisson, pm.NegativeBinomial, pm.Geometric),
)


class WrittenDensity(NamedTuple):
    """A call of `pm.logp`, or with `is_tail` of `pm.logcdf` or `pm.logccdf`."""

    family: type
    is_tail: bool
    value: Variable


def written_density(graph: Variable) -> WrittenDensity | None:
    """The call that made a graph, found by matching it with what PyMC builds for each family."""
    if op_name(graph) != "CheckParameterValue":
        return None
    for family in FAMILIES:
        for method in ("logp", "logcdf", "logccdf"):
            if method in vars(family):
                template, arguments = _template(family, method)
                bound: dict[Variable, Variable] = {}
                if _matches(unwrapped(template), graph, bound):
                    return WrittenDensity(family, method != "logp", bound[arguments[0]])
    return None


@cache
def _template(family: type, method: str) -> tuple[Variable, list[Variable]]:
    function = getattr(family, method)
    arguments = [pt.dscalar(name) for name in inspect.signature(function).parameters]
    return function(*arguments), arguments


def _matches(template: Variable, graph: Variable, bound: dict[Variable, Variable]) -> bool:
    template, graph = unwrapped(template), unwrapped(graph)
    if template in bound:
        return True
    bound[template] = graph
    if isinstance(template, Constant):
        return isinstance(graph, Constant) and np.array_equal(template.data, graph.data)
    if template.owner is None:
        return True
    if op_name(template) != op_name(graph) or len(template.owner.inputs) != len(graph.owner.inputs):
        return False
    # The checks on parameters are built differently for arrays, and add nothing to the match.
    kept = 1 if op_name(template) == "CheckParameterValue" else None
    pairs = zip(template.owner.inputs[:kept], graph.owner.inputs, strict=False)
    return all(_matches(mine, theirs, bound) for mine, theirs in pairs)
