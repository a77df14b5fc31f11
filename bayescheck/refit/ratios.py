"""The ratio of the evidence under two targets. A held-out density is one such ratio.

Averaging the held-out likelihood over a refit's draws is biased low for a far outlier, so a refit
is joined to the known posterior by a bridge instead.
"""

import threading
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayescheck.numerics import mixing
from bayescheck.numerics.bridge import (
    FAILED,
    GOOD_ERROR,
    Estimate,
    LogDensity,
    bridge,
    is_sound,
    log_normaliser,
    moment_matched,
)
from bayescheck.refit.config import SamplerConfig
from bayescheck.refit.target import Target

if TYPE_CHECKING:
    from bayescheck.refit.refitter import Posterior, Refitter

# A judgement: a direct bridge with an error under this is not worth a second estimate.
DIRECT_ERROR = GOOD_ERROR / 2
# A judgement: a density has a wall if this share of its draws, mirrored in their mean, fall beyond.
MIN_BEYOND_WALL = 0.01


class Refitted(NamedTuple):
    """A log ratio, and the sampler that made the refit behind it."""

    estimate: Estimate
    sampler: str


class BridgeReference:
    """A known posterior, from which log(Z other / Z known) is estimated."""

    def __init__(self, refitter: "Refitter", known: "Posterior") -> None:
        self.refitter, self.known = refitter, known
        self._lock = threading.Lock()
        self._normaliser: Estimate | None = None

    def __reduce__(self) -> tuple:
        return BridgeReference, (self.refitter, self.known)

    def _density(self, target: Target) -> LogDensity:
        return partial(self.refitter.model.density, target=target)

    @cached_property
    def _known_density(self) -> np.ndarray:
        return self._density(self.known.target)(self.known.vectors)

    @property
    def can_match(self) -> bool:
        """Whether the draws can be moved: continuous, and all of finite density."""
        return self.refitter.model.space.is_smooth and bool(np.isfinite(self._known_density).all())

    def matched(self, other: Target) -> Estimate:
        """By moment matching; FAILED unless that is accurate."""
        if not self.can_match:
            return FAILED
        with np.errstate(all="ignore"):
            found = moment_matched(self._density(other), self.known.vectors, self._known_density)
        return found if is_sound(found, len(self._known_density), GOOD_ERROR) else FAILED

    def refitted(self, other: Target, seed: list[int]) -> Refitted:
        """By sampling the other target and bridging to it."""
        refit = self.refitter(other, seed)
        is_usable = not refit.problem or self._only_hit_a_wall(refit)
        return Refitted(self._bridged(refit, seed) if is_usable else FAILED, refit.sampler)

    def _only_hit_a_wall(self, refit: "Posterior") -> bool:
        """A step out of the support counts as a divergence. It is harmless if the chains mix."""
        from bayescheck.refit.refitter import MAX_RHAT

        if refit.problem != "diverged":
            return False
        mirrored = 2 * refit.vectors.mean(axis=0) - refit.vectors
        if np.isinf(self._density(refit.target)(mirrored)).mean() < MIN_BEYOND_WALL:
            return False
        rhat, ess = mixing.bulk(np.ascontiguousarray(np.moveaxis(refit.chains, -1, 0)))
        return bool(rhat.max() < MAX_RHAT and ess.min() >= SamplerConfig().min_ess)

    def _bridged(self, refit: "Posterior", seed: list[int]) -> Estimate:
        numerator, denominator = self._density(refit.target), self._density(self.known.target)
        with np.errstate(invalid="ignore"):
            direct = bridge(
                numerator(refit.vectors) - denominator(refit.vectors),
                numerator(self.known.vectors) - self._known_density,
            )
        if direct.mcse < DIRECT_ERROR or not self.can_match:
            return direct
        # The two posteriors hardly overlap, so each is bridged to a normal of its own.
        top = log_normaliser(numerator, refit.chains, np.random.default_rng(seed))
        bottom = self._known_normaliser()
        separate = Estimate(top.value - bottom.value, np.hypot(top.mcse, bottom.mcse))
        return separate if separate.mcse < direct.mcse else direct

    def _known_normaliser(self) -> Estimate:
        with self._lock:
            if self._normaliser is None:
                density, rng = self._density(self.known.target), np.random.default_rng(0)
                self._normaliser = log_normaliser(density, self.known.chains, rng)
        return self._normaliser
