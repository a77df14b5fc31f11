"""Predictive p-values for a statistic of the user's choice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescheck.checks.predictive.replication import Comparison
from bayescheck.checks.predictive.statistics import Statistic
from bayescheck.checks.shared.covariates import group_labels
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.replicates import replicate
from bayescheck.common import grading
from bayescheck.common.charts import Chart, histogram, interval_chart, mark
from bayescheck.common.errors import InputError, Unavailable, check_choice, check_count
from bayescheck.common.findings import Finding, graded
from bayescheck.common.result import Result
from bayescheck.common.text import number, percent, plural
from bayescheck.fit.inference_data import FitLike
from bayescheck.fit.outcomes import Outcome
from bayescheck.graph.draws import Draws, evenly_spaced, take
from bayescheck.numerics import mixing

KINDS = ("posterior", "prior", "plugin")
STORED_CELLS = 5 * 10**7
CODE = "predictive.ppp"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PValue(Result):
    """`p_value` is for all the data. With groups, `table` has a row for each as well."""

    title = "Predictive p-value"

    p_value: float
    mcse: float
    observed: np.ndarray
    replicated: np.ndarray
    """The statistic at each draw, of the data and of that draw's replicate."""


def ppp(
    fit: FitLike | FittedModel,
    statistic: str | Callable[..., Any],
    model: Any = None,
    calibrate: bool | str = False,
    *,
    var_name: str | None = None,
    groups: Any = None,
    kind: str = "posterior",
    draws: int = 4000,
    n_sims: int = 200,
    seed: int = SEED,
    executor: Any = None,
    checkpoint: Any = None,
) -> PValue:
    """The chance that replicated data give a larger statistic than the real data. Ties count half.

    `statistic` is a built-in's name, `T(y)`, or `T(y, params)` with one draw's values by name.
    `kind` says where the parameters come from: the "posterior", the "prior", or the
    maximum-likelihood estimate ("plugin"). `groups` is a label for each value, or the name of one.
    `calibrate` refers the p-value to its own distribution over `n_sims` refitted data sets, which
    come from the "posterior" (as with True) or the "prior".
    """
    check_choice("kind", kind, KINDS)
    check_count("draws", draws, 20, 10**6)
    if calibrate and kind != "posterior":
        raise InputError("Only a posterior predictive p-value can be calibrated.")
    if checkpoint is not None and not calibrate:
        raise InputError(
            "A checkpoint saves the refits of a calibrated p-value. Pass calibrate=True, or leave "
            "out the checkpoint."
        )
    fitted = FittedModel.of(fit, model)
    outcome = fitted.with_data(var_name)
    comparison = Comparison(
        fitted.model, outcome.name, Statistic.of(statistic), _subsets(fitted, outcome, groups)
    )
    values = _simulated(fitted, comparison, kind, draws, seed)
    table = pd.DataFrame(
        [_summary(values[:, column]) for column in range(values.shape[1])],
        pd.Index(list(comparison.subsets), name="group"),
    )
    title = f"{comparison.statistic.name} of {outcome.name}"
    charts = [_chart(title, values[:, 0]), *([_by_group(title, table)] if len(table) > 1 else [])]
    findings = _findings(
        fitted, f"{kind} predictive".replace("plugin", "plug-in"), title, table, values
    )
    if calibrate and table["p_value"].notna().any():
        from bayescheck.checks.calibration.calibrated_ppp import calibrated

        source = "posterior" if calibrate is True else calibrate
        found = calibrated(
            fitted,
            [comparison],
            source,
            n_sims,
            seed=seed,
            executor=executor,
            checkpoint=checkpoint,
        )
        table = table.assign(
            raw_p_value=table["p_value"], **found.table[["p_value", "mcse"]].droplevel(0)
        )
        findings = found.findings + [finding for finding in findings if finding.status == "skipped"]
        charts = found.charts + charts
    return PValue(
        p_value=float(table["p_value"].iloc[0]),
        mcse=float(table["mcse"].iloc[0]),
        observed=values[:, 0, 0],
        replicated=values[:, 0, 1],
        table=table,
        findings=findings,
        charts=charts,
    )


def _subsets(fitted: FittedModel, outcome: Outcome, groups: Any) -> dict[str, Any]:
    assert outcome.data is not None
    present = ~np.isnan(outcome.data.to_numpy().ravel())
    if not present.any():
        raise InputError(f"Every observed value of {outcome.name} is missing.")
    subsets = {"all": None if present.all() else np.flatnonzero(present)}
    if groups is not None:
        labels = group_labels(fitted, outcome.name, outcome.data, groups)
        for label, rows in pd.Series(np.arange(len(labels)))[present].groupby(labels[present]):
            subsets[f"{label} (group)" if label == "all" else label] = rows.to_numpy()
    return subsets


