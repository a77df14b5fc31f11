"""Takes hidden values out of an audit. Only what is listed here as safe gets through."""

from dataclasses import replace

from bayescheck.checks.convergence.diagnostics import convergence
from bayescheck.checks.inputs.blind import Blinded
from bayescheck.checks.sensitivity.estimates import estimates
from bayescheck.common.errors import Unavailable
from bayescheck.common.findings import Finding
from bayescheck.common.tables import Table
from bayescheck.report.document import Section

SAFE = ("model", "columns", "convergence", "loo_pit", "loo", "waic", "sbc", "calibrated")
"""Sections that hold only names, ranks, probabilities and densities of the data.

The sensitivity to a prior is not safe: it is proportional to the distance from the prior's centre.
"""
MODEL_COLUMNS = ("term", "role")
"""The distributions are left out, since priors are often centred or scaled on the data."""
SAFE_ADVICE = ("predictive",)
"""Sections whose remedies are safe. Their tests are not: a prior's pull shows in the residuals."""


def redacted(sections: list[Section], blinded: Blinded) -> list[Section]:
    """The sections with their real statuses, after a notice of what is hidden."""
    notice = Section("blind", "Blinding", blinded.findings)
    return [notice, *(_section(section, blinded) for section in sections)]


def _section(section: Section, blinded: Blinded) -> Section:
    is_safe = section.key in SAFE
    findings = [_finding(f, is_safe, section.key in SAFE_ADVICE) for f in section.findings]
    table, charts = (section.table, section.charts) if is_safe else (Table(), [])
    try:
        if section.key == "model":
            table = _columns(table, MODEL_COLUMNS)
        elif section.key == "convergence":
            charts = convergence(blinded.fit).charts
        elif section.key == "estimates":
            shifted = estimates(blinded.fit)
            table, charts = shifted.shown_table(), shifted.charts
    except Unavailable:
        charts = []
    title = section.title + ", with secret offsets" * (section.key == "estimates")
    return Section(section.key, title, findings, table, charts)


def _columns(table: Table, names: tuple[str, ...]) -> Table:
    kept = [at for at, name in enumerate(table.columns) if name in names]
    rows = [[row[at] for at in kept] for row in table.rows]
    return replace(table, columns=[table.columns[at] for at in kept], rows=rows)


def _finding(finding: Finding, is_safe: bool, has_safe_advice: bool) -> Finding:
    is_error = finding.code.endswith((".crashed", ".invalid"))
    if not is_error and (is_safe or (has_safe_advice and finding.status == "skipped")):
        return finding
    name = finding.code.partition(".")[2].replace("_", " ").capitalize()
    message = f"{name}: the details are withheld while the fit is blinded."
    if has_safe_advice:
        return replace(finding, message=message, value=None, size=None, direction=0)
    return Finding(finding.code, finding.status, message, trusted=finding.trusted)
