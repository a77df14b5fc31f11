"""Have the chains explored the posterior?"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.charts import Chart, mark, scatter
from bayescheck.common.findings import Finding, graded
from bayescheck.common.grading import Status
from bayescheck.common.result import Result
from bayescheck.common.tables import Table
from bayescheck.common.text import listing, number, percent, plural
from bayescheck.fit.inference_data import Fit, FitLike, Names
from bayescheck.graph.draws import evenly_spaced
from bayescheck.numerics import mixing
from bayescheck.numerics.discrepancy import midranks

SHORTEST_CHAIN = 50
USUAL_DEPTH = 10
COLUMNS = ["r_hat", "ess_bulk", "ess_tail"]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Convergence(Result):
    """`table` has R-hat and both effective sample sizes for every parameter that varies."""

    title = "Convergence"

    def shown_table(self) -> Table:
        return Table.of(self.table.sort_values("r_hat", ascending=False, na_position="first"))


def convergence(fit: FitLike | FittedModel, var_names: Names = None) -> Convergence:
    """Rank-normalised R-hat, bulk and tail ESS, divergences, tree depth and energy."""
    fitted = FittedModel.of(fit)
    table, constants = _diagnose(fitted.fit, fitted.fit.choose(var_names))
    findings = _soundness(fitted.fit, table, constants)
    sound = table.dropna()
    charts = []
    if len(sound):
        findings += [_rhat(fitted, sound), _ess(fitted, sound)]
        charts += [_trace(fitted.fit, sound), _overview(fitted, sound)]
    for part in (_divergences, _depth, _energy):
        more, drawn = part(fitted, sound)
        findings, charts = (
            (more + findings if part is _divergences else findings + more),
            drawn + charts,
        )
    if findings[0].code == "convergence.divergences" and findings[0].is_alarm:
        findings = [replace(f, cause="the posterior's shape") for f in findings]
    return Convergence(findings=findings, table=table[COLUMNS], charts=charts)


def unconverged(cases: dict[str, FittedModel]) -> list[Finding]:
    """A warning for each of these fits that fails, for checks that stand on several."""
    findings = []
    for name, fitted in cases.items():
        small = [
            key
            for key, array in fitted.fit.posterior.items()
            if array.size <= 200 * fitted.fit.n_draws
        ]
        failed = (
            [f for f in convergence(fitted, small).findings if f.status == "fail"] if small else []
        )
        findings += [
            Finding(f.code, "warn", f"{name} has not converged. {f.message}", f.advice)
            for f in failed[:1]
        ]
    return findings


def _diagnose(fit: Fit, names: list[str]) -> tuple[pd.DataFrame, list[str]]:
    labels: list[str] = []
    columns, owners, constants = [np.empty((4, 0))], [], []
    for name in names:
        draws, own = fit.matrix(name), np.array(fit.labels(name), dtype=object)
        low, high = (extreme(axis=1).astype(float) for extreme in (draws.min, draws.max))
        finite = np.isfinite(low) & np.isfinite(high)
        noise = 16 * np.finfo(draws.dtype).eps if draws.dtype.kind == "f" else 0
        with np.errstate(invalid="ignore"):
            constant = finite & (high - low <= noise * np.abs(high))
        values = np.full((4, len(draws)), np.nan)
        values[3] = np.arange(len(draws))
        usable = finite & ~constant
        if usable.any() and fit.n_each >= mixing.MIN_DRAWS:
            kept = draws if usable.all() else draws[usable]
            values[:3, usable] = mixing.diagnose(kept.reshape(-1, fit.n_chains, fit.n_each))
        constants += list(own[constant])
        labels += list(own[~constant])
        owners += [name] * int(np.sum(~constant))
        columns.append(values[:, ~constant])
    table = pd.DataFrame(
        np.hstack(columns).T, pd.Index(labels, name="parameter"), [*COLUMNS, "row"]
    )
    return table.assign(variable=owners), constants


def _soundness(fit: Fit, table: pd.DataFrame, constants: list[str]) -> list[Finding]:
    findings = []
    broken = table.index[table["r_hat"].isna()]
    if fit.n_each < SHORTEST_CHAIN:
        message = f"Chains of {plural(fit.n_each, 'draw')} are too short to show convergence."
        findings.append(
            Finding("convergence.length", "fail", message, "Sample 1,000 draws a chain.")
        )
    if len(broken) and fit.n_each >= mixing.MIN_DRAWS:
        message = f"Some draws of {listing(broken)} are NaN or infinite."
        advice = "Look for overflow or a division by zero in the model, or for a damaged file."
        findings.append(Finding("convergence.nonfinite", "fail", message, advice, len(broken)))
    if table.empty:
        message = "No parameter ever moves: the sampler is stuck, or the fit has no draws."
        findings.append(Finding("convergence.stuck", "fail", message, "Check the starting values."))
    elif constants:
        message = f"Left out as constant: {listing(constants)}."
        findings.append(Finding("convergence.constant", "note", message, value=len(constants)))
    if fit.n_chains == 1:
        message = "There is one chain, split in two for R-hat. That cannot reveal a second mode."
        findings.append(Finding("convergence.chains", "note", message, "Run four chains."))
    return findings


def _rhat(fitted: FittedModel, table: pd.DataFrame) -> Finding:
    """The largest of many R-hats passes 1.01 by chance alone, so the limit allows for that."""
    thresholds, rhat = fitted.thresholds, table["r_hat"].to_numpy()
    probability = thresholds.budget("convergence") / (2 * len(table))
    ess = np.clip(table["ess_bulk"].to_numpy(), min(400, fitted.fit.n_draws), fitted.fit.n_draws)
    limit = np.maximum(
        thresholds.rhat, mixing.rhat_by_chance(ess, fitted.fit.n_chains, probability)
    )
    high = table.iloc[np.flatnonzero(rhat > limit)].sort_values("r_hat", ascending=False)
    if high.empty:
        message = f"The chains agree: the largest R-hat of {len(table):,} is {rhat.max():.3f}."
        return Finding("convergence.rhat", "pass", message, value=rhat.max())
    worst = high["r_hat"].iloc[0]
    return Finding(
        "convergence.rhat",
        "fail" if worst > thresholds.rhat_fail else "warn",
        f"The chains disagree about {listing(high.index)}: R-hat reaches {worst:.3f}.",
        "Tune and sample for longer. If that does not help, look for several modes or for "
        "parameters that the data cannot tell apart.",
        worst,
    )


def _ess(fitted: FittedModel, table: pd.DataFrame) -> Finding:
    least = table[["ess_bulk", "ess_tail"]].min(axis=1)
    value, each = least.min(), fitted.thresholds.ess_per_chain
    status: Status = "pass" if value >= 4 * each else "note"
    if value < each * min(fitted.fit.n_chains, 4):
        status = "fail" if value < each else "warn"
    message = f"The smallest effective sample size is {value:,.0f}, for {least.idxmin()}."
    advice = f"Aim for {4 * each:.0f}: sample more draws, or reparameterise."
    return graded("convergence.ess", status, message, advice, value)


def _draws(fit: Fit, row: pd.Series) -> np.ndarray:
    return fit.matrix(row["variable"])[int(row["row"])].astype(float)


def _divergences(fitted: FittedModel, table: pd.DataFrame) -> tuple[list[Finding], list[Chart]]:
    code, stat = "convergence.divergences", fitted.fit.stat("diverging")
    if stat is None:
        why = "The fit records no divergences, so they were not checked."
        return [Finding(code, "skipped", why, "Keep the sample_stats group of a NUTS fit.")], []
    flagged = (stat.reshape(stat.shape[0] * stat.shape[1], -1) > 0).any(axis=1)
    if not flagged.any():
        return [Finding(code, "pass", "There are no divergences.", value=0)], []
    message = f"{plural(int(flagged.sum()), 'divergence')} ({percent(flagged.mean())} of the draws)"
    charts: list[Chart] = []
    where, in_funnel = "", False
    if len(table) and len(flagged) == fitted.fit.n_draws:
        where, in_funnel, charts = _located(fitted.fit, table, flagged)
    centred = fitted.model.roles.named("group") if fitted.model else ["the group effects"]
    advice = "Raise target_accept to 0.95 or more, and tighten very wide priors."
    if centred:
        advice = (
            f"{'Write' if fitted.model else 'In a hierarchical model, write'} {listing(centred)} "
            f"in the non-centred form: mean + scale * a standard normal. {advice}"
        )
    # A few in the neck of a funnel, or with slow mixing, are no accident.
    telling = in_funnel or table["ess_bulk"].min() < fitted.thresholds.ess_per_chain
    limit = fitted.thresholds.divergences / (4 if telling else 1)
    status: Status = "fail" if flagged.mean() >= limit else "warn"
    message += f"{where}: the sampler could not follow the posterior, and estimates may be biased."
    return [Finding(code, status, message, advice, int(flagged.sum()))], charts


def _located(fit: Fit, table: pd.DataFrame, flagged: np.ndarray) -> tuple[str, bool, list[Chart]]:
    """Find the parameter whose values set the divergent draws apart."""
    rows = [row for _, row in table.nsmallest(50, "ess_bulk").iterrows()]
    draws = np.array([_draws(fit, row) for row in rows])
    offsets = midranks(draws)[:, flagged].mean(axis=1) / fit.n_draws - 0.5
    first, second = np.argsort(-np.abs(offsets))[[0, min(1, len(rows) - 1)]]
    names = [str(rows[index].name) for index in (first, second)]
    chart = Chart(
        "Where the sampler diverged",
        "Healthy: no crosses. Crosses that gather in one region mark a funnel or a sharp edge.",
        names[0],
        names[1],
        scatter(draws[first], draws[second], flagged, "divergent"),
        log_x=bool(draws[first].min() > 0 and draws[first].max() > 20 * draws[first].min()),
    )
    clear = abs(offsets[first]) * np.sqrt(12 * flagged.sum()) > 3.5
    side = "low" if offsets[first] < 0 else "high"
    in_funnel = bool(clear and side == "low" and draws[first].min() > 0)
    return f", mostly where {names[0]} is {side}" if clear else "", in_funnel, [chart]


def _depth(fitted: FittedModel, table: pd.DataFrame) -> tuple[list[Finding], list[Chart]]:
    saturated, depth, steps = (fitted.fit.stat(kind) for kind in ("saturated", "depth", "steps"))
    if saturated is None and depth is None and steps is not None:
        depth = np.floor(np.log2(steps + 1))
    if saturated is None and depth is not None:  # Without a flag, the limit is the deepest seen.
        saturated = depth >= max(USUAL_DEPTH, np.nanmax(depth))
    if saturated is None:
        return [], []
    share = float(np.mean(saturated > 0))
    status: Status = "warn" if share >= fitted.thresholds.tree_depth else "pass"
    message = f"{percent(share)} of the draws hit the limit on tree depth."
    advice = "Centre and scale the predictors, or reparameterise; else raise max_treedepth."
    return [graded("convergence.tree_depth", status, message, advice, share)], []


def _energy(fitted: FittedModel, table: pd.DataFrame) -> tuple[list[Finding], list[Chart]]:
    energy = fitted.fit.stat("energy")
    if energy is None or energy.shape[1] < mixing.MIN_DRAWS:
        return [], []
    least = float(np.min(mixing.bfmi(energy.reshape(*energy.shape[:2], -1)[..., 0])))
    status: Status = "pass" if least >= fitted.thresholds.bfmi else "warn"
    message = (
        f"The lowest energy fraction (BFMI) of any chain is {number(least)}; below "
        f"{fitted.thresholds.bfmi:g} the tails are poorly explored."
    )
    advice = "Use the non-centred form for group effects, or priors with lighter tails."
    return [graded("convergence.energy", status, message, advice, least)], []


def _trace(fit: Fit, table: pd.DataFrame) -> Chart:
    worst = table.iloc[int(table["r_hat"].argmax())]
    shown = evenly_spaced(fit.n_each, 400)
    chains = _draws(fit, worst).reshape(fit.n_chains, -1)[:6, shown]
    marks = [mark("line", shown, chain, tone="series") for chain in chains]
    caption = "Healthy: the chains overlap as one level band, with no flat stretches."
    return Chart(f"Least mixed: {worst.name}", caption, "draw", str(worst.name), marks)


def _overview(fitted: FittedModel, table: pd.DataFrame) -> Chart:
    rhat, ess = table["r_hat"].to_numpy(), table[["ess_bulk", "ess_tail"]].min(axis=1).to_numpy()
    poor = (rhat > fitted.thresholds.rhat) | (ess < 4 * fitted.thresholds.ess_per_chain)
    marks = [
        *scatter(ess, rhat, poor, "past a guide line"),
        mark("hline", y=fitted.thresholds.rhat, tone="guide"),
        mark("vline", 4 * fitted.thresholds.ess_per_chain, tone="guide"),
    ]
    caption = "Healthy: every parameter lies in the lower right, or only just outside it."
    return Chart("Mixing of each parameter", caption, "effective sample size", "R-hat", marks)
