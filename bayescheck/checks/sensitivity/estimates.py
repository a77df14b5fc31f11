"""The estimates, and what is odd about the posterior itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from bayescheck.checks.shared import residuals
from bayescheck.checks.shared.covariates import predictors
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.quantities import estimates_chart, interval_table
from bayescheck.checks.shared.units import Units
from bayescheck.common.errors import Unavailable
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import listing, number, plural
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.draws import evenly_spaced, take
from bayescheck.numerics.discrepancy import midranks, unit
from bayescheck.numerics.psis import fit_pareto, tail_length

HEAVY_K = 0.7
MAX_JUDGED = 200
MAX_LISTED = 5000
INFLATED = 100
LARGE_PULL = 1.0


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Estimates(Result):
    """Where the tails are too heavy for a mean, `mean` and `sd` are NaN and the quantiles stand."""

    title = "Estimates"


def estimates(
    fit: FitLike | FittedModel, model: Any = None, *, var_names: Names = None
) -> Estimates:
    """Summaries, with findings on separation, heavy tails, identifiability and influence."""
    fitted = FittedModel.of(fit, model)
    leading = fitted.leading(var_names)
    hidden = fitted.model.roles.named("offset") if fitted.model else []
    rest = (
        [n for n in fitted.fit.posterior if n not in leading + hidden] if var_names is None else []
    )
    labels, draws = fitted.varying(leading + rest, MAX_LISTED)
    if not labels or fitted.fit.n_draws < 100:
        raise Unavailable("There are too few usable draws to summarise.", "Sample at least 1,000.")
    table = interval_table(dict(zip(labels, draws, strict=True)))
    heavy = [label for label, k in zip(labels, tail_k(draws), strict=True) if k > HEAVY_K]
    table.loc[heavy, ["mean", "sd"]] = np.nan
    top = fitted.varying(leading, MAX_JUDGED)
    findings = [*_separation(fitted, bool(heavy)), *_heavy(table.loc[heavy]), *_uninformed(fitted)]
    if top[0]:
        findings += [*_entangled(*top), *_influential(fitted, top[0][:30], top[1][:30])]
    shown = table.iloc[: min(20, max(len(top[0]), 8))]
    return Estimates(table=table, findings=findings, charts=[estimates_chart("Estimates", shown)])


def tail_k(draws: np.ndarray) -> np.ndarray:
    kept = tail_length(draws.shape[1])
    distances = np.abs(draws - np.median(draws, axis=1, keepdims=True))
    tails = np.sort(np.partition(distances, -kept - 1, axis=1)[:, -kept - 1 :], axis=1)
    with np.errstate(all="ignore"):
        k = fit_pareto(tails[:, 1:] - tails[:, :1])[0]
    # A tail that is short beside the bulk cannot move the mean, whatever its shape.
    return np.where(tails[:, -1] > 3 * tails[:, 0], k, 0)


def _heavy(rows: pd.DataFrame) -> list[Finding]:
    if rows.empty:
        return []
    first = rows.iloc[0]
    message = (
        f"Heavy tails: {listing(rows.index)} may have no mean or standard deviation. The median "
        f"of {first.name} is {number(first['median'])}, with 5% and 95% quantiles "
        f"{number(first['5%'])} and {number(first['95%'])}."
    )
    return [
        Finding(
            "sensitivity.heavy_tails", "note", message, "Report quantiles, not means.", len(rows)
        )
    ]


def _separation(fitted: FittedModel, heavy: bool) -> list[Finding]:
    model, findings = fitted.model, []
    for name in model.variables.observed if model else ():
        assert model is not None
        distribution = model.distribution(name)
        if not distribution.is_binomial or name not in fitted.outcomes:
            continue
        used = [
            c
            for c in predictors(fitted, fitted.outcomes[name])
            if c.used and not (c.is_grouping and model.roles.effects)
        ]
        y, most = (
            model.variables.observed[name].ravel(),
            distribution.trials(take(fitted.draws, slice(1))).ravel(),
        )
        used = [c for c in used if not np.array_equal(c.values, most)]
        x = np.column_stack([np.ones(len(y)), *(unit(c.values) * np.sqrt(len(y)) for c in used)])
        direction = _separating(np.vstack([x[y > 0], -x[y < most]]))
        if direction is not None:
            culprits = [
                c.name for c, weight in zip(used, direction[1:], strict=True) if abs(weight) > 1e-6
            ]
            message = (
                f"Separation: {listing(culprits) or 'the intercept'} predicts {name} perfectly "
                "for some or all rows, so only the prior bounds the size of the effect."
            )
            advice = (
                "Report quantiles and the prior. The sign of the effect is known; its size is not."
            )
            findings.append(
                Finding("sensitivity.separation", "warn" if heavy else "note", message, advice)
            )
    return findings


def _separating(rows: np.ndarray) -> np.ndarray | None:
    """A direction that no row opposes, by linear programming (Konis, 2007)."""
    some = rows[evenly_spaced(len(rows), 100 * rows.shape[1])]
    # A subset that is not separated settles it, if it spans every direction.
    if (
        len(some) < len(rows)
        and np.linalg.matrix_rank(some) == rows.shape[1]
        and _separating(some) is None
    ):
        return None
    distinct = np.unique(rows, axis=0)
    found = optimize.linprog(
        -distinct.sum(axis=0), -distinct, np.zeros(len(distinct)), bounds=(-1, 1)
    )
    return found.x if found.success and -found.fun > 1e-4 else None


def _uninformed(fitted: FittedModel) -> list[Finding]:
    """Parameters whose posterior is as wide as their prior, and in the same place."""
    model, labels = fitted.model, []
    for name in model.roles.named("prior") if model else ():
        if (z := residuals.prior_scores(fitted, name)) is not None and name in fitted.fit.posterior:
            idle = (z.std(axis=0) > 0.9) & (np.abs(z.mean(axis=0)) < 0.25)
            labels += [
                label for label, flag in zip(fitted.fit.labels(name), idle, strict=True) if flag
            ]
    message = f"The data did not inform {listing(labels)}: the posterior is still the prior."
    advice = "Do not report these as estimates. Check that they enter the likelihood."
    return (
        [Finding("sensitivity.uninformed", "note", message, advice, len(labels))] if labels else []
    )


def _entangled(labels: list[str], draws: np.ndarray) -> list[Finding]:
    draws = draws[:, evenly_spaced(draws.shape[1], 2000)]
    if not 1 < len(labels) < draws.shape[1] / 5:
        return []
    tangled: dict[str, float] = {}
    for values in (draws, midranks(draws)):  # Ranks reveal a curved ridge, such as a product.
        sizes, directions = np.linalg.eigh(unit(values) @ unit(values).T)
        # An exact dependence is a constraint, as in a simplex.
        for size, direction in zip(sizes, directions.T, strict=True):
            if 1e-10 < size < 1 / INFLATED:
                tangled |= {labels[i]: size for i in np.flatnonzero(np.abs(direction) > 0.2)}
        if sizes[0] <= 1e-10:
            break
    if not tangled:
        return []
    factor = min(tangled.values()) ** -0.5
    message = (
        f"Nearly not identifiable: the data fix a combination of {listing(tangled)} about "
        f"{factor:,.0f} times better than they fix each one."
    )
    advice = "Centre the predictors, drop a redundant term, or report the combination."
    return [Finding("sensitivity.identifiability", "note", message, advice, factor)]


def _influential(fitted: FittedModel, labels: list[str], draws: np.ndarray) -> list[Finding]:
    try:
        units = Units(fitted)
        units.check_independent()
    except Unavailable:
        return []
    pull = units.influences(draws, max(200, 4 * 10**6 // units.n))
    findings = []
    row, worst = np.unravel_index(np.abs(pull).argmax(), pull.shape)
    if abs(pull[row, worst]) > LARGE_PULL and units.n > 2 * len(labels):
        message = (
            f"{units.label(int(worst))} alone pulls {labels[row]} "
            f"{'up' if pull[row, worst] > 0 else 'down'} by about {abs(pull[row, worst]):.1f} "
            "posterior standard deviations."
        )
        findings.append(
            Finding("loo.influence", "note", message, "Check that observation.", pull[row, worst])
        )
    for label, own, moves in zip(labels, draws, pull, strict=True):
        z = own.mean() / own.std()
        if abs(z) < 2.5 or (own > 0).all():  # A scale is above zero by construction.
            continue
        order = np.argsort(-np.sign(z) * moves)[: max(1, min(10, units.n // 50))]
        enough = np.flatnonzero(np.cumsum(np.sign(z) * moves[order]) > abs(z) - 1.64)
        if len(enough) and len(findings) < 3:
            names = listing(units.label(int(unit_)) for unit_ in order[: enough[0] + 1])
            message = (
                f"That {label} is {'above' if z > 0 else 'below'} zero rests on "
                f"{plural(int(enough[0]) + 1, 'observation')}: without {names}, its 90% interval "
                "would probably reach zero."
            )
            findings.append(
                Finding("loo.influence", "note", message, "Check them, and refit without them.")
            )
    return findings
