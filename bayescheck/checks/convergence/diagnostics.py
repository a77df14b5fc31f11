"""Have the chains explored the posterior?"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayescheck.checks.convergence.approximation import approximation
from bayescheck.checks.convergence.degenerate import copies, frozen, halts
from bayescheck.checks.convergence.plots import mixing_chart, trace_chart
from bayescheck.checks.convergence.sampler_statistics import divergences, energy, tree_depth
from bayescheck.checks.shared.angles import with_angles_centred
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import MAX_REPORTED, FittedModel
from bayescheck.common.findings import Finding, graded
from bayescheck.common.grading import Consequence, above, below, of_fact
from bayescheck.common.remedies import Remedy
from bayescheck.common.result import Result
from bayescheck.common.tables import Table
from bayescheck.common.text import listing, plural
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.fit.inference_data import Fit, FitLike, Names
from bayescheck.graph.opening import ModelLike
from bayescheck.numerics import mixing

# A judgement: shorter chains cannot show their own autocorrelation.
SHORTEST_CHAIN = 50
# Vehtari and others (2021) ask for four chains, and for 400 effective draws before R-hat is read.
ADVISED_CHAINS, ADVISED_ESS = 4, 400
# A judgement: draws within this many rounding errors of each other are one constant.
ROUNDING_ERRORS = 16
COLUMNS = ["r_hat", "ess_bulk", "ess_tail"]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Convergence(Result):
    """How well the chains mixed.

    Attributes
    ----------
    table : pandas.DataFrame
        `r_hat`, `ess_bulk` and `ess_tail` for every parameter that varies.
    """

    title = "Convergence"

    def shown_table(self) -> Table:
        """Give the table as it is displayed.

        Returns
        -------
        Table
            The parameters, highest R-hat first.
        """
        return Table.of(self.table.sort_values("r_hat", ascending=False, na_position="first"))


@checks_order
def convergence(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    *,
    var_names: Names = None,
    thresholds: Thresholds = DEFAULT,
) -> Convergence:
    """Check R-hat, bulk and tail ESS, divergences, tree depth and energy.

    Draws without a sampler's statistics, such as a variational fit's, are also tested against the
    model's density.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model, optional
        The model that was fitted. It lets the advice name the effects to reparameterise.
    var_names : str or list of str, optional
        The variables to diagnose; by default all, except the model's very wide Deterministics.
    thresholds : Thresholds, optional
        The cut-offs to grade against.

    Returns
    -------
    Convergence
        A finding for each diagnostic, and a row for each parameter.

    References
    ----------
    Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and
    localization: an improved R-hat for assessing convergence of MCMC. Bayesian Analysis.

    Betancourt (2017). A conceptual introduction to Hamiltonian Monte Carlo. arXiv:1701.02434.

    Yao, Vehtari, Simpson and Gelman (2018). Yes, but did it work? Evaluating variational
    inference. ICML.

    Examples
    --------
    >>> bool(bc.convergence(fit, model).table["r_hat"].max() < 1.01)
    True
    """
    fitted = with_angles_centred(FittedModel.of(fit, model, thresholds))
    table, constants = _diagnose(fitted.fit, fitted.diagnosed(var_names))
    defined = table.dropna()
    divergent, charts = divergences(fitted, defined)
    faults = _soundness(fitted.fit, table) + _stillness(fitted, table, constants)
    findings = [divergent, *faults, *_agreement(fitted, defined, faults)]
    if len(defined):
        ess_aim = ADVISED_CHAINS * fitted.thresholds.ess_per_chain
        charts += [
            trace_chart(fitted.fit, defined),
            mixing_chart(defined, fitted.thresholds.rhat, ess_aim),
        ]
    findings += [*tree_depth(fitted), *energy(fitted)]
    if divergent.is_alarm:
        findings = [replace(f, cause="the posterior's shape") for f in findings]
    return Convergence(findings=findings, table=table[COLUMNS], charts=charts)


def _agreement(fitted: FittedModel, table: pd.DataFrame, faults: list[Finding]) -> list[Finding]:
    """R-hat and ESS, unless the draws are not separate chains on the posterior."""
    if table.empty:
        return []
    if copied := copies(fitted.fit, table):
        return copied
    findings = [] if fitted.fit.is_approximation else [_rhat(fitted, table), _ess(fitted, table)]
    if any(finding.is_failure for finding in faults + findings):
        return findings
    judged = approximation(fitted)
    return judged + [finding for finding in findings if finding.is_alarm or not judged]


def unconverged(fits: dict[str, FittedModel]) -> list[Finding]:
    """A warning for each of these fits that fails, for the checks that rest on them."""
    status = of_fact(Consequence.DOUBTFUL)
    return [
        Finding(
            f.code,
            status,
            f"{name} has not converged. {f.message}",
            f.advice,
            variable=f.variable,
            remedy=f.remedy,
        )
        for name, fitted in fits.items()
        for f in _failures(fitted)[:1]
    ]


def _failures(fitted: FittedModel) -> list[Finding]:
    """Of the variables that are small enough to be reported."""
    limit = MAX_REPORTED * fitted.fit.n_draws
    names = [name for name, array in fitted.fit.posterior.items() if array.size <= limit]
    findings = convergence(fitted, var_names=names).findings if names else []
    return [finding for finding in findings if finding.is_failure]


def _diagnose(fit: Fit, names: list[str]) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """A row for each element that varies; and each variable's constant elements."""
    labels: list[str] = []
    columns, owners, constants = [np.empty((5, 0))], [], {}
    for name in names:
        draws, own = fit.matrix(name), np.array(fit.labels(name), dtype=object)
        low, high = (extreme(axis=1).astype(float) for extreme in (draws.min, draws.max))
        finite = np.isfinite(low) & np.isfinite(high)
        noise = ROUNDING_ERRORS * np.finfo(draws.dtype).eps if draws.dtype.kind == "f" else 0
        with np.errstate(invalid="ignore"):
            constant = finite & (high - low <= noise * np.abs(high))
        values = np.full((5, len(draws)), np.nan)
        values[3] = np.arange(len(draws))
        usable = finite & ~constant
        if usable.any() and fit.n_each >= mixing.MIN_DRAWS:
            kept = draws if usable.all() else draws[usable]
            chains = kept.reshape(-1, fit.n_chains, fit.n_each)
            values[:3, usable], values[4, usable] = mixing.diagnose(chains), halts(chains)
        if constant.any():
            constants[name] = list(own[constant])
        labels += list(own[~constant])
        owners += [name] * int(np.sum(~constant))
        columns.append(values[:, ~constant])
    table = pd.DataFrame(
        np.hstack(columns).T, pd.Index(labels, name="parameter"), [*COLUMNS, "row", "halts"]
    )
    return table.assign(variable=owners), constants


