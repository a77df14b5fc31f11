"""Posterior predictive p-values, referred to their own distribution by double simulation.

After Hjort, Dahl and Steinbakk (2006), with the short chains of Paganin and de Valpine (2023).
"""

from collections import Counter
from collections.abc import Callable, Sequence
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
from bayescheck.common.text import listing, number
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.outcomes.hidden_bounds import check_repeatable
from bayescheck.refit.checkpoint import Checkpoint
from bayescheck.refit.study import Measure, Replication, SimulationStudy
from bayescheck.refit.truths import from_prior

CODE = "calibration.ppp"
# A judgement: short refits of the real data, whose spread gives their Monte Carlo error to a sixth.
REPEATS = 20
# A judgement: the most such refits that may be spent on resolving a very small raw p-value.
MAX_REPEATS = 1000
# A raw p-value holds more signal than noise if the noise is under half the reference's variance.
# The repeats can halve that estimate by chance (one time in 25), so only a quarter shows it.
MAX_NOISE = 0.25
# A judgement: fewer defined p-values than this are no reference distribution.
MIN_REFERENCE = 10
# Each refit keeps draws enough for about this many replicated values, within these limits.
REPLICATED_VALUES, MIN_KEPT, MAX_KEPT = 10**6, 250, 1000
# A judgement: a shorter chain could not show that it has mixed.
MIN_DRAWS = 500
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
    """The real data get short chains like the rest. Their mean is less noisy, which is cautious.

    Each test alarms at the level that one has among the audit's, unless `alpha` is given.
    """
    check_choice("calibrate, unless it is True or False,", source, ("posterior", "prior"))
    check_count("n_sims", n_sims, simulations.MIN_SIMS, simulations.MAX_SIMS)
    model = fitted.need_model("A calibrated p-value")
    check_repeatable(model)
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
    samplers = Counter(null.samplers)
    repeated = partial(_of_real_data, study, measure, seed, samplers)
    own = np.array(repeated(range(REPEATS)))
    if len(own) < 2:
        raise Unavailable("Short refits of the real data failed.", "Reparameterise the model.")
    keys = [(f"{c.statistic.name} of {c.name}", group) for c in comparisons for group in c.subsets]
    index = pd.MultiIndex.from_tuples(keys, names=["statistic", "group"])
    table = _table(own, null.values, index)
    variables = dict(zip(keys, (c.name for c in comparisons for _ in c.subsets), strict=True))
    n_tests = int(table["p_value"].count())
    level = alpha or _audit_level(fitted, n_tests)
    own = _resolved(own, _is_beyond(table).to_numpy(), repeated, kept, level / max(n_tests, 1))
    table = _table(own, null.values, index)
    bounds = pd.Series(_bound(own, kept), index)
    nominal = alpha or fitted.thresholds.false_alarm
    is_extreme = _is_beyond(table) | (_tails(table) < nominal)
    is_noise = (table.pop("noise") > MAX_NOISE) & ~is_extreme
    findings = _findings(table[~is_noise], bounds, n_tests, variables, source, level, nominal)
    findings = findings or [_nothing_to_test(list(table.index[is_noise]))]
    table.loc[is_noise, ["p_value", "mcse"]] = np.nan
    worst = np.argsort(-(table["p_value"] - 0.5).abs().fillna(-1).to_numpy())[:2]
    return Result(
        table=table,
        samplers=dict(samplers),
        findings=findings + simulations.lost_findings(null.problems, n_sims),
        charts=[_chart(_title(*keys[at]), own[:, at].mean(), null.values[:, at]) for at in worst],
    )


def _of_real_data(
    study: SimulationStudy, measure: Measure, seed: int, samplers: Counter, repeats: range
) -> list:
    """The raw p-values from each short refit that succeeds."""
    real = {name: values[None] for name, values in study.source.variables.observed.items()}
    tries = [study.trial(measure, real, [seed, 4, repeat], samplers) for repeat in repeats]
    return [row for row in tries if not isinstance(row, str)]


def _bound(own: np.ndarray, kept: int) -> np.ndarray:
    """Twice the two-sided raw p-value bounds the calibrated one (Meng, 1994).

    The data count as one more replicate, so the bound is no finer than the replicates can show.
    """
    size, raw = len(own) * kept, own.mean(axis=0)
    return 4 * (np.minimum(raw, 1 - raw) * size + 1) / (size + 1)


def _resolved(
    own: np.ndarray, beyond: np.ndarray, repeated: Callable[[range], list], kept: int, level: float
) -> np.ndarray:
    """Refit the real data until the bound could be half of one test's level, or cannot reach it."""
    needed = min(MAX_REPEATS, int(np.ceil(8 / level / kept)))
    for first in range(REPEATS, needed, REPEATS):
        at_best = _bound(own, kept) * len(own) / needed
        if not (beyond & (at_best < level)).any():
            break
        own = np.array([*own, *repeated(range(first, first + REPEATS))])
    return own


def _tails(table: pd.DataFrame) -> pd.Series:
    return 2 * (0.5 - (table["p_value"] - 0.5).abs())


def _is_beyond(table: pd.DataFrame) -> pd.Series:
    """Whether no simulation was as extreme as the data."""
    return _tails(table) < 1.5 / (table["n"] + 1)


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


def _table(own: np.ndarray, null: np.ndarray, index: pd.Index) -> pd.DataFrame:
    rows = [_row(*pair) for pair in zip(own.T, null.T, strict=True)]
    return pd.DataFrame(rows, index, ["raw_p_value", "p_value", "mcse", "n", "noise"])


def _row(own: np.ndarray, null: np.ndarray) -> tuple[float, ...]:
    """The error has two parts: few simulations, and the short chains of the real data."""
    null, raw = null[~np.isnan(null)], own.mean()
    if np.isnan(raw) or len(null) < MIN_REFERENCE or np.ptp(np.r_[own, null]) == 0:
        return raw, np.nan, np.nan, len(null), np.nan
    values = np.r_[raw, own][:, None]
    below = np.sum(null < values, axis=1) + np.sum(null == values, axis=1) / 2
    p, *each = (below + 0.5) / (len(null) + 1)
    mcse = np.sqrt(p * (1 - p) / len(null) + np.var(each, ddof=1) / len(own))
    return raw, p, mcse, len(null), own.var(ddof=1) / max(null.var(ddof=1), 1e-300)


def _nothing_to_test(noisy: list[tuple]) -> Finding:
    message = "The statistic is constant or undefined, so its p-value cannot be calibrated."
    if noisy:
        message = (
            f"The {listing([_title(*key) for key in noisy])} is uninformative: the model fits it "
            "so closely that its p-value varies little more between data sets than by Monte Carlo "
            "noise."
        )
    return Finding(CODE, "skipped", message, "Choose another statistic.")


def _title(statistic: str, group: Any) -> str:
    return statistic + ("" if group == "all" else f" in group {group}")


def _findings(
    table: pd.DataFrame,
    bounds: pd.Series,
    n_tests: int,
    variables: dict[tuple, str],
    source: str,
    level: float,
    nominal: float,
) -> list[Finding]:
    table = table.dropna()
    tails, beyond = _tails(table), _is_beyond(table)
    bound = bounds[table.index].where(beyond, 1)
    adjusted = (np.minimum(tails, bound) * n_tests).sort_values(kind="stable")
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
