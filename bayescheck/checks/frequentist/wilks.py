"""Compares a likelihood-ratio statistic's simulated distribution with Wilks' chi-square."""

import numpy as np
import pandas as pd
from scipy import special, stats

from bayescheck.common import grading
from bayescheck.common.charts import Chart, histogram, mark
from bayescheck.common.findings import Finding, graded
from bayescheck.common.text import percent
from bayescheck.common.thresholds import Thresholds

CODE = "calibration.wilks"
# A statistic under this is the optimiser's error, and counts as zero.
ROUNDING = 1e-4
# With fewer simulations, a 5% test rejects too few to count.
MIN_SIMS = 100
# The conventional level, at which the size of Wilks' test is measured.
REFERENCE_LEVEL = 0.05
# A judgement: smaller errors in that size, or in the whole distribution function, do not matter.
SIZE_TOLERANCE, CDF_TOLERANCE = 0.01, 0.05
# A judgement: each of the two tests gets this share of the false-alarm rate.
TEST_SHARE = 0.1
# A chi-square has no mass at zero. A judgement: this much there points to a boundary.
BOUNDARY_MASS = 0.1


def check_wilks(
    simulated: np.ndarray, df: int, places: int, n_sims: int, thresholds: Thresholds
) -> tuple[bool | None, Finding]:
    """Whether the approximation holds, or None if that was not checked; and the finding."""
    if n_sims < MIN_SIMS:
        message = "Wilks' approximation was not checked."
        return None, Finding(CODE, "skipped", message, f"Run {MIN_SIMS} or more simulations.")
    alpha = TEST_SHARE * thresholds.false_alarm
    rejected = special.chdtrc(df, simulated) < REFERENCE_LEVEL
    size = float(rejected.mean())
    excess = size - REFERENCE_LEVEL
    size_test = stats.binomtest(int(rejected.sum()), len(simulated), REFERENCE_LEVEL)
    shape_test = stats.ks_1samp(np.maximum(simulated, ROUNDING), stats.chi2(df).cdf)
    holds = not (
        (size_test.pvalue < alpha and abs(excess) > SIZE_TOLERANCE)
        or (shape_test.pvalue < alpha and shape_test.statistic > CDF_TOLERANCE)
    )
    status = grading.of_fact(grading.Consequence.DOUBTFUL, not holds)
    verdict = "holds" if holds else f"fails, as {_cause(simulated, places)}"
    message = (
        f"Wilks' approximation {verdict}: its {percent(REFERENCE_LEVEL)} test rejects "
        f"{percent(size)} of the data sets simulated under the null."
    )
    data = {"direction": 0 if holds else np.sign(excess), "size": abs(excess)}
    return holds, graded(CODE, status, message, "Report the bootstrap p-value.", size, **data)


def _cause(simulated: np.ndarray, places: int) -> str:
    if places > 1:
        return "a local p-value ignores the other places that were searched"
    if np.mean(simulated == 0) > BOUNDARY_MASS:
        return "the null lies on a boundary"
    return "there is too little data for so many parameters, or one is undefined under the null"


def null_charts(local: pd.Series, simulated: np.ndarray, df: int) -> list[Chart]:
    """The scan, if there is one, and the simulated statistics beside the chi-square."""
    charts = []
    if len(local) > 1:
        x = local.index if local.index.dtype.kind in "fi" else np.arange(len(local))
        marks = [mark("line", x, local)]
        if len(simulated):
            marks.append(
                mark(
                    "hline",
                    y=np.quantile(simulated, 1 - REFERENCE_LEVEL),
                    label="global 5%",
                    tone="guide",
                )
            )
        charts.append(
            Chart(
                "The scan",
                "A real signal rises above the dashed line.",
                str(local.index.name),
                "statistic",
                marks,
            )
        )
    if len(simulated):
        bars = histogram(simulated, "simulated")
        x = np.array(bars.x, dtype=float)
        width = x[1] - x[0] if len(x) > 1 else 1.0
        wilks = stats.chi2.cdf(x + width / 2, df) - stats.chi2.cdf(x - width / 2, df)
        marks = [
            bars,
            mark("line", x, wilks, label="Wilks", tone="guide"),
            mark("vline", local.max(), label="data", tone="alarm"),
        ]
        caption = "Wilks' approximation holds if the dashed curve follows the bars."
        charts.append(Chart("The statistic under the null", caption, "statistic", "share", marks))
    return charts
