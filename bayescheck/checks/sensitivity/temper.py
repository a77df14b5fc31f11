"""Posteriors with the likelihood, or the prior, raised to a power."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayescheck.checks.shared.fitted import ALTERED, SEED, FittedModel
from bayescheck.checks.shared.quantities import at_each_draw, estimates_chart, interval_table
from bayescheck.common.charts import Chart, mark
from bayescheck.common.errors import InputError, Unavailable, check_between, check_choice
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import listing, number, percent
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.draws import Draws, take
from bayescheck.numerics.psis import smooth
from bayescheck.refit.jobs import run_jobs
from bayescheck.refit.target import Target

GOOD_K = 0.5
POWERS = (0.1, 0.2, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 4.0)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Tempered(Result):
    """`fit` holds the draws. `method` is "reweight" or "refit"."""

    title = "Tempered posterior"

    fit: xr.DataTree
    method: str
    pareto_k: float
    reliable: bool


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TemperingPath(Result):
    """`table` has each parameter at each power. `flip` is the power nearest 1 that changes the
    conclusion, or None; `probability` is the conclusion's posterior probability at each power."""

    title = "Tempering path"

    flip: float | None
    probability: pd.Series


@dataclass(frozen=True)
class _TemperedDraws:
    draws: Draws
    n_chains: int
    method: str
    k: float
    problem: str = ""


def temper(
    fit: FitLike | FittedModel,
    model: Any = None,
    likelihood: float = 1.0,
    prior: float = 1.0,
    *,
    seed: int = SEED,
    executor: Any = None,
) -> Tempered:
    """Draws from likelihood^a x prior^b: reweighted where that is accurate, else refitted."""
    fitted = FittedModel.of(fit, model)
    graph = fitted.need_model("Tempering")
    (draws,) = _draws(fitted, [_setting(fitted, likelihood, prior)], seed, executor)
    values = graph.reporting.reported(draws.draws, fitted.variables())
    tempered = graph.reporting.as_fit(values, draws.n_chains, fitted.fit)
    tempered.attrs[ALTERED] = f"likelihood power {likelihood:g}, prior power {prior:g}"
    table = interval_table(
        graph.reporting.series({name: values[name] for name in fitted.leading()})
    )
    findings = _doubts(fitted, draws, prior) or [
        Finding(
            "sensitivity.temper", "pass", f"Drawn at {tempered.attrs[ALTERED]}, by {draws.method}."
        )
    ]
    return Tempered(
        fit=tempered,
        method=draws.method,
        pareto_k=draws.k,
        reliable=not draws.problem,
        table=table,
        findings=findings,
        charts=[estimates_chart("Tempered posterior", table)],
    )


def _setting(fitted: FittedModel, likelihood: float, prior: float) -> Target:
    for name, power in (("likelihood", likelihood), ("prior", prior)):
        if power != 0:
            check_between(f"The power of the {name}", power, 0)
    if likelihood == 0 and (prior == 0 or fitted.need_model("Tempering").roles.improper):
        raise InputError(
            "With a flat prior and no likelihood there is no distribution to draw from."
        )
    return Target(likelihood=likelihood, prior=prior)


def _draws(
    fitted: FittedModel, targets: Sequence[Target], seed: int, executor: Any
) -> list[_TemperedDraws]:
    from bayescheck.refit.config import SamplerConfig

    fitted.check_plain()
    model, size = fitted.need_model("Tempering"), fitted.fit.n_draws
    log_prior = model.expressions.log_density(model.roles.named("prior"), fitted.draws)
    found, jobs = {}, []
    for position, target in enumerate(targets):
        weights = smooth(
            (target.likelihood - 1) * fitted.log_likelihood + (target.prior - 1) * log_prior
        )
        # Systematic resampling keeps the draws in order, so their chains still mean something.
        rows = np.searchsorted(np.cumsum(weights.weights), (np.arange(size) + 0.5) / size)
        found[position] = _TemperedDraws(
            take(fitted.draws, np.minimum(rows, size - 1)),
            fitted.fit.n_chains,
            "reweight",
            weights.k,
        )
        if weights.k > GOOD_K or weights.ess < 0.75 * size:
            jobs.append((position, target))
    if jobs:
        refitter, config = (
            fitted.refitter,
            SamplerConfig(tune=500, draws=2500 if len(targets) == 1 else 1000, min_ess=400),
        )
        refits = run_jobs(
            lambda job: refitter(job[1], [seed, job[0]], config), jobs, "Tempering", executor
        )
        for refit, (position, _) in zip(refits, jobs, strict=True):
            found[position] = _TemperedDraws(
                refitter.draws(refit), config.chains, "refit", found[position].k, refit.problem
            )
    return list(found.values())


def _doubts(fitted: FittedModel, draws: _TemperedDraws, prior: float) -> list[Finding]:
    model = fitted.need_model("Tempering")
    heavy = [
        name
        for name in model.roles.named("prior")
        if name in model.variables.free
        and prior < 1
        and model.distribution(name).tail_exponent * prior <= 1
    ]
    findings = []
    if draws.problem:
        message = f"The tempered draws cannot be trusted: the refit {draws.problem}."
        advice = "Use a power nearer 1. The tempered posterior may be improper."
        findings.append(Finding("sensitivity.temper", "fail", message, advice))
    if heavy:
        message = f"At power {prior:g} the heavy-tailed prior of {listing(heavy)} is improper."
        advice = "The posterior is proper only if the data bound it on every side."
        findings.append(Finding("sensitivity.improper", "warn", message, advice))
    return findings


