"""Posterior predictive p-values, referred to their own distribution by double simulation.

After Hjort, Dahl and Steinbakk (2006), with the short chains of Paganin and de Valpine (2023).
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayescheck.checks.calibration import simulations
from bayescheck.checks.predictive.replication import Comparison
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common import grading
from bayescheck.common.charts import Chart, histogram, mark
from bayescheck.common.errors import Unavailable, check_choice, check_count
from bayescheck.common.findings import Finding, graded
from bayescheck.common.result import Result
from bayescheck.common.text import number
from bayescheck.refit.checkpoint import Checkpoint
from bayescheck.refit.study import Replication
from bayescheck.refit.truths import from_prior

CODE = "calibration.ppp"
REPEATS = 8


def calibrated(
    fitted: FittedModel,
    comparisons: Sequence[Comparison],
    source: str,
    n_sims: int,
    *,
    seed: int,
    executor: Any,
    checkpoint: Any,
    alpha: float | None = None,
) -> Result:
    """The real data get a short chain too, so that their p-value is exchangeable with the rest."""
    check_choice("calibrate, unless it is True or False,", source, ("posterior", "prior"))
    check_count("n_sims", n_sims, 20, simulations.MAX_SIMS)
    model = fitted.need_model("A calibrated p-value")
    kept = int(
        np.clip(10**6 // max(map(model.variables.size, model.variables.data), default=1), 250, 1000)
    )
    run = simulations.experiment(
        model, None, max(500, kept), kept, None if source == "prior" else fitted
    )
    if source == "prior":
        truths = from_prior(run.refitter, n_sims, seed)
    else:
        truths = simulations.posterior_truths(fitted, n_sims)
    asked = [[c.name, c.statistic.name, c.statistic.function, c.subsets] for c in comparisons]
    target = ["ppp", source, n_sims, str(seed), asked]
    saved = Checkpoint.of(checkpoint, model=model, fit=fitted.draws, setting=target)
    measure = partial(_p_values, comparisons)
    null = run.run(measure, truths, [seed, 3], "Calibrated p-values", executor, saved)
    real = {name: values[None] for name, values in model.variables.observed.items()}
    tries = [run.trial(measure, real, [seed, 4, repeat]) for repeat in range(REPEATS)]
    own = np.array([row for row in tries if not isinstance(row, str)])
    if len(own) < 2:
        raise Unavailable("Short refits of the real data failed.", "Reparameterise the model.")
    keys = [(f"{c.statistic.name} of {c.name}", group) for c in comparisons for group in c.subsets]
    rows = [_row(mine, theirs) for mine, theirs in zip(own.T, null.values.T, strict=True)]
    table = pd.DataFrame(rows, pd.MultiIndex.from_tuples(keys, names=["statistic", "group"]))
    findings = _findings(table, source, alpha or fitted.thresholds.false_alarm)
    worst = np.argsort(-(table["p_value"] - 0.5).abs().fillna(-1).to_numpy())[:2]
    return Result(
        table=table,
        findings=findings + simulations.lost_findings(null.problems, n_sims),
        charts=[_chart(_title(*keys[at]), own[0, at], null.values[:, at]) for at in worst],
    )


def _p_values(comparisons: Sequence[Comparison], trial: Replication) -> np.ndarray:
    probabilities = np.hstack([c.over(trial.draws, trial.rng)[:, :, 2] for c in comparisons])
    defined = np.sum(~np.isnan(probabilities), axis=0)
    return np.where(
        defined > len(probabilities) / 2,
        np.nansum(probabilities, axis=0) / np.maximum(defined, 1),
        np.nan,
    )


def _row(own: np.ndarray, null: np.ndarray) -> dict[str, float]:
    """The error has two parts: few simulations, and the short chain of the real data."""
    null, raw = null[~np.isnan(null)], own.mean()
    if np.isnan(raw) or len(null) < 10 or np.ptp(np.r_[own, null]) == 0:
        return {"raw_p_value": raw, "p_value": np.nan, "mcse": np.nan, "n": len(null)}
    below = np.sum(null < own[:, None], axis=1) + np.sum(null == own[:, None], axis=1) / 2
    p = (below + 0.5) / (len(null) + 1)
    mcse = np.sqrt(p.mean() * (1 - p.mean()) / len(null) + p.var(ddof=1))
    return {"raw_p_value": raw, "p_value": p[0], "mcse": mcse, "n": len(null)}


def _title(statistic: str, group: Any) -> str:
    return statistic + ("" if group == "all" else f" in group {group}")


def _findings(table: pd.DataFrame, source: str, alpha: float) -> list[Finding]:
    table = table.dropna()
    if table.empty:
        message = "The statistic is constant or undefined, so its p-value cannot be calibrated."
        return [Finding(CODE, "skipped", message, "Choose another statistic.")]
    tails = 2 * np.minimum(table[["p_value", "raw_p_value"]], 1 - table[["p_value", "raw_p_value"]])
    # Beyond every simulation, twice the raw p-value still bounds the chance (Meng, 1994).
    beyond = tails["p_value"] < 1.5 / (table["n"] + 1)
    bound = np.maximum(2 * tails["raw_p_value"], 1 / 2000).where(beyond, 1)
    adjusted = (np.minimum(tails["p_value"], bound) * len(table)).sort_values(kind="stable")
    findings: list[Finding] = []
    for key in adjusted.index[: max(1, int((adjusted < alpha).sum()))][:5]:
        row = table.loc[key]
        message = (
            f"The {_title(*key)} has a calibrated p-value of {number(row['p_value'])} (Monte "
            f"Carlo error {row['mcse']:.1g}; uncalibrated {number(row['raw_p_value'])}), from "
            f"{row['n']:,.0f} refitted {source} predictive data sets."
        )
        message += f" It is the most extreme of {len(table):,}." * (len(table) > 1 and not findings)
        advice = "Change the model so that it can reproduce this feature of the data."
        status = grading.of_test(adjusted[key], alpha)
        if status == "pass" and beyond[key]:
            status, advice = "note", "No simulation was so extreme. Raise n_sims to settle it."
        findings.append(graded(CODE, status, message, advice, row["p_value"]))
    return findings


def _chart(title: str, own: float, null: np.ndarray) -> Chart:
    marks = [
        histogram(null, "if the model is true", 20),
        mark("vline", own, label="data", tone="alarm"),
    ]
    caption = "Healthy: the data's p-value lies among those of data that the model itself made."
    return Chart(
        f"Calibration: {title}", caption, "uncalibrated p-value", "share of data sets", marks
    )
