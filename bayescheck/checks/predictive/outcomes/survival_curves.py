"""Kaplan-Meier curves beside the model's."""

import numpy as np

from bayescheck.checks.predictive.outcomes.event_times import EventTimes, is_category
from bayescheck.common.charts import Chart, Mark, mark
from bayescheck.common.text import number
from bayescheck.data.covariates import Covariate
from bayescheck.numerics.censoring import kaplan_meier

# A judgement: more curves than this cannot be told apart.
MAX_ARMS = 4


def overall_curve(name: str, data: EventTimes) -> Chart:
    """The Kaplan-Meier curve over the survival curves of uncensored replicates."""
    times, surviving = kaplan_meier(data.times, data.events)
    marks = [
        mark("band", times, *_band(data.uncensored(), times), label="95% of replicates"),
        mark("line", times, surviving, label="Kaplan-Meier", tone="alarm"),
    ]
    caption = "Healthy: the Kaplan-Meier curve follows the band, until few rows remain at risk."
    return Chart(f"Survival: {name}", caption, name, "share surviving", marks)


def curves_by_arm(name: str, data: EventTimes, covariate: Covariate, arms: dict) -> Chart:
    """Each arm's Kaplan-Meier curve over the band of its own replicates."""
    replicates = data.uncensored()
    bands: list[Mark] = []
    lines: list[Mark] = []
    for label, rows in arms.items():
        times, surviving = kaplan_meier(data.times[rows], data.events[rows])
        key = "" if bands else "95% of each arm's replicates"
        band = _band(replicates[:, rows], times)
        bands.append(mark("band", times, *band, label=key, tone="guide"))
        steps = np.repeat(times, 2), np.append(1, np.repeat(surviving, 2)[:-1])
        lines.append(mark("line", *steps, label=label, tone="series"))
    caption = "Healthy: each Kaplan-Meier curve follows its own band, until few remain at risk."
    title = f"Survival by {covariate.name}: {name}"
    return Chart(title, caption, name, "share surviving", bands + lines)


def arms_of(covariate: Covariate) -> dict[str, np.ndarray]:
    """The rows of a category's largest levels, or of each side of a measurement's median."""
    (distinct, codes), name = covariate.distinct, covariate.name
    if is_category(covariate) or len(distinct) == 2:
        largest = np.argsort(-np.bincount(codes), kind="stable")[:MAX_ARMS]
        return {f"{name} = {covariate.level(at)}": codes == at for at in sorted(largest)}
    cut = min(np.median(covariate.values), distinct[-2])
    is_low = covariate.values <= cut
    return {f"{name} up to {number(cut)}": is_low, f"{name} above {number(cut)}": ~is_low}


def _band(replicates: np.ndarray, times: np.ndarray) -> np.ndarray:
    shares = [1 - np.searchsorted(np.sort(row), times, "right") / len(row) for row in replicates]
    return np.quantile(shares, [0.025, 0.975], axis=0)
