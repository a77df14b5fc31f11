"""What data do the priors expect, before they see any?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescheck.checks.predictive.statistics import BUILT_IN, exceeds
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.replicates import replicate
from bayescheck.common.charts import Chart, histogram, mark
from bayescheck.common.errors import Unavailable, check_count
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import number, percent
from bayescheck.fit.inference_data import FitLike
from bayescheck.graph.draws import Draws

CODE = "sensitivity.prior_predictive"
STATISTICS = ("mean", "sd", "min", "max")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PriorPredictive(Result):
    """`table` sets statistics of the data beside their 90% range under the priors."""

    title = "Prior predictive check"


def prior_predictive(
    fit: FitLike | FittedModel, model: Any = None, *, draws: int = 1000, seed: int = SEED
) -> PriorPredictive:
    """Simulate data from the priors, and say if they are absurdly wide or miss the real data."""
    check_count("draws", draws, 20, 10**6)
    fitted = FittedModel.of(fit, model)
    simulated, lost = _simulate(fitted, draws, seed)
    rows, findings, charts = {}, [], []
    for name, replicates in simulated.items():
        data = fitted.outcomes[name].data.to_numpy().ravel()  # type: ignore[union-attr]
        present = ~np.isnan(data)
        y, replicates = data[None, present], replicates.reshape(len(replicates), -1)[:, present]
        for statistic in STATISTICS if y.size > 1 else STATISTICS[:1]:
            mine, theirs = (BUILT_IN[statistic](a.astype(float)) for a in (y, replicates))
            low, high = np.quantile(theirs, [0.05, 0.95])
            rows[name, statistic] = (mine[0], low, high, exceeds(theirs, mine).mean())
        findings.append(_finding(name, y[0], replicates, rows[name, "mean"][3], lost))
        charts.append(_chart(name, y[0], replicates))
    index = pd.MultiIndex.from_tuples(rows, names=["variable", "statistic"])
    table = pd.DataFrame(list(rows.values()), index, ["observed", "low", "high", "p_value"])
    return PriorPredictive(findings=findings, table=table, charts=charts[:4])


def _simulate(fitted: FittedModel, draws: int, seed: int) -> tuple[Draws, float]:
    outcomes = [outcome for outcome in fitted.outcomes.values() if outcome.data is not None]
    fitted.with_data(outcomes[0].name if outcomes else None)
    draws = min(draws, max(20, 3 * 10**5 // sum(outcome.points.size for outcome in outcomes)))
    if fitted.model is None:
        return {
            o.name: replicate(fitted, o, draws, seed, "prior_predictive").values for o in outcomes
        }, 0
    from bayescheck.graph.simulation import forward_prior, simulate_data

    rng = np.random.default_rng(seed)
    data, usable = simulate_data(fitted.model, forward_prior(fitted.model, draws, rng, {}), rng)
    if usable.sum() < 5:
        raise Unavailable(
            "Nearly all data simulated from the priors overflow.", "Narrow the priors."
        )
    return {name: values[usable] for name, values in data.items()}, float(1 - usable.mean())


def _finding(name: str, y: np.ndarray, replicates: np.ndarray, p: float, lost: float) -> Finding:
    low, high = np.quantile(replicates, [0.05, 0.95])
    spans = (
        f"90% of the values of {name} that the priors expect lie from {number(low)} to "
        f"{number(high)}; the data run from {number(y.min())} to {number(y.max())}."
    )
    narrow = "Narrow the priors until they give plausible data, on the scale of the predictors."
    if lost:
        message = f"The priors are so vague that {percent(lost)} of simulated data sets overflow."
        return Finding(CODE, "note", f"{message} Of the rest, {spans}", narrow, lost)
    if min(p, 1 - p) < 0.005 and (y.mean() < low or y.mean() > high):
        advice = "Check the priors' location and the units of the data."
        return Finding(CODE, "note", f"The priors hardly reach the data: {spans}", advice, p)
    if high - low > 1000 * max(np.ptp(y), np.abs(y).max()):
        return Finding(CODE, "note", f"The priors are very vague: {spans}", narrow, p)
    return Finding(CODE, "pass", spans, value=p)


def _chart(name: str, y: np.ndarray, replicates: np.ndarray) -> Chart:
    means, mean, label = replicates.mean(axis=1), y.mean(), f"mean of {name}"
    if np.quantile(np.abs(means), 0.99) > 100 * np.quantile(np.abs(means), 0.5) > 0:
        means, mean = (np.sign(v) * np.log10(1 + np.abs(v)) for v in (means, mean))
        label += ", as log10(1 + size)"
    marks = [histogram(means, "under the priors"), mark("vline", mean, label="data", tone="alarm")]
    caption = "Healthy: the priors cover the data's value, and not much that is impossible."
    return Chart(f"What the priors expect of {name}", caption, label, "share of data sets", marks)
