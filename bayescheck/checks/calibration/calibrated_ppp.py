"""Posterior predictive p-values, referred to their own distribution by double simulation.

After Hjort, Dahl and Steinbakk (2006), with the short chains of Paganin and de Valpine (2023).
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayescheck.checks.calibration import simulations
from bayescheck.checks.predictive.replication import Comparison
from bayescheck.checks.predictive.statistics import Statistic
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.types import Workers
from bayescheck.common import grading
from bayescheck.common.charts import Chart, histogram, mark
from bayescheck.common.errors import Unavailable, check_choice, check_count
from bayescheck.common.files import PathLike
from bayescheck.common.findings import Finding, graded
from bayescheck.common.result import Result
from bayescheck.common.text import number
from bayescheck.graph.model import ModelGraph
from bayescheck.refit.checkpoint import Checkpoint
from bayescheck.refit.study import Replication
from bayescheck.refit.truths import from_prior

CODE = "calibration.ppp"
# A judgement: short refits of the real data, whose spread gives their Monte Carlo error.
REPEATS = 8
# A judgement: fewer defined p-values than this are no reference distribution.
MIN_REFERENCE = 10
# Each refit keeps draws enough for about this many replicated values, within these limits.
REPLICATED_VALUES, MIN_KEPT, MAX_KEPT = 10**6, 250, 1000
# A judgement: a shorter chain could not show that it has mixed.
MIN_DRAWS = 500
# Half a draw in the longest chain: no raw p-value is resolved below it.
SMALLEST_BOUND = 1 / (2 * MAX_KEPT)
# A judgement: each further variable tested would lower the power of all the tests.
MAX_VARIABLES = 3
# A judgement: the spread and extremes of fewer observations say nothing.
MIN_OBSERVATIONS = 5
# A judgement: further findings would repeat the table.
MAX_FINDINGS = 5


def default_p_values(
    fitted: FittedModel,
    *,
    n_sims: int,
    seed: int,
    executor: Workers | None,
    checkpoint: PathLike | Checkpoint | None,
) -> Result:
    """Calibrated p-values of the statistics that suit each observed variable."""
    comparisons = _default_comparisons(fitted.need_model("A calibrated p-value"))
    return calibrated(
        fitted,
        comparisons,
        "posterior",
        n_sims,
        seed=seed,
        executor=executor,
        checkpoint=checkpoint,
    )


def _default_comparisons(model: ModelGraph) -> list[Comparison]:
    return [
        Comparison(model, name, Statistic.of(statistic), {"all": None})
        for name, y in list(model.variables.observed.items())[:MAX_VARIABLES]
        for statistic in _default_statistics(y, model.variables.is_discrete(name))
    ]


def _default_statistics(y: np.ndarray, is_count: bool) -> tuple[str, ...]:
    if y.size < MIN_OBSERVATIONS or (is_count and y.max() <= 1):
        return ("deviance",)
    return ("sd", "max", "zeros") if is_count else ("sd", "min", "max")


def calibrated(
    fitted: FittedModel,
    comparisons: Sequence[Comparison],
    source: str,
    n_sims: int,
    *,
    seed: int,
    executor: Workers | None,
    checkpoint: PathLike | Checkpoint | None,
    alpha: float | None = None,
) -> Result:
    """The real data get a short chain too, so that their p-value is exchangeable with the rest.

    Each test alarms at the level that one has among the audit's, unless `alpha` is given.
    """
    check_choice("calibrate, unless it is True or False,", source, ("posterior", "prior"))
    check_count("n_sims", n_sims, simulations.MIN_SIMS, simulations.MAX_SIMS)
    model = fitted.need_model("A calibrated p-value")
    simulations.check_repeatable(model)
    largest = max(map(model.variables.size, model.variables.data), default=1)
    kept = int(np.clip(REPLICATED_VALUES // largest, MIN_KEPT, MAX_KEPT))
    study = simulations.experiment(
        model, None, max(MIN_DRAWS, kept), kept, None if source == "prior" else fitted
    )
    if source == "prior":
        truths = from_prior(study.refitter, n_sims, seed)
    else:
        truths = simulations.posterior_truths(fitted, n_sims)
    asked = [[c.name, c.statistic.name, c.statistic.function, c.subsets] for c in comparisons]
    settings = ["ppp", source, n_sims, str(seed), asked]
    saved = Checkpoint.of(checkpoint, model=model, fit=fitted.draws, setting=settings)
    measure = partial(_p_values, comparisons)
    null = study.run(measure, truths, [seed, 3], "Calibrated p-values", executor, saved)
    real = {name: values[None] for name, values in model.variables.observed.items()}
    samplers = Counter(null.samplers)
    tries = [study.trial(measure, real, [seed, 4, repeat], samplers) for repeat in range(REPEATS)]
    own = np.array([row for row in tries if not isinstance(row, str)])
    if len(own) < 2:
        raise Unavailable("Short refits of the real data failed.", "Reparameterise the model.")
    keys = [(f"{c.statistic.name} of {c.name}", group) for c in comparisons for group in c.subsets]
    rows = [_row(*pair) for pair in zip(own.T, null.values.T, strict=True)]
    table = pd.DataFrame(rows, pd.MultiIndex.from_tuples(keys, names=["statistic", "group"]))
    variables = dict(zip(keys, (c.name for c in comparisons for _ in c.subsets), strict=True))
    level = alpha or _audit_level(fitted, len(table.dropna()))
    findings = _findings(table, variables, source, level, alpha or fitted.thresholds.false_alarm)
    worst = np.argsort(-(table["p_value"] - 0.5).abs().fillna(-1).to_numpy())[:2]
    return Result(
        table=table,
        samplers=dict(samplers),
        findings=findings + simulations.lost_findings(null.problems, n_sims),
        charts=[_chart(_title(*keys[at]), own[0, at], null.values[:, at]) for at in worst],
    )


def _audit_level(fitted: FittedModel, n_tests: int) -> float:
    """The level of `n_tests` together, so that none has a larger share than in the audit."""
    in_audit = len(_default_comparisons(fitted.need_model("A calibrated p-value")))
    return simulations.audit_level(fitted.thresholds) * n_tests / max(n_tests, in_audit, 1)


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
    if np.isnan(raw) or len(null) < MIN_REFERENCE or np.ptp(np.r_[own, null]) == 0:
        return {"raw_p_value": raw, "p_value": np.nan, "mcse": np.nan, "n": len(null)}
    below = np.sum(null < own[:, None], axis=1) + np.sum(null == own[:, None], axis=1) / 2
    p = (below + 0.5) / (len(null) + 1)
    mcse = np.sqrt(p.mean() * (1 - p.mean()) / len(null) + p.var(ddof=1))
    return {"raw_p_value": raw, "p_value": p[0], "mcse": mcse, "n": len(null)}


def _title(statistic: str, group: Any) -> str:
    return statistic + ("" if group == "all" else f" in group {group}")


def _findings(
    table: pd.DataFrame, variables: dict[tuple, str], source: str, level: float, nominal: float
) -> list[Finding]:
    table = table.dropna()
    if table.empty:
        message = "The statistic is constant or undefined, so its p-value cannot be calibrated."
        return [Finding(CODE, "skipped", message, "Choose another statistic.")]
    tails = 2 * np.minimum(table[["p_value", "raw_p_value"]], 1 - table[["p_value", "raw_p_value"]])
    # Beyond every simulation, twice the raw p-value still bounds the chance (Meng, 1994).
    beyond = tails["p_value"] < 1.5 / (table["n"] + 1)
    bound = np.maximum(2 * tails["raw_p_value"], SMALLEST_BOUND).where(beyond, 1)
    adjusted = (np.minimum(tails["p_value"], bound) * len(table)).sort_values(kind="stable")
    findings: list[Finding] = []
    for key in adjusted.index[: max(1, int((adjusted < level).sum()))][:MAX_FINDINGS]:
        row = table.loc[key]
        status = grading.of_test(adjusted[key], level, nominal=nominal)
        is_unresolved = beyond[key] and adjusted[key] >= level
        status = grading.worst(status, grading.of_fact(grading.Consequence.HARMLESS, is_unresolved))
        message = _message(key, row, source, among=1 if findings else len(table))
        advice = (
            "No simulation was so extreme. Raise n_sims to settle it."
            if is_unresolved
            else "Change the model so that it can reproduce this feature of the data."
        )
        # A small p-value means that the data's statistic is above the replicates'.
        data = {"variable": variables[key], "direction": np.sign(0.5 - row["p_value"])}
        findings.append(graded(CODE, status, message, advice, row["p_value"], **data))
    return findings


def _message(key: tuple, row: pd.Series, source: str, among: int) -> str:
    return (
        f"The {_title(*key)} has a calibrated p-value of {number(row['p_value'])} (Monte Carlo "
        f"error {row['mcse']:.1g}; uncalibrated {number(row['raw_p_value'])}), from "
        f"{row['n']:,.0f} refitted {source} predictive data sets."
    ) + f" It is the most extreme of {among:,}." * (among > 1)


def _chart(title: str, own: float, null: np.ndarray) -> Chart:
    marks = [
        histogram(null, "if the model is true", 20),
        mark("vline", own, label="data", tone="alarm"),
    ]
    caption = "Healthy: the data's p-value lies among those of data that the model itself made."
    return Chart(
        f"Calibration: {title}", caption, "uncalibrated p-value", "share of data sets", marks
    )
