"""Two samplers behind one interface. Each compiles the model once, whatever the setting.

Both sample a stand-in model that has a single vector x and the real density as a Potential. The
real coordinates are `centre + scale x`, so a refit starts near the known posterior, in its units.
"""

import logging
import threading
import warnings
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Variable, graph_replace

from bayescheck.common.parallel import cores
from bayescheck.engine.density import Density
from bayescheck.engine.jobs import check_interrupt
from bayescheck.engine.program import Graph
from bayescheck.engine.setting import Setting
from bayescheck.engine.terms import op_name

MOST_DENSE = 32


class Effort(NamedTuple):
    chains: int = 4
    tune: int = 300
    draws: int = 1000
    target_accept: float = 0.85
    least_ess: float = 200


class Start(NamedTuple):
    """`scale` is a vector, or a Cholesky factor that also removes correlations."""

    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def around(cls, vectors: np.ndarray, dense: bool) -> "Start":
        vectors = vectors[np.isfinite(vectors).all(axis=1)]
        centre = np.median(vectors, axis=0)
        # Quartiles and clipping keep a heavy tail from setting the scale.
        spread = np.subtract(*np.quantile(vectors, [0.75, 0.25], axis=0)) / 1.35
        spread = np.where(spread > 0, spread, 1.0)
        if not dense:
            return cls(centre, spread)
        scores = np.clip((vectors - centre) / spread, -5, 5)
        moments = scores.T @ scores / len(scores) + (1e-8 + 4 / len(scores) ** 2) * np.eye(
            len(centre)
        )
        return cls(centre, spread[:, None] * np.linalg.cholesky(moments))

    def place(self, x: np.ndarray) -> np.ndarray:
        return self.centre + (x @ self.scale.T if self.scale.ndim == 2 else x * self.scale)


class StandIn:
    def __init__(self, density: Density, dense: bool) -> None:
        self.density, self.dense = density, dense
        size = density.model.space.size
        blank = Start(np.zeros(size), np.eye(size) if dense else np.ones(size))
        self.shared = {
            name: pytensor.shared(value, name=f"input{position}", shape=value.shape)
            for position, (name, value) in enumerate(self.arguments(Setting(), blank).items())
        }

    def arguments(self, setting: Setting, start: Start) -> dict[str, np.ndarray]:
        scale = np.diag(start.scale) if self.dense and start.scale.ndim == 1 else start.scale
        return self.density.arguments(setting) | {"centre": start.centre, "scale": scale}

    def placed(self, x: Variable) -> Variable:
        scaled = self.shared["scale"] * x
        return self.shared["centre"] + (scaled.sum(axis=1) if self.dense else scaled)

    def add_density(self, vector: Variable) -> None:
        stand_in = self.density.model.space.vector
        density = sum(self.density.parts(stand_in, self.shared))
        vector = pt.specify_shape(vector, stand_in.type.shape)
        pm.Potential("density", graph_replace(density, {stand_in: vector}))


class Nutpie(StandIn):
    def __init__(self, density: Density, dense: bool) -> None:
        import nutpie

        super().__init__(density, dense)
        with pm.Model(model=None) as stand_in, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Advice on a graph that the user did not write.
            self.add_density(self.placed(pm.Flat("x", shape=density.model.space.size)))
            self.compiled = nutpie.compile_pymc_model(stand_in)
        self.live = {variable.name for variable in self.compiled.shared_var_keys}

    def sample(
        self, setting: Setting, start: Start, effort: Effort, seed: int
    ) -> tuple[np.ndarray, float]:
        """Vectors as (chain, draw, coordinate), and the share of divergent draws."""
        import nutpie

        named = {self.shared[key].name: v for key, v in self.arguments(setting, start).items()}
        running = nutpie.sample(
            self.compiled.with_data(**{name: named[name] for name in self.live}),
            chains=effort.chains,
            cores=min(effort.chains, cores()),
            tune=effort.tune,
            draws=effort.draws,
            target_accept=effort.target_accept,
            seed=seed,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,
        )
        while True:
            try:
                draws, stats = running.wait(timeout=0.25).get_arrow_trace()
                break
            except TimeoutError:
                check_interrupt()
        import pyarrow as pa

        x = [pa.record_batch(chain)["x"].flatten().to_numpy() for chain in draws]
        divergent = [pa.record_batch(c)["diverging"].to_numpy(False)[effort.tune :] for c in stats]
        shape = (effort.chains, effort.tune + effort.draws, -1)
        return start.place(np.reshape(x, shape)[:, effort.tune :]), float(np.mean(divergent))


