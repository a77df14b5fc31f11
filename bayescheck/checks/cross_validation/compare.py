"""Which of several models predicts best, and whether the difference matters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescheck.checks.convergence.diagnostics import unconverged
from bayescheck.checks.cross_validation.evidence import evidence
from bayescheck.checks.cross_validation.loo import loo
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.units import Elpd, standard_error
from bayescheck.common.charts import Chart, interval_chart, mark
from bayescheck.common.errors import InputError
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import listing, number
from bayescheck.fit.labels import aligned
from bayescheck.numerics.stacking import stacking_weights

SMALL_DIFFERENCE = 4
FEW_POINTS = 100


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Result):
    """`table` is best first. `elpd_diff` is each model's elpd minus the best one's."""

    title = "Model comparison"

    results: dict[str, Elpd]


def compare(
    models: Mapping[str, Any], *, bayes_factors: bool = False, seed: int = SEED
) -> Comparison:
    """Rank models by elpd, with paired standard errors and stacking weights.

    Each value is a fit, a `(fit, model)` pair, or a result of `loo`, `waic`, `kfold` or `lfo`.
    `bayes_factors=True` adds log Bayes factors against the first row, and needs the pairs.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise InputError(
            "compare needs a dict of two or more models, such as {'a': fit, 'b': fit}."
        )
    cases, results = {}, {}
    for name, entry in models.items():
        try:
            if not isinstance(entry, Elpd):
                cases[name] = (
                    FittedModel.of(*entry)
                    if isinstance(entry, tuple | list)
                    else FittedModel.of(entry)
                )
            results[name] = loo(cases[name], seed=seed) if name in cases else entry
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
    ranked = sorted(results, key=lambda name: -results[name].elpd)
    points = np.column_stack([_paired(results, name, ranked[0]) for name in ranked])
    gaps = points - points[:, :1]
    table = pd.DataFrame(
        {
            "elpd": points.sum(axis=0),
            "elpd_diff": gaps.sum(axis=0),
            "dse": [standard_error(column) for column in gaps.T],
            "weight": stacking_weights(points),
            **{
                key: [getattr(results[name], key) for name in ranked]
                for key in ("se", "p", "reliable")
            },
        },
        pd.Index(ranked, name="model"),
    )
    findings = _findings(table, gaps) + unconverged(cases)
    if bayes_factors:
        table, more = _with_evidence(table, cases, seed)
        findings += more
    return Comparison(table=table, results=results, findings=findings, charts=_charts(table, gaps))


def _paired(results: dict[str, Elpd], name: str, best: str) -> np.ndarray:
    """One model's pointwise values in the best model's order, if both predict the same data."""
    mine, theirs, both = results[name], results[best], f"{name} and {best}"
    if not np.isfinite(mine.elpd):
        raise InputError(f"{name} has no elpd, because its refits failed.")
    if mine.task != theirs.task:
        raise InputError(
            f"{both} predict different things: {mine.task} and {theirs.task}. "
            "Cross-validate them in the same way."
        )
    if not (mine.has_jacobian or theirs.has_jacobian) and mine.observed and theirs.observed:
        for own, other in _matched(mine.observed, theirs.observed, both):
            if not np.allclose(own, other, rtol=1e-6, atol=0, equal_nan=True):
                raise InputError(
                    f"{both} were fitted to different data, so their elpds cannot be compared. If "
                    "one models a transform of the other, pass bc.loo(fit, log_jacobian=...) for "
                    "it."
                )
    values, others = (
        np.concatenate(side) for side in zip(*_matched(mine.parts, theirs.parts, both), strict=True)
    )
    if not np.array_equal(np.isnan(values), np.isnan(others)):
        raise InputError(f"{both} leave out different observations. Fit both to the same rows.")
    return values[~np.isnan(values)]


