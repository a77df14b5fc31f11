"""What data do the priors expect, before they see any?"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from bayescheck.checks.predictive.statistics import BUILT_IN, exceeds
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.replicates import replicate
from bayescheck.common import grading
from bayescheck.common.charts import Chart, histogram, mark
from bayescheck.common.errors import InputError, Unavailable, check_count
from bayescheck.common.findings import Finding
from bayescheck.common.remedies import Remedy
from bayescheck.common.result import Result
from bayescheck.common.text import number, percent
from bayescheck.common.thresholds import DEFAULT, Thresholds, check_thresholds
from bayescheck.fit.inference_data import FitLike
from bayescheck.graph.draws import Draws
from bayescheck.graph.opening import ModelLike, is_model, open_model

if TYPE_CHECKING:
    from bayescheck.graph.model import ModelGraph

CODE = "sensitivity.prior_predictive"
STATISTICS = ("mean", "sd", "min", "max")
# The ends of the central 90% range.
RANGE = (0.05, 0.95)
# Judgements of speed: about CELLS values are simulated, in MIN_DRAWS data sets or more.
CELLS, MIN_DRAWS = 3 * 10**5, 20
# A judgement: fewer finite data sets than this show nothing.
MIN_USABLE = 5
# A judgement: priors whose range is this many times the data's are very vague.
VAGUE_RATIO = 1000
# Judgements for the plots: their number, and the ratio of extreme to typical that needs a log axis.
MAX_CHARTS, LOG_AXIS_RATIO = 4, 100
ADVICE = {
    "narrow_prior": (
        "Narrow the priors until they give plausible data, on the scale of the predictors."
    ),
    "widen_prior": "Check the priors' location and the units of the data.",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PriorPredictive(Result):
    """The result of `prior_predictive`.

    Attributes
    ----------
    table : pandas.DataFrame
        For each variable and statistic: its `observed` value, its 90% range under the priors
        (`low`, `high`), and the `p_value`, the chance that the priors give a larger one.

    Examples
    --------
    >>> list(bc.prior_predictive(model).table.loc["y"].index)
    ['mean', 'sd', 'min', 'max']
    """

    title = "Prior predictive check"


@dataclass(frozen=True)
class _Simulation:
    """Each variable's data, the usable data sets from the priors, and the share that overflowed."""

    observed: dict[str, np.ndarray]
    simulated: Draws
    overflowed: float = 0


def prior_predictive(
    fit: FitLike | FittedModel | ModelLike | None = None,
    model: ModelLike | None = None,
    *,
    draws: int = 1000,
    seed: int = SEED,
    thresholds: Thresholds = DEFAULT,
) -> PriorPredictive:
    """Simulate data from the priors, and say if they are absurdly wide or miss the real data.

    It needs no fit: `prior_predictive(model)` can be run before sampling.

    Parameters
    ----------
    fit : DataTree, path or model, optional
        The model alone, or a fit. A fit without its model must store prior predictive draws.
    model : pymc.Model or bambi.Model, optional
        The model, if it was not given first.
    draws : int, default 1000
        The most data sets to simulate. Large data get fewer.
    seed : int, default 0
        Seeds the simulation.
    thresholds : Thresholds, optional
        The priors miss the data only at a p-value under a tenth of its false-alarm rate.

    Returns
    -------
    PriorPredictive
        Statistics of the data beside their range under the priors. Its findings never alarm.

    Raises
    ------
    Unavailable
        If the priors cannot be drawn from, or there are no observed values.

    References
    ----------
    Gabry, J., Simpson, D., Vehtari, A., Betancourt, M. and Gelman, A. (2019). Visualization in
    Bayesian workflow. Journal of the Royal Statistical Society A 182, 389-402.

    Examples
    --------
    >>> bc.prior_predictive(model).findings[0].status
    'pass'
    """
    check_count("draws", draws, MIN_DRAWS, 10**6)
    check_thresholds(thresholds)
    if model is None and is_model(fit):
        fit, model = None, cast(ModelLike, fit)
    if is_model(fit) or (fit is None and model is None):
        raise InputError(
            "Give a model, a fit, or both. The order is bc.prior_predictive(fit, model)."
        )
    if fit is not None:
        fitted = FittedModel.of(cast("FitLike | FittedModel", fit), model, thresholds)
        return _result(_from_fit(fitted, draws, seed), fitted.thresholds)
    assert model is not None
    return _result(_from_model(open_model(model), draws, seed), thresholds)


