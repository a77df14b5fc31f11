"""Grades a table of coverage."""

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.checks.calibration.simulations import MIN_SIMS
from bayescheck.common import grading
from bayescheck.common.findings import Finding
from bayescheck.common.grading import Status
from bayescheck.common.text import listing, percent

CODE = "calibration.coverage"
# A judgement: a larger shortfall fails, as when 90% intervals hold the truth under 75% of the time.
GROSS_SHORTFALL = 0.15
# A shrinking prior under-covers at some truths even when it is right. A judgement: at a truth that
# the user did not choose, only intervals that miss more often than they hold are an alarm.
CENTRAL_COLLAPSE = 0.5
# Short chains blur the ends of an interval. A judgement: allow one point of coverage for that, or
# this share of the miss rate if it is less.
GRACE, GRACE_SHARE = 0.01, 0.2
ADVICE = (
    "Widen a prior that excludes this truth, use an HDI near a bound, or report the level that "
    "nominal_level() gives."
)


def central_ceiling(table: pd.DataFrame) -> Status:
    """The gravest status at a central draw: an alarm needs a collapse, beyond Monte Carlo error."""
    upper = (table["coverage"] + 2 * table["mcse"]).min()
    return grading.below(upper, note=np.inf, warn=CENTRAL_COLLAPSE)


def coverage_findings(table: pd.DataFrame, alpha: float, ceiling: Status | None) -> list[Finding]:
    """Test every row that has enough simulations. No status is graver than `ceiling`."""
    enough = table["n"] >= MIN_SIMS
    findings = [_tested(table[enough].reset_index(), alpha, ceiling)] if enough.any() else []
    if not enough.all():
        few = listing(table.index[~enough].unique())
        message = f"Too few simulations gave an interval for {few}."
        findings.append(Finding(CODE, "skipped", message, "Raise n_sims."))
    return findings


def _tested(table: pd.DataFrame, alpha: float, ceiling: Status | None) -> Finding:
    """One-sided binomial tests, with Bonferroni's correction."""
    hits = np.rint(table["coverage"] * table["n"])
    claimed = table["level"] - np.minimum(GRACE, GRACE_SHARE * (1 - table["level"]))
    short = table[special.bdtr(hits, table["n"], claimed) * len(table) < alpha]
    rows = short if len(short) else table
    worst = rows.loc[(rows["coverage"] - rows["level"]).idxmin()]
    name, value = worst["parameter"], worst["coverage"]
    if short.empty:
        message = (
            f"No interval covers less than it claims, beyond chance. At the lowest, {_rate(worst)}."
        )
        return Finding(CODE, "pass", message, value=value, variable=name)
    shortfall = worst["level"] - value
    status = grading.above(shortfall, warn=-np.inf, fail=GROSS_SHORTFALL)
    status = grading.mildest(status, ceiling or status)
    message = f"Intervals under-cover for {listing(short['parameter'].unique())}: {_rate(worst)}."
    return Finding(
        CODE, status, message, ADVICE, value, variable=name, direction=-1, size=shortfall
    )


def _rate(row: pd.Series) -> str:
    at = "" if np.isnan(row["truth"]) else f" at {row['truth']:.4g}"
    return (
        f"{percent(row['level'])} intervals for {row['parameter']}{at} hold the truth "
        f"{percent(row['coverage'])} of the time (Monte Carlo error {percent(row['mcse'])})"
    )


def design_notes(drawn: list[str], unreported: float) -> list[Finding]:
    """What the coverage is averaged over, and what it is conditional on."""
    notes = []
    if drawn:
        message = (
            f"The truth leaves out {listing(drawn)}: each simulation draws them from their "
            "priors, so the coverage is an average over those."
        )
        notes.append(Finding("calibration.truth", "note", message))
    if unreported:
        message = (
            f"The selection reported nothing for {percent(unreported)} of the data sets. The "
            "coverage is among the others."
        )
        notes.append(Finding("calibration.selection", "note", message, size=unreported))
    return notes
