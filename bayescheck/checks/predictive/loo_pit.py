"""Where each observation falls in its leave-one-out predictive distribution."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayescheck.checks.predictive.pit import transforms
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.common import grading
from bayescheck.common.charts import Chart, mark
from bayescheck.common.errors import Unavailable, check_between, check_count
from bayescheck.common.findings import Finding, graded, skipped
from bayescheck.common.result import Result
from bayescheck.common.text import listing, p_is, percent
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.fit.inference_data import FitLike
from bayescheck.fit.outcomes import Outcome
from bayescheck.graph.opening import ModelLike
from bayescheck.numerics.psis import k_limit
from bayescheck.numerics.uniformity import departures, dependent_p, ecdf_difference

CODE = "predictive.loo_pit"
# A judgement of speed: the test of uniformity takes a random subset of this many values.
MAX_TESTED = 1000
# Judgements of speed: by default about CELLS values are replicated, at MIN_DRAWS draws or more.
CELLS, MIN_DRAWS = 5 * 10**5, 200
# A judgement: with a high Pareto k at more than this share of the data, the PIT is not trusted.
MAX_UNRELIABLE = 0.15
# The usual two standard errors: a departure beyond this is named as a bias or a wrong width.
CLEAR_Z = 2
# The interval whose coverage the message quotes, and those in the table.
QUOTED_LEVEL, LEVELS = 0.9, (0.5, 0.8, 0.95)
# A judgement of what a reader will look through.
MAX_CHARTS = 6
FAULTS = {
    ("width", 1): "too narrow",
    ("width", -1): "too wide",
    ("level", 1): "too low",
    ("level", -1): "too high",
    ("shape", 0): "of the wrong shape",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LooPit(Result):
    """The result of `loo_pit`.

    Attributes
    ----------
    pit : numpy.ndarray
        Each observation's transform. They are uniform under a correct model.
    p_value : float
        The test of that uniformity.
    table : pandas.DataFrame
        The `coverage` of the central 50%, 80% and 95% leave-one-out intervals.

    Examples
    --------
    >>> list(bc.loo_pit(fit, model).table.index)
    ['50%', '80%', '95%']
    """

    title = "LOO-PIT"

    pit: np.ndarray
    p_value: float


@checks_order
def loo_pit(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    *,
    var_name: str | None = None,
    draws: int | None = None,
    alpha: float | None = None,
    seed: int = SEED,
    thresholds: Thresholds = DEFAULT,
) -> LooPit:
    """Test that the leave-one-out probability integral transforms (PIT) are uniform.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model, optional
        The fitted model. Without it, the fit must store its log-likelihood and replicates.
    var_name : str, optional
        The observed variable, if there are several.
    draws : int, optional
        The most draws to replicate the data at. By default, 500,000 over the number of
        observations, and at least 200. More give less noisy transforms.
    alpha : float, optional
        The level of the test. By default, this variable's share of the false-alarm rate.
    seed : int, default 0
        Seeds the replicates and the breaking of ties.
    thresholds : Thresholds, optional
        The false-alarm rate, and the size at which a misfit warns.

    Returns
    -------
    LooPit
        The transforms and their p-value.

    Raises
    ------
    Unavailable
        If the observations are not independent scalars, given the parameters.

    References
    ----------
    Tesso and Vehtari (2026). LOO-PIT predictive model checking. arXiv:2603.02928.

    Examples
    --------
    >>> result = bc.loo_pit(fit, model)
    >>> result.pit.shape, result.findings[0].is_alarm
    ((100,), False)
    """
    if draws is not None:
        check_count("draws", draws, 1)
    if alpha is not None:
        check_between("alpha", alpha, 0, 1)
    fitted = FittedModel.of(fit, model, thresholds)
    outcome = fitted.scored(fitted.with_data(var_name).name)[0]
    joint = fitted.model and fitted.model.likelihood(outcome.name).conditional.event_ndim
    if outcome.data is None or outcome.data.shape != outcome.points.shape or joint:
        raise Unavailable(f"LOO-PIT needs independent scalar observations, unlike {outcome.name}.")
    _check_no_states(fitted, outcome.name)
    _check_ordered(fitted, outcome.name, outcome.data.to_numpy())
    rng = np.random.default_rng([seed, 2])
    pit = transforms(
        fitted, outcome, draws or max(MIN_DRAWS, CELLS // outcome.points.size), seed, rng
    )
    p_value = dependent_p(rng.permutation(pit)[:MAX_TESTED])
    intervals = pd.Index([f"{level:.0%}" for level in LEVELS], name="interval")
    return LooPit(
        pit=pit,
        p_value=p_value,
        table=pd.DataFrame({"coverage": [_coverage(pit, level) for level in LEVELS]}, intervals),
        findings=[_finding(fitted, outcome, pit, p_value, alpha)],
        charts=[ecdf_chart(f"LOO-PIT: {outcome.name}", "PIT", pit)],
    )


def loo_pit_of_each(fitted: FittedModel, *, seed: int = SEED) -> Result:
    """`loo_pit` for every observed variable, as one result. Any it cannot test is skipped."""
    results: dict[str, Result] = {}
    findings: list[Finding] = []
    for name in _observed(fitted) or [fitted.with_data(None).name]:
        try:
            results[name] = loo_pit(fitted, var_name=name, seed=seed)
            findings += results[name].findings
        except Unavailable as why:
            findings.append(skipped(CODE, why))
    tables = {name: result.table for name, result in results.items()}
    return Result(
        findings=findings,
        table=pd.concat(tables) if tables else pd.DataFrame(),
        charts=[chart for result in results.values() for chart in result.charts][:MAX_CHARTS],
    )


def _observed(fitted: FittedModel) -> list[str]:
    return [name for name, outcome in fitted.outcomes.items() if outcome.data is not None]


def _coverage(pit: np.ndarray, level: float) -> float:
    return float(np.mean(np.abs(pit - 0.5) < level / 2))


def _finding(
    fitted: FittedModel, outcome: Outcome, pit: np.ndarray, p: float, alpha: float | None
) -> Finding:
    name, thresholds = outcome.name, fitted.thresholds
    unreliable = np.mean(fitted.summary(outcome).k > k_limit(fitted.fit.n_draws))
    if unreliable > MAX_UNRELIABLE or np.isnan(p):
        message = (
            f"LOO-PIT is unreliable for {name}: Pareto k is high at {percent(unreliable)} of it."
        )
        advice = "Rely on the other predictive checks."
        return Finding(CODE, "skipped", message, advice, variable=name)
    distance = float(np.abs(ecdf_difference(pit)[1]).max())
    status = grading.of_test(
        p,
        alpha or thresholds.budget("pit") / len(_observed(fitted)),
        nominal=0 if alpha else thresholds.false_alarm,
        # It never fails: the tests of `misfit` name the same faults, and grade them.
        size=grading.above(distance, note=-np.inf, warn=thresholds.misfit_warn),
    )
    fault = None if status == "pass" else _fault(pit)
    return graded(
        CODE,
        status,
        _message(name, pit, p, fault),
        "Change the likelihood; the other predictive findings say how.",
        p,
        variable=name,
        direction=fault[1] if fault else 0,
        size=distance,
    )


def _fault(pit: np.ndarray) -> tuple[str, int]:
    """What is wrong, with 1 if the data are higher or more spread out than predicted."""
    level, width = departures(pit)
    if max(abs(level), abs(width)) <= CLEAR_Z:
        return "shape", 0
    aspect, z = ("width", width) if abs(width) > abs(level) else ("level", level)
    return aspect, int(np.sign(z))


def _message(name: str, pit: np.ndarray, p: float, fault: tuple[str, int] | None) -> str:
    coverage = (
        f"{QUOTED_LEVEL:.0%} leave-one-out intervals hold {percent(_coverage(pit, QUOTED_LEVEL))} "
        f"of {name} (test of uniformity: {p_is(p)})."
    )
    return f"Predictions are {FAULTS[fault]}: {coverage}" if fault else coverage


def ecdf_chart(title: str, xlabel: str, values: np.ndarray) -> Chart:
    """The ECDF of values that should be uniform, minus the uniform one."""
    grid, difference, band = ecdf_difference(values)
    marks = [
        mark("band", grid, -band, band, label="99% range", tone="guide"),
        mark("line", grid, difference),
    ]
    caption = (
        "Healthy: the line wanders within the band. A hump means bias; up then down, too "
        "narrow; down then up, too wide."
    )
    return Chart(title, caption, xlabel, "ECDF minus uniform", marks)


def _check_ordered(fitted: FittedModel, name: str, values: np.ndarray) -> None:
    """The PIT of a category would depend on how the categories are coded."""
    if fitted.model and fitted.model.distribution(name).is_unordered and np.unique(values).size > 2:
        raise Unavailable(
            f"LOO-PIT needs ordered values, and the categories of {name} have no order.",
            "The check of predictive fit tests each category.",
        )


def _check_no_states(fitted: FittedModel, name: str) -> None:
    """Reweighting cannot reach the discrete states that an observation rules out."""
    if fitted.model is None:
        return
    from bayescheck.graph.latent.search import state_names

    if states := set(state_names(fitted.model)) & set(fitted.model.dependencies.parents(name)):
        raise Unavailable(
            f"LOO-PIT cannot reweight the discrete states {listing(sorted(states))} of {name}.",
            "Rely on the other predictive checks, or sum the states out with pm.Mixture.",
        )
