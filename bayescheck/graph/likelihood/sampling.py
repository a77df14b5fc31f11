"""Likelihoods whose rows are not a plain sample: weighted, selected or exposed by their outcome."""

from bayescheck.graph.distribution import Distribution
from bayescheck.graph.expressions import Expressions
from bayescheck.graph.likelihood.base import Likelihood
from bayescheck.graph.roles import Roles


def read_sampling(
    expressions: Expressions, roles: Roles, name: str, distribution: Distribution | None
) -> Likelihood | None:
    """The term's structure, if its rows are not a plain sample."""
    return None
