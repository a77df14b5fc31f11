"""What a path of tempered posteriors shows: where a conclusion flips, and what moves most."""

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.common.charts import Chart, mark
from bayescheck.common.findings import Finding
from bayescheck.common.grading import Consequence, of_fact
from bayescheck.common.text import number, percent

CODE = "sensitivity.path"
# A judgement: a conclusion should survive halving or doubling the power.
NEAR = 2
# Probabilities are kept this far from 0 and 1, about one draw's share, so z-scores stay finite.
EDGE = 1e-4
# Parameters that get a panel each; more would crowd the page.
MAX_PANELS = 4


def flipping_power(probability: pd.Series, level: float) -> float | None:
    """The power nearest 1 at which the probability crosses `level`.

    It interpolates as for a normal posterior, whose z-score is linear in the root of the power.
    """
    z = special.ndtri(np.clip(probability.to_numpy(), EDGE, 1 - EDGE)) - special.ndtri(level)
    roots = np.sqrt(probability.index.to_numpy())
    crossings = [
        (roots[i] + (roots[i + 1] - roots[i]) * z[i] / (z[i] - z[i + 1])) ** 2
        for i in np.flatnonzero((z[:-1] >= 0) != (z[1:] >= 0))
    ]
    return float(min(crossings, key=lambda power: abs(np.log(power)))) if crossings else None


def conclusion_finding(
    scale: str, probability: pd.Series, level: float, flip: float | None
) -> Finding:
    """Whether the conclusion holds, and how near it is to flipping."""
    untempered = probability.loc[1.0]
    message = (
        f"The conclusion {'holds' if untempered >= level else 'does not hold'}: its probability is "
        f"{percent(untempered)}."
    )
    if flip is None:
        message += (
            f" That stays so for powers of the {scale} from {probability.index[0]:g} to "
            f"{probability.index[-1]:g}."
        )
        return Finding(CODE, "pass" if untempered >= level else "note", message, value=untempered)
    message += f" It flips at a power of {number(flip)} on the {scale}."
    is_near = 1 / NEAR < flip < NEAR
    status = of_fact(Consequence.DOUBTFUL if is_near else Consequence.HARMLESS)
    advice = "Report that the conclusion is this close to flipping." if is_near else ""
    return Finding(CODE, status, message, advice, flip)


def largest_shift(scale: str, table: pd.DataFrame) -> Finding:
    """A note on the parameter whose median moves most along the path."""
    medians, summary = table["median"].unstack(), table.loc[1.0]
    shifts = (medians - summary["median"]).abs().max() / summary["sd"].where(summary["sd"] > 0)
    label, size = str(shifts.fillna(0).idxmax()), shifts.max()
    message = (
        f"Over powers of the {scale} from {medians.index[0]:g} to {medians.index[-1]:g}, the "
        f"median of {label} moves most: by {number(size)} posterior "
        "standard deviations."
    )
    return Finding(CODE, "note", message, value=size, variable=label, size=size)


def path_charts(
    scale: str, table: pd.DataFrame, probability: pd.Series, level: float
) -> list[Chart]:
    """The conclusion's probability, and the first few estimates, against the power."""
    charts, xlabel = [], f"power of the {scale}"
    if len(probability):
        marks = [mark("line", probability.index, probability), mark("hline", y=level, tone="guide")]
        caption = "Robust: the line stays on one side of the dashed level."
        charts.append(Chart("The conclusion", caption, xlabel, "probability", marks, log_x=True))
    for label in table.loc[1.0].index[:MAX_PANELS]:
        summary = table.xs(label, level=1)
        marks = [
            mark("band", summary.index, summary["5%"], summary["95%"], label="90% interval"),
            mark("line", summary.index, summary["median"]),
            mark("vline", 1, tone="guide"),
        ]
        caption = "Healthy: the band changes width with the power, but its centre stays level."
        charts.append(Chart(f"Tempering {label}", caption, xlabel, str(label), marks, log_x=True))
    return charts
