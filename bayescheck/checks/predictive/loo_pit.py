"""Where each observation falls in its leave-one-out predictive distribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.replicates import replicate
from bayescheck.common.charts import Chart, mark
from bayescheck.common.errors import Unavailable
from bayescheck.common.findings import Finding, graded
from bayescheck.common.grading import Status
from bayescheck.common.parallel import spans
from bayescheck.common.result import Result
from bayescheck.common.text import p_is, percent
from bayescheck.fit.inference_data import FitLike
from bayescheck.fit.outcomes import Outcome
from bayescheck.graph.draws import Draws, evenly_spaced, take
from bayescheck.numerics.psis import k_limit
from bayescheck.numerics.uniformity import departures, dependent_p, ecdf_difference

CODE = "predictive.loo_pit"
MAX_TESTED = 1000


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LooPit(Result):
    """`pit` is uniform under a correct model. `p_value` tests that."""

    title = "LOO-PIT"

    pit: np.ndarray
    p_value: float


def loo_pit(
    fit: FitLike | FittedModel,
    model: Any = None,
    *,
    var_name: str | None = None,
    draws: int = 4000,
    alpha: float | None = None,
    seed: int = SEED,
) -> LooPit:
    """Leave-one-out probability integral transforms, randomised for ties, and their uniformity."""
    fitted = FittedModel.of(fit, model)
    outcome = fitted.scored(fitted.with_data(var_name).name)[0]
    joint = fitted.model and not fitted.model.likelihood(outcome.name).factorises
    if outcome.data is None or outcome.data.shape != outcome.points.shape or joint:
        raise Unavailable(f"LOO-PIT needs independent scalar observations, unlike {outcome.name}.")
    rng = np.random.default_rng([seed, 2])
    below, tied, total, squares = _sums(fitted, outcome, draws, seed)
    # The observation's rank among its weighted replicates, spread to be continuous.
    ess = total**2 / squares
    pit = (below / total * ess + rng.random(outcome.n) * (tied / total * ess + 1)) / (ess + 1)
    p_value = dependent_p(rng.permutation(pit)[:MAX_TESTED])
    shares = [np.mean(np.abs(pit - 0.5) < level / 2) for level in (0.5, 0.8, 0.95)]
    return LooPit(
        pit=pit,
        p_value=p_value,
        table=pd.DataFrame({"coverage": shares}, pd.Index(["50%", "80%", "95%"], name="interval")),
        findings=[_finding(fitted, outcome, pit, p_value, alpha or fitted.thresholds.false_alarm)],
        charts=[ecdf_chart(f"LOO-PIT: {outcome.name}", "PIT", pit)],
    )


def _sums(fitted: FittedModel, outcome: Outcome, draws: int, seed: int) -> np.ndarray:
    assert outcome.data is not None
    cap, y = fitted.summary(outcome).log_cap, outcome.data.to_numpy().ravel()[outcome.positions]

    def sums(
        log_likelihood: np.ndarray, replicates: np.ndarray, at: slice = slice(None)
    ) -> np.ndarray:
        weights = np.exp(np.clip(-cap[at] - log_likelihood, -300, 0))
        parts = (replicates < y[at], replicates == y[at], weights)
        below, tied, squares = (np.einsum("ij,ij->j", weights, part) for part in parts)
        return np.stack([below, tied, weights.sum(axis=0), squares])

    if fitted.model is None:
        stored = replicate(fitted, outcome, draws, seed)
        if stored.rows is None:
            raise Unavailable(
                "The stored replicates cannot be paired with posterior draws.",
                "Pass the model, or replicate the data at every draw.",
            )
        found, replicates = np.zeros((4, outcome.n)), stored.values.reshape(len(stored.rows), -1)
        for span, points, values in fitted.tiles(outcome):
            first, last = np.searchsorted(stored.rows, [span.start, span.stop])
            for part in spans(last - first, 2**16 // values.shape[1]):
                rows = slice(first + part.start, first + part.stop)
                own = replicates[rows].take(outcome.positions[points], axis=1)
                found[:, points] += sums(values[stored.rows[rows] - span.start], own, points)
        return found
    graph, distribution = (
        fitted.model.likelihood(outcome.name).pointwise,
        fitted.model.distribution(outcome.name),
    )

    def work(sample: Draws, rng: np.random.Generator) -> np.ndarray:
        terms, made = graph(sample)[0], distribution.replicate(sample, rng)
        return sums(terms.reshape(len(terms), -1), made.reshape(len(made), -1))

    sample = take(fitted.draws, evenly_spaced(fitted.fit.n_draws, draws))
    return sum(fitted.model.expressions.blocks(work, sample, seed), np.zeros((4, outcome.n)))


def _finding(
    fitted: FittedModel, outcome: Outcome, pit: np.ndarray, p: float, alpha: float
) -> Finding:
    shaky = np.mean(fitted.summary(outcome).k > k_limit(fitted.fit.n_draws))
    held = f"90% leave-one-out intervals hold {percent(np.mean(np.abs(pit - 0.5) < 0.45))}"
    held += f" of {outcome.name} (test of uniformity: {p_is(p)})."
    if shaky > 0.15 or np.isnan(p):
        message = (
            f"LOO-PIT is unreliable for {outcome.name}: Pareto k is high at {percent(shaky)} of it."
        )
        return Finding(CODE, "skipped", message, "Rely on the other predictive checks.")
    if p >= alpha:
        return Finding(CODE, "pass", held, value=p)
    high, wide = departures(pit)
    fault = "too narrow" if wide > 0 else "too wide"
    fault = fault if abs(wide) > abs(high) else "too low" if high > 0 else "too high"
    fault = fault if max(abs(wide), abs(high)) > 2 else "of the wrong shape"
    status: Status = (
        "warn" if np.abs(ecdf_difference(pit)[1]).max() > fitted.thresholds.misfit_warn else "note"
    )
    advice = "Change the likelihood; the other predictive findings say how."
    return graded(CODE, status, f"Predictions are {fault}: {held}", advice, p)


def ecdf_chart(title: str, xlabel: str, values: np.ndarray) -> Chart:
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