def temper_path(
    fit: FitLike | FittedModel,
    model: Any = None,
    *,
    scale: str = "likelihood",
    powers: Sequence[float] = POWERS,
    var_names: Names = None,
    conclusion: Callable[..., Any] | None = None,
    level: float = 0.95,
    seed: int = SEED,
    executor: Any = None,
) -> TemperingPath:
    """Estimates over a range of powers of the "likelihood" or the "prior".

    `conclusion` is a statement about one draw, such as `lambda p: p["slope"] > 0`. It holds at a
    power if its posterior probability there is at least `level`.
    """
    check_choice("scale", scale, ("likelihood", "prior"))
    check_between("level", level, 0, 1)
    fitted = FittedModel.of(fit, model)
    graph, names = fitted.need_model("Tempering"), fitted.leading(var_names)
    for power in powers:
        check_between("Each power", power, 0)
    powers = sorted({*map(float, powers), 1.0})
    targets = [
        _setting(fitted, **{"likelihood": 1.0, "prior": 1.0, scale: power}) for power in powers
    ]
    tables, probabilities, failed = {}, {}, []
    for power, draws in zip(powers, _draws(fitted, targets, seed, executor), strict=True):
        if draws.problem:
            failed.append(f"{power:g}")
            continue
        values = graph.reporting.reported(draws.draws, fitted.variables() if conclusion else names)
        tables[power] = interval_table(
            graph.reporting.series({name: values[name] for name in names})
        )
        if conclusion:
            probabilities[power] = float(
                np.mean(at_each_draw("conclusion", conclusion, values) != 0)
            )
    if not tables:
        raise Unavailable("No tempered posterior could be sampled.", "Check the fit's convergence.")
    table, probability = pd.concat(tables, names=["power"]), pd.Series(probabilities, dtype=float)
    flip = _flip(probability, level) if conclusion else None
    findings = [_stated(scale, probability, level, flip) if conclusion else _moved(scale, table)]
    if failed:
        message = f"The refits at powers {listing(failed)} failed, and are left out."
        findings.append(
            Finding("sensitivity.path", "skipped", message, "Stay nearer to a power of 1.")
        )
    return TemperingPath(
        table=table,
        flip=flip,
        probability=probability,
        findings=findings,
        charts=_path_charts(scale, table, probability, level),
    )


def _flip(probability: pd.Series, level: float) -> float | None:
    """A normal posterior's z-score is linear in the square root of the power."""
    z = special.ndtri(np.clip(probability.to_numpy(), 1e-4, 1 - 1e-4)) - special.ndtri(level)
    roots = np.sqrt(probability.index.to_numpy())
    crossings = [
        (roots[i] + (roots[i + 1] - roots[i]) * z[i] / (z[i] - z[i + 1])) ** 2
        for i in np.flatnonzero((z[:-1] >= 0) != (z[1:] >= 0))
    ]
    return float(min(crossings, key=lambda power: abs(np.log(power)))) if crossings else None


def _stated(scale: str, probability: pd.Series, level: float, flip: float | None) -> Finding:
    now = probability.loc[1.0]
    message = (
        f"The conclusion {'holds' if now >= level else 'does not hold'}: its probability is "
        f"{percent(now)}."
    )
    if flip is None:
        message += (
            f" That stays so for powers of the {scale} from {probability.index[0]:g} to "
            f"{probability.index[-1]:g}."
        )
        return Finding("sensitivity.path", "pass" if now >= level else "note", message, value=now)
    message += f" It flips at a power of {number(flip)} on the {scale}."
    advice = "Report that the conclusion is this close to flipping."
    near = 0.5 < flip < 2
    return Finding(
        "sensitivity.path", "warn" if near else "note", message, advice if near else "", flip
    )


def _moved(scale: str, table: pd.DataFrame) -> Finding:
    medians, own = table["median"].unstack(), table.loc[1.0]
    moves = (medians - own["median"]).abs().max() / own["sd"].where(own["sd"] > 0)
    message = (
        f"Over powers of the {scale} from {medians.index[0]:g} to {medians.index[-1]:g}, the "
        f"median of {moves.fillna(0).idxmax()} moves most: by {number(moves.max())} posterior "
        "standard deviations."
    )
    return Finding("sensitivity.path", "note", message, value=moves.max())


def _path_charts(
    scale: str, table: pd.DataFrame, probability: pd.Series, level: float
) -> list[Chart]:
    charts, xlabel = [], f"power of the {scale}"
    if len(probability):
        marks = [mark("line", probability.index, probability), mark("hline", y=level, tone="guide")]
        caption = "Robust: the line stays on one side of the dashed level."
        charts.append(Chart("The conclusion", caption, xlabel, "probability", marks, log_x=True))
    for label in table.loc[1.0].index[:4]:
        own = table.xs(label, level=1)
        marks = [
            mark("band", own.index, own["5%"], own["95%"], label="90% interval"),
            mark("line", own.index, own["median"]),
            mark("vline", 1, tone="guide"),
        ]
        caption = "Healthy: the band changes width with the power, but its centre stays level."
        charts.append(Chart(f"Tempering {label}", caption, xlabel, str(label), marks, log_x=True))
    return charts
