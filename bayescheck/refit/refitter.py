"""Samples the model again under another target, checks the draws, and retries if they are poor."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayescheck.graph.draws import Draws, evenly_spaced
from bayescheck.graph.model import ModelGraph
from bayescheck.numerics import independence, mixing
from bayescheck.numerics.far_mass import systematic_resample
from bayescheck.numerics.periodic import wrapped
from bayescheck.refit.config import Initialisation, SamplerConfig
from bayescheck.refit.jobs import Parcel
from bayescheck.refit.other_modes import IMPORTANCE, MISSED, other_modes
from bayescheck.refit.samplers import compiled_sampler
from bayescheck.refit.target import AS_FITTED, Target

# Each retry at least doubles the work, so a third failure points to the model, not to chance.
ATTEMPTS = 3
# Independence Metropolis loses efficiency exponentially with the dimension.
MAX_METROPOLIS_SIZE = 16
# A dense preconditioner costs the square of the dimension at each gradient.
MAX_DENSE_SIZE = 32
# Draws for each coordinate from which a covariance is worth estimating.
MIN_DRAWS_PER_COORDINATE = 20
# Looser than for the user's own fit, because short chains vary more and many are averaged.
MAX_DIVERGENT, MAX_RHAT = 0.02, 1.05
# Diagnosed coordinates: the first, which are usually hyperparameters, and some from all along.
FIRST_DIAGNOSED, OTHERS_DIAGNOSED = 24, 100
# A judgement: a refit to at most this share of the data is searched for other modes.
SEARCHED_SHARE = 0.75
# Draws from a normal at the start, which stand for the fit in such a search.
STAND_INS = 1000
# A judgement: a smaller share could be the tail that such a normal lacks.
MIN_OTHER_MODE = 0.2
METROPOLIS = "independence Metropolis"


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws in unconstrained space, as (chain, draw, coordinate). `problem` is empty if sound."""

    target: Target
    chains: np.ndarray
    sampler: str = "the user's"
    problem: str = ""
    ess: float = np.nan

    @cached_property
    def vectors(self) -> np.ndarray:
        """As (draw, coordinate)."""
        return self.chains.reshape(-1, self.chains.shape[-1])


