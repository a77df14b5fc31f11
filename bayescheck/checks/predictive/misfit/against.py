"""Residuals against one column, in that column's own terms: numbers, levels or dates."""

import numpy as np
import pandas as pd

from bayescheck.checks.predictive.misfit.tests import has_levels
from bayescheck.common.charts import Chart, mark
from bayescheck.data.covariates import Covariate

CAPTION = "Healthy: a shapeless cloud of even width, whose mean follows the dashed line."
# A judgement: the most levels whose names can be read on one axis.
MAX_LEVELS = 20
# A judgement: dates that span this many days get whole years on their axis.
YEARS_FROM, DAYS_PER_YEAR = 1500, 365.2425
# A judgement: a level's points spread over this share of the distance between levels.
JITTER = 0.5


def against_chart(
    title: str, covariate: Covariate, z: np.ndarray, label: str, centre: float = 0
) -> Chart:
    """The values `z` and their local means, which should be near `centre`."""
    if has_levels(covariate):
        return _by_level(title, covariate, z, label, centre)
    x, xlabel = _axis(covariate)
    n_bins = int(np.clip(np.sqrt(len(x)) / 1.5, 3, 20))
    is_few = len(covariate.distinct[0]) <= n_bins
    edges = np.unique(x if is_few else np.quantile(x, np.arange(n_bins) / n_bins))
    bins = np.unique(np.searchsorted(edges, x, "right"), return_inverse=True)[1]
    centres, means = (np.bincount(bins, values) / np.bincount(bins) for values in (x, z))
    marks = [
        mark("points", x, z, tone="guide"),
        mark("hline", y=centre, tone="guide"),
        mark("line", centres, means, label="mean", tone="alarm"),
    ]
    return Chart(title, CAPTION, xlabel, label, marks)


def _axis(covariate: Covariate) -> tuple[np.ndarray, str]:
    """Dates as calendar years or, over a short span, as days from a stated date."""
    values, origin = covariate.values, covariate.origin
    if origin is None:
        return values, covariate.name
    start = origin + pd.Timedelta(days=values.min())
    days = values - values.min()
    if days.max() < YEARS_FROM:
        return days, f"{covariate.name}, in days from {start.date()}"
    return start.year + (start.day_of_year - 1 + days) / DAYS_PER_YEAR, covariate.name


def _by_level(title: str, covariate: Covariate, z: np.ndarray, label: str, centre: float) -> Chart:
    """A row for each level, highest mean first. Of many levels, those that are furthest out."""
    codes = covariate.distinct[1]
    sizes = np.bincount(codes)
    means = np.bincount(codes, z) / sizes
    shown = np.argsort(-np.abs(means - centre) * np.sqrt(sizes))[:MAX_LEVELS]
    shown = shown[np.argsort(-means[shown])]
    rows = np.full(len(sizes), -1)
    rows[shown] = np.arange(len(shown))
    kept = rows[codes] >= 0
    jitter = JITTER * (np.random.default_rng(0).random(kept.sum()) - 0.5)
    marks = [
        mark("points", z[kept], rows[codes[kept]] + jitter, tone="guide"),
        mark("vline", centre, tone="guide"),
        mark("points", means[shown], rows[shown], label="mean", tone="alarm"),
    ]
    caption, ylabel = CAPTION, covariate.name
    if len(shown) < len(sizes):
        ylabel = f"the {len(shown)} furthest out of {len(sizes):,} levels"
        caption = (
            "Healthy: the rows of a level are no more alike than any others. These levels were "
            "chosen for their extreme means, so some distance from the dashed line is expected."
        )
    return Chart(title, caption, label, ylabel, marks, rows=[covariate.level(i) for i in shown])