def _matched(mine: Mapping, theirs: Mapping, both: str) -> list[tuple[np.ndarray, np.ndarray]]:
    if len(mine) == len(theirs) == 1:
        mine = dict(zip(theirs, mine.values(), strict=True))
    if set(mine) != set(theirs):
        raise InputError(
            f"{both} score different variables: {listing(mine)} and {listing(theirs)}. "
            "Choose the shared ones with bc.loo(fit, var_names=...)."
        )
    return [
        (
            aligned(mine[key], like, f"The observations of {both}").to_numpy().ravel(),
            like.to_numpy().ravel(),
        )
        for key, like in theirs.items()
    ]


def _findings(table: pd.DataFrame, gaps: np.ndarray) -> list[Finding]:
    findings = []
    if len(shaky := table.index[~table["reliable"]]):
        message = f"The elpd of {listing(shaky)} is unreliable, and so is the ranking."
        advice = "Pass (fit, model) pairs so that it can be repaired, or use bc.kfold."
        findings.append(Finding("loo.unreliable", "warn", message, advice))
    for position, (name, row) in list(enumerate(table.iterrows()))[1:]:
        verdict = _reading(-row["elpd_diff"], row["dse"], gaps[:, position])
        message = (
            f"{table.index[0]} leads {name} by {number(-row['elpd_diff'])} in elpd (standard "
            f"error {number(row['dse'])}): {verdict}"
        )
        findings.append(Finding("loo.compare", "note", message, value=row["elpd_diff"]))
    return findings


def _reading(lead: float, error: float, gaps: np.ndarray) -> str:
    """When the normal approximation can be trusted follows Sivula and others (2025)."""
    if lead < SMALL_DIFFERENCE:
        return "too small a difference to matter. They predict about equally well."
    verdict = "it predicts better." if lead > 2 * error else "that could be chance."
    squares = np.sort((gaps - gaps.mean()) ** 2)
    if len(gaps) < FEW_POINTS:
        return (
            f"{verdict} With under {FEW_POINTS} observations the standard error is itself unsure."
        )
    if squares[-3:].sum() > squares.sum() / 2:
        return f"{verdict} A few observations carry much of it, so the standard error is unsure."
    return verdict


def _with_evidence(
    table: pd.DataFrame, cases: dict[str, FittedModel], seed: int
) -> tuple[pd.DataFrame, list[Finding]]:
    if missing := [name for name in table.index if name not in cases or not cases[name].model]:
        raise InputError(f"Bayes factors need a (fit, model) pair for {listing(missing)}.")
    found = [evidence(cases[name], seed=seed) for name in table.index]
    logs = np.array([result.table["log_evidence"].loc[[1.0, 0.5, 2.0]] for result in found])
    names = ["log_bayes_factor", "with_half_width", "with_double_width"]
    table = table.assign(
        log_evidence=logs[:, 0], **dict(zip(names, (logs - logs[0]).T, strict=True))
    )
    findings = [f for result in found for f in result.findings if f.is_alarm]
    for name, row in table.iloc[1:].iterrows():
        own, half, double = (number(row[key]) for key in names)
        message = (
            f"The log Bayes factor of {name} against {table.index[0]} is {own}. With the priors "
            f"half as wide it is {half}, and twice as wide, {double}."
        )
        findings.append(Finding("loo.bayes_factor", "note", message, value=row[names[0]]))
    return table, findings


def _charts(table: pd.DataFrame, gaps: np.ndarray) -> list[Chart]:
    gap, error = table["elpd_diff"], 2 * table["dse"]
    caption = "Bars are two standard errors. One that reaches zero cannot be told from the best."
    ranking = interval_chart(
        "Distance from the best model",
        caption,
        "difference in elpd",
        table.index,
        (gap - error, gap, gap + error),
        [mark("vline", 0, tone="guide")],
    )
    marks = [
        mark("line", np.arange(len(gaps)), np.cumsum(column), label=str(name), tone="series")
        for name, column in zip(table.index[1:7], gaps.T[1:7], strict=True)
    ]
    caption = "A steady slope is a general difference; a cliff is one observation."
    return [
        ranking,
        Chart(
            "Where the difference comes from", caption, "observation", "running difference", marks
        ),
    ]
