"""Which of several models predicts best, and whether the difference matters."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.checks.convergence.diagnostics import unconverged
from bayescheck.checks.cross_validation.elpd import Elpd, standard_error
from bayescheck.checks.cross_validation.evidence import Evidence, evidence
from bayescheck.checks.cross_validation.loo import loo
from bayescheck.checks.cross_validation.pairing import paired
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.common.charts import Chart, interval_chart, mark
from bayescheck.common.errors import InputError
from bayescheck.common.findings import Finding
from bayescheck.common.grading import Consequence, of_fact
from bayescheck.common.remedies import Remedy
from bayescheck.common.result import Result
from bayescheck.common.text import listing, number
from bayescheck.common.thresholds import DEFAULT, Thresholds, check_thresholds
from bayescheck.fit.inference_data import FitLike
from bayescheck.graph.opening import ModelLike
from bayescheck.numerics.stacking import stacking_weights

# Sivula and others (2025): the normal approximation to a difference in elpd is poor when the
# difference is under 4, and when there are under 100 observations.
SMALL_DIFFERENCE, FEW_POINTS = 4, 100
# A judgement: it is also poor when this many observations carry over half of the variance.
FEW_OUTLIERS = 3
# A judgement: more lines than this cannot be told apart.
MAX_LINES = 6
# The columns of Bayes factors, and the multiple of the priors' width behind each.
BAYES_FACTORS = {"log_bayes_factor": 1.0, "with_half_width": 0.5, "with_double_width": 2.0}

type Candidate = FitLike | FittedModel | tuple[FitLike, ModelLike] | Elpd


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Result):
    """Models ranked by elpd.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each model, best first. `elpd_diff` is its elpd minus the best one's, `dse` the
        standard error of that, and `weight` its stacking weight.
    results : dict
        Each model's own cross-validation, by name.
    """

    title = "Model comparison"

    results: dict[str, Elpd]


@checks_order
def compare(
    models: Mapping[str, Candidate],
    *,
    bayes_factors: bool = False,
    thresholds: Thresholds = DEFAULT,
    seed: int = SEED,
) -> Comparison:
    """Rank models by elpd, with paired standard errors and stacking weights.

    Parameters
    ----------
    models : mapping
        By name: a fit, a ``(fit, model)`` pair, or a result of `loo`, `waic`, `kfold` or `lfo`.
    bayes_factors : bool, default False
        Whether to add log Bayes factors against the first row, which need the pairs.
    thresholds : Thresholds, optional
        The cut-offs to grade against. `false_alarm` is the level at which a lead is not chance.
    seed : int, default 0
        Seeds any refits and simulations.

    Returns
    -------
    Comparison
        The ranking. It warns if any estimate in it is unreliable.

    Raises
    ------
    InputError
        If the models predict different data, or predict them in different ways.

    References
    ----------
    Sivula, Magnusson, Matamoros and Vehtari (2025). Uncertainty in Bayesian leave-one-out
    cross-validation based model comparison. Bayesian Analysis.

    Yao, Vehtari, Simpson and Gelman (2018). Using stacking to average Bayesian predictive
    distributions. Bayesian Analysis.

    Examples
    --------
    >>> list(bc.compare({"flat": (null_fit, null_model), "line": (fit, model)}).table.index)
    ['line', 'flat']
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise InputError(
            "compare needs a dict of two or more models, such as {'a': fit, 'b': fit}."
        )
    check_thresholds(thresholds)
    fits, results = _cross_validated(models, thresholds, seed)
    ranked = sorted(results, key=lambda name: -results[name].elpd)
    points = np.column_stack([paired(results, name, ranked[0]) for name in ranked])
    differences, z = points - points[:, :1], -special.ndtri(thresholds.false_alarm / 2)
    table = _table({name: results[name] for name in ranked}, points, differences)
    findings = _unreliable(table) + _leads(table, differences, z) + unconverged(fits)
    sources: list[Result] = list(results.values())
    if bayes_factors:
        evidences = _evidences(ranked, fits, seed)
        table, sources = _with_evidence(table, evidences), [*sources, *evidences]
        findings += [f for result in evidences for f in result.findings if f.is_alarm]
        findings += _bayes_factors(table)
    return Comparison(
        table=table,
        results=results,
        findings=findings,
        charts=[_ranking_chart(table, z), _running_chart(table, differences)],
        samplers=dict(sum((Counter(source.samplers) for source in sources), Counter[str]())),
    )


