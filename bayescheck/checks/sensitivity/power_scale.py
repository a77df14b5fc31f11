"""How much would the posterior move if the prior, or the likelihood, were slightly stronger?"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.checks.shared import residuals
from bayescheck.checks.shared.fitted import GIVE_MODEL, FittedModel
from bayescheck.checks.shared.quantities import Quantities, evaluated
from bayescheck.common.charts import Chart, mark, scatter
from bayescheck.common.errors import InputError, Unavailable
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.tables import Table
from bayescheck.common.text import listing, number
from bayescheck.fit.inference_data import FitLike, Names, chosen
from bayescheck.graph.draws import summed
from bayescheck.numerics.discrepancy import combine
from bayescheck.numerics.psis import k_limit
from bayescheck.numerics.sensitivity import scaling_weights, sensitivity

CONFLICT, WEAK = "potential prior-data conflict", "potential strong prior / weak likelihood"
MIN_DRAWS = 100
STRONG = 4
"""A sensitivity this many times the threshold needs less support from the prior's tail."""
OFFSET_NAME = re.compile(r"(^|_)(z|offset|raw|tilde|rotated)_?$|^z_|_unobserved$")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PowerScale(Result):
    """`table` has each quantity's sensitivities, their Monte Carlo errors and a diagnosis."""

    title = "Sensitivity to the prior and the likelihood"

    scaled: list[str]
    """The priors that were scaled."""
    pareto_k: dict[str, float]
    reliable: bool
    by_prior: pd.DataFrame
    """With `each=True`, the sensitivity to each prior alone."""

    def shown_table(self) -> Table:
        return Table.of(self.table.sort_values("prior", ascending=False))


def power_scale(
    fit: FitLike | FittedModel,
    model: Any = None,
    *,
    var_names: Names = None,
    priors: Names = None,
    quantities: Quantities | None = None,
    each: bool = False,
) -> PowerScale:
    """Sensitivity to raising the top-level priors, or the likelihood, to a power near 1.

    `priors` chooses which to scale; `each=True` also scales them one at a time. `quantities` maps
    names to functions of one draw, such as `lambda p: p["a"] - p["b"]`.
    """
    fitted = FittedModel.of(fit, model)
    fitted.check_plain()
    if fitted.fit.n_draws < MIN_DRAWS:
        raise Unavailable(
            f"{fitted.fit.n_draws} draws are too few for power-scaling.", "Sample more."
        )
    terms = log_priors(fitted, priors)
    densities = {"prior": sum(terms.values(), np.zeros(fitted.fit.n_draws))}
    densities["likelihood"] = fitted.log_likelihood
    components = [*densities.items(), *(terms.items() if each else ())]
    weights, ks = zip(*(scaling_weights(_finite(name, v)) for name, v in components), strict=True)
    labels, owners, value, error = _measure(fitted, var_names, quantities or {}, np.stack(weights))
    index = pd.Index(labels, name="parameter")
    table = pd.DataFrame({"prior": value[0], "likelihood": value[1]}, index)
    reliable = max(ks[:2]) <= k_limit(fitted.fit.n_draws)
    table["diagnosis"] = (
        _diagnose(table, fitted.thresholds.sensitivity) if reliable else "unreliable"
    )
    table = table.assign(prior_mcse=error[0], likelihood_mcse=error[1])
    pareto_k = {"prior": ks[0], "likelihood": ks[1]}
    # An offset means nothing by itself, and the centred form of the model has none.
    judged = table[
        ~np.isin(owners, fitted.model.roles.named("offset", "imputed") if fitted.model else [])
    ]
    return PowerScale(
        table=table,
        scaled=list(terms),
        pareto_k=pareto_k,
        reliable=reliable,
        by_prior=pd.DataFrame(value[2:].T, index, list(terms) if each else []),
        findings=_findings(fitted, judged, list(terms)) if reliable else [_unreliable(pareto_k)],
        charts=[_chart(judged, fitted.thresholds.sensitivity)],
    )


def log_priors(fitted: FittedModel, priors: Names = None) -> dict[str, np.ndarray]:
    """Each scaled prior's log density at each draw."""
    model = fitted.model
    if model is not None:
        known = [name for name in model.roles.terms if name not in model.roles.likelihood]
        names = (
            model.roles.named("prior") if priors is None else chosen(priors, known, "the priors")
        )
        return {name: model.expressions.log_density([name], fitted.draws) for name in names}
    stored = {name: fitted.fit.read(a) for name, a in fitted.fit.sampled("log_prior").items()}
    if not stored:
        remedy = f"{GIVE_MODEL}; or store one with pm.stats.compute_log_prior(fit)."
        raise Unavailable("The fit has no log-prior.", remedy)
    names = chosen(priors, list(stored), "the log-prior")
    if priors is None:
        names = [name for name in names if _looks_top_level(fitted, name, stored[name])] or names
    return {name: summed(stored[name].astype(float)) for name in names}


def _looks_top_level(fitted: FittedModel, name: str, density: np.ndarray) -> bool:
    """Without the model: a top-level prior is a function of its own variable and nothing else."""
    if name not in fitted.fit.posterior or density[0].size < 2:
        return True
    values = fitted.fit.values(name)
    if values.shape != density.shape:
        return True
    curve = density.reshape(len(density), -1)[np.argsort(values.reshape(len(values), -1)[:, 0]), 0]
    smooth = np.abs(np.diff(curve)).mean() <= 0.15 * np.abs(curve - curve.mean()).mean()
    return bool(smooth) and not OFFSET_NAME.search(name)