class Refitter:
    """Compiles on first use. It can be sent to another process, where it compiles once more."""

    def __init__(self, model: ModelGraph, start: Initialisation) -> None:
        self.model, self.start = model, start
        self._parcel = Parcel(_Recipe(model, start))

    @classmethod
    def around(cls, model: ModelGraph, vectors: np.ndarray) -> "Refitter":
        """Starting from a known posterior."""
        vectors = wrapped(vectors, model.space.periodic)
        enough = len(vectors) >= MIN_DRAWS_PER_COORDINATE * model.space.size
        return cls(model, Initialisation.around(vectors, _can_be_dense(model) and enough))

    @classmethod
    def cold(cls, model: ModelGraph, dense: bool = False) -> "Refitter":
        """With no fit to start from. If `dense`, a later start may remove correlations."""
        scale = np.ones(model.space.size)
        scale = np.diag(scale) if dense and _can_be_dense(model) else scale
        return cls(model, Initialisation(model.space.origin, scale))

    def __reduce__(self) -> tuple:
        return getattr, (self._parcel, "content")

    def __call__(
        self,
        target: Target,
        seed: Any,
        config: SamplerConfig | None = None,
        start: Initialisation | None = None,
    ) -> Posterior:
        """Sample the target. The result records which sampler made it, and any problem."""
        config = config or SamplerConfig()
        found = self._metropolis(target, seed, config) or self._compiled(
            target, seed, config, start or self.start
        )
        if found.problem or not _drops_much(target):
            return found
        whole = self.completed(found, seed)
        # Modes that the fit lacks too are mostly relabellings, which predict alike.
        return found if whole is found or self.fit_misses_mass else whole

    def completed(self, found: Posterior, seed: Any) -> Posterior:
        """The same object, unless it misses mass: then draws with that mass, or a problem."""
        whole = other_modes(self.model, found.target, found.vectors, seed)
        if whole is None:
            return found
        if not whole.is_accurate:
            return replace(found, problem=MISSED)
        rows = systematic_resample(whole.weights, len(found.vectors))
        chains = whole.vectors[rows].reshape(found.chains.shape)
        return Posterior(found.target, chains, IMPORTANCE, ess=1 / (1 / whole.ess + 1 / len(rows)))

    @cached_property
    def fit_misses_mass(self) -> bool:
        """Whether the posterior that refits start from has mass far from that start."""
        scores = np.random.default_rng(0).standard_normal((STAND_INS, self.model.space.size))
        whole = other_modes(self.model, AS_FITTED, self.start.place(scores), 0)
        return whole is not None and whole.share > MIN_OTHER_MODE

    def _compiled(
        self, target: Target, seed: Any, config: SamplerConfig, start: Initialisation
    ) -> Posterior:
        sampler = compiled_sampler(self.model, target, self.start.is_dense)
        for attempt in np.random.SeedSequence(seed).generate_state(ATTEMPTS):
            try:
                chains, divergent = sampler.sample(target, start, config, int(attempt))
                chains = wrapped(chains, self.model.space.periodic)
                diagnosis = _diagnose(chains, divergent, config)
            except (RuntimeError, ValueError):
                chains = np.full((config.chains, config.draws, len(start.centre)), np.nan)
                diagnosis, divergent = ("could not start", np.nan), 0
                start = start._replace(scale=start.scale / 10)
            found = Posterior(target, chains, sampler.name, *diagnosis)
            if not found.problem:
                break
            config = _harder(config, found, divergent)
        return found

    def _metropolis(self, target: Target, seed: Any, config: SamplerConfig) -> Posterior | None:
        """Other weights on the same data often leave a small posterior close to normal."""
        model, start = self.model, self.start
        is_simple = model.space.is_smooth and not model.roles.effects
        is_small = model.space.size <= MAX_METROPOLIS_SIZE
        if target.data or not (target.likelihood and is_simple and is_small):
            return None
        density, size = partial(model.density, target=target), config.chains * config.draws
        with np.errstate(all="ignore"):
            chain = independence.sample(
                density, start.centre, start.cholesky, size, np.random.default_rng(seed)
            )
        if chain is None:
            return None
        chains = wrapped(chain, model.space.periodic).reshape(config.chains, config.draws, -1)
        found = Posterior(target, chains, METROPOLIS, *_diagnose(chains, 0, config))
        return None if found.problem else found

    def draws(self, posterior: Posterior, most: int = 10**9) -> Draws:
        """Up to `most` evenly spaced draws, as values of the free variables."""
        rows = evenly_spaced(len(posterior.vectors), most)
        return self.model.space.constrain(posterior.vectors[rows], posterior.target.data)[0]


@dataclass
class _Recipe:
    model: ModelGraph
    start: Initialisation

    def __reduce__(self) -> tuple:
        return Refitter, (self.model, self.start)


def _drops_much(target: Target) -> bool:
    """Whether it is a plain posterior of a small part of the real data."""
    if target.data or not target.weights or (target.likelihood, target.prior) != (1, 1):
        return False
    weights = np.concatenate([np.ravel(values) for values in target.weights.values()])
    return bool(weights.mean() <= SEARCHED_SHARE)


def _can_be_dense(model: ModelGraph) -> bool:
    return model.space.is_smooth and 1 < model.space.size <= MAX_DENSE_SIZE


def _diagnose(chains: np.ndarray, divergent: float, config: SamplerConfig) -> tuple[str, float]:
    if not np.isfinite(chains).all():
        return "ran off to infinity", np.nan
    size = chains.shape[-1]
    some = np.union1d(np.arange(min(size, FIRST_DIAGNOSED)), evenly_spaced(size, OTHERS_DIAGNOSED))
    diagnosed = np.moveaxis(chains[..., some], -1, 0)
    moving = np.ptp(diagnosed.reshape(len(diagnosed), -1), axis=1) > 0
    if not moving.any():
        return "never moved", np.nan
    rhat, ess = mixing.bulk(np.ascontiguousarray(diagnosed[moving]))
    if divergent > MAX_DIVERGENT:
        return "diverged", ess.min()
    mixed = rhat.max() < MAX_RHAT and ess.min() >= config.min_ess
    return "" if mixed else "did not mix", ess.min()


def _harder(config: SamplerConfig, found: Posterior, divergent: float) -> SamplerConfig:
    """Two to five times as long, as the shortfall in ESS asks, and with smaller steps."""
    longer = int(np.clip(np.ceil(1.5 * config.min_ess / np.nan_to_num(found.ess, nan=1e9)), 2, 5))
    missed = (1 - config.target_accept) / (5 if divergent else 1.5)
    return config._replace(
        tune=2 * config.tune, draws=longer * config.draws, target_accept=1 - missed
    )
