"""The structure of a likelihood term: how its density splits into observations."""

from collections.abc import Iterator

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayescheck.graph.distribution import Distribution
from bayescheck.graph.draws import Draws
from bayescheck.graph.expressions import Expression, Expressions, stabilised
from bayescheck.graph.locking import built_once
from bayescheck.graph.operations import op_name
from bayescheck.graph.tiling import tiles
from bayescheck.numerics.pointwise import Tile


class Likelihood:
    """Observations that are independent given the parameters. Other structures are subclasses."""

    factorises = True
    """Whether the pointwise log densities add up to the term's."""

    def __init__(self, expressions: Expressions, name: str) -> None:
        self.expressions, self.name = expressions, name

    def pointwise_graph(self) -> Variable:
        """Each observation's log density, as a graph."""
        term = self.expressions.logp[self.name]
        is_potential = self.name in self.expressions.variables.potentials
        while is_potential and op_name(term) in ("Sum", "ViewOp", "Identity"):
            term = term.owner.inputs[0]
        return term

    @built_once
    def pointwise(self) -> Expression:
        """Each observation's log density."""
        graph = self.pointwise_graph()
        if graph is self.expressions.logp[self.name]:
            return self.expressions.term(self.name)
        return Expression(self.expressions, stabilised([graph]))

    @built_once
    def shape(self) -> tuple[int, ...]:
        """Of the pointwise log density."""
        variables = self.expressions.variables
        anywhere = {
            name: np.full((1, *variables.shapes[name]), 0 if variables.is_discrete(name) else 0.5)
            for name in variables.free
        }
        return self.pointwise(anywhere)[0].shape[1:]

    def tiles(self, draws: Draws) -> Iterator[Tile]:
        """The pointwise log density as (draw, observation), in pieces of bounded size."""
        return tiles(self.pointwise, draws, self.shape)

    def weighted_graph(self, weights: Variable, power: Variable) -> Variable:
        """The term's log density with a weight for each observation, raised to a power."""
        return powered(weights * power, self.pointwise_graph()).sum()

    def held_out(self, draws: Draws, kept: np.ndarray) -> Iterator[Tile]:
        """Each dropped observation's log density, given the parameters and the kept ones."""
        return self.tiles(draws)


class NormalVector(Likelihood):
    """One multivariate normal vector, whose elements are scored given all the others."""

    factorises = False

    def __init__(self, distribution: Distribution) -> None:
        super().__init__(distribution.expressions, distribution.name)
        mean, covariance = distribution.parameters()
        self._shape = distribution.shape
        self._residual = (self.expressions.inputs[self.name] - mean).ravel()
        self._covariance = covariance.reshape((self._shape[-1],) * 2)

    def pointwise_graph(self) -> Variable:
        """Each element's density given the others (Bürkner, Gabry and Vehtari, 2021)."""
        precision = pt.linalg.inv(self._covariance)
        own = pt.diagonal(precision)
        logp = 0.5 * (pt.log(own / (2 * np.pi)) - (precision @ self._residual) ** 2 / own)
        return logp.reshape(self._shape)

    def weighted_graph(self, weights: Variable, power: Variable) -> Variable:
        """The marginal density of the elements whose weight is one."""
        lower, white = self._masked(weights.ravel())
        logp = -0.5 * (white @ white + weights.sum() * np.log(2 * np.pi))
        return powered(power, logp - pt.log(pt.diagonal(lower)).sum())

    def held_out(self, draws: Draws, kept: np.ndarray) -> Iterator[Tile]:
        """By the conditional normal."""
        values = self._held_out.over(draws, given={"": np.ravel(kept)})[0]
        return iter([(slice(0, len(values)), slice(0, values.shape[1]), values)])

    @built_once
    def _held_out(self) -> Expression:
        kept = pt.tensor(dtype="float64", shape=self._shape[-1:])
        lower, white = self._masked(kept)
        cross = pt.linalg.solve_triangular(lower, kept[:, None] * self._covariance, lower=True)
        variance = pt.diagonal(self._covariance) - (cross**2).sum(axis=0) + kept
        error = self._residual - white @ cross
        logp = -0.5 * (pt.log(2 * np.pi * variance) + error**2 / variance)
        return Expression(self.expressions, stabilised([logp]), {"": kept})

    def _masked(self, kept: Variable) -> tuple[Variable, Variable]:
        """Dropping an element makes it an independent standard normal at zero."""
        lower = pt.linalg.cholesky(pt.outer(kept, kept) * self._covariance + pt.diag(1 - kept))
        return lower, pt.linalg.solve_triangular(lower, kept * self._residual, lower=True)


def read_likelihood(
    expressions: Expressions, name: str, distribution: Distribution | None
) -> Likelihood:
    """The structure of an observed variable with this distribution, or of a Potential."""
    if distribution is not None and distribution.is_one_normal_vector:
        return NormalVector(distribution)
    return Likelihood(expressions, name)


def powered(power: Variable, logp: Variable) -> Variable:
    """A log density times a power. Zero drops the term even where it is infinite."""
    return pt.switch(pt.gt(power, 0), power * logp, 0.0)
