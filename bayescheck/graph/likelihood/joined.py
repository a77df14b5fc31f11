"""Terms whose density is shared with another term: a Jacobian, or imputed values."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.graph import Variable

from bayescheck.common.text import listing
from bayescheck.graph.distribution import Distribution
from bayescheck.graph.likelihood.base import Likelihood, powered
from bayescheck.graph.likelihood.restated import Sampled
from bayescheck.graph.likelihood.weights import unsummed

ADD_IT = (
    "Add it to the density of its rows in one Potential. A constant Jacobian can instead be "
    "left out, and given as log_jacobian=."
)


class Joined(Likelihood):
    """Independent rows, each with its element of some Potentials added."""

    has_jacobian = True

    def __init__(self, own: Likelihood, potentials: Sequence[str]) -> None:
        super().__init__(own.expressions, own.name, own._distribution)
        self._own, self._potentials = own, potentials

    def pointwise_graph(self) -> Variable:
        """Each row's whole log density."""
        added = (unsummed(self.expressions.logp[name]) for name in self._potentials)
        return sum(added, self._own.pointwise_graph())


class Unjoined(Sampled):
    """Rows with a structure of their own, to which some Potentials belong as a whole."""

    is_exchangeable = False

    def __init__(self, own: Likelihood, potentials: Sequence[str]) -> None:
        super().__init__(own.expressions, own.name, own._distribution)
        self._own, self._potentials, self.factorises = own, potentials, own.factorises
        for method in ("pointwise_graph", "replicate", "simulate"):
            setattr(self, method, getattr(own, method))
        if isinstance(own, Sampled):
            self.source, self.elements = own.source, own.elements
            self.restated = own.restated  # type: ignore[method-assign]
        self.uncounted = (
            f"The Potential {listing(potentials)} is part of the density of {own.name}, whose "
            "rows are not a plain sample that it could be added to.",
            ADD_IT,
        )

    @property
    def conditional(self) -> Distribution:
        """The rows' own."""
        return self._own.conditional

    def weighted_graph(self, weights: Variable, power: Variable) -> Variable:
        """The Potentials take the power, and no weights."""
        added = pt.sum([self.expressions.logp[name].sum() for name in self._potentials])
        return self._own.weighted_graph(weights, power) + powered(power, added)


class Correction(Sampled):
    """A Potential that seems to be part of other rows' densities, which are not known."""

    is_exchangeable = False

    def __init__(self, own: Likelihood) -> None:
        super().__init__(own.expressions, own.name)
        self.uncounted = (
            f"The Potential {own.name} is not recognised as a density of data of its own. It may "
            "be part of other rows' densities, as a Jacobian is, so the rows cannot be counted.",
            f"{ADD_IT} If it holds other data, write it with pm.logp.",
        )


class JointWithImputed(Sampled):
    """The observed part of multivariate draws, whose density includes the missing entries'."""

    is_exchangeable = False

    def __init__(self, distribution: Distribution) -> None:
        super().__init__(distribution.expressions, distribution.name, distribution)
        self.uncounted = (
            f"The density of {self.name} is joint with its imputed values, which can be "
            "integrated out only for a multivariate normal or Student t.",
            "Write the density of the observed entries alone.",
        )