def _finite(name: str, density: np.ndarray) -> np.ndarray:
    if bad := np.count_nonzero(~np.isfinite(density)):
        raise InputError(
            f"The log density of the {name} is NaN or infinite in {bad:,} draws. "
            "Check the draws, and that they lie in its support."
        )
    return density


def _measure(
    fitted: FittedModel, var_names: Names, quantities: Quantities, weights: np.ndarray
) -> tuple[list[str], list[str], np.ndarray, np.ndarray]:
    fit = fitted.fit
    sets = [(name, fit.labels(name), fit.matrix(name)) for name in fit.choose(var_names)]
    if quantities:
        derived = evaluated(quantities, {name: fit.values(name) for name in fit.posterior})
        sets.append(("", list(derived), np.array(list(derived.values()))))
    results = [sensitivity(draws, weights, fit.r_eff) for _, _, draws in sets]
    value, error = (np.hstack(parts) for parts in zip(*results, strict=True))
    labels = [label for _, own, _ in sets for label in own]
    return labels, [name for name, own, _ in sets for _ in own], value, error


def _diagnose(table: pd.DataFrame, threshold: float) -> np.ndarray:
    prior, likelihood = table["prior"] >= threshold, table["likelihood"] >= threshold
    cases = [table.isna().any(axis=1), prior & likelihood, prior]
    return np.select(cases, ["undefined", CONFLICT, WEAK], "✓")


def _unreliable(pareto_k: dict[str, float]) -> Finding:
    worst = max(pareto_k, key=pareto_k.__getitem__)
    message = (
        f"The sensitivities are unreliable: a few draws carry the weights for the {worst} "
        f"(Pareto k = {number(pareto_k[worst])})."
    )
    advice = "Check convergence, or refit at other powers with bc.temper."
    return Finding("sensitivity.unreliable", "warn", message, advice, pareto_k[worst])


def _findings(fitted: FittedModel, table: pd.DataFrame, scaled: list[str]) -> list[Finding]:
    table = table.sort_values("prior", ascending=False)
    conflict, weak, undefined = (
        table[table["diagnosis"] == d] for d in (CONFLICT, WEAK, "undefined")
    )
    which = f"Scaled: {listing(scaled, 8)}" if scaled else "The model has no top-level prior"
    which += "." if fitted.model else " (chosen without the model, from the stored densities)."
    findings = []
    if len(conflict):
        findings.append(_conflict(fitted, conflict, scaled, which))
    if len(weak):
        message = (
            f"The prior, more than the data, decides {listing(weak.index)} (sensitivity up to "
            f"{number(weak['prior'].max())})."
        )
        advice = "Justify that prior when you report these, or get data that inform them."
        findings.append(Finding("sensitivity.weak", "note", message, advice, weak["prior"].max()))
    if len(undefined):
        message = (
            f"There is no sensitivity for {listing(undefined.index)}: some draws are not finite."
        )
        findings.append(Finding("sensitivity.prior", "skipped", message, "Check those draws."))
    if not findings:
        most = table["prior"].max() if len(table) else 0.0
        message = f"The posterior barely depends on the priors: sensitivity {number(most)} at most."
        findings.append(Finding("sensitivity.prior", "pass", f"{message} {which}", value=most))
    return findings


def _conflict(fitted: FittedModel, rows: pd.DataFrame, scaled: list[str], which: str) -> Finding:
    """Any informative prior passes the threshold at times, so an alarm needs more than that."""
    worst, probabilities = rows.iloc[0], _tail_chances(fitted, scaled)
    strong = worst["prior"] >= STRONG * fitted.thresholds.sensitivity
    limit = fitted.thresholds.budget("sensitivity") * (5 if strong else 1)
    far = [name for name, probability in probabilities.items() if probability < limit]
    sizes = (
        f"sensitivity {number(worst['prior'])} to the prior, {number(worst['likelihood'])} to the "
        "data"
    )
    if far or (strong and len(probabilities) < len(scaled)):
        message = f"Prior-data conflict: they pull {listing(rows.index)} different ways ({sizes})."
        message += f" The posterior of {listing(far)} lies far in its prior's tail." if far else ""
        advice = "Check the prior's location and units. Widen it, or give it heavier tails."
        return Finding("sensitivity.conflict", "warn", f"{message} {which}", advice, worst["prior"])
    message = (
        f"Both the prior and the data shape {listing(rows.index)} ({sizes}): at most a mild "
        "conflict."
    )
    advice = "Report the prior with these estimates, and try another plausible one."
    return Finding("sensitivity.conflict", "note", f"{message} {which}", advice, worst["prior"])


def _tail_chances(fitted: FittedModel, scaled: list[str]) -> dict[str, float]:
    """For each prior with a distribution function, the chance of a posterior so far in its tail."""
    found = {name: residuals.prior_scores(fitted, name) for name in scaled}
    scores = {n: [abs(combine(own)[0]) for own in z.T] for n, z in found.items() if z is not None}
    among = sum(map(len, scores.values()))
    return {name: among * 2 * special.ndtr(-max(z)) for name, z in scores.items()}


def _chart(table: pd.DataFrame, threshold: float) -> Chart:
    prior, likelihood = table["prior"].to_numpy(), table["likelihood"].to_numpy()
    marks = [
        *scatter(likelihood, prior, prior >= threshold, "depends on the prior"),
        mark("hline", y=threshold, tone="guide"),
        mark("vline", threshold, tone="guide"),
    ]
    caption = (
        "Healthy: below the horizontal line. Upper right is a conflict between prior and "
        "data; upper left, a prior that the data do not overcome."
    )
    return Chart(
        "Sensitivity of each quantity", caption, "to the likelihood", "to the prior", marks
    )
