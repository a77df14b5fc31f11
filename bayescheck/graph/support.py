"""Where the prior allows the parameters to be, and the inequalities that may bound a density."""

from collections.abc import Collection

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayescheck.graph.draws import Draws, count
from bayescheck.graph.expressions import Expression, Expressions
from bayescheck.graph.locking import built_once
from bayescheck.graph.model import ModelGraph


class Support:
    """Of the prior's variables and Potentials, leaving out the terms that read `latent` values."""

    def __init__(self, model: ModelGraph, latent: Collection[str] = ()) -> None:
        self._expressions = expressions = model.expressions
        self.terms = [
            name
            for name in model.roles.named("prior")
            if not expressions.depends_on(expressions.logp[name]).intersection(latent)
        ]

    def contains(self, draws: Draws) -> np.ndarray:
        """Whether each draw has any prior density."""
        return self._expressions.log_density(self.terms, draws) > -np.inf


class Margins:
    """The density of these terms can only vanish where one of their margins changes sign."""

    def __init__(self, expressions: Expressions, terms: Collection[str]) -> None:
        self._expressions, self._terms = expressions, terms

    def __call__(self, draws: Draws) -> np.ndarray:
        """As (draw, margin). The draws may hold other data too."""
        found = [values.reshape(len(values), -1) for values in self._margins.over(draws)]
        return np.hstack([np.empty((count(draws), 0)), *found])

    @built_once
    def _margins(self) -> Expression:
        expressions, free = self._expressions, set(self._expressions.variables.free)
        graphs = map(_margin, ancestors([expressions.logp[name] for name in self._terms]))
        varying = [g for g in graphs if g is not None and expressions.depends_on(g) & free]
        return Expression(expressions, varying)


def _margin(variable: Variable) -> Variable | None:
    """What changes sign where a comparison flips, or where a function leaves its domain."""
    if variable.owner is None:
        return None
    op, inputs = getattr(variable.owner.op, "scalar_op", None), variable.owner.inputs
    if isinstance(op, ps.GT | ps.GE | ps.LT | ps.LE | ps.Maximum | ps.Minimum):
        return pt.cast(inputs[0], "float64") - inputs[1]
    if isinstance(op, ps.Log | ps.Sqrt | ps.Sign):
        return inputs[0]
    return 1 + inputs[0] if isinstance(op, ps.Log1p) else None
