"""The ratio of the evidence under two targets. A held-out density is one such ratio.

Averaging the held-out likelihood over a refit's draws is biased low for a far outlier, so a refit
is joined to the known posterior by a bridge instead.
"""

import threading
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayescheck.numerics.bridge import FAILED, Estimate, bridge, log_normaliser, moment_matched
from bayescheck.numerics.psis import k_limit
from bayescheck.refit.refitter import Posterior, Refitter
from bayescheck.refit.target import Target

GOOD_ERROR = 0.1
WORST_ERROR = 0.5


def is_sound(estimate: Estimate, n_draws: int, error: float = WORST_ERROR) -> bool:
    return bool(estimate.k <= k_limit(n_draws) and estimate.mcse <= error)


class BridgeReference:
    """A known posterior, from which log(Z other / Z known) is estimated."""

    def __init__(self, refitter: Refitter, known: Posterior) -> None:
        self.refitter, self.known = refitter, known
        self._lock = threading.Lock()
        self._normaliser: Estimate | None = None

    def __reduce__(self) -> tuple:
        return BridgeReference, (self.refitter, self.known)

    def _density(self, target: Target) -> Any:
        return partial(self.refitter.model.density, target=target)

    @cached_property
    def _own(self) -> np.ndarray:
        return self._density(self.known.target)(self.known.vectors)

    @property
    def can_match(self) -> bool:
        return self.refitter.model.space.is_smooth and bool(np.isfinite(self._own).all())

    def matched(self, other: Target) -> Estimate:
        if not self.can_match:
            return FAILED
        with np.errstate(all="ignore"):
            found = moment_matched(self._density(other), self.known.vectors, self._own)
        return found if is_sound(found, len(self._own), GOOD_ERROR) else FAILED

    def refitted(self, other: Target, seed: list[int]) -> Estimate:
        refit = self.refitter(other, seed)
        if refit.problem:
            return FAILED
        theirs, mine = self._density(other), self._density(self.known.target)
        with np.errstate(invalid="ignore"):
            joined = bridge(
                theirs(refit.vectors) - mine(refit.vectors), theirs(self.known.vectors) - self._own
            )
        if joined.mcse < GOOD_ERROR / 2 or not self.can_match:
            return joined
        # The two posteriors hardly overlap, so each is bridged to a normal of its own.
        top = log_normaliser(theirs, refit.chains, np.random.default_rng(seed))
        apart = Estimate(
            top.value - self.normaliser().value, np.hypot(top.mcse, self.normaliser().mcse)
        )
        return apart if apart.mcse < joined.mcse else joined

    def normaliser(self) -> Estimate:
        with self._lock:
            if self._normaliser is None:
                density = self._density(self.known.target)
                self._normaliser = log_normaliser(
                    density, self.known.chains, np.random.default_rng(0)
                )
        return self._normaliser