def _affordable(draws: int, n_observations: int) -> int:
    return min(draws, max(MIN_DRAWS, CELLS // n_observations))


def _from_fit(fitted: FittedModel, draws: int, seed: int) -> _Simulation:
    if fitted.model is not None:
        return _from_model(fitted.model, draws, seed)
    observed = {n: o.data.to_numpy() for n, o in fitted.outcomes.items() if o.data is not None}
    outcomes = [fitted.with_data(name) for name in list(observed)] or [fitted.with_data(None)]
    draws = _affordable(draws, sum(outcome.points.size for outcome in outcomes))
    stored = {
        o.name: replicate(fitted, o, draws, seed, "prior_predictive").values for o in outcomes
    }
    return _Simulation(observed, stored)


def _from_model(model: "ModelGraph", draws: int, seed: int) -> _Simulation:
    from bayescheck.graph.simulation import forward_prior, simulate_data

    observed = model.variables.observed
    names = [name for name in model.roles.named("likelihood") if name in observed]
    if not names:
        raise Unavailable(
            "There are no observed values to compare predictions with.",
            "Write the likelihood as a distribution with observed=, not as a Potential.",
        )
    draws = _affordable(draws, sum(int(np.prod(model.likelihood(name).shape)) for name in names))
    rng = np.random.default_rng(seed)
    data, usable = simulate_data(model, forward_prior(model, draws, rng, {}), rng)
    if usable.sum() < MIN_USABLE:
        raise Unavailable(
            "Nearly all data simulated from the priors overflow.", "Narrow the priors."
        )
    simulated = {name: values[usable] for name, values in data.items()}
    return _Simulation(dict(observed), simulated, float(1 - usable.mean()))


def _result(simulation: _Simulation, thresholds: Thresholds) -> PriorPredictive:
    rows, findings, charts = {}, [], []
    for name, replicates in simulation.simulated.items():
        data = simulation.observed[name].ravel()
        present = ~np.isnan(data)
        y, replicates = data[present], replicates.reshape(len(replicates), -1)[:, present]
        for statistic in STATISTICS if y.size > 1 else STATISTICS[:1]:
            rows[name, statistic] = _row(statistic, y, replicates)
        p = rows[name, "mean"][-1]
        findings.append(_finding(name, y, replicates, p, simulation.overflowed, thresholds))
        charts.append(_chart(name, y, replicates))
    index = pd.MultiIndex.from_tuples(rows, names=["variable", "statistic"])
    table = pd.DataFrame(list(rows.values()), index, ["observed", "low", "high", "p_value"])
    return PriorPredictive(findings=findings, table=table, charts=charts[:MAX_CHARTS])


def _row(statistic: str, y: np.ndarray, replicates: np.ndarray) -> tuple[float, ...]:
    observed, replicated = (BUILT_IN[statistic](a.astype(float)) for a in (y[None], replicates))
    return observed[0], *np.quantile(replicated, RANGE), exceeds(replicated, observed).mean()


def _finding(
    name: str,
    y: np.ndarray,
    replicates: np.ndarray,
    p: float,
    overflowed: float,
    thresholds: Thresholds,
) -> Finding:
    low, high = np.quantile(replicates, RANGE)
    extreme = min(p, 1 - p) < thresholds.false_alarm / grading.DECISIVE
    missed = not overflowed and extreme and not low <= y.mean() <= high
    vague = overflowed > 0 or high - low > VAGUE_RATIO * max(np.ptp(y), np.abs(y).max())
    remedy = Remedy("widen_prior" if missed else "narrow_prior", name) if missed or vague else None
    return Finding(
        CODE,
        grading.of_fact(grading.Consequence.HARMLESS, remedy is not None),
        _verdict(remedy, overflowed) + _ranges(name, y, low, high),
        ADVICE[remedy.kind] if remedy else "",
        overflowed or p,
        variable=name,
        direction=int(np.sign(y.mean() - low)) if missed else 0,
        remedy=remedy,
    )


def _verdict(remedy: Remedy | None, overflowed: float) -> str:
    if remedy is None:
        return ""
    if remedy.kind == "widen_prior":
        return "The priors hardly reach the data: "
    if overflowed:
        return (
            f"The priors are so vague that {percent(overflowed)} of simulated data sets explode "
            "or overflow. Of the rest, "
        )
    return "The priors are very vague: "


def _ranges(name: str, y: np.ndarray, low: float, high: float) -> str:
    return (
        f"90% of the values of {name} that the priors expect lie from {number(low)} to "
        f"{number(high)}; the data run from {number(y.min())} to {number(y.max())}."
    )


def _chart(name: str, y: np.ndarray, replicates: np.ndarray) -> Chart:
    means, mean, label = replicates.mean(axis=1), y.mean(), f"mean of {name}"
    if np.quantile(np.abs(means), 0.99) > LOG_AXIS_RATIO * np.quantile(np.abs(means), 0.5) > 0:
        means, mean = (np.sign(v) * np.log10(1 + np.abs(v)) for v in (means, mean))
        label += ", as log10(1 + size)"
    marks = [histogram(means, "under the priors"), mark("vline", mean, label="data", tone="alarm")]
    caption = "Healthy: the priors cover the data's value, and not much that is impossible."
    return Chart(f"What the priors expect of {name}", caption, label, "share of data sets", marks)