class Stepper(StandIn):
    """PyMC's own step methods, for discrete variables and for graphs without a gradient."""

    def __init__(self, density: Density) -> None:
        super().__init__(density, dense=False)
        model, space = density.model, density.model.space
        self.discrete = {name: space.parts[name] for name in model.free if model.is_discrete(name)}
        self.smooth = np.ones(space.size, dtype=bool)
        logger = logging.getLogger("pymc")
        with pm.Model(model=None) as stand_in:
            vector = self.shared["centre"]
            for position, (name, part) in enumerate(self.discrete.items()):
                self.smooth[part] = False
                vector = vector[part].set(self._flat_like(name, f"k{position}", part))
            if self.smooth.any():
                at = np.flatnonzero(self.smooth)
                vector = vector[at].inc(self.shared["scale"][at] * pm.Flat("x", shape=len(at)))
            self.add_density(vector)
            level = logger.level
            try:
                logger.setLevel(logging.ERROR)
                self.step = _default_steps(stand_in)
            finally:
                logger.setLevel(level)
        self.fresh = self.step.sampling_state
        self.lock = threading.Lock()

    def _flat_like(self, name: str, alias: str, part: slice) -> Variable:
        """A variable of the same type, so that PyMC picks the step that suits it."""
        model, size = self.density.model, part.stop - part.start
        rv = model.model[name]
        if op_name(rv) == "BernoulliRV":
            return pm.Bernoulli(alias, 0.5, shape=size)
        if op_name(rv) != "CategoricalRV":
            return pm.DiscreteUniform(alias, -(2**40), 2**40, shape=size)
        zeros = {free: np.zeros((1, *model.shapes[free])) for free in model.free}
        levels = Graph(model, model.close(rv.owner.op.dist_params(rv.owner)))(zeros)[0].shape[-1]
        return pm.Categorical(alias, pt.ones(levels) / levels, shape=size)

    def sample(
        self, setting: Setting, start: Start, effort: Effort, seed: int
    ) -> tuple[np.ndarray, float]:
        with self.lock, np.errstate(all="ignore"):
            for name, value in self.arguments(setting, start).items():
                self.shared[name].set_value(value)
            chains = [
                self._chain(start, effort, rng)
                for rng in np.random.default_rng(seed).spawn(effort.chains)
            ]
        return np.array([chain for chain, _ in chains]), float(
            np.mean([share for _, share in chains])
        )

    def _chain(
        self, start: Start, effort: Effort, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        self.step.sampling_state = self.fresh
        self.step.setup_chain(rng, effort.tune, effort.draws)
        for method in getattr(self.step, "methods", [self.step]):
            if hasattr(method, "step_adapt"):
                method.target_accept = effort.target_accept
        parts = {f"k{position}": part for position, part in enumerate(self.discrete.values())}
        point = {alias: np.round(start.centre[part]).astype(int) for alias, part in parts.items()}
        if self.smooth.any():
            point["x"] = rng.uniform(-0.5, 0.5, self.smooth.sum())
        vectors, divergent = np.empty((effort.draws, len(self.smooth))), 0
        for draw in range(-effort.tune, effort.draws):
            check_interrupt()
            if draw == 0:
                self.step.stop_tuning()
            point, stats = self.step.step(point)
            if draw >= 0:
                divergent += any(stat.get("diverging", False) for stat in stats)
                vectors[draw, self.smooth] = start.centre[self.smooth] + start.scale[
                    self.smooth
                ] * point.get("x", 0)
                for alias, part in parts.items():
                    vectors[draw, part] = point[alias]
        return vectors, divergent / effort.draws


def _default_steps(stand_in: pm.Model) -> Any:
    from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
    from pymc.step_methods import CompoundStep

    steps = instantiate_steppers(stand_in, *assign_step_methods(stand_in))
    return CompoundStep(steps) if isinstance(steps, list) else steps


def compile_sampler(density: Density, dense: bool) -> Nutpie | Stepper:
    # With fast math, fresh and cached code round differently, and one seed would give two results.
    with pytensor.config.change_flags(numba__fastmath=False):
        if density.model.space.is_smooth:
            try:
                return Nutpie(density, dense)
            except (RuntimeError, TypeError, ValueError):
                pass  # No gradient, or an operation that Numba cannot take.
        return Stepper(density)
