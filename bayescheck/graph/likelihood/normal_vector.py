"""A likelihood that is one draw of a multivariate normal."""

from collections.abc import Iterator

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayescheck.graph.distribution import Distribution
from bayescheck.graph.draws import Draws
from bayescheck.graph.expressions import Expression, stabilised
from bayescheck.graph.likelihood.base import GIVEN_THE_REST, Likelihood, powered
from bayescheck.graph.locking import built_once
from bayescheck.numerics.pointwise import Tile


class NormalVector(Likelihood):
    """One multivariate normal vector, whose elements are scored given all the others."""

    factorises = is_exchangeable = False
    task = GIVEN_THE_REST

    def __init__(self, distribution: Distribution) -> None:
        super().__init__(distribution.expressions, distribution.name, distribution)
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
