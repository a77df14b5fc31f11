"""The log density of the unconstrained vector, with a setting as its run-time inputs."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable, clone_replace

from bayescheck.engine.points import Point
from bayescheck.engine.program import Graph, stabilised
from bayescheck.engine.setting import Setting
from bayescheck.numerics.pointwise import Tile

if TYPE_CHECKING:
    from bayescheck.engine.opened import Opened


class Density:
    """`doubled` adds a second copy of the likelihood, for `Setting.extra`."""

    def __init__(self, model: "Opened", doubled: bool = False) -> None:
        self.model, self.doubled = model, doubled
        self.shapes = {name: model.pointwise_shape(name) for name in model.likelihood}
        self.inputs = {
            name: pt.tensor(dtype=value.dtype, shape=value.shape)
            for name, value in self.arguments(Setting()).items()
        }

    def arguments(self, setting: Setting) -> dict[str, np.ndarray]:
        arguments = {"power of prior": np.array(float(setting.prior))}
        for name, shape in self.shapes.items():
            weights = np.reshape(setting.weights.get(name, np.ones(shape)), shape).astype(float)
            if self.model.is_joint(name):
                arguments[f"power of {name}"] = np.array(float(setting.likelihood))
            else:
                weights = weights * setting.likelihood
            arguments[f"weights of {name}"] = np.asarray(weights)
        for name, values in self.model.data.items():
            arguments[f"data of {name}"] = np.asarray(setting.data.get(name, values), values.dtype)
            if self.doubled:
                arguments[f"more of {name}"] = np.asarray(
                    setting.extra.get(name, values), values.dtype
                )
        if self.doubled:
            arguments["power of more"] = np.array(float(bool(setting.extra)))
        return arguments

    def parts(self, vector: Variable, inputs: dict[str, Any]) -> list[Variable]:
        """The weighted log-likelihood, and the rest of the density with its Jacobian."""
        model = self.model
        values, jacobian = model.space.unpack(vector)
        data = {model.inputs[name]: inputs[f"data of {name}"] for name in model.data}
        likelihood = _total(self._weighted(name, inputs) for name in self.shapes)
        priors = _total(model.logp[name].sum() for name in model.named("prior"))
        rest = _total(model.logp[name].sum() for name in model.named("group", "offset", "imputed"))
        graphs = [likelihood, _powered(inputs["power of prior"], priors) + rest + jacobian]
        for known in (values, data):  # In turn, because a transform can read the data.
            graphs = clone_replace(graphs, known, rebuild_strict=False)
        likelihood, prior = graphs
        if self.doubled:
            more = {model.inputs[name]: inputs[f"more of {name}"] for name in model.observed}
            again = _total(model.logp[name].sum() for name in model.observed)
            again = clone_replace(again, values | more, rebuild_strict=False)
            likelihood += _powered(inputs["power of more"], again)
        return [likelihood, prior]

    def _weighted(self, name: str, inputs: dict[str, Any]) -> Variable:
        weights = inputs[f"weights of {name}"]
        if not self.model.is_joint(name):
            return _powered(weights, self.model.pointwise_graph(name)).sum()
        lower, white = _masked(*self.model.response(name).normal_vector(), weights.ravel())
        logp = -0.5 * (white @ white + weights.sum() * np.log(2 * np.pi))
        return _powered(inputs[f"power of {name}"], logp - pt.log(pt.diagonal(lower)).sum())

    def held_out(self, name: str, point: Point, setting: Setting) -> Iterator[Tile]:
        """Each dropped observation's log density, given the parameters and the kept ones."""
        if not self.model.is_joint(name):
            return self.model.tiles(name, point)
        gap, covariance = self.model.response(name).normal_vector()
        kept = self.inputs[f"weights of {name}"].ravel()
        lower, white = _masked(gap, covariance, kept)
        cross = pt.linalg.solve_triangular(lower, kept[:, None] * covariance, lower=True)
        variance = pt.diagonal(covariance) - (cross**2).sum(axis=0) + kept
        logp = -0.5 * (pt.log(2 * np.pi * variance) + (gap - white @ cross) ** 2 / variance)
        values = self._graph(stabilised([logp])).over(point, given=self.arguments(setting))[0]
        return iter([(slice(0, len(values)), slice(0, values.shape[1]), values)])

    def _graph(self, outputs: list[Variable]) -> Graph:
        return Graph(self.model, outputs, self.inputs | {"": self.model.space.vector})

    @cached_property
    def _parts(self) -> list[Variable]:
        return stabilised(self.parts(self.model.space.vector, self.inputs))

    @cached_property
    def _value(self) -> Graph:
        return self._graph([self._parts[0] + self._parts[1]])

    def __call__(self, vectors: np.ndarray, setting: Setting) -> np.ndarray:
        """The unnormalised log density at each vector."""
        values = self._value.over({"": vectors}, given=self.arguments(setting))[0]
        return np.where(np.isnan(values), -np.inf, values)

    @cached_property
    def likelihood_and_slope(self) -> Graph:
        slope = pt.grad(self._parts[0], self.model.space.vector, disconnected_inputs="ignore")
        return self._graph(stabilised([self._parts[0], slope]))


def _masked(gap: Variable, covariance: Variable, kept: Variable) -> tuple[Variable, Variable]:
    """Dropping an element of a normal vector makes it an independent standard normal at zero."""
    lower = pt.linalg.cholesky(pt.outer(kept, kept) * covariance + pt.diag(1 - kept))
    return lower, pt.linalg.solve_triangular(lower, kept * gap, lower=True)


def _total(terms: Any) -> Variable:
    return sum(terms, pt.constant(0.0, dtype="float64"))


def _powered(power: Variable, logp: Variable) -> Variable:
    """A power of zero drops the term even where it is infinite."""
    return pt.switch(pt.gt(power, 0), power * logp, 0.0)
