"""How often do the intervals hold the truth, over repeated data?"""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.checks.calibration import simulations
from bayescheck.checks.calibration.simulations import MAX_SIMS, TestQuantities, lost_findings
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.quantities import Quantities
from bayescheck.common.charts import Chart, interval_chart, mark
from bayescheck.common.errors import InputError, check_between, check_choice, check_count
from bayescheck.common.findings import Finding
from bayescheck.common.grading import Status
from bayescheck.common.result import Result
from bayescheck.common.text import listing, percent
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.draws import Draws, take
from bayescheck.numerics import intervals
from bayescheck.refit.checkpoint import Checkpoint
from bayescheck.refit.refitter import Refitter
from bayescheck.refit.study import UNREPORTED, Measured, Replication, SimulationStudy
from bayescheck.refit.target import Target
from bayescheck.refit.truths import at_values, from_prior

CODE = "calibration.coverage"
GROSS = 0.15
MIN_SIMS = 20


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Coverage(Result):
    """`table` has a row for each parameter, level and truth. `bias` is of the posterior mean.

    `n` counts the simulations that reported the parameter. `drawn` names the variables that were
    drawn from their priors.
    """

    title = "Coverage"

    drawn: list[str]
    n_failed: int
    least_levels: list[pd.DataFrame]
    """For each truth and simulation, the lowest level whose interval held each parameter."""

    def nominal_level(self, wanted: float = 0.9) -> pd.Series:
        """The level to ask for, so as to cover this often at every truth. NaN if none does."""
        check_between("wanted", wanted, 0, 1)
        each = [frame.quantile(wanted, interpolation="higher") for frame in self.least_levels]
        level = pd.concat(each, axis=1).max(axis=1)
        return level.where(level < 1).rename("level")


def coverage(
    model: Any,
    truth: Any = "prior",
    level: float | Sequence[float] = 0.9,
    n_sims: int = 200,
    *,
    interval: str = "eti",
    simulator: Any = None,
    likelihood: float = 1.0,
    select: Callable[..., Any] | None = None,
    fit: FitLike | FittedModel | None = None,
    var_names: Names = None,
    quantities: Quantities | None = None,
    draws: int = 1000,
    seed: int = SEED,
    executor: Any = None,
    checkpoint: Any = None,
) -> Coverage:
    """Frequentist coverage, width and bias, from `n_sims` simulated data sets at each truth.

    `truth` is `{name: value}`; a grid, as a list of those or `{name: [values]}` for a scalar;
    "prior"; or "posterior", with `fit`. `interval` is "eti" (equal tails), "hdi", or an "upper" or
    "lower" limit. `likelihood` tempers each posterior. `select(data)` returns the model to fit to
    that data set, or values for the model's `pm.Data`, or None if nothing would be reported.
    """
    levels = np.atleast_1d(level).tolist()
    for value in levels or [None]:
        check_between("level", value, 0, 1)
    check_count("n_sims", n_sims, 2, MAX_SIMS)
    check_count("draws", draws, max(100, int(4 / (1 - max(levels)))), 10**6)
    check_choice("interval", interval, intervals.KINDS)
    check_between("likelihood", likelihood, 0)
    check_count("seed", seed, 0, 2**63)
    fitted, is_fixed = (
        None if fit is None else FittedModel.of(fit, model),
        not isinstance(truth, str),
    )
    run = simulations.experiment(model, simulator, draws, draws, fitted, dense=is_fixed)
    run = replace(run, target=Target(likelihood=likelihood), select=select)
    points, drawn = _truths(run, truth, fitted, n_sims, seed)
    tracked = TestQuantities.of(run, points[0], var_names, quantities)
    options = [n_sims, draws, str(seed), levels, interval, likelihood, select, quantities]
    saved = Checkpoint.of(
        checkpoint,
        model=run.refitter.model,
        simulator=simulator and run.source,
        fit=fitted and fitted.draws,
        truth=points if is_fixed else truth,
        setting=["coverage", tracked.names, *options],
    )
    found = []
    for at, truths in enumerate(points):
        alike = is_fixed and not drawn and not fitted
        ready = run.warmed(take(truths, slice(1)), [seed, at, 1]) if alike else run
        label = "Coverage" + f" at truth {at + 1}" * (len(points) > 1)
        measure = partial(_measure, tracked, levels, interval)
        found.append(ready.run(measure, truths, [seed, at, 2], label, executor, saved))
    return _result(found, list(tracked.owners), levels, drawn, n_sims)


def _truths(
    run: SimulationStudy, truth: Any, fitted: FittedModel | None, size: int, seed: int
) -> tuple[list[Draws], list[str]]:
    own = run.source is run.refitter.model
    if isinstance(truth, str):
        check_choice("truth, unless it gives values,", truth, ("prior", "posterior"))
        if truth == "prior":
            return [from_prior(run.refitter if own else Refitter.cold(run.source), size, seed)], []
        if fitted is None or not own:
            raise InputError('truth="posterior" needs fit=, and no simulator.')
        return [simulations.posterior_truths(fitted, size)], []
    rng, grid = np.random.default_rng([seed, 1]), _grid(truth, run.source.reporting.shapes)
    points, drawn = zip(*(at_values(run.source, values, size, rng) for values in grid), strict=True)
    return list(points), list(dict.fromkeys(itertools.chain(*drawn)))


