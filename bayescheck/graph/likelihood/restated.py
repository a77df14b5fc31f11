"""A sample that is not plain, restated as the ordinary observed variable that it stands for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, graph_replace
from pytensor.tensor.random.op import RandomVariable

from bayescheck.common.errors import Unavailable
from bayescheck.graph.distribution import Distribution
from bayescheck.graph.draws import Draws
from bayescheck.graph.expressions import Expressions
from bayescheck.graph.likelihood.base import Likelihood
from bayescheck.graph.locking import graph_lock
from bayescheck.graph.variables import Variables
from bayescheck.numerics.pointwise import Tile


@dataclass(frozen=True, eq=False)
class Restated:
    """The rows that residuals are taken of. `positions` places them among the outcome's values."""

    distribution: Distribution
    positions: np.ndarray
    is_ordered: bool = True
    """Whether the rows' order is that of collection, and owes nothing to their outcomes."""
    columns: Sequence[tuple[str, np.ndarray]] | None = None
    """The only arrays known for every row. None if the outcome's own covariates serve."""
    by_outcome: Sequence[np.ndarray] = ()
    """Values for each row that depend on its outcome, and so are no covariates."""
    events: np.ndarray | None = None
    """For spells of follow-up, which of them end in an event."""
    borrowed: Sequence[tuple[str, int]] = ()
    """The Potential and element of each row that comes from one. These rows come last."""
    reading: str = ""
    """How the rows were read, and what that leaves untested."""

    @property
    def values(self) -> np.ndarray:
        """Each row's outcome."""
        return self.distribution.expressions.variables.observed[self.distribution.name].ravel()

    @property
    def order(self) -> np.ndarray:
        """The order to test the rows in. Sorting by outcome says that they have none."""
        return np.argsort(self.values) if not self.is_ordered else np.arange(len(self.positions))


class Sampled(Likelihood):
    """A likelihood whose rows are not a plain sample from its distribution."""

    uncounted: tuple[str, str] | None = None
    """Why the term does not split into observations, and the remedy; None if it does."""
    source: np.ndarray | None = None
    """The element of the term that each observation repeats, if they differ."""
    elements: tuple[int, ...] = ()
    """The term's own shape, if it has a `source`."""

    def restated(self, draws: Draws) -> Restated:
        """The rows to test. The draws only serve to compare formulas."""
        return Restated(self.conditional, np.arange(int(np.prod(self.conditional.shape))))

    def check_counted(self) -> None:
        """Refuse to score observations that cannot be told apart."""
        if self.uncounted:
            raise Unavailable(*self.uncounted)

    def masked(self, weights: np.ndarray) -> np.ndarray:
        """Unchanged, if the term splits into observations."""
        self.check_counted()
        return weights

    def held_out(self, draws: Draws, kept: np.ndarray) -> Iterator[Tile]:
        """The pointwise densities, if the term splits into observations."""
        self.check_counted()
        return self.tiles(draws)


def parameters_of(rv: Variable) -> list[Variable] | None:
    """The parameters, if the family can be rebuilt with other ones, a scalar for each row."""
    op = rv.owner.op
    is_rebuilt = isinstance(op, RandomVariable) or hasattr(op, "rv_op")
    if not is_rebuilt or op.ndim_supp or op.ndims_params is None or any(op.ndims_params):
        return None
    parameters = list(op.dist_params(rv.owner))
    is_composite = any(p.owner and hasattr(p.owner.op, "dist_params") for p in parameters)
    return None if is_composite else parameters


def rebuilt(rv: Variable, parameters: Sequence[Variable], size: int) -> Variable:
    """A vector from the same family as `rv`, with these parameters."""
    op = rv.owner.op
    if isinstance(op, RandomVariable):
        return op.make_node(op.rng_param(rv.owner), (size,), *parameters).default_output()
    return op.rv_op(*parameters, size=(size,))


def observing(
    expressions: Expressions, name: str, rv: Variable, values: np.ndarray
) -> Distribution:
    """The distribution of a closed random graph, as the observed variable of a model of its own."""
    variables = expressions.variables
    with graph_lock, pm.Model(model=None) as model:
        known = {n: pt.as_tensor(data) for n, data in variables.data.items()}
        for free in variables.free:
            shape = variables.shapes[free]
            known[free] = (
                pm.DiscreteUniform(free, 0, 1, shape=shape)
                if variables.is_discrete(free)
                else pm.Flat(free, shape=shape)
            )
        inputs = {var: known[n].astype(var.dtype) for n, var in expressions.inputs.items()}
        model.register_rv(graph_replace(rv, inputs, strict=False), name, observed=values)
        return Distribution(Expressions(Variables(model)), name)
