"""Likelihoods in which each observation is drawn given those before it."""

from bayescheck.graph.distribution import Distribution
from bayescheck.graph.expressions import Expressions
from bayescheck.graph.likelihood.base import Likelihood


def read_sequential(
    expressions: Expressions, name: str, distribution: Distribution | None
) -> Likelihood | None:
    """The term's sequential structure, if it has one."""
    return None
