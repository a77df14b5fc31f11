"""Tests for dependence along time."""

from collections.abc import Iterator

import numpy as np

from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.misfit.tests import ROW_ORDER, Test
from bayescheck.data.covariates import Covariate
from bayescheck.numerics import discrepancy as stat

# A judgement: the shortest series whose order is tested.
MIN_SERIES = 12
# Rows sorted within groups share a group with their neighbour half the time, even in pairs.
MIN_SAME_GROUP = 0.45
# A judgement: a covariate orders the rows if its steps have a mean sign above this.
MONOTONE = 0.9


def sequence(battery: Battery) -> Covariate | None:
    """When each observation was made, or None if the table was sorted by its outcome."""
    for covariate in battery.covariates:
        if covariate.is_time and len(covariate.distinct[0]) == battery.n:
            return covariate
    if battery.n < MIN_SERIES or _sorted_by_outcome(battery.y, battery.covariates):
        return None
    rows = battery.residuals.positions
    if (
        len(battery.shape) == 2 and battery.shape[0] > battery.shape[1]
    ):  # Series run down the columns.
        rows = rows % battery.shape[1] * battery.shape[0] + rows // battery.shape[1]
    return Covariate(ROW_ORDER, rows.astype(float))


def serial_tests(battery: Battery) -> Iterator[Test]:
    """Tests along time, or along the rows."""
    if battery.n < MIN_SERIES or (times := sequence(battery)) is None:
        return
    z = battery.z[:, np.argsort(times.values)]
    yield battery.of_scores("autocorrelation", stat.lag(z), times, sides=battery.sides)
    yield battery.of_scores("shift", stat.shift(z), times, sides=1)
    yield battery.of_mean("drift", stat.unit(stat.midranks(times.values)), times)


def _sorted_by_outcome(y: np.ndarray, covariates: list[Covariate]) -> bool:
    """Sorted outright or within groups, unless a covariate accounts for the order."""
    steps = np.sign(np.diff(y))
    for within in [np.ones(len(steps), bool)] + [np.diff(c.values) == 0 for c in covariates]:
        if (
            within.mean() > MIN_SAME_GROUP
            and abs(steps[within].sum()) == np.count_nonzero(steps[within]) > 0
        ):
            return True
    ordering = any(abs(np.sign(np.diff(c.values)).mean()) > MONOTONE for c in covariates)
    # The sum of the signs of n independent steps has a variance of about n / 3.
    lopsided = abs(steps.sum()) > max(np.count_nonzero(steps) / 2, 3 * np.sqrt(len(y) / 3))
    return bool(lopsided) and not ordering