def _grid(truth: Any, shapes: Mapping[str, tuple]) -> list[Mapping[str, Any]]:
    if isinstance(truth, Mapping):
        axes = [
            list(value) if shapes.get(name) == () and np.ndim(value) == 1 else [value]
            for name, value in truth.items()
        ]
        truth = [dict(zip(truth, values, strict=True)) for values in itertools.product(*axes)]
    if (
        not isinstance(truth, Sequence)
        or not truth
        or not all(isinstance(t, Mapping) for t in truth)
    ):
        raise InputError('truth must be {name: value}, a list of those, "prior" or "posterior".')
    return list(truth)


def _measure(
    tracked: TestQuantities, levels: list[float], kind: str, trial: Replication
) -> np.ndarray:
    """Rows of the truth, the error, the lowest level that covers, then cover and width by level."""
    values = tracked.matrix(tracked.values(trial.model, trial.truth, trial.draws))
    truth, ordered = values[0], np.sort(values[1:], axis=0)
    with np.errstate(invalid="ignore"):
        rows = [truth, ordered.mean(axis=0) - truth, intervals.least_level(ordered, truth, kind)]
        for level in levels:
            low, high = intervals.interval(ordered, level, kind)
            slack = 1e-13 * np.abs(truth)
            # A limit's width is its distance from the median.
            ends = [np.where(np.isinf(end), ordered[len(ordered) // 2], end) for end in (low, high)]
            rows += [(low - slack <= truth) & (truth <= high + slack), ends[1] - ends[0]]
    return np.where(np.isnan(values).any(axis=0), np.nan, rows)


def _rows(measured: Measured, labels: list[str], levels: list[float]) -> pd.DataFrame:
    truth, error, _, *rest = (
        pd.DataFrame(v, columns=labels) for v in measured.values.swapaxes(0, 1)
    )
    n, tables = error.count(), []
    for level, covered, width in zip(levels, rest[::2], rest[1::2], strict=True):
        # With every interval covering, or none, the error is that of one doing otherwise.
        share = covered.mean().clip(1 / (n + 1), n / (n + 1))
        columns = {
            "coverage": covered.mean(),
            "mcse": np.sqrt(share * (1 - share) / n),
            "width": width.mean(),
            "width_mcse": width.sem(),
            "bias": error.mean(),
            "bias_mcse": error.sem(),
            "level": level,
            "truth": truth.max().where(np.isclose(truth.min(), truth.max(), rtol=1e-7)),
            "n": n,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables).rename_axis("parameter")


def _result(
    found: list[Measured], labels: list[str], levels: list[float], drawn: list[str], n_sims: int
) -> Coverage:
    each = [_rows(measured, labels, levels) for measured in found]
    table, total = pd.concat(each), n_sims * len(found)
    problems = sum((measured.problems for measured in found), Counter())
    findings = [*_findings(table), *lost_findings(problems, total)]
    if drawn:
        message = (
            f"The truth leaves out {listing(drawn)}: each simulation draws them from their "
            "priors, so the coverage is an average over those."
        )
        findings.append(Finding("calibration.truth", "note", message))
    if problems[UNREPORTED]:
        message = (
            f"The selection reported nothing for {percent(problems[UNREPORTED] / total)} of the "
            "data sets. The coverage is among the others."
        )
        findings.append(Finding("calibration.selection", "note", message))
    return Coverage(
        table=table,
        drawn=drawn,
        n_failed=problems.total() - problems[UNREPORTED],
        least_levels=[pd.DataFrame(measured.values[:, 2], columns=labels) for measured in found],
        findings=findings,
        charts=_by_parameter(table) if len(found) == 1 else _over_grid(each),
    )


def _findings(table: pd.DataFrame) -> list[Finding]:
    judged = table[table["n"] >= MIN_SIMS].reset_index()
    findings = []
    if len(judged) < len(table):
        few = listing(table.index[table["n"] < MIN_SIMS].unique())
        message = f"Too few simulations gave an interval for {few}."
        findings.append(Finding(CODE, "skipped", message, "Raise n_sims."))
    if judged.empty:
        return findings
    hits = np.rint(judged["coverage"] * judged["n"])
    # A point of grace, because short chains blur the ends of an interval.
    nominal = judged["level"] - np.minimum(0.01, (1 - judged["level"]) / 5)
    short = judged[special.bdtr(hits, judged["n"], nominal) * len(judged) < 0.05]
    rows = short if len(short) else judged
    worst = rows.loc[(rows["coverage"] - rows["level"]).idxmin()]
    at = "" if np.isnan(worst["truth"]) else f" at {worst['truth']:.4g}"
    held = (
        f"{percent(worst['level'])} intervals for {worst['parameter']}{at} hold the truth "
        f"{percent(worst['coverage'])} of the time (Monte Carlo error {percent(worst['mcse'])})"
    )
    if short.empty:
        message = f"No interval covers less than it claims, beyond chance. At the lowest, {held}."
        return [Finding(CODE, "pass", message, value=worst["coverage"]), *findings]
    status: Status = "fail" if worst["level"] - worst["coverage"] > GROSS else "warn"
    message = f"Intervals under-cover for {listing(short['parameter'].unique())}: {held}."
    advice = (
        "Widen a prior that excludes this truth, use an HDI near a bound, or report the level "
        "that nominal_level() gives."
    )
    return [Finding(CODE, status, message, advice, worst["coverage"]), *findings]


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
        log_x = bool(x.min() > 0 and x.max() > 30 * x.min())
        charts.append(
            Chart(f"Coverage of {label}", caption, xlabel, "coverage", marks, log_x=log_x)
        )
    return charts
