"""The rule that turns findings into a verdict."""

from collections.abc import Collection, Iterable

from bayescheck.common.findings import Finding, Verdict

# A fit of which either is unknown could be wrong in any way.
ESSENTIAL = ("convergence", "predictive")


def verdict_of(findings: Iterable[Finding], essential: Collection[str] = ESSENTIAL) -> Verdict:
    """The worst status; or incomplete, if a check crashed or an essential family did not run."""
    findings = list(findings)
    if any(finding.is_alarm for finding in findings):
        return "fail" if any(finding.is_failure for finding in findings) else "warn"
    assessed = {finding.family for finding in findings if finding.status != "skipped"}
    crashed = any(finding.code.endswith(".crashed") for finding in findings)
    return "incomplete" if crashed or not assessed.issuperset(essential) else "pass"
