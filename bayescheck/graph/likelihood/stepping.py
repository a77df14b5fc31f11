"""Draws a regression on its own lags forwards, so that each new value becomes a later one's lag."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable, clone_replace
from pytensor.tensor.random.op import RandomVariable

from bayescheck.graph.distribution import Distribution
from bayescheck.graph.draws import Draws, count
from bayescheck.graph.expressions import Expression
from bayescheck.graph.locking import built_once
from bayescheck.graph.outcomes.lags import generic_values

# Rows at which evaluating one row alone is compared with evaluating them all.
TRIAL_ROWS = 5


class Stepper:
    """`steps` says when each value is drawn. Values of one step do not read each other."""

    def __init__(self, distribution: Distribution, steps: np.ndarray) -> None:
        self._distribution, order = distribution, np.argsort(steps.ravel(), kind="stable")
        self._waves = np.split(order, np.cumsum(np.bincount(steps.ravel()))[:-1])
        self._observed = distribution.expressions.variables.observed[distribution.name]

    def __call__(
        self,
        draw: Callable[[Draws, np.random.Generator], np.ndarray],
        draws: Draws,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """A new series for each draw. `draw` gives every value one step ahead."""
        name, n = self._distribution.name, self._observed.size
        history = np.tile(np.append(self._observed, 0), (count(draws), 1))
        series = history[:, :n].reshape(-1, *self._observed.shape)
        for rows in self._waves:
            if self._by_row:
                history[:, rows] = self._by_row(draws | {"": history}, rng, rows=(rows, n))[0]
            else:
                history[:, rows] = draw(draws | {name: series}, rng).reshape(-1, n)[:, rows]
        return series

    @built_once
    def _by_row(self) -> Expression | None:
        """Draws some rows alone, if a trial shows that they can be: n times less work."""
        distribution, n = self._distribution, self._observed.size
        node, expressions = distribution.rv.owner, distribution.expressions
        if self._observed.ndim != 1 or not isinstance(node.op, RandomVariable) or node.op.ndim_supp:
            return None
        # One longer than the data, so that it is not cut down to the rows with everything else.
        history = pt.tensor(dtype=self._observed.dtype.name, shape=(n + 1,))
        swap = {expressions.inputs[distribution.name]: history[:n]}
        graphs = clone_replace(distribution.parameters(), swap, rebuild_strict=False)

        def expression(outputs: list[Variable]) -> Expression:
            return Expression(expressions, outputs, {"": history})

        trial = generic_values(expressions.variables) | {"": np.append(self._observed, 0)[None]}
        parameters = expression(graphs)
        try:
            whole = parameters(trial)
            for row in np.linspace(0, n - 1, TRIAL_ROWS, dtype=int)[:, None]:
                for some, every in zip(parameters(trial, rows=(row, n)), whole, strict=True):
                    wanted = every[:, row] if every.shape[1] == n else every
                    if some.shape != wanted.shape or not np.allclose(some, wanted):
                        return None
        except (ValueError, IndexError):
            return None
        return expression([node.op.make_node(node.inputs[0], None, *graphs).default_output()])
