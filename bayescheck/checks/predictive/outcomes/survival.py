"""Tests and pictures for times to an event."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.misfit.tests import MEAN, Kind, Test
from bayescheck.checks.predictive.outcomes.event_times import EventTimes, is_category
from bayescheck.checks.predictive.outcomes.survival_curves import (
    MAX_ARMS,
    arms_of,
    curves_by_arm,
    overall_curve,
)
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.charts import Chart
from bayescheck.common.remedies import RemedyKind
from bayescheck.common.text import number
from bayescheck.data.covariates import FEW_LEVELS, Covariate
from bayescheck.numerics.discrepancy import midranks
from bayescheck.numerics.hazards import change_scores, period_ends

# The main assumption of a survival model, tested once for each covariate.
SURVIVAL_KINDS = {"hazards": Kind(4, MEAN)}
# A judgement: fewer events than this, in all or in one level, cannot show a change with time.
MIN_EVENTS, MIN_LEVEL_EVENTS = 12, 4


@dataclass(frozen=True, eq=False)
class ChangingEffect:
    """The evidence that a covariate's effect on the hazard changes with time."""

    data: EventTimes
    covariate: Covariate
    rows: str
    """The rows whose hazard `z` speaks of, in words."""
    z: float
    remedy: RemedyKind = "time_varying_effect"

    @property
    def size(self) -> float:
        """The correlation of the Schoenfeld residuals with the rank of time."""
        return float(abs(self.z) / np.sqrt(self.data.events.sum()))

    def message(self, name: str, label: Callable[[int], str]) -> str:
        """Which rows have their events earlier or later than the model has them."""
        early, late = ("fewer", "more") if self.z > 0 else ("more", "fewer")
        middle = number(np.median(self.data.times[self.data.events]))
        return (
            f"The effect of {self.covariate.name} on the hazard of {name} changes with time in a "
            "way that the model lacks, as when hazards are not proportional: rows with "
            f"{self.rows} have {early} of the early events than it predicts, and {late} of the "
            f"late ones (half of the events come by {middle})."
        )

    def chart(self, name: str) -> Chart:
        """Kaplan-Meier curves by the covariate."""
        return curves_by_arm(name, self.data, self.covariate, arms_of(self.covariate))


def survival_tests(fitted: FittedModel, name: str, battery: Battery) -> list[Test]:
    """The tests that suit the variable, if it is a time to an event."""
    data = EventTimes.of(fitted, name, battery)
    return list(_hazard_tests(data, battery)) if data else []


def _hazard_tests(data: EventTimes, battery: Battery) -> Iterator[Test]:
    """One test for each covariate that the model uses. A category's is that of its worst level."""
    used = [c for c in battery.covariates if c.used]
    has_hazard = data.distribution.has_cdf and not data.distribution.is_discrete
    if not used or not has_hazard or data.events.sum() < MIN_EVENTS:
        return
    observed, expected = data.by_period(period_ends(data.times, data.events))
    for covariate in used:
        tests = {
            rows: battery.of_scores("hazards", change_scores(observed, expected, x), covariate)
            for rows, x in _contrasts(covariate, data.events).items()
        }
        if tests:
            rows = min(tests, key=lambda key: tests[key].p)
            z = _best_of(tests[rows].z, len(tests))
            yield replace(tests[rows], z=z, evidence=ChangingEffect(data, covariate, rows, z))


def _contrasts(covariate: Covariate, events: np.ndarray) -> dict[str, np.ndarray]:
    """The columns to test, by the rows that are high in them. Ranks keep the tails normal."""
    distinct, codes = covariate.distinct
    if len(distinct) > 2 and not is_category(covariate):
        return {f"high {covariate.name}": midranks(covariate.values) / len(codes)}
    counts = np.bincount(codes, events)
    is_tested = np.minimum(counts, counts.sum() - counts) >= MIN_LEVEL_EVENTS
    levels = np.flatnonzero(is_tested)[int(len(distinct) == 2) :]
    if len(levels) > FEW_LEVELS:
        return {}
    return {f"{covariate.name} = {covariate.level(at)}": 1.0 * (codes == at) for at in levels}


def _best_of(z: float, n_tests: int) -> float:
    """The z-score with Bonferroni's correction."""
    log_tail = min(special.log_ndtr(-abs(z)) + np.log(n_tests), np.log(0.5))
    return float(-special.ndtri_exp(log_tail) * np.sign(z))


def survival_charts(fitted: FittedModel, name: str, battery: Battery) -> list[Chart]:
    """The pictures that suit the variable, if it is a time to an event."""
    data = EventTimes.of(fitted, name, battery)
    if data is None:
        return []
    arms = [
        c
        for c in battery.covariates
        if c.used and len(c.distinct[0]) <= (MAX_ARMS if is_category(c) else 2)
    ]
    return [
        overall_curve(name, data),
        *(curves_by_arm(name, data, c, arms_of(c)) for c in arms[:1]),
    ]
