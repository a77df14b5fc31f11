"""Posteriors with the likelihood, or the prior, raised to a power."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bayescheck.checks.sensitivity.tempered_draws import (
    TemperedDraws,
    samplers_of,
    tempered_draws,
    tempered_target,
)
from bayescheck.checks.sensitivity.tempering_path import (
    conclusion_finding,
    flipping_power,
    largest_shift,
    path_charts,
)
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import ALTERED, SEED, FittedModel
from bayescheck.checks.shared.quantities import (
    Quantity,
    at_each_draw,
    estimates_chart,
    interval_table,
)
from bayescheck.checks.shared.types import Workers
from bayescheck.common.errors import Unavailable, check_between, check_choice
from bayescheck.common.findings import Finding
from bayescheck.common.grading import Consequence, of_fact
from bayescheck.common.result import Result
from bayescheck.common.text import listing
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.draws import Draws
from bayescheck.graph.opening import ModelLike

# Roughly even steps in the logarithm, with more below 1, where a misspecified model belongs.
POWERS = (0.1, 0.2, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 4.0)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Tempered(Result):
    """A tempered posterior.

    Attributes
    ----------
    fit : DataTree
        The draws. Its attribute `sampler` names what made them.
    method : {"reweight", "refit"}
        How they were made.
    pareto_k : float
        The Pareto shape of the importance weights from the original fit.
    reliable : bool
        False if the refit failed its convergence checks, or the draws miss mass that was found
        away from the fit's mode.
    """

    title = "Tempered posterior"

    fit: xr.DataTree
    method: str
    pareto_k: float
    reliable: bool


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TemperingPath(Result):
    """Estimates over a range of powers.

    Attributes
    ----------
    table : pandas.DataFrame
        Each parameter's summary at each power.
    flip : float or None
        The power nearest 1 at which the conclusion changes, if there is one.
    probability : pandas.Series
        The conclusion's posterior probability at each power.
    """

    title = "Tempering path"

    flip: float | None
    probability: pd.Series


@checks_order
def temper(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    likelihood: float = 1.0,
    prior: float = 1.0,
    *,
    seed: int = SEED,
    executor: Workers | None = None,
    thresholds: Thresholds = DEFAULT,
) -> Tempered:
    """Draw from the posterior with its likelihood and its top-level priors raised to powers.

    The fit is reweighted where that is accurate; otherwise the model is refitted. A continuous
    model of up to 32 parameters is then searched for modes that the powers have opened.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model
        The model that was fitted.
    likelihood, prior : float, default 1
        The powers, from 0 up.
    seed : int, default 0
        Seeds the refits.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the refits. By default they run on this machine.
    thresholds : Thresholds, optional
        The limits to grade against, as in `audit`.

    Returns
    -------
    Tempered
        `fit` holds the draws, and `method` says how they were made.

    References
    ----------
    Grünwald and van Ommen (2017). Inconsistency of Bayesian inference for misspecified linear
    models, and a proposal for repairing it. Bayesian Analysis 12, 1069-1103.

    Examples
    --------
    >>> bc.temper(fit, model, likelihood=0.9).method
    'reweight'
    """
    fitted = FittedModel.of(fit, model, thresholds)
    reporting = fitted.need_model("Tempering").reporting
    (found,) = tempered_draws(fitted, [tempered_target(fitted, likelihood, prior)], seed, executor)
    values = reporting.reported(found.draws, fitted.variables())
    tempered = reporting.as_fit(values, found.n_chains, fitted.fit)
    powers = f"likelihood power {likelihood:g}, prior power {prior:g}"
    tempered.attrs.update({ALTERED: powers, "sampler": found.sampler})
    table = interval_table(reporting.series({name: values[name] for name in fitted.leading()}))
    message = f"Drawn at {powers}, by {found.method}.{_unsearched(fitted)}"
    drawn = Finding("sensitivity.temper", "pass", message)
    return Tempered(
        fit=tempered,
        method=found.method,
        pareto_k=found.pareto_k,
        reliable=not found.problem,
        table=table,
        findings=_doubts(fitted, found, prior) or [drawn],
        charts=[estimates_chart("Tempered posterior", table)],
        samplers=samplers_of([found]),
    )


def _unsearched(fitted: FittedModel) -> str:
    from bayescheck.refit.other_modes import can_search

    if can_search(fitted.need_model("Tempering")):
        return ""
    return " The model is too large, or discrete, to be searched for other modes."


def _doubts(fitted: FittedModel, draws: TemperedDraws, prior: float) -> list[Finding]:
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
        message = f"The tempered draws cannot be trusted: {draws.problem}."
        advice = (
            "Use a power nearer 1. The tempered posterior may be improper, or have several modes."
        )
        findings.append(
            Finding("sensitivity.temper", of_fact(Consequence.INVALID), message, advice)
        )
    if heavy:
        message = f"At power {prior:g} the heavy-tailed prior of {listing(heavy)} is improper."
        advice = "The posterior is proper only if the data bound it on every side."
        findings.append(
            Finding(
                "sensitivity.improper",
                of_fact(Consequence.DOUBTFUL),
                message,
                advice,
                variable=heavy[0],
            )
        )
    return findings


@checks_order
def temper_path(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    *,
    scale: str = "likelihood",
    powers: Sequence[float] = POWERS,
    var_names: Names = None,
    conclusion: Quantity | None = None,
    level: float = 0.95,
    seed: int = SEED,
    executor: Workers | None = None,
    thresholds: Thresholds = DEFAULT,
) -> TemperingPath:
    """Follow the estimates, and a conclusion, over powers of the likelihood or the prior.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model
        The model that was fitted.
    scale : {"likelihood", "prior"}, default "likelihood"
        What to raise to each power.
    powers : sequence of float, optional
        By default nine from 0.1 to 4. A power of 1 is always included.
    var_names : str or list of str, optional
        The variables to follow. By default the top-level ones.
    conclusion : callable, optional
        A statement about one draw, such as ``lambda p: p["slope"] > 0``.
    level : float, default 0.95
        The conclusion holds where its posterior probability is at least this.
    seed : int, default 0
        Seeds the refits.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the refits. By default they run on this machine.
    thresholds : Thresholds, optional
        The limits to grade against, as in `audit`.

    Returns
    -------
    TemperingPath
        With a `table` of estimates, and the conclusion's `probability` and `flip`.

    References
    ----------
    Kallioinen, Paananen, Bürkner and Vehtari (2024). Detecting and diagnosing prior and likelihood
    sensitivity with power-scaling. Statistics and Computing 34, 57.

    Examples
    --------
    >>> path = bc.temper_path(fit, model, powers=[0.9, 1.1], conclusion=lambda p: p["b"] > 0)
    >>> path.flip is None
    True
    """
    check_choice("scale", scale, ("likelihood", "prior"))
    check_between("level", level, 0, 1)
    fitted = FittedModel.of(fit, model, thresholds)
    for power in powers:
        check_between("Each power", power, 0)
    powers, names = sorted({*map(float, powers), 1.0}), fitted.leading(var_names)
    targets = [tempered_target(fitted, **{scale: power}) for power in powers]
    path = tempered_draws(fitted, targets, seed, executor)
    sound = {power: one.draws for power, one in zip(powers, path, strict=True) if not one.problem}
    table, probability = _summaries(fitted, sound, names, conclusion)
    flip = flipping_power(probability, level) if conclusion else None
    findings = [
        conclusion_finding(scale, probability, level, flip)
        if conclusion
        else largest_shift(scale, table)
    ]
    if failed := [f"{power:g}" for power in powers if power not in sound]:
        problem = next(one.problem for one in path if one.problem)
        message = f"The draws at powers {listing(failed)} failed, and are left out: {problem}."
        findings.append(
            Finding("sensitivity.path", "skipped", message, "Stay nearer to a power of 1.")
        )
    return TemperingPath(
        table=table,
        flip=flip,
        probability=probability,
        findings=findings,
        charts=path_charts(scale, table, probability, level),
        samplers=samplers_of(path),
    )


def _summaries(
    fitted: FittedModel, path: dict[float, Draws], names: list[str], conclusion: Quantity | None
) -> tuple[pd.DataFrame, pd.Series]:
    """The estimates, and the conclusion's probability, at each power."""
    if not path:
        raise Unavailable("No tempered posterior could be sampled.", "Check the fit's convergence.")
    reporting, tables, probabilities = fitted.need_model("Tempering").reporting, {}, {}
    for power, draws in path.items():
        values = reporting.reported(draws, fitted.variables() if conclusion else names)
        tables[power] = interval_table(reporting.series({name: values[name] for name in names}))
        if conclusion:
            probabilities[power] = np.mean(at_each_draw("conclusion", conclusion, values) != 0)
    return pd.concat(tables, names=["power"]), pd.Series(probabilities, dtype=float)
