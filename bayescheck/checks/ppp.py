"""Predictive p-values for a statistic of the user's choice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.checks.statistics import Statistic, exceeds
from bayescheck.common.charts import Chart, histogram, interval_chart, mark
from bayescheck.common.errors import InputError, Unavailable, check_choice, check_count
from bayescheck.common.findings import Finding, Status, graded
from bayescheck.common.result import Result
from bayescheck.common.text import number, percent, plural
from bayescheck.engine.case import SEED, Case
from bayescheck.engine.covariates import group_labels
from bayescheck.engine.points import Point, count, spread, take
from bayescheck.fit.draws import FitLike
from bayescheck.fit.outcomes import Outcome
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


@dataclass(frozen=True, eq=False)
class Comparison:
    """A statistic of one outcome, over all its values and then over each group's."""

    case: Case
    outcome: Outcome
    statistic: Statistic
    subsets: dict[str, Any]

    def values(self, data: np.ndarray, replicates: np.ndarray, params: Point) -> np.ndarray:
        """(draw, subset, [observed, replicated, chance that the replicated is larger])."""
        rows = []
        for subset in self.subsets.values():
            mine, theirs = (a if subset is None else a.reshape(len(a), -1)[:, subset]
                            for a in (data, replicates))  # fmt: skip
            observed = self.statistic(mine if self.statistic.takes_params else mine[:1], params)
            rows.append(_stacked(observed, self.statistic(theirs, params)))
        return np.stack(rows, axis=1)

    def given(self, point: Point, rng: np.random.Generator) -> np.ndarray:
        """Like `values`, with replicates from the model. The point may carry other data."""
        model, name = self.case.need_model("This statistic"), self.outcome.name
        response = model.response(name)
        data, replicates = response.values(point), response.replicate(point, rng)
        if not self.statistic.is_discrepancy:
            names = [*model.free, *model.derived] if self.statistic.takes_params else []
            return self.values(data, replicates, model.reported(point, names))
        terms = self._terms(point, rng)
        both = [terms(values).reshape(len(values), -1) for values in (data, replicates)]
        rows = []
        for subset in self.subsets.values():
            mine, theirs = (a if subset is None else a[:, subset] for a in both)
            rows.append(_stacked(mine.sum(axis=1), theirs.sum(axis=1)))
            if self.statistic.name == "chi2" and response.family in ("NormalRV", "MvNormalRV"):
                rows[-1][:, 2] = special.chdtrc(mine.shape[1], rows[-1][:, 0])  # Known exactly.
        return np.stack(rows, axis=1)

    def _terms(self, point: Point, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
        model, name = self.case.need_model("This statistic"), self.outcome.name
        response = model.response(name)
        if self.statistic.name == "deviance":
            if response.event_ndim and len(self.subsets) > 1:
                raise InputError(f"The deviance of {name} does not split by group.")
            return lambda values: -2 * model.term(name)(point | {name: values})[0]
        if response.family == "MvNormalRV":
            return lambda values: np.square(response.standardised(point | {name: values}))  # type: ignore[arg-type]
        centre, variance = response.moments(point, rng)
        return lambda values: (values - centre) ** 2 / np.maximum(variance, 1e-300)


def _stacked(observed: np.ndarray, replicated: np.ndarray) -> np.ndarray:
    observed = np.broadcast_to(observed, replicated.shape)
    undefined = np.isnan(observed) | np.isnan(replicated)
    return np.stack(
        [observed, replicated, np.where(undefined, np.nan, exceeds(replicated, observed))], 1
    )


def ppp(
    fit: FitLike | Case,
    statistic: str | Callable[..., Any],
    model: Any = None,
    calibrate: bool = False,
    *,
    var_name: str | None = None,
    groups: Any = None,
    kind: str = "posterior",
    draws: int = 4000,
    n_sims: int = 200,
    seed: int = SEED,
    executor: Any = None,
) -> PValue:
    """The chance that replicated data give a larger statistic than the real data. Ties count half.

    `statistic` is a built-in's name, `T(y)`, or `T(y, params)` with one draw's values by name.
    `kind` says where the parameters come from: the "posterior", the "prior", or the
    maximum-likelihood estimate ("plugin"). `groups` is a label for each value, or the name of one.
    """
    check_choice("kind", kind, KINDS)
    check_count("draws", draws, 20, 10**6)
    case = Case.of(fit, model)
    outcome = case.with_data(var_name)
    comparison = Comparison(case, outcome, Statistic.of(statistic), _subsets(case, outcome, groups))
    values = simulated(comparison, kind, draws, seed)
    table = pd.DataFrame(
        [_summary(values[:, column]) for column in range(values.shape[1])],
        pd.Index(list(comparison.subsets), name="group"),
    )
    title = f"{comparison.statistic.name} of {outcome.name}"
    charts = [_chart(title, values[:, 0]), *([_by_group(title, table)] if len(table) > 1 else [])]
    findings = _findings(
        case, f"{kind} predictive".replace("plugin", "plug-in"), title, table, values
    )
    return PValue(
        p_value=float(table["p_value"].iloc[0]),
        mcse=float(table["mcse"].iloc[0]),
        observed=values[:, 0, 0],
        replicated=values[:, 0, 1],
        table=table,
        findings=findings,
        charts=charts,
    )


def _subsets(case: Case, outcome: Outcome, groups: Any) -> dict[str, Any]:
    assert outcome.data is not None
    present = ~np.isnan(outcome.data.to_numpy().ravel())
    if not present.any():
        raise InputError(f"Every observed value of {outcome.name} is missing.")
    subsets = {"all": None if present.all() else np.flatnonzero(present)}
    if groups is not None:
        labels = group_labels(case, outcome.name, outcome.data, groups)
        for label, rows in pd.Series(np.arange(len(labels)))[present].groupby(labels[present]):
            subsets[f"{label} (group)" if label == "all" else label] = rows.to_numpy()
    return subsets


def simulated(comparison: Comparison, kind: str, draws: int, seed: int) -> np.ndarray:
    case, outcome, statistic = comparison.case, comparison.outcome, comparison.statistic
    if case.model or kind == "plugin" or statistic.is_discrepancy:
        model = case.need_model(
            "A plug-in p-value" if kind == "plugin" else f"The {statistic.name}"
        )
        point = _parameters(case, kind, draws, seed)
        if statistic.function is None:
            return np.concatenate(list(model.blocks(comparison.given, point, seed)))
        # A user's function need not be safe to call from two threads.
        rng, starts = np.random.default_rng(seed), range(0, count(point), model.block)
        return np.concatenate(
            [comparison.given(take(point, slice(i, i + model.block)), rng) for i in starts]
        )
    assert outcome.data is not None
    most = min(draws, max(200, STORED_CELLS // outcome.data.size))
    stored = case.replicates(outcome, most, seed, f"{kind}_predictive")
    if statistic.takes_params and stored.rows is None:
        raise Unavailable("The stored replicates cannot be paired with posterior draws.",
                          "Pass the model, or replicate the data at every draw.")  # fmt: skip
    names = case.fit.posterior if statistic.takes_params else ()
    params = {name: case.fit.values(name)[stored.rows] for name in names}
    data = np.broadcast_to(outcome.data.to_numpy(), stored.values.shape)
    return comparison.values(data, stored.values, params)


def _parameters(case: Case, kind: str, draws: int, seed: int) -> Point:
    from bayescheck.engine.estimates import Maximiser
    from bayescheck.engine.simulation import forward_prior

    model = case.need_model("This check")
    if kind == "prior":
        return forward_prior(model, draws, np.random.default_rng([seed, 1]), {})
    if kind == "posterior":
        return take(case.point, spread(case.fit.n_draws, draws))
    maximiser = Maximiser(model, case.point)
    return take(maximiser.point(maximiser(starts=4).vector), np.zeros(draws, dtype=int))


def _summary(values: np.ndarray) -> dict[str, float]:
    defined = values[~np.isnan(values[:, 2])]
    row = dict.fromkeys(["observed", "low", "replicated", "high", "p_value", "mcse"], np.nan)
    if len(defined) <= len(values) / 2:
        return row
    observed, replicated, chance = defined.T
    low, middle, high = np.quantile(replicated, [0.05, 0.5, 0.95], method="nearest")
    row.update(observed=np.median(observed), low=low, replicated=middle, high=high)
    if np.all(chance == 0.5):
        return row
    # When no replicate is more extreme, the error is that of seeing none.
    floor = 1 / len(chance) if np.all(chance == chance[0]) and chance[0] in (0, 1) else 0
    return row | {"p_value": chance.mean(), "mcse": max(mixing.mcse(chance), floor)}


def _findings(
    case: Case, kind: str, title: str, table: pd.DataFrame, values: np.ndarray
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
        status = grade(case, max(tail, row["mcse"] / 2))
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


def grade(case: Case, two_sided: float) -> Status:
    alpha = case.limits.false_alarm
    return "pass" if two_sided >= alpha else "warn" if two_sided >= alpha / 10 else "fail"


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