def _soundness(fit: Fit, table: pd.DataFrame) -> list[Finding]:
    """Faults of the draws that keep the diagnostics from meaning anything."""
    findings, invalid = [], of_fact(Consequence.INVALID)
    broken = table.index[table["r_hat"].isna()]
    if fit.n_each < SHORTEST_CHAIN:
        message = f"Chains of {plural(fit.n_each, 'draw')} are too short to show convergence."
        findings.append(
            Finding(
                "convergence.length",
                invalid,
                message,
                "Sample 1,000 draws a chain.",
                remedy=Remedy("more_draws"),
            )
        )
    if len(broken) and fit.n_each >= mixing.MIN_DRAWS:
        message = f"Some draws of {listing(broken)} are NaN or infinite."
        advice = "Look for overflow or a division by zero in the model, or for a damaged file."
        findings.append(
            Finding(
                "convergence.nonfinite", invalid, message, advice, len(broken), variable=broken[0]
            )
        )
    if fit.n_chains == 1 and not fit.is_approximation:
        message = "There is one chain, split in two for R-hat. That cannot reveal a second mode."
        findings.append(Finding("convergence.chains", "note", message, "Run four chains."))
    return findings


def _stillness(
    fitted: FittedModel, table: pd.DataFrame, constants: dict[str, list[str]]
) -> list[Finding]:
    """A failure for what should move and does not, and a note for the other constants."""
    code, invalid = "convergence.stuck", of_fact(Consequence.INVALID)
    advice = "Check the starting values, and that the density and its gradient are finite there."
    if table.empty:
        message = "No parameter ever moves: the sampler is stuck, or the fit has no draws."
        return [Finding(code, invalid, message, advice)]
    findings, stuck = [], [*frozen(fitted, constants), *table.index[table["halts"] == 1]]
    if stuck:
        message = f"The sampler is stuck: in at least one chain, it never moves {listing(stuck)}."
        findings.append(Finding(code, invalid, message, advice, len(stuck), variable=stuck[0]))
    known = set(stuck)
    if rest := [label for own in constants.values() for label in own if label not in known]:
        message = f"Left out as constant: {listing(rest)}."
        advice = "" if fitted.model else "Pass the model, to tell a constant from a stuck sampler."
        findings.append(Finding("convergence.constant", "note", message, advice, len(rest)))
    return findings


