"""The findings and plots of a predictive p-value."""

import numpy as np
import pandas as pd

from bayescheck.checks.predictive.replication import Comparison
from bayescheck.common import grading
from bayescheck.common.charts import Chart, histogram, interval_chart, mark
from bayescheck.common.findings import Finding, graded
from bayescheck.common.text import number, percent, plural
from bayescheck.common.thresholds import Thresholds

CODE = "predictive.ppp"
# Judgements: a statistic that is undefined in these shares of the replicates warns, and has no
# p-value.
UNDEFINED_WARN, MAX_UNDEFINED = 0.05, 0.5
# A judgement of what one plot can show.
MAX_PLOTTED_GROUPS = 25


def ppp_findings(
    comparison: Comparison,
    kind: str,
    table: pd.DataFrame,
    values: np.ndarray,
    thresholds: Thresholds,
) -> list[Finding]:
    """A finding for all the data, and one for each group that stands out."""
    name, n_groups, findings = comparison.name, len(table) - 1, []
    for position, (group, row) in enumerate(table.iterrows()):
        what = _title(comparison) + (f" in group {group}" if position else "")
        finding = _finding(name, what, kind, row, n_groups if position else 1, thresholds)
        if finding.status != "pass" or not position:
            findings.append(finding)
    if n_groups and not any(finding.is_alarm for finding in findings):
        message = f"None of {plural(n_groups, 'group')} stands out."
        findings.append(Finding(CODE, "note", message, variable=name))
    if 0 < (undefined := np.isnan(values[:, 0, 2]).mean()) < MAX_UNDEFINED:
        status = grading.above(undefined, note=0, warn=UNDEFINED_WARN)
        message = (
            f"The statistic is undefined in {percent(undefined)} of the replicates; they are left "
            "out."
        )
        findings.append(Finding(CODE, status, message, value=undefined, variable=name))
    return findings


def _title(comparison: Comparison) -> str:
    return f"{comparison.statistic.name} of {comparison.name}"


def _finding(
    name: str, what: str, kind: str, row: pd.Series, n_tests: int, thresholds: Thresholds
) -> Finding:
    p = row["p_value"]
    if np.isnan(p):
        cause = "undefined" if np.isnan(row["observed"]) else "the same in every replicate"
        message = f"There is no p-value for the {what}: it is {cause}."
        return Finding(CODE, "skipped", message, "Choose another statistic.", variable=name)
    # Two-sided, with Bonferroni's correction, and no smaller than the replicates can resolve.
    p_adjusted = max(2 * min(p, 1 - p) * n_tests, row["mcse"] / 2)
    status = grading.of_test(p_adjusted, thresholds.false_alarm)
    direction = 0 if status == "pass" else int(np.sign(0.5 - p))
    advice = "Change the model so that it can reproduce this feature of the data."
    message = _message(what, kind, row)
    return graded(CODE, status, message, advice, p, variable=name, direction=direction)


def _message(what: str, kind: str, row: pd.Series) -> str:
    source = kind.replace("plugin", "plug-in")
    return (
        f"The {what} is {number(row['observed'])}; 90% of {source} predictive replicates give "
        f"{number(row['low'])} to {number(row['high'])} (p = {row['p_value']:.3g}, Monte Carlo "
        f"error {row['mcse']:.1g})."
    )


def ppp_charts(comparison: Comparison, table: pd.DataFrame, values: np.ndarray) -> list[Chart]:
    """The statistic among its replicates, for all the data and then by group."""
    title = _title(comparison)
    return [_chart(title, values[:, 0]), *([_by_group(title, table)] if len(table) > 1 else [])]


def _chart(title: str, values: np.ndarray) -> Chart:
    observed, replicated = values[:, 0], values[:, 1]
    if np.all(observed == observed[0]):
        marks = [
            histogram(replicated, "replicates"),
            mark("vline", observed[0], label="data", tone="alarm"),
        ]
        caption = "Healthy: the data's value lies within the bulk of the replicates."
        return Chart(f"The {title}", caption, title, "share of replicates", marks)
    ends = np.quantile(np.nan_to_num(values[:, :2]), [0.005, 0.995])
    marks = [mark("points", observed, replicated), mark("line", ends, ends, tone="guide")]
    caption = "Healthy: the cloud straddles the diagonal. The share above it is the p-value."
    return Chart(f"The {title}", caption, "data", "replicate", marks)


def _by_group(title: str, table: pd.DataFrame) -> Chart:
    shown = table.iloc[1:].sort_values("p_value", key=lambda p: -(p - 0.5).abs())[
        :MAX_PLOTTED_GROUPS
    ]
    data = mark("points", shown["observed"], np.arange(len(shown)), label="data", tone="alarm")
    caption = (
        "Healthy: about nine crosses in ten lie on their bars. The most extreme groups are first."
    )
    interval = [shown[column] for column in ("low", "replicated", "high")]
    return interval_chart(f"The {title}, by group", caption, title, shown.index, interval, [data])