def _cross_validated(
    models: Mapping[str, Candidate], thresholds: Thresholds, seed: int
) -> tuple[dict[str, FittedModel], dict[str, Elpd]]:
    """The fits among the candidates, and every candidate's elpd."""
    fits, results = {}, {}
    for name, entry in models.items():
        if isinstance(entry, Elpd):
            results[name] = entry
            continue
        pair = entry if isinstance(entry, tuple | list) else (entry, None)
        try:
            if len(pair) != 2:
                raise InputError("Give a fit, or a (fit, model) pair.")
            fits[name] = FittedModel.of(pair[0], pair[1], thresholds)
            results[name] = loo(fits[name], seed=seed)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
    return fits, results


def _table(ranked: dict[str, Elpd], points: np.ndarray, differences: np.ndarray) -> pd.DataFrame:
    columns = {
        "elpd": points.sum(axis=0),
        "elpd_diff": differences.sum(axis=0),
        "dse": [standard_error(column) for column in differences.T],
        "weight": stacking_weights(points),
        **{key: [getattr(r, key) for r in ranked.values()] for key in ("se", "p", "reliable")},
    }
    return pd.DataFrame(columns, pd.Index(list(ranked), name="model"))


def _unreliable(table: pd.DataFrame) -> list[Finding]:
    names = table.index[~table["reliable"]]
    if names.empty:
        return []
    message = f"The elpd of {listing(names)} is unreliable, and so is the ranking."
    advice = "Pass (fit, model) pairs so that it can be repaired, or use bc.kfold."
    status = of_fact(Consequence.DOUBTFUL)
    return [Finding("loo.unreliable", status, message, advice, remedy=Remedy("refit"))]


def _leads(table: pd.DataFrame, differences: np.ndarray, z: float) -> list[Finding]:
    findings = []
    for (name, row), column in zip(table.iloc[1:].iterrows(), differences.T[1:], strict=True):
        lead, error = -row["elpd_diff"], row["dse"]
        message = (
            f"{table.index[0]} leads {name} by {number(lead)} in elpd (standard error "
            f"{number(error)}): {_reading(lead, lead > z * error, column)}"
        )
        findings.append(Finding("loo.compare", "note", message, value=-lead, size=lead))
    return findings


def _reading(lead: float, significant: bool, differences: np.ndarray) -> str:
    if lead < SMALL_DIFFERENCE:
        return "too small a difference to matter. They predict about equally well."
    verdict = "it predicts better." if significant else "that could be chance."
    squares = np.sort((differences - differences.mean()) ** 2)
    if len(differences) < FEW_POINTS:
        return (
            f"{verdict} With under {FEW_POINTS} observations the standard error is itself unsure."
        )
    if squares[-FEW_OUTLIERS:].sum() > squares.sum() / 2:
        return f"{verdict} A few observations carry much of it, so the standard error is unsure."
    return verdict


def _evidences(names: list[str], fits: dict[str, FittedModel], seed: int) -> list[Evidence]:
    if missing := [name for name in names if name not in fits or not fits[name].model]:
        raise InputError(f"Bayes factors need a (fit, model) pair for {listing(missing)}.")
    return [evidence(fits[name], seed=seed) for name in names]


def _with_evidence(table: pd.DataFrame, evidences: list[Evidence]) -> pd.DataFrame:
    widths = list(BAYES_FACTORS.values())
    logs = np.array([result.table["log_evidence"].loc[widths] for result in evidences])
    factors = dict(zip(BAYES_FACTORS, (logs - logs[0]).T, strict=True))
    return table.assign(log_evidence=logs[:, 0], **factors)


def _bayes_factors(table: pd.DataFrame) -> list[Finding]:
    findings = []
    for name, row in table.iloc[1:].iterrows():
        own, half, double = (row[column] for column in BAYES_FACTORS)
        message = (
            f"The log Bayes factor of {name} against {table.index[0]} is {number(own)}. With the "
            f"priors half as wide it is {number(half)}, and twice as wide, {number(double)}."
        )
        findings.append(Finding("loo.bayes_factor", "note", message, value=own))
    return findings


def _ranking_chart(table: pd.DataFrame, z: float) -> Chart:
    centre, margin = table["elpd_diff"], z * table["dse"]
    return interval_chart(
        "Distance from the best model",
        f"Bars are {z:.3g} standard errors. One that reaches zero cannot be told from the best.",
        "difference in elpd",
        table.index,
        (centre - margin, centre, centre + margin),
        [mark("vline", 0, tone="guide")],
    )


def _running_chart(table: pd.DataFrame, differences: np.ndarray) -> Chart:
    shown, rows = slice(1, 1 + MAX_LINES), np.arange(len(differences))
    marks = [
        mark("line", rows, np.cumsum(column), label=str(name), tone="series")
        for name, column in zip(table.index[shown], differences.T[shown], strict=True)
    ]
    caption = "A steady slope is a general difference; a cliff is one observation."
    axes = "observation", "running difference"
    return Chart("Where the difference comes from", caption, *axes, marks)
