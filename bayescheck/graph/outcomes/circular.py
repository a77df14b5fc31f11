"""Which of a model's variables are angles."""

import numpy as np
from pytensor.graph import Variable

from bayescheck.graph.dependencies import MOVES
from bayescheck.graph.distribution import Distribution
from bayescheck.graph.draws import Draws
from bayescheck.graph.expressions import stabilised
from bayescheck.graph.operations import op_name
from bayescheck.graph.variables import Variables


def is_circular(rv: Variable) -> bool:
    """Whether a random variable has a von Mises distribution."""
    return op_name(rv) == "VonMisesRV"


def direction_and_concentration(distribution: Distribution, draws: Draws) -> list[np.ndarray]:
    """A von Mises variable's parameters, each in the shape of its values at these draws."""
    expression = distribution.expressions.cached(
        ("von Mises", distribution.rv), lambda: stabilised(distribution.parameters())
    )
    ndim = len(distribution.shape)
    return [
        np.broadcast_to(
            np.expand_dims(p, tuple(range(1, ndim + 2 - p.ndim))), (len(p), *distribution.shape)
        )
        for p in expression(draws)
    ]


def angles(variables: Variables) -> list[str]:
    """The variables that are sampled on a circle, or are the mean direction of one that is."""
    model = variables.pymc_model
    found = set()
    for rv in filter(is_circular, model.basic_RVs):
        direction = rv.owner.op.dist_params(rv.owner)[0]
        found |= {rv, direction}
        while op_name(direction) in MOVES:
            direction = direction.owner.inputs[0]
            found.add(direction)
    on_circle = {name for name in variables.free if variables.transform(name) == "circular"}
    return [n for n in (*variables.free, *variables.derived) if n in on_circle or model[n] in found]
