"""Outcomes that nearly always take one value. Their quantile residuals are mostly random noise."""

import numpy as np

from bayescheck.checks.shared.residuals import Residuals
from bayescheck.numerics.events import Events, saddlepoint

# A judgement: events are rare once the rows hold under half the information of as many even
# chances, which is a rate under 15%. Random tie-breaking is then most of a residual's variance.
RARE = 0.5
# A judgement: with less information than one expected event gives, no test has any power.
MIN_INFORMATION = 1.0


class RareEvents:
    """Score tests of whether each value is above zero, which has a known chance in any family."""

    def __init__(self, residuals: Residuals, chances: np.ndarray, effective_rows: float) -> None:
        self._residuals, self.effective_rows = residuals, effective_rows
        self._events = Events((residuals.y > 0).astype(float), chances)
        self._has_power = self._events.information >= MIN_INFORMATION

    @classmethod
    def of(cls, residuals: Residuals, is_binary: bool) -> "RareEvents | None":
        """None unless these whole numbers are mostly zeros, or binary and mostly ones."""
        if residuals.y.min() < 0 or (chances := _chances(residuals)) is None:
            return None
        # A count that is seldom zero is as informative as a continuous value.
        typical = np.minimum(chances.mean(axis=0), 1 if is_binary else 0.5)
        rows = float(4 * typical @ (1 - typical))
        return cls(residuals, chances, max(rows, 1)) if 0 < rows < RARE * len(typical) else None

    def along(self, weights: np.ndarray) -> tuple[float, bool]:
        """The z-score of a pattern in the rate, and whether the data inform it."""
        events = self._events
        weights = events.centred(weights) if np.ptp(weights) else weights
        if not self._residuals.pooled:
            z, informative = events.along(weights)
            return z, informative and self._has_power
        # Stored replicates need not be independent, so their own spread counts too.
        variance = events.variances[0] @ weights**2
        spread = np.sqrt(max(variance, np.var((self._residuals.replicates > 0) @ weights)))
        t = float(events.errors[0] @ weights / spread) if spread else 0.0
        return saddlepoint(t, weights, events.typical), bool(spread) and self._has_power

    def between(self, codes: np.ndarray) -> tuple[float, bool] | None:
        """The same for a difference between groups, if the chances are known at each draw."""
        if self._residuals.pooled:
            return None
        z, informative = self._events.between(codes)
        return z, informative and self._has_power


def _chances(residuals: Residuals) -> np.ndarray | None:
    if not residuals.pooled:
        zero = residuals.zero_probabilities
        return None if zero is None else 1 - zero
    if residuals.replicates.min() < 0:
        return None
    # One more replicate, at the overall rate, gives every row some chance.
    counts, size = np.count_nonzero(residuals.replicates, axis=0), len(residuals.replicates)
    return ((counts + counts.mean() / size) / (size + 1))[None]
