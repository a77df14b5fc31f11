"""Finds which structure a likelihood term has."""

from bayescheck.graph.distribution import Distribution
from bayescheck.graph.expressions import Expressions
from bayescheck.graph.likelihood.base import Likelihood
from bayescheck.graph.likelihood.normal_vector import NormalVector
from bayescheck.graph.likelihood.sampling import read_sampling
from bayescheck.graph.likelihood.sequential import read_sequential
from bayescheck.graph.roles import Roles


def read_likelihood(
    expressions: Expressions, roles: Roles, name: str, distribution: Distribution | None
) -> Likelihood:
    """The structure of an observed variable with this distribution, or of a Potential."""
    if found := read_sequential(expressions, name, distribution):
        return found
    if distribution is not None and distribution.is_one_normal_vector:
        return NormalVector(distribution)
    return read_sampling(expressions, roles, name, distribution) or Likelihood(
        expressions, name, distribution
    )
