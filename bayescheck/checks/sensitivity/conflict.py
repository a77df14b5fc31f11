"""Grades power-scaling sensitivities: a prior-data conflict, a weak likelihood, or neither."""

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.checks.sensitivity.score_test import score_z
from bayescheck.checks.shared import residuals
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.findings import Finding
from bayescheck.common.grading import Consequence, of_fact
from bayescheck.common.remedies import Remedy
from bayescheck.common.text import listing, number
from bayescheck.numerics.discrepancy import MIN_VARIANCE, combine

CONFLICT, WEAK = "potential prior-data conflict", "potential strong prior / weak likelihood"
# A judgement: a sensitivity this many times the threshold is strong evidence by itself...
STRONG = 4
# ...so the test of the prior's tail is then run at this multiple of its level.
STRONG_LEVEL = 5
# The score test simulates, so only this many elements get it: those that the data moved most.
MAX_SCORE_TESTS = 3
# More names than this would bury the message.
MAX_NAMED = 8


def diagnose(table: pd.DataFrame, threshold: float) -> np.ndarray:
    """Each row's diagnosis, in the words of Kallioinen and others (2024)."""
    prior, likelihood = table["prior"] >= threshold, table["likelihood"] >= threshold
    cases = [table.isna().any(axis=1), prior & likelihood, prior]
    return np.select(cases, ["undefined", CONFLICT, WEAK], "✓")


def unreliable(pareto_k: dict[str, float]) -> Finding:
    """The finding when the importance weights of the prior or the likelihood are too uneven."""
    component = max(pareto_k, key=pareto_k.__getitem__)
    k = pareto_k[component]
    message = (
        f"The sensitivities are unreliable: a few draws carry the weights for the {component} "
        f"(Pareto k = {number(k)})."
    )
    advice = "Check convergence, or refit at other powers with bc.temper."
    return Finding(
        "sensitivity.unreliable",
        of_fact(Consequence.DOUBTFUL),
        message,
        advice,
        k,
        remedy=Remedy("refit"),
    )


def sensitivity_findings(
    fitted: FittedModel, table: pd.DataFrame, scaled: list[str]
) -> list[Finding]:
    """A finding for each diagnosis in the table, or a pass."""
    table = table.sort_values("prior", ascending=False)
    conflict, weak, undefined = (
        table[table["diagnosis"] == d] for d in (CONFLICT, WEAK, "undefined")
    )
    findings = []
    if len(conflict) or len(weak):
        # A prior can be so tight that even data far from it leave the posterior where it was.
        found = _conflict(fitted, conflict if len(conflict) else weak, scaled)
        if len(conflict) or found.status != of_fact(Consequence.HARMLESS):
            findings.append(found)
    if len(weak):
        findings.append(_weak_likelihood(weak))
    if len(undefined):
        message = (
            f"There is no sensitivity for {listing(undefined.index)}: some draws are not finite."
        )
        findings.append(
            Finding(
                "sensitivity.prior",
                "skipped",
                message,
                "Check those draws.",
                variable=undefined.index[0],
            )
        )
    if not findings:
        largest = table["prior"].max() if len(table) else 0.0
        message = (
            f"The posterior barely depends on the priors: sensitivity {number(largest)} at most. "
            f"{_scaled_words(fitted, scaled)}"
        )
        findings.append(Finding("sensitivity.prior", "pass", message, value=largest))
    return findings


def _weak_likelihood(rows: pd.DataFrame) -> Finding:
    size = rows["prior"].iloc[0]
    message = (
        f"The prior, more than the data, decides {listing(rows.index)} (sensitivity up to "
        f"{number(size)})."
    )
    advice = "Justify that prior when you report these, or get data that inform them."
    return Finding(
        "sensitivity.weak",
        "note",
        message,
        advice,
        size,
        variable=rows.index[0],
        size=size,
        remedy=Remedy("justify_prior"),
    )


def _conflict(fitted: FittedModel, rows: pd.DataFrame, scaled: list[str]) -> Finding:
    """Any informative prior passes the threshold at times, so an alarm needs more than that."""
    size, p_values = rows["prior"].iloc[0], _tail_p_values(fitted, scaled)
    is_strong = size >= STRONG * fitted.thresholds.sensitivity
    alpha = fitted.thresholds.budget("sensitivity") * (STRONG_LEVEL if is_strong else 1)
    in_tail = [name for name, p_value in p_values.items() if p_value < alpha]
    is_untested = len(p_values) < len(scaled) and rows["diagnosis"].iloc[0] == CONFLICT
    is_real = bool(in_tail) or (is_strong and is_untested)
    status = of_fact(Consequence.DOUBTFUL if is_real else Consequence.HARMLESS)
    prior = min(in_tail, key=p_values.__getitem__, default="")
    remedy = Remedy("widen_prior" if is_real else "justify_prior", prior)
    message, advice = _conflict_words(rows, in_tail, remedy)
    message += f" {_scaled_words(fitted, scaled)}"
    return Finding(
        "sensitivity.conflict",
        status,
        message,
        advice,
        size,
        variable=rows.index[0],
        size=size,
        remedy=remedy,
    )


def _tail_p_values(fitted: FittedModel, scaled: list[str]) -> dict[str, float]:
    """How far the data lie from what each prior predicts, with Bonferroni's correction.

    On the scale where a prior is standard normal, a posterior with mean m and variance v implies
    an estimate m / sqrt(1 - v) prior predictive standard deviations out. Where v is too near 1 for
    draws to measure that, the score test does. A prior without a distribution function is left out.
    """
    found = {name: residuals.prior_scores(fitted, name) for name in scaled}
    columns = {
        (name, element): column
        for name, z in found.items()
        if z is not None
        for element, column in enumerate(z.T)
    }
    distances = {key: abs(combine(column)[0]) for key, column in columns.items()}
    dominated = [key for key, column in columns.items() if column.var() > 1 - MIN_VARIANCE]
    for key in sorted(dominated, key=distances.__getitem__)[-MAX_SCORE_TESTS:]:
        distances[key] = max(distances[key], abs(score_z(fitted, *key)))
    p_values: dict[str, float] = {}
    for (name, _), distance in distances.items():
        p_value = len(distances) * 2 * special.ndtr(-distance)
        p_values[name] = min(p_value, p_values.get(name, np.inf))
    return p_values


def _conflict_words(rows: pd.DataFrame, in_tail: list[str], remedy: Remedy) -> tuple[str, str]:
    names, (prior, likelihood) = listing(rows.index), rows[["prior", "likelihood"]].iloc[0]
    sizes = f"sensitivity {number(prior)} to the prior, {number(likelihood)} to the data"
    if remedy.kind == "justify_prior":
        return (
            f"Both the prior and the data shape {names} ({sizes}): at most a mild conflict.",
            "Report the prior with these estimates, and try another plausible one.",
        )
    message = f"Prior-data conflict: they pull {names} different ways ({sizes})."
    if in_tail:
        message += f" The data put {listing(in_tail)} far in its prior's tail."
    return message, "Check the prior's location and units. Widen it, or give it heavier tails."


def _scaled_words(fitted: FittedModel, scaled: list[str]) -> str:
    words = (
        f"Scaled: {listing(scaled, MAX_NAMED)}" if scaled else "The model has no top-level prior"
    )
    return words + (
        "." if fitted.model else " (chosen without the model, from the stored densities)."
    )
