"""Tests and pictures for times to an event."""

import numpy as np

from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.misfit.tests import Kind, Test
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.residuals import some_draws
from bayescheck.common.charts import Chart, mark
from bayescheck.graph.draws import take
from bayescheck.numerics.censoring import kaplan_meier

SURVIVAL_KINDS: dict[str, Kind] = {}


def survival_tests(fitted: FittedModel, name: str, battery: Battery) -> list[Test]:
    """The tests that suit the variable, if it is a time to an event."""
    return []


def survival_charts(fitted: FittedModel, name: str, battery: Battery) -> list[Chart]:
    """The pictures that suit the variable, if it is a time to an event."""
    return _if_right_censored(fitted, battery, name) if battery.residuals.is_censored else []


def _if_right_censored(fitted: FittedModel, battery: Battery, name: str) -> list[Chart]:
    distribution = fitted.need_model("This plot").distribution(name)
    draws = take(some_draws(fitted, battery.n), slice(None, None, 5))
    low, high = (bound[0].ravel() for bound in distribution.bounds(draws))
    if (battery.y <= low).any():
        return []
    uncensored = distribution.uncensored(draws, np.random.default_rng(SEED))
    return [survival(battery, name, battery.y < high, uncensored.reshape(-1, battery.n))]


def survival(battery: Battery, name: str, events: np.ndarray, uncensored: np.ndarray) -> Chart:
    """The Kaplan-Meier curve over the survival curves of uncensored replicates."""
    times, surviving = kaplan_meier(battery.y, events)
    shares = [1 - np.searchsorted(np.sort(row), times, "right") / len(row) for row in uncensored]
    marks = [
        mark(
            "band", times, *np.quantile(shares, [0.025, 0.975], axis=0), label="95% of replicates"
        ),
        mark("line", times, surviving, label="Kaplan-Meier", tone="alarm"),
    ]
    caption = "Healthy: the Kaplan-Meier curve follows the band, until few rows remain at risk."
    return Chart(f"Survival: {name}", caption, name, "share surviving", marks)
