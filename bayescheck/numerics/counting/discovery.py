"""When a signal of zero leaves the set, and the classical significances."""

from typing import Any

import numpy as np
from scipy import special, stats

from bayescheck.numerics.counting.experiment import Experiment, likely_counts, log_poisson

MAX_SPENT = 4
"""No total may spend more than this many times the error rate."""
STEP = 0.1
"""Standard deviations of the total between the backgrounds at which the rate is summed."""
REACH = 8
"""Sums over totals reach this many standard deviations, which leaves out about 1e-15."""
TUNED_SIGMAS = 5
"""Totals farther out are too rare to matter, and keep the exact test's threshold."""
TAIL_TERMS = 400
"""Terms that are summed of a tail that underflows, where they fall geometrically."""


class Discovery:
    """Without a signal, on is binomial given the total, and the odds of a signal rise with it.

    A threshold on the odds is thus a least on count for each total. The exact binomial test's
    thresholds leave much of the error rate unspent. They are lowered, cheapest first, while the
    rate summed over totals stays within its limit at every background.
    """

    def __init__(self, experiment: Experiment, rate: float) -> None:
        self.experiment, self.rate = experiment, rate
        self.share = 1 / (1 + experiment.ratio)
        if experiment.is_known:
            self.known_threshold = int(stats.poisson.isf(rate, experiment.low)) + 1
            return
        self.totals = likely_counts(
            experiment.low / self.share, experiment.high / self.share, TUNED_SIGMAS
        )
        self.least = self._exact(self.totals)
        self._relax()

    def _exact(self, totals: np.ndarray) -> np.ndarray:
        return stats.binom.isf(self.rate, totals, self.share).astype(int) + 1

    def _tail(self, least: Any, totals: Any) -> np.ndarray:
        return special.bdtrc(np.minimum(least - 1, totals), totals, self.share)

    def _relax(self) -> None:
        reach = likely_counts(self.totals[0], self.totals[-1], REACH)
        roots = np.arange(np.sqrt(reach[0]), np.sqrt(reach[-1]) + STEP, STEP / 2)
        # The rate's curvature bounds how far it can rise between these means.
        room = self.rate * (1 - MAX_SPENT * STEP**2 / 2) - self._exact_rates(roots**2)
        lowered = True
        while lowered:
            lowered = False
            now, then = (self._tail(self.least - step, self.totals) for step in (0, 1))
            for at in np.argsort(then)[: np.count_nonzero(then < MAX_SPENT * self.rate)]:
                root = np.sqrt(self.totals[at])
                near = slice(*np.searchsorted(roots, [root - REACH / 2, root + REACH / 2]))
                cost = np.exp(log_poisson(self.totals[at], roots[near] ** 2)) * (then[at] - now[at])
                if self._keeps_order(at) and (cost <= room[near]).all():
                    room[near] -= cost
                    self.least[at] -= 1
                    lowered = True

    def _exact_rates(self, means: np.ndarray) -> np.ndarray:
        totals = likely_counts(means[0], means[-1], REACH)
        tails = self._tail(self._exact(totals), totals)
        windows = (likely_counts(mean, mean, REACH) for mean in means)
        pairs = zip(windows, means, strict=True)
        return np.array([np.exp(log_poisson(t, mean)) @ tails[t - totals[0]] for t, mean in pairs])

    def _keeps_order(self, at: int) -> bool:
        """One more on count, or one off count fewer, must never undo a discovery."""
        inside = 0 < at < len(self.least) - 1
        return inside and self.least[at - 1] < self.least[at] == self.least[at + 1]

    def __call__(self, on: Any, off: Any) -> np.ndarray:
        if self.experiment.is_known:
            return np.asarray(on >= self.known_threshold)
        at = on + off - self.totals[0]
        tuned = (at >= 0) & (at < len(self.totals))
        lowered = tuned & (on >= self.least[np.clip(at, 0, len(self.totals) - 1)])
        return lowered | (self._tail(on, on + off) <= self.rate)

    def thresholds(self, off: np.ndarray) -> np.ndarray:
        """The least on count that is a discovery, for each off count."""
        low, high = np.zeros_like(off), np.full_like(off, 2**30)
        while (high - low > 1).any():
            middle = (low + high) // 2
            found = self(middle, off)
            low, high = np.where(found, low, middle), np.where(found, middle, high)
        return high


def exact_sigma(experiment: Experiment, on: int, off: int) -> float:
    """From the binomial tail given the total, or the Poisson tail if b is known."""
    rest = np.arange(on, on + TAIL_TERMS)
    if experiment.is_known:
        tail, terms = special.pdtrc(on - 1, experiment.low), log_poisson(rest, experiment.low)
    else:
        tail = special.bdtrc(on - 1, on + off, 1 / (1 + experiment.ratio))
        terms = None
    if not on or tail > 1e-300:
        return float(-special.ndtri(tail if on else 1.0))
    if terms is None:  # The tail underflows, but its terms fall fast.
        terms = stats.binom.logpmf(rest, on + off, 1 / (1 + experiment.ratio))
    return float(-special.ndtri_exp(special.logsumexp(terms)))


def li_ma_sigma(experiment: Experiment, on: int, off: int) -> float:
    """The signed root of the likelihood ratio (Li and Ma, 1983)."""
    expected = experiment.low if experiment.is_known else (on + off) / (1 + experiment.ratio)
    deviance = special.kl_div(on, expected) + special.kl_div(off, experiment.exposure * expected)
    return float(np.sign(on - expected) * np.sqrt(2 * max(deviance, 0)))
