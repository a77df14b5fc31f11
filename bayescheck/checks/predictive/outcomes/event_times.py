"""An outcome read as times to an event, some of them censored from above."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.residuals import some_draws
from bayescheck.data.covariates import Covariate
from bayescheck.graph.draws import Draws, count, evenly_spaced, take

if TYPE_CHECKING:
    from bayescheck.graph.distribution import Distribution

# Judgements of speed: each period costs a distribution function, at about HAZARD_CELLS values and
# at no fewer than MIN_DRAWS draws. The curves' bands use up to CURVE_DRAWS replicates.
HAZARD_CELLS, MIN_DRAWS, CURVE_DRAWS = 2 * 10**4, 20, 200
# The distribution function rounds to 1 beyond this.
MAX_CDF = 1 - 1e-15


@dataclass(frozen=True, eq=False)
class EventTimes:
    """Arrays are in the order of the residuals, which `order` puts the distribution's rows in."""

    distribution: "Distribution"
    draws: Draws
    order: np.ndarray
    times: np.ndarray
    events: np.ndarray

    @classmethod
    def of(cls, fitted: FittedModel, name: str, battery: Battery) -> "EventTimes | None":
        """None unless the outcome is censored, and only from above."""
        if fitted.model is None or battery.residuals.pooled or name not in fitted.outcomes:
            return None
        rows = fitted.restated(name)
        distribution = rows.distribution if rows else fitted.model.likelihood(name).conditional
        # A table of subjects by intervals counts each spell's time from that spell's own start.
        is_split = rows and rows.events is not None and fitted.outcomes[name].points.ndim > 1
        if not distribution.is_censored or is_split:
            return None
        draws, order = some_draws(fitted, battery.n), rows.order if rows else np.arange(battery.n)
        low, high = (b.ravel()[order] for b in distribution.bounds(take(draws, slice(1))))
        if (battery.y <= low).any() or np.isinf(high).all():
            return None
        return cls(distribution, draws, order, battery.y, battery.y < high)

    def _thinned(self, most: int) -> Draws:
        return take(self.draws, evenly_spaced(count(self.draws), most))

    def uncensored(self) -> np.ndarray:
        """Replicated times without censoring, as (draw, row)."""
        draws, rng = self._thinned(CURVE_DRAWS), np.random.default_rng(SEED)
        return self.distribution.uncensored(draws, rng).reshape(count(draws), -1)[:, self.order]

    def by_period(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Events as (period, row), and the hazard accumulated at risk as (draw, period, row)."""
        draws = self._thinned(max(MIN_DRAWS, HAZARD_CELLS // len(self.times)))
        values = self.distribution.values(draws)
        with np.errstate(all="ignore"):
            below = [self.distribution.cdf(draws, np.minimum(values, end))[0] for end in ends]
        cdf = np.stack(below, axis=1).reshape(len(values), len(ends), -1)[..., self.order]
        expected = np.diff(-np.log1p(-np.minimum(cdf, MAX_CDF)), axis=1, prepend=0)
        period = np.searchsorted(ends, self.times)
        return 1.0 * (self.events & (period == np.arange(len(ends))[:, None])), expected


def is_category(covariate: Covariate) -> bool:
    """Whether the covariate's values are only names."""
    return covariate.levels is not None or covariate.kind in ("category", "group")
