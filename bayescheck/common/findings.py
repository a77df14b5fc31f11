"""What a check found, and the rule that turns findings into a verdict."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from bayescheck.common.errors import Unavailable, check_choice

Status = Literal["pass", "note", "warn", "fail", "skipped"]
Verdict = Literal["pass", "warn", "fail", "incomplete"]

WORST_FIRST = ("fail", "warn", "skipped", "note", "pass")
FAMILIES = ("input", "convergence", "predictive", "loo", "sensitivity", "calibration")
ESSENTIAL = ("convergence", "predictive")


@dataclass(frozen=True)
class Finding:
    """One conclusion of a check.

    `value` is the number behind it, if there is one. Findings that share a `cause` are shown
    together. `trusted` is false when the draws behind the finding have not converged.
    """

    code: str
    status: Status
    message: str
    advice: str = ""
    value: float | None = None
    cause: str = ""
    trusted: bool = True

    def __post_init__(self) -> None:
        check_choice("status", self.status, WORST_FIRST)
        if self.value is not None:
            value = float(self.value)
            object.__setattr__(self, "value", value if math.isfinite(value) else None)

    @property
    def family(self) -> str:
        return self.code.partition(".")[0]

    @property
    def is_alarm(self) -> bool:
        return self.status in ("warn", "fail")

    def distrusted(self) -> "Finding":
        """The same finding, resting on draws that failed to converge. It cannot be a pass."""
        if self.status == "skipped":
            return self
        return replace(
            self,
            status="note" if self.status == "pass" else self.status,
            message=f"Not to be trusted until the chains converge: {self.message}",
            trusted=False,
        )


def graded(code: str, status: Status, message: str, advice: str, value: float) -> Finding:
    """A finding whose advice applies only if it did not pass."""
    return Finding(code, status, message, "" if status == "pass" else advice, value)


def status_of(p_value: float, alpha: float) -> Status:
    return "pass" if p_value >= alpha else "warn" if p_value >= alpha / 10 else "fail"


def skipped(code: str, why: Unavailable) -> Finding:
    return Finding(code, "skipped", why.reason, why.remedy)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Within a status the checks' own order stands, which puts causes before symptoms."""
    return sorted(findings, key=lambda finding: WORST_FIRST.index(finding.status))


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    findings = list(findings)
    statuses = {finding.status for finding in findings}
    if "fail" in statuses:
        return "fail"
    if "warn" in statuses:
        return "warn"
    assessed = {finding.family for finding in findings if finding.status != "skipped"}
    crashed = any(finding.code.endswith(".crashed") for finding in findings)
    return "incomplete" if crashed or not assessed.issuperset(ESSENTIAL) else "pass"
