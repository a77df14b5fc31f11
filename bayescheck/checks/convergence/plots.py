"""The plots of the convergence check."""

import numpy as np
import pandas as pd

from bayescheck.common.charts import Chart, mark, scatter
from bayescheck.fit.inference_data import Fit
from bayescheck.graph.draws import evenly_spaced

# A judgement: a trace plot with more chains or draws than these is a blur.
MAX_CHAINS, MAX_DRAWS = 6, 400
# A judgement: positive values that span more than this factor are clearer on a log axis.
LOG_AXIS_RATIO = 20


def element_draws(fit: Fit, row: pd.Series) -> np.ndarray:
    """The draws behind a row of the table of diagnostics."""
    return fit.matrix(row["variable"])[int(row["row"])].astype(float)


def trace_chart(fit: Fit, table: pd.DataFrame) -> Chart:
    """The chains of the parameter with the highest R-hat."""
    row = table.iloc[int(table["r_hat"].argmax())]
    shown = evenly_spaced(fit.n_each, MAX_DRAWS)
    chains = element_draws(fit, row).reshape(fit.n_chains, -1)[:MAX_CHAINS, shown]
    marks = [mark("line", shown, chain, tone="series") for chain in chains]
    caption = "Healthy: the chains overlap as one level band, with no flat stretches."
    return Chart(f"Least mixed: {row.name}", caption, "draw", str(row.name), marks)


def mixing_chart(table: pd.DataFrame, max_rhat: float, min_ess: float) -> Chart:
    """Every parameter's R-hat against its effective sample size."""
    rhat, ess = table["r_hat"].to_numpy(), table[["ess_bulk", "ess_tail"]].min(axis=1).to_numpy()
    marks = [
        *scatter(ess, rhat, (rhat > max_rhat) | (ess < min_ess), "past a guide line"),
        mark("hline", y=max_rhat, tone="guide"),
        mark("vline", min_ess, tone="guide"),
    ]
    caption = "Healthy: every parameter lies in the lower right, or only just outside it."
    return Chart("Mixing of each parameter", caption, "effective sample size", "R-hat", marks)


def divergence_chart(names: list[str], draws: np.ndarray, divergent: np.ndarray) -> Chart:
    """The draws of two parameters, with the divergent ones marked."""
    x, y = draws
    return Chart(
        "Where the sampler diverged",
        "Healthy: no crosses. Crosses that gather in one region mark a funnel or a sharp edge.",
        names[0],
        names[1],
        scatter(x, y, divergent, "divergent"),
        log_x=bool(x.min() > 0 and x.max() > LOG_AXIS_RATIO * x.min()),
    )
