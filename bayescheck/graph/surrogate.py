"""The density as a PyMC model that samplers can compile once, whatever its run-time inputs.

The surrogate has one flat vector x and the real density as a Potential. The real coordinates are
`centre + scale x`, so a refit starts near the known posterior, in its units.
"""

import logging
import threading
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Variable, graph_replace

from bayescheck.graph.density import Density
from bayescheck.graph.expressions import Expression
from bayescheck.graph.operations import op_name

# The range of the flat stand-in for an unbounded count; far beyond any count that fits in memory.
WIDEST_COUNT = 2**40


class Surrogate:
    """With `dense`, the scale is a Cholesky factor; otherwise it is a vector."""

    def __init__(self, density: Density, dense: bool) -> None:
        self.density, self.dense, size = density, dense, density.space.size
        blank = {"centre": np.zeros(size), "scale": np.eye(size) if dense else np.ones(size)}
        self._shared = {
            key: pytensor.shared(value, name=f"input{position}", shape=value.shape)
            for position, (key, value) in enumerate((density.defaults | blank).items())
        }

    def _add_density(self, vector: Variable) -> None:
        own = self.density.space.vector
        density = sum(self.density.parts(self._shared))
        pm.Potential(
            "density", graph_replace(density, {own: pt.specify_shape(vector, own.type.shape)})
        )


class SmoothSurrogate(Surrogate):
    """Compiled for nutpie."""

    def __init__(self, density: Density, dense: bool) -> None:
        import nutpie

        super().__init__(density, dense)
        with pm.Model(model=None) as model, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Advice on a graph that the user did not write.
            scaled = self._shared["scale"] * pm.Flat("x", shape=density.space.size)
            self._add_density(self._shared["centre"] + (scaled.sum(axis=1) if dense else scaled))
            self._compiled = nutpie.compile_pymc_model(model)
        self._live = {variable.name for variable in self._compiled.shared_var_keys}

    def compiled(self, arguments: Mapping[str, np.ndarray]) -> Any:
        """nutpie's compiled model at these values of the density's inputs, centre and scale."""
        named = {self._shared[key].name: value for key, value in arguments.items()}
        return self._compiled.with_data(**{name: named[name] for name in self._live})


class StepSurrogate(Surrogate):
    """With PyMC's own step methods, for discrete variables and for graphs without a gradient.

    `discrete` has the place in the vector of each discrete variable of the surrogate, and `smooth`
    marks the coordinates that make up x. The steps keep state, so a sampler holds `lock`.
    """

    def __init__(self, density: Density) -> None:
        super().__init__(density, dense=False)
        space = density.space
        self.discrete: dict[str, slice] = {}
        self.smooth = np.ones(space.size, dtype=bool)
        with pm.Model(model=None) as model:
            vector = self._shared["centre"]
            for name, part in space.parts.items():
                if space.expressions.variables.is_discrete(name):
                    alias = f"k{len(self.discrete)}"
                    self.discrete[alias], self.smooth[part] = part, False
                    vector = vector[part].set(self._flat_like(name, alias, part.stop - part.start))
            if self.smooth.any():
                at = np.flatnonzero(self.smooth)
                vector = vector[at].inc(self._shared["scale"][at] * pm.Flat("x", shape=len(at)))
            self._add_density(vector)
            self.step = _default_steps(model)
        self.untuned = self.step.sampling_state
        self.lock = threading.Lock()

    def set(self, arguments: Mapping[str, np.ndarray]) -> None:
        """Give the step methods these values of the density's inputs, centre and scale."""
        for key, value in arguments.items():
            self._shared[key].set_value(value)

    def _flat_like(self, name: str, alias: str, size: int) -> Variable:
        """A variable of the same type, so that PyMC picks the step that suits it."""
        expressions = self.density.space.expressions
        variables = expressions.variables
        rv = variables.pymc_model[name]
        if op_name(rv) == "BernoulliRV":
            return pm.Bernoulli(alias, 0.5, shape=size)
        if op_name(rv) != "CategoricalRV":
            return pm.DiscreteUniform(alias, -WIDEST_COUNT, WIDEST_COUNT, shape=size)
        zeros = {free: np.zeros((1, *variables.shapes[free])) for free in variables.free}
        parameters = Expression(expressions, expressions.close(rv.owner.op.dist_params(rv.owner)))
        levels = parameters(zeros)[0].shape[-1]
        return pm.Categorical(alias, pt.ones(levels) / levels, shape=size)


def compile_surrogate(density: Density, dense: bool) -> SmoothSurrogate | StepSurrogate:
    """For nutpie if the density allows it, and otherwise for PyMC's step methods."""
    # With fast math, fresh and cached code round differently, and one seed would give two results.
    with pytensor.config.change_flags(numba__fastmath=False):
        if density.space.is_smooth:
            try:
                return SmoothSurrogate(density, dense)
            except (RuntimeError, TypeError, ValueError):
                pass  # No gradient, or an operation that Numba cannot take.
        return StepSurrogate(density)


def _default_steps(model: pm.Model) -> Any:
    from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
    from pymc.step_methods import CompoundStep

    logger = logging.getLogger("pymc")
    level = logger.level
    try:
        logger.setLevel(logging.ERROR)
        steps = instantiate_steppers(model, *assign_step_methods(model))
    finally:
        logger.setLevel(level)
    return CompoundStep(steps) if isinstance(steps, list) else steps