def _beyond_chance(fitted: FittedModel, table: pd.DataFrame) -> pd.DataFrame:
    """The largest of many R-hats passes 1.01 by chance alone, so the limit allows for that.

    The bulk and the folded R-hat each have their own ESS, and so their own limit.
    """
    fit, thresholds = fitted.fit, fitted.thresholds
    probability = thresholds.budget("convergence") / (2 * len(table))
    suspects = table[table["r_hat"] > thresholds.rhat]
    is_high = np.zeros(len(suspects), dtype=bool)
    for name, at in suspects.groupby("variable").indices.items():
        draws = fit.matrix(str(name))[suspects["row"].to_numpy(int)[at]]
        rhat, ess = mixing.bulk_and_folded(draws.reshape(-1, fit.n_chains, fit.n_each))
        ess = np.clip(ess, min(ADVISED_ESS, fit.n_draws), fit.n_draws)
        limit = np.maximum(thresholds.rhat, mixing.rhat_by_chance(ess, fit.n_chains, probability))
        is_high[at] = (rhat > limit).any(axis=0)
    return suspects[is_high]


def _rhat(fitted: FittedModel, table: pd.DataFrame) -> Finding:
    thresholds, rhat = fitted.thresholds, table["r_hat"].to_numpy()
    high = _beyond_chance(fitted, table).sort_values("r_hat", ascending=False)
    if high.empty:
        message = f"The chains agree: the largest R-hat of {len(table):,} is {rhat.max():.3f}."
        return Finding("convergence.rhat", "pass", message, value=rhat.max())
    highest = high["r_hat"].iloc[0]
    return Finding(
        "convergence.rhat",
        above(highest, warn=thresholds.rhat, fail=thresholds.rhat_fail),
        f"The chains disagree about {listing(high.index)}: R-hat reaches {highest:.3f}.",
        "Tune and sample for longer. If that does not help, look for several modes or for "
        "parameters that the data cannot tell apart.",
        highest,
        variable=high.index[0],
        direction=1,
        remedy=Remedy("more_draws"),
    )


def _ess(fitted: FittedModel, table: pd.DataFrame) -> Finding:
    ess, per_chain = table[["ess_bulk", "ess_tail"]].min(axis=1), fitted.thresholds.ess_per_chain
    lowest, name, aim = ess.min(), str(ess.idxmin()), ADVISED_CHAINS * per_chain
    needed = per_chain * min(fitted.fit.n_chains, ADVISED_CHAINS)
    return graded(
        "convergence.ess",
        below(lowest, note=aim, warn=needed, fail=per_chain),
        f"The smallest effective sample size is {lowest:,.0f}, for {name}.",
        f"Aim for {aim:.0f}: sample more draws, or reparameterise.",
        lowest,
        variable=name,
        direction=-int(lowest < aim),
        remedy=Remedy("more_draws"),
    )