def _simulated(
    fitted: FittedModel, comparison: Comparison, kind: str, draws: int, seed: int
) -> np.ndarray:
    outcome, statistic = fitted.outcomes[comparison.name], comparison.statistic
    if fitted.model or kind == "plugin" or statistic.is_discrepancy:
        fitted.need_model("A plug-in p-value" if kind == "plugin" else f"The {statistic.name}")
        return comparison.over(_parameters(fitted, kind, draws, seed), seed)
    assert outcome.data is not None
    most = min(draws, max(200, STORED_CELLS // outcome.data.size))
    stored = replicate(fitted, outcome, most, seed, f"{kind}_predictive")
    if statistic.takes_params and stored.rows is None:
        raise Unavailable(
            "The stored replicates cannot be paired with posterior draws.",
            "Pass the model, or replicate the data at every draw.",
        )
    names = fitted.fit.posterior if statistic.takes_params else ()
    params = {name: fitted.fit.values(name)[stored.rows] for name in names}
    data = np.broadcast_to(outcome.data.to_numpy(), stored.values.shape)
    return comparison.values(data, stored.values, params)


def _parameters(fitted: FittedModel, kind: str, draws: int, seed: int) -> Draws:
    from bayescheck.graph.simulation import forward_prior
    from bayescheck.refit.maximum_likelihood import Maximiser

    model = fitted.need_model("This check")
    if kind == "prior":
        return forward_prior(model, draws, np.random.default_rng([seed, 1]), {})
    if kind == "posterior":
        return take(fitted.draws, evenly_spaced(fitted.fit.n_draws, draws))
    maximiser = Maximiser(model, fitted.draws)
    return take(maximiser.draws(maximiser(starts=4).vectors), np.zeros(draws, dtype=int))


def _summary(values: np.ndarray) -> dict[str, float]:
    defined = values[~np.isnan(values[:, 2])]
    row = dict.fromkeys(["observed", "low", "replicated", "high", "p_value", "mcse"], np.nan)
    if len(defined) <= len(values) / 2:
        return row
    observed, replicated, probability = defined.T
    low, middle, high = np.quantile(replicated, [0.05, 0.5, 0.95], method="nearest")
    row.update(observed=np.median(observed), low=low, replicated=middle, high=high)
    if np.all(probability == 0.5):
        return row
    # When no replicate is more extreme, the error is that of seeing none.
    floor = (
        1 / len(probability)
        if np.all(probability == probability[0]) and probability[0] in (0, 1)
        else 0
    )
    return row | {"p_value": probability.mean(), "mcse": max(mixing.mcse(probability), floor)}


def _findings(
    fitted: FittedModel, kind: str, title: str, table: pd.DataFrame, values: np.ndarray
) -> list[Finding]:
    findings = []
    for position, (group, row) in enumerate(table.iterrows()):
        where = f"the {title}" + (f" in group {group}" if position else "")
        if np.isnan(row["p_value"]):
            cause = "undefined" if np.isnan(row["observed"]) else "the same in every replicate"
            message = f"There is no p-value for {where}: it is {cause}."
            findings.append(Finding(CODE, "skipped", message, "Choose another statistic."))
            continue
        tail = 2 * min(row["p_value"], 1 - row["p_value"]) * (len(table) - 1 if position else 1)
        status = grading.of_test(max(tail, row["mcse"] / 2), fitted.thresholds.false_alarm)
        message = (
            f"{where[0].upper()}{where[1:]} is {number(row['observed'])}; 90% of {kind} replicates "
            f"give {number(row['low'])} to {number(row['high'])} (p = {row['p_value']:.3g}, Monte "
            f"Carlo error {row['mcse']:.1g})."
        )
        if status != "pass" or not position:
            advice = "Change the model so that it can reproduce this feature of the data."
            findings.append(graded(CODE, status, message, advice, row["p_value"]))
    if len(table) > 1 and not any(finding.is_alarm for finding in findings):
        findings.append(
            Finding(CODE, "note", f"None of {plural(len(table) - 1, 'group')} stands out.")
        )
    if 0 < (lost := np.isnan(values[:, 0, 2]).mean()) < 0.5:
        message = (
            f"The statistic is undefined in {percent(lost)} of the replicates; they are left out."
        )
        findings.append(Finding(CODE, "warn" if lost > 0.05 else "note", message, value=lost))
    return findings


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
    shown = table.iloc[1:].sort_values("p_value", key=lambda p: -(p - 0.5).abs())[:25]
    data = mark("points", shown["observed"], np.arange(len(shown)), label="data", tone="alarm")
    caption = (
        "Healthy: about nine crosses in ten lie on their bars. The most extreme groups are first."
    )
    interval = [shown[column] for column in ("low", "replicated", "high")]
    return interval_chart(f"The {title}, by group", caption, title, shown.index, interval, [data])
