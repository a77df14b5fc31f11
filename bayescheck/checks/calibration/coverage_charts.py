"""Plots of coverage: by parameter at one truth, or along a grid of truths."""

import numpy as np
import pandas as pd

from bayescheck.common.charts import Chart, interval_chart, mark
from bayescheck.common.text import percent

# A judgement: a grid that spans a larger ratio reads better on a log axis.
LOG_AXIS_RATIO = 30


def coverage_charts(tables: list[pd.DataFrame]) -> list[Chart]:
    """From one table for each truth."""
    return _by_parameter(tables[0]) if len(tables) == 1 else _over_grid(tables)


def _by_parameter(table: pd.DataFrame) -> list[Chart]:
    charts = []
    for level, rows in list(table.groupby("level"))[:4]:
        rows = rows.sort_values("coverage", kind="stable")[:20]
        share, error = rows["coverage"], 2 * rows["mcse"]
        bars = ((share - error).clip(0), share, (share + error).clip(None, 1))
        caption = "Healthy: each bar, of two Monte Carlo errors, reaches the line or lies past it."
        title, guide = f"Coverage of {percent(level)} intervals", mark("vline", level, tone="guide")
        charts.append(interval_chart(title, caption, "coverage", rows.index, bars, [guide]))
    return charts


def _over_grid(each: list[pd.DataFrame]) -> list[Chart]:
    truths = pd.DataFrame([rows["truth"].groupby(level=0, sort=False).first() for rows in each])
    varied = truths.columns[truths.nunique() == len(each)]
    x = truths[varied[0]].to_numpy() if len(varied) else np.arange(1, len(each) + 1)
    table = pd.concat([rows.assign(x=at) for rows, at in zip(each, x, strict=True)]).sort_values(
        "x"
    )
    charts = []
    for label in table["coverage"].groupby(level=0).min().sort_values().index[:4]:
        marks = []
        for level, rows in table.loc[[label]].groupby("level"):
            share, error = rows["coverage"], 2 * rows["mcse"]
            marks += [
                mark("band", rows["x"], share - error, (share + error).clip(None, 1), tone="guide"),
                mark("line", rows["x"], share, label=f"{percent(level)} intervals", tone="series"),
                mark("hline", y=level, tone="guide"),
            ]
        caption = "Healthy: the band, of two Monte Carlo errors, never falls below its dashed line."
        xlabel = f"true {varied[0]}" if len(varied) else "truth, as listed"
        log_x = bool(x.min() > 0 and x.max() > LOG_AXIS_RATIO * x.min())
        charts.append(
            Chart(f"Coverage of {label}", caption, xlabel, "coverage", marks, log_x=log_x)
        )
    return charts
