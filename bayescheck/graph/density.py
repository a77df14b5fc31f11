"""The log density of the unconstrained vector, with weights, powers and data as run-time inputs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable, clone_replace

from bayescheck.graph.expressions import Expression, stabilised
from bayescheck.graph.likelihood.base import Likelihood, powered
from bayescheck.graph.locking import built_once
from bayescheck.graph.space import UnconstrainedSpace
from bayescheck.graph.terms.roles import Roles

Arrays = Mapping[str, np.ndarray]


class Inputs(Protocol):
    """What the density reads from a refit's target, where these fields are described."""

    @property
    def data(self) -> Arrays: ...
    @property
    def weights(self) -> Arrays: ...
    @property
    def likelihood(self) -> float: ...
    @property
    def prior(self) -> float: ...
    @property
    def extra(self) -> Arrays: ...


class Density:
    """With `two_data_sets`, the likelihood enters a second time, for the target's `extra` data."""

    def __init__(
        self,
        space: UnconstrainedSpace,
        roles: Roles,
        terms: Sequence[Likelihood],
        two_data_sets: bool = False,
    ) -> None:
        self.space, self._roles, self._terms = space, roles, terms
        self._two_data_sets, self._expressions = two_data_sets, space.expressions
        self._data = space.expressions.variables.data
        self.defaults = {"power of prior": np.array(1.0), "power of likelihood": np.array(1.0)}
        self.defaults |= {f"weights of {term.name}": np.ones(term.shape) for term in terms}
        self.defaults |= {f"data of {name}": values for name, values in self._data.items()}
        if two_data_sets:
            self.defaults |= {f"more of {name}": values for name, values in self._data.items()}

    def with_second_data_set(self) -> "Density":
        """The density given two data sets at once."""
        return Density(self.space, self._roles, self._terms, two_data_sets=True)

    def arguments(self, target: Inputs) -> dict[str, np.ndarray]:
        """The value of every run-time input."""
        given: dict[str, Any] = {
            "power of prior": target.prior,
            "power of likelihood": target.likelihood,
            **{f"weights of {name}": values for name, values in target.weights.items()},
            **{f"data of {name}": values for name, values in target.data.items()},
            **{f"more of {name}": values for name, values in target.extra.items()},
        }
        return {
            key: np.asarray(given.get(key, default), default.dtype).reshape(default.shape)
            for key, default in self.defaults.items()
        }

    def parts(self, inputs: Mapping[str, Variable]) -> list[Variable]:
        """The weighted log-likelihood, and the rest of the density with its Jacobian."""
        logp, own, named = self._expressions.logp, self._expressions.inputs, self._roles.named
        values, jacobian = self.space.unpack(self.space.vector)
        likelihood = _total(
            term.weighted_graph(inputs[f"weights of {term.name}"], inputs["power of likelihood"])
            for term in self._terms
        )
        priors = _total(logp[name].sum() for name in self._roles.top_level)
        unscaled = named("prior", "group", "offset", "imputed")
        rest = _total(logp[name].sum() for name in unscaled if name not in self._roles.top_level)
        graphs = [likelihood, powered(inputs["power of prior"], priors) + rest + jacobian]
        data = {own[name]: inputs[f"data of {name}"] for name in self._data}
        for known in (values, data):  # In turn, because a transform can read the data.
            graphs = clone_replace(graphs, known, rebuild_strict=False)
        likelihood, prior = graphs
        if self._two_data_sets:
            observed = self._expressions.variables.observed
            more = {own[name]: inputs[f"more of {name}"] for name in observed}
            again = _total(logp[name].sum() for name in observed)
            likelihood += clone_replace(again, values | more, rebuild_strict=False)
        return [likelihood, prior]

    def __call__(self, vectors: np.ndarray, target: Inputs) -> np.ndarray:
        """The unnormalised log density at each vector."""
        values = self._value.over({"": vectors}, given=self.arguments(target))[0]
        return np.where(np.isnan(values), -np.inf, values)

    @built_once
    def likelihood_and_gradient(self) -> Expression:
        """The weighted log-likelihood and its gradient. The vector's name is the empty string."""
        gradient = pt.grad(self._parts[0], self.space.vector, disconnected_inputs="ignore")
        return self._expression(stabilised([self._parts[0], gradient]))

    @built_once
    def _inputs(self) -> dict[str, Variable]:
        return {key: pt.tensor(dtype=v.dtype, shape=v.shape) for key, v in self.defaults.items()}

    def _expression(self, outputs: list[Variable]) -> Expression:
        return Expression(self._expressions, outputs, self._inputs | {"": self.space.vector})

    @built_once
    def _parts(self) -> list[Variable]:
        return stabilised(self.parts(self._inputs))

    @built_once
    def _value(self) -> Expression:
        return self._expression([self._parts[0] + self._parts[1]])


def _total(terms: Iterable[Variable]) -> Variable:
    return sum(terms, pt.constant(0.0, dtype="float64"))
