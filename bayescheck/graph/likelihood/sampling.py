"""Likelihoods whose rows are not a plain sample: weighted, selected or exposed by their outcome."""

import numpy as np
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayescheck.graph.distribution import Distribution
from bayescheck.graph.expressions import Expressions
from bayescheck.graph.likelihood.base import Likelihood
from bayescheck.graph.likelihood.censored_rows import censored_rows
from bayescheck.graph.likelihood.follow_up import read_follow_up
from bayescheck.graph.likelihood.joined import Correction
from bayescheck.graph.likelihood.restated import Sampled
from bayescheck.graph.likelihood.row_data import probes, values_at
from bayescheck.graph.likelihood.selected import Normaliser, Selected
from bayescheck.graph.likelihood.weights import (
    Scaled,
    Weighted,
    has_own_density,
    is_density,
    multiple,
    unsummed,
)
from bayescheck.graph.operations import op_name
from bayescheck.graph.terms.roles import Roles


def read_sampling(
    expressions: Expressions, roles: Roles, name: str, distribution: Distribution | None
) -> Likelihood | None:
    """The term's structure, if its rows are not a plain sample."""
    if distribution is None:
        return _read_potential(expressions, roles, name)
    own = _read_observed(distribution)
    potentials = [
        _read_potential(expressions, roles, other)
        for other in roles.named("likelihood", "unknown")
        if other in expressions.variables.potentials and _share(expressions, name, other)
    ]
    if not potentials:
        return own
    return Selected(own or Likelihood(expressions, name, distribution), potentials)


class Summed(Likelihood):
    """A Potential, whose observations are its elements before any sum."""

    def pointwise_graph(self) -> Variable:
        """Each element's log density."""
        return unsummed(self.expressions.logp[self.name])


class Total(Sampled):
    """A Potential that is one number, for an unknown number of observations."""

    is_exchangeable = False

    def __init__(self, expressions: Expressions, name: str) -> None:
        super().__init__(expressions, name)
        self.uncounted = (
            f"The Potential {name} is one number, and the graph does not say how many "
            "observations it stands for.",
            "Give it one element for each observation.",
        )


def _read_observed(distribution: Distribution) -> Likelihood | None:
    expressions, name = distribution.expressions, distribution.name
    if op_name(distribution.rv) == "MinibatchRandomVariable":
        return Scaled(distribution)
    if not has_own_density(distribution):
        return read_follow_up(distribution)
    term = multiple(expressions, expressions.logp[name])
    is_weighted = (term.weights != 1).any() and is_density(term.logp)
    return Weighted(expressions, name, distribution, term) if is_weighted else None


def _read_potential(expressions: Expressions, roles: Roles, name: str) -> Likelihood:
    plain = Summed(expressions, name)
    graph, at = plain.pointwise_graph(), probes(expressions)
    values, term = values_at(expressions, graph, at), multiple(expressions, graph)
    peers = [n for n in expressions.variables.observed if _share(expressions, n, name)]
    if peers and (values >= 0).all():
        return Normaliser(plain)

    def is_censored(logp: Variable) -> bool:
        return any(censored_rows(Distribution(expressions, n), logp, at) for n in peers)

    if is_density(term.logp):
        if (term.weights != 1).any():
            return Weighted(expressions, name, None, term)
        is_one_row = not any(op_name(var) in ("Sum", "Dot") for var in _after_density(graph))
        return plain if values[0].size > 1 or is_one_row else Total(expressions, name)
    # A formula's constant factor is a count only if the rest is a row, and the whole is not one:
    # an exponential's log survival is the same for k rows at c as for one row at k c.
    is_count = (term.weights % 1 == 0).all() and np.max(term.weights) > 1
    if is_count and is_censored(term.logp) and not is_censored(graph):
        return Weighted(expressions, name, None, term)
    if values[0].size == 1:
        return Total(expressions, name)
    return Correction(plain) if name in roles.corrections and not is_censored(graph) else plain


def _after_density(graph: Variable) -> list[Variable]:
    """The steps from PyMC's log densities to the graph."""
    return [var for var in ancestors([graph]) if is_density(var)]


def _share(expressions: Expressions, first: str, second: str) -> bool:
    """Whether two terms read the same free variable."""
    one, other = (expressions.depends_on(expressions.logp[name]) for name in (first, second))
    return bool(one & other & set(expressions.variables.free))
