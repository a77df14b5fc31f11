"""Finds which structure a likelihood term has."""

from bayescheck.graph.distribution import Distribution
from bayescheck.graph.expressions import Expressions
from bayescheck.graph.likelihood.base import Likelihood
from bayescheck.graph.likelihood.joined import Joined, JointWithImputed, Unjoined
from bayescheck.graph.likelihood.normal_vector import NormalVector
from bayescheck.graph.likelihood.sampling import Summed, read_sampling
from bayescheck.graph.likelihood.sequential import read_sequential
from bayescheck.graph.outcomes.partly_observed import has_marginal, imputed_parts
from bayescheck.graph.terms.roles import Roles


def read_likelihood(
    expressions: Expressions, roles: Roles, name: str, distribution: Distribution | None
) -> Likelihood:
    """The structure of an observed variable with this distribution, or of a Potential."""
    own = _structure(expressions, roles, name, distribution)
    if not (added := roles.joined_to(name)):
        return own
    is_rows = distribution is None or not distribution.event_ndim
    return (Joined if is_rows and type(own) in (Likelihood, Summed) else Unjoined)(own, added)


def _structure(
    expressions: Expressions, roles: Roles, name: str, distribution: Distribution | None
) -> Likelihood:
    if found := read_sequential(expressions, name, distribution):
        return found
    is_partial = name in imputed_parts(expressions.variables)
    if distribution and is_partial and not has_marginal(expressions.variables.pymc_model[name]):
        return JointWithImputed(distribution)
    if distribution is not None and distribution.is_one_normal_vector:
        return NormalVector(distribution)
    return read_sampling(expressions, roles, name, distribution) or Likelihood(
        expressions, name, distribution
    )
