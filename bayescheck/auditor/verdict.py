"""The rule that turns findings into a verdict."""

from collections.abc import Iterable, Sequence

from bayescheck.auditor.options import Check
from bayescheck.auditor.selection import Selection
from bayescheck.common.findings import Finding, Verdict

# A fit for which one of these is unknown could be wrong in any way.
ESSENTIAL = ("input.roles", "convergence.rhat", "convergence.approximation", "predictive.fit")


def verdict_of(findings: Iterable[Finding], has_gap: bool = False) -> Verdict:
    """The worst status; or incomplete, if something that the verdict needs is unknown."""
    findings = list(findings)
    if any(finding.is_failure for finding in findings):
        return "fail"
    # Bad input and failed chains void the other checks, even when they are muted or not chosen.
    if any(finding.code == "input.invalid" or not finding.trusted for finding in findings):
        return "incomplete"
    if any(finding.is_alarm for finding in findings):
        return "warn"
    crashed = any(finding.code.endswith(".crashed") for finding in findings)
    return "incomplete" if crashed or has_gap else "pass"


def gaps(check: Check, findings: Sequence[Finding], selection: Selection) -> list[Finding]:
    """Those of a check's findings that say that it left an essential or chosen question open."""
    skips = [finding for finding in findings if finding.status == "skipped"]
    if not selection.chooses(check):
        return [finding for finding in skips if finding.code == "input.roles"]
    if not selection.only:
        return [finding for finding in skips if finding.code in ESSENTIAL]
    if len(skips) == len(findings):
        return skips
    return [f for f in skips if f.code in (*ESSENTIAL, check.code, *selection.only)]
