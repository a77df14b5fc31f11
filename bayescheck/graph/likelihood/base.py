"""The structure of a likelihood term: how its density splits into observations."""

from collections.abc import Iterator

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayescheck.common.errors import Unavailable
from bayescheck.graph.distribution import Distribution
from bayescheck.graph.draws import Draws
from bayescheck.graph.evaluation.tiling import tiles
from bayescheck.graph.expressions import Expression, Expressions, stabilised
from bayescheck.graph.locking import built_once
from bayescheck.graph.operations import op_name
from bayescheck.numerics.pointwise import Tile

# The two tasks coincide for independent observations, which can be compared with either.
ONE_STEP_AHEAD, GIVEN_THE_REST = "each given the earlier ones", "each given all the others"


class Likelihood:
    """Observations that are independent given the parameters. Other structures are subclasses."""

    factorises = True
    """Whether the pointwise log densities add up to the term's."""

    is_exchangeable = True
    """Whether the observations can be resampled, or reweighted, one by one."""
    has_jacobian = False
    """Whether the pointwise densities include a Potential that changes their scale."""
    task = "observations"
    """What a pointwise density predicts. Scores of different tasks cannot be compared."""

    def __init__(
        self, expressions: Expressions, name: str, distribution: Distribution | None = None
    ) -> None:
        self.expressions, self.name, self._distribution = expressions, name, distribution

    @property
    def conditional(self) -> Distribution:
        """Each observation's distribution given what it is scored on; residuals come from it."""
        if self._distribution is None:
            raise Unavailable(
                f"The likelihood {self.name} is a Potential, which cannot simulate data.",
                "Write it as a distribution with observed=, or give a simulator.",
            )
        return self._distribution

    @property
    def steps(self) -> np.ndarray | None:
        """Each observation's place in time, if the structure settles it and the rows do not."""
        return None

    def replicate(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """A whole new data set for each draw, given the values of this term's parents there."""
        return self.conditional.replicate(draws, rng)

    def simulate(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """Like `replicate`, but as values that the model can be refitted to."""
        return self.conditional.simulate(draws, rng)

    def masked(self, weights: np.ndarray) -> np.ndarray:
        """The weights, with zero also for each observation whose density reads a dropped one."""
        return weights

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


def powered(power: Variable, logp: Variable) -> Variable:
    """A log density times a power. Zero drops the term even where it is infinite."""
    return pt.switch(pt.gt(power, 0), power * logp, 0.0)
