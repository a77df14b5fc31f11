"""Samples the model again under another setting, checks the draws, and retries if they are poor."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from pymc.exceptions import SamplingError

from bayescheck.engine.density import Density
from bayescheck.engine.jobs import Parcel
from bayescheck.engine.opened import Opened
from bayescheck.engine.points import Point, spread
from bayescheck.engine.program import graph_lock
from bayescheck.engine.samplers import MOST_DENSE, Effort, Nutpie, Start, Stepper, compile_sampler
from bayescheck.engine.setting import Setting
from bayescheck.numerics import independence, mixing

ATTEMPTS = 3
MOST_NEARBY = 16
MOST_DIVERGENT = 0.02
MOST_RHAT = 1.05


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws in unconstrained space, as (chain, draw, coordinate). `problem` is empty if sound."""

    setting: Setting
    chains: np.ndarray
    problem: str = ""
    ess: float = np.nan

    @cached_property
    def vectors(self) -> np.ndarray:
        return self.chains.reshape(-1, self.chains.shape[-1])


class Refitter:
    """Compiles on first use. It can be sent to another process, where it compiles once more."""

    def __init__(self, model: Opened, start: Start, doubled: bool = False) -> None:
        self.model, self.start, self.doubled = model, start, doubled
        self._parcel = Parcel(_Recipe(model, start, doubled))

    @classmethod
    def around(cls, model: Opened, vectors: np.ndarray, doubled: bool = False) -> "Refitter":
        dense = _can_be_dense(model) and len(vectors) >= 20 * model.space.size
        return cls(model, Start.around(vectors, dense), doubled)

    @classmethod
    def cold(cls, model: Opened, dense: bool = False) -> "Refitter":
        """With no fit to start from. If `dense`, a later start may remove correlations."""
        scale = np.ones(model.space.size)
        return cls(
            model, Start(model.origin, np.diag(scale) if dense and _can_be_dense(model) else scale)
        )

    def __reduce__(self) -> tuple:
        return getattr, (self._parcel, "content")

    @property
    def sampler(self) -> Nutpie | Stepper:
        key = (self.doubled, dense := self.start.scale.ndim == 2)
        with graph_lock:
            if key not in self.model.samplers:
                density = Density(self.model, self.doubled)
                self.model.samplers[key] = compile_sampler(density, dense)
        return self.model.samplers[key]

    def __call__(
        self,
        setting: Setting,
        seed: Any,
        effort: Effort | None = None,
        start: Start | None = None,
    ) -> Posterior:
        effort = effort or Effort()
        if nearby := self._nearby(setting, seed, effort):
            return nearby
        start, sampler = start or self.start, self.sampler
        if isinstance(sampler, Stepper) and start.scale.ndim == 2:
            start = start._replace(scale=np.linalg.norm(start.scale, axis=1))
        for attempt in np.random.SeedSequence(seed).generate_state(ATTEMPTS):
            try:
                chains, divergent = sampler.sample(setting, start, effort, int(attempt))
                found = Posterior(setting, chains, *_diagnose(chains, divergent, effort))
            except (RuntimeError, SamplingError, ValueError):
                nothing = np.full((effort.chains, effort.draws, len(start.centre)), np.nan)
                found, divergent = Posterior(setting, nothing, "could not start"), 0
                start = start._replace(scale=start.scale / 10)
            if not found.problem:
                break
            effort = _harder(effort, found, divergent)
        return found

    def _nearby(self, setting: Setting, seed: Any, effort: Effort) -> Posterior | None:
        """Other weights on the same data often leave a small posterior close to normal."""
        model, (centre, scale) = self.model, self.start
        is_simple = model.space.is_smooth and not model.named("group", "offset")
        if setting.data or not setting.likelihood or not is_simple or len(centre) > MOST_NEARBY:
            return None
        density, lower = (
            partial(model.density, setting=setting),
            scale if scale.ndim == 2 else np.diag(scale),
        )
        with np.errstate(all="ignore"):
            chain = independence.sample(
                density, centre, lower, effort.chains * effort.draws, np.random.default_rng(seed)
            )
        if chain is None:
            return None
        chains = chain.reshape(effort.chains, effort.draws, -1)
        found = Posterior(setting, chains, *_diagnose(chains, 0, effort))
        return None if found.problem else found

    def point(self, posterior: Posterior, most: int = 10**9) -> Point:
        rows = spread(len(posterior.vectors), most)
        return self.model.space.constrain(posterior.vectors[rows])[0]


@dataclass
class _Recipe:
    model: Opened
    start: Start
    doubled: bool

    def __reduce__(self) -> tuple:
        return Refitter, (self.model, self.start, self.doubled)


def _can_be_dense(model: Opened) -> bool:
    return model.space.is_smooth and 1 < model.space.size <= MOST_DENSE


def _diagnose(chains: np.ndarray, divergent: float, effort: Effort) -> tuple[str, float]:
    if not np.isfinite(chains).all():
        return "ran off to infinity", np.nan
    # The first coordinates are usually the hyperparameters, which mix worst.
    size = chains.shape[-1]
    watched = np.moveaxis(
        chains[..., np.union1d(np.arange(min(size, 24)), spread(size, 100))], -1, 0
    )
    moving = np.ptp(watched.reshape(len(watched), -1), axis=1) > 0
    if not moving.any():
        return "never moved", np.nan
    rhat, ess = mixing.bulk(np.ascontiguousarray(watched[moving]))
    if divergent > MOST_DIVERGENT:
        return "diverged", ess.min()
    mixed = rhat.max() < MOST_RHAT and ess.min() >= effort.least_ess
    return "" if mixed else "did not mix", ess.min()


def _harder(effort: Effort, found: Posterior, divergent: float) -> Effort:
    longer = int(np.clip(np.ceil(1.5 * effort.least_ess / np.nan_to_num(found.ess, nan=1e9)), 2, 5))
    missed = (1 - effort.target_accept) / (5 if divergent else 1.5)
    return effort._replace(
        tune=2 * effort.tune, draws=longer * effort.draws, target_accept=1 - missed
    )
