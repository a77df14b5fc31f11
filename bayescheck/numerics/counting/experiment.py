"""An on/off experiment with its priors, and the posterior that they give."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import optimize, special

# The shape of Jeffreys's prior for a Poisson mean.
PRIOR_SHAPE = 0.5
# A mixture's components under this share of the largest are lost in rounding.
NEGLIGIBLE = 1e-14


def log_poisson(count: Any, mean: Any) -> np.ndarray:
    """The Poisson log pmf, without the overhead of `scipy.stats`."""
    return special.xlogy(count, mean) - mean - special.gammaln(count + 1)


def likely_counts(low: float, high: float, sigmas: float) -> np.ndarray:
    """All the counts that Poisson means in this range give, out to so many sigmas."""
    first = max(0, int(low - sigmas * np.sqrt(low)))
    return np.arange(first, int(high + sigmas * np.sqrt(high) + sigmas**2 / 2) + 1)


@dataclass(frozen=True)
class Experiment:
    """b lies between `low` and `high`. If they are equal it is known, and the off count is 0.

    The prior of a positive s is exponential with mean `scale`. That of an unknown b is a gamma
    with mean `high`.
    """

    ratio: float
    low: float
    high: float
    scale: float

    @property
    def is_known(self) -> bool:
        return self.low == self.high

    @property
    def exposure(self) -> float:
        return 0.0 if self.is_known else self.ratio

    @property
    def q(self) -> float:
        """Under the prior, the signal's count is geometric with this ratio."""
        return self.scale / (1 + self.scale)

    def background_law(self, off: Any) -> tuple[Any, float]:
        """(c, p): given `off`, background count k is (c + p (k - 1)) / k times as likely as k - 1.

        That is a negative binomial or, with p = 0, a Poisson.
        """
        if self.is_known:
            return self.low + 0.0 * off, 0.0
        p = 1 / (1 + self.ratio + PRIOR_SHAPE / self.high)
        return (PRIOR_SHAPE + off) * p, p

    def spread(self, on: Any, off: Any) -> Any:
        """About the standard error of the signal."""
        return np.sqrt(on + 1 + (0 if self.is_known else (off + 1) / self.ratio**2))


class SignalPosterior:
    """Given s > 0, a mixture of gammas: one for each number of on counts that were signal."""

    def __init__(self, experiment: Experiment, on: int, off: int) -> None:
        self.q = experiment.q
        c, p = experiment.background_law(off)
        k = np.arange(1, on + 1)
        with np.errstate(divide="ignore"):
            steps = np.log(k[::-1] * self.q / np.maximum(c + p * (k[::-1] - 1), 1e-300))
        log_weights = np.append(0.0, np.cumsum(steps))
        weights = np.exp(log_weights - log_weights.max())
        self.log_bayes_factor = float(log_weights.max() + np.log((1 - self.q) * weights.sum()))
        self.counts = np.flatnonzero(weights > NEGLIGIBLE)
        self.weights = weights[self.counts] / weights.sum()

    def density(self, signal: np.ndarray) -> np.ndarray:
        return np.exp(log_poisson(self.counts, signal[:, None] / self.q)) @ self.weights / self.q

    @cached_property
    def _beyond(self) -> float:
        return float(self.counts[-1] + 10 * np.sqrt(self.counts[-1]) + 50)

    def quantile(self, level: float) -> float:
        def excess(scaled: float) -> float:
            return float(special.gammainc(self.counts + 1, scaled) @ self.weights) - level

        return self.q * optimize.brentq(excess, 0, self._beyond, xtol=1e-6)
