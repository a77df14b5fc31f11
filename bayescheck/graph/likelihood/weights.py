"""Log densities that are multiplied: by frequency weights, or by PyMC's `total_size`."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayescheck.common.errors import Unavailable
from bayescheck.graph.distribution import Distribution
from bayescheck.graph.draws import Draws
from bayescheck.graph.expressions import Expressions
from bayescheck.graph.likelihood.base import powered
from bayescheck.graph.likelihood.restated import (
    Restated,
    Sampled,
    observing,
    parameters_of,
    rebuilt,
)
from bayescheck.graph.likelihood.row_data import probes, values_at
from bayescheck.graph.locking import built_once
from bayescheck.graph.operations import constant_values, op_name

# A judgement of speed: the most rows that weights are expanded into.
MAX_EXPANDED = 10**6
EXPAND = "Fit the model to one row for each observation."


class Multiple(NamedTuple):
    """A graph as the product of constant `weights` and a log density."""

    weights: np.ndarray
    logp: Variable


def unsummed(graph: Variable) -> Variable:
    """A graph with the same total, and as many elements as can be told apart."""
    kind, inputs = op_name(graph), graph.owner.inputs if graph.owner else []
    if kind in ("Sum", "ViewOp", "Identity"):
        return unsummed(inputs[0])
    is_single = all(graph.type.broadcastable)
    if kind == "DimShuffle" and is_single:
        return inner if not all((inner := unsummed(inputs[0])).type.broadcastable) else graph
    if kind == "Dot" and is_single and sum(map(is_density, inputs)) == 1:
        return inputs[0].ravel() * inputs[1].ravel()
    if kind in ("Neg", "Mul") and not graph.ndim:
        factors = [unsummed(factor) for factor in inputs]
        if sum(factor.ndim > 0 for factor in factors) == 1:
            return graph.owner.op(*factors)
    return graph


def is_density(graph: Variable) -> bool:
    """Whether PyMC made it, as it ends each log density and CDF with a check of parameters."""
    return any(op_name(var) == "CheckParameterValue" for var in ancestors([graph]))


def multiple(expressions: Expressions, graph: Variable) -> Multiple:
    """Splits off the constant factors, leaving any sign with the rest."""
    kind = op_name(graph)
    if kind in ("ViewOp", "Identity"):
        return multiple(expressions, graph.owner.inputs[0])
    if kind == "Neg":
        weights, rest = multiple(expressions, graph.owner.inputs[0])
        return Multiple(weights, -rest)
    factors = graph.owner.inputs if kind == "Mul" else []
    varying = [factor for factor in factors if expressions.depends_on(factor)]
    if len(varying) != 1:
        return Multiple(np.ones(()), graph)
    weights, rest = multiple(expressions, varying[0])
    for value in constant_values([factor for factor in factors if factor is not varying[0]]):
        weights = weights * value
    return Multiple(-weights, -rest) if (weights <= 0).all() else Multiple(weights, rest)


def has_own_density(distribution: Distribution) -> bool:
    """Whether the user wrote the variable's log density."""
    return isinstance(distribution.rv.owner.op, CustomDistRV | CustomSymbolicDistRV)


class Weighted(Sampled):
    """Frequency weights: each element counts as that many observations."""

    def __init__(
        self, expressions: Expressions, name: str, distribution: Distribution | None, term: Multiple
    ) -> None:
        super().__init__(expressions, name, distribution)
        self.term = term
        shape = values_at(expressions, term.weights * term.logp, probes(expressions)).shape[1:]
        self._weights, self.elements = np.broadcast_to(term.weights, shape).ravel(), shape
        if (self._weights % 1 != 0).any() or (self._weights < 0).any():
            reason = "are not whole numbers, so its rows stand for no set of observations"
            self._refuse(reason, "Check the model without its weights.")
        elif self._weights.sum() > MAX_EXPANDED:
            self._refuse(f"stand for over {MAX_EXPANDED:,} rows", "Check the model on a subset.")
        else:
            self.source = np.repeat(np.arange(self._weights.size), self._weights.astype(int))

    def _refuse(self, reason: str, remedy: str) -> None:
        self.uncounted = (f"The weights of {self.name} {reason}.", remedy)
        self.is_exchangeable = False

    def _repeated(self, graph: Variable) -> Variable:
        return pt.broadcast_to(graph, self.elements).ravel()[self.source]

    def pointwise_graph(self) -> Variable:
        """The unweighted log density of each element, as many times as it counts."""
        if self.source is None:
            return self.term.weights * self.term.logp
        return self._repeated(self.term.logp)

    @property
    def conditional(self) -> Distribution:
        """Of the expanded rows."""
        self.check_counted()
        return self._expanded

    @built_once
    def _expanded(self) -> Distribution:
        assert self.source is not None
        node = super().conditional.rv.owner
        if isinstance(node.op, CustomSymbolicDistRV):
            rv = node.op.fgraph.bind(node.inputs)[node.op.default_output]
            if hasattr(rv.owner.op, "dist_params") and (parameters := parameters_of(rv)):
                rows = rebuilt(rv, [*map(self._repeated, parameters)], len(self.source))
                values = self.expressions.variables.observed[self.name].ravel()[self.source]
                return observing(self.expressions, self.name, rows, values)
        raise Unavailable(
            f"The rows of {self.name} have weights, and no plain distribution to repeat them from.",
            EXPAND,
        )

    def restated(self, draws: Draws) -> Restated:
        """The expanded rows."""
        distribution = self.conditional
        rows = np.arange(distribution.shape[0])
        return Restated(
            distribution,
            rows,
            is_ordered=False,
            by_outcome=[self._weights[self.source]],
            reading=(
                f"The weights of {self.name} were read as frequencies: its {self._weights.size:,} "
                f"rows are scored and tested as {len(rows):,} observations."
            ),
        )

    def simulate(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """Refused: new data would need new weights."""
        raise Unavailable(
            f"The rows of {self.name} have weights, which simulated data would not share.", EXPAND
        )


class Scaled(Sampled):
    """A variable with `total_size`. Only the posterior's density is scaled, not a row's score."""

    def __init__(self, distribution: Distribution) -> None:
        super().__init__(distribution.expressions, distribution.name, distribution)
        self._rv = distribution.rv.owner.inputs[0]

    def pointwise_graph(self) -> Variable:
        """Unscaled."""
        return pm.logp(self._rv, self.expressions.inputs[self.name], warn_rvs=False)

    def weighted_graph(self, weights: Variable, power: Variable) -> Variable:
        """Scaled, as PyMC sampled it."""
        return powered(weights * power, self.expressions.logp[self.name]).sum()

    @property
    def conditional(self) -> Distribution:
        """Unscaled."""
        return self._unscaled

    @built_once
    def _unscaled(self) -> Distribution:
        values = self.expressions.variables.observed[self.name]
        return observing(self.expressions, self.name, self._rv, values)
