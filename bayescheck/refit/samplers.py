"""Two compiled samplers behind one interface. Each compiles once, whatever the target."""

from typing import Any

import numpy as np

from bayescheck.common.parallel import cores
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.surrogate import SmoothSurrogate, StepSurrogate
from bayescheck.refit.config import Initialisation, SamplerConfig
from bayescheck.refit.jobs import check_interrupt
from bayescheck.refit.target import Target

# How often a waiting thread looks for Ctrl-C.
POLL_SECONDS = 0.25


class NutpieSampler:
    """NUTS, for a density with a gradient."""

    name = "nutpie"

    def __init__(self, surrogate: SmoothSurrogate) -> None:
        self._surrogate, self._dense = surrogate, surrogate.dense

    def sample(
        self, target: Target, start: Initialisation, config: SamplerConfig, seed: int
    ) -> tuple[np.ndarray, float]:
        """Vectors as (chain, draw, coordinate), and the share of divergent draws."""
        import nutpie
        import pyarrow as pa

        placement = {
            "centre": start.centre,
            "scale": start.cholesky if self._dense else start.scale,
        }
        running = nutpie.sample(
            self._surrogate.compiled(self._surrogate.density.arguments(target) | placement),
            chains=config.chains,
            cores=min(config.chains, cores()),
            tune=config.tune,
            draws=config.draws,
            target_accept=config.target_accept,
            seed=seed,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,
        )
        draws, stats = _finished(running)
        x = [pa.record_batch(chain)["x"].flatten().to_numpy() for chain in draws]
        divergent = [pa.record_batch(c)["diverging"].to_numpy(False)[config.tune :] for c in stats]
        shape = (config.chains, config.tune + config.draws, -1)
        return start.place(np.reshape(x, shape)[:, config.tune :]), float(np.mean(divergent))


def _finished(running: Any) -> Any:
    while True:
        try:
            return running.wait(timeout=POLL_SECONDS).get_arrow_trace()
        except TimeoutError:
            check_interrupt()


class StepSampler:
    """PyMC's own step methods, for discrete variables and for graphs without a gradient."""

    name = "PyMC step methods"

    def __init__(self, surrogate: StepSurrogate) -> None:
        self._surrogate = surrogate

    def sample(
        self, target: Target, start: Initialisation, config: SamplerConfig, seed: int
    ) -> tuple[np.ndarray, float]:
        """Vectors as (chain, draw, coordinate), and the share of divergent draws."""
        if start.is_dense:
            start = start._replace(scale=np.linalg.norm(start.scale, axis=1))
        streams = np.random.default_rng(seed).spawn(config.chains)
        with self._surrogate.lock, np.errstate(all="ignore"):
            self._surrogate.set(self._surrogate.density.arguments(target) | start._asdict())
            chains, shares = zip(*(self._chain(start, config, rng) for rng in streams), strict=True)
        return np.array(chains), float(np.mean(shares))

    def _reset(self, config: SamplerConfig, rng: np.random.Generator) -> Any:
        step = self._surrogate.step
        step.sampling_state = self._surrogate.untuned
        step.setup_chain(rng, config.tune, config.draws)
        for method in getattr(step, "methods", [step]):
            if hasattr(method, "step_adapt"):
                method.target_accept = config.target_accept
        return step

    def _chain(
        self, start: Initialisation, config: SamplerConfig, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        step, smooth, parts = (
            self._reset(config, rng),
            self._surrogate.smooth,
            self._surrogate.discrete,
        )
        state = {alias: np.round(start.centre[part]).astype(int) for alias, part in parts.items()}
        if smooth.any():
            state["x"] = rng.uniform(-0.5, 0.5, smooth.sum())
        vectors, divergent = np.empty((config.draws, len(smooth))), 0
        for draw in range(-config.tune, config.draws):
            check_interrupt()
            if draw == 0:
                step.stop_tuning()
            state, stats = step.step(state)
            if draw >= 0:
                divergent += any(stat.get("diverging", False) for stat in stats)
                vectors[draw, smooth] = start.centre[smooth] + start.scale[smooth] * state.get(
                    "x", 0
                )
                for alias, part in parts.items():
                    vectors[draw, part] = state[alias]
        return vectors, divergent / config.draws


def compiled_sampler(model: ModelGraph, target: Target, dense: bool) -> NutpieSampler | StepSampler:
    """The sampler that suits this model and target."""
    surrogate = model.surrogate(bool(target.extra), dense)
    if isinstance(surrogate, SmoothSurrogate):
        return NutpieSampler(surrogate)
    return StepSampler(surrogate)
