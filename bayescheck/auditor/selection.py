"""The user's choice of which checks to run, and which alarms to mute."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bayescheck.auditor.options import Check
from bayescheck.common.errors import check_choice
from bayescheck.common.findings import FAMILIES, Finding

Codes = str | Sequence[str]


@dataclass(frozen=True)
class Selection:
    """Each entry is a code or a family of codes. An empty `only` means every check."""

    only: list[str]
    mute: list[str]

    @classmethod
    def of(cls, only: Codes, mute: Codes, has_own_checks: bool) -> "Selection":
        """The user's own checks may use any code, so with those none can be called a typo."""
        chosen = cls(_listed(only), _listed(mute))
        for code in () if has_own_checks else (*chosen.only, *chosen.mute):
            check_choice(f"The family of the code {code!r}", code.partition(".")[0], FAMILIES)
        return chosen

    def runs(self, check: Check) -> bool:
        """Whether the check could give one of the chosen codes."""
        families = {code.partition(".")[0] for code in self.only}
        return not families or check.family in {*families, "input", "own"}

    def shown(self, findings: Sequence[Finding]) -> list[Finding]:
        """The chosen findings, and those on the input, with muted alarms as notes."""
        kept = [f for f in findings if not self.only or _among(f.code, [*self.only, "input"])]
        return [_muted(f) if f.is_alarm and _among(f.code, self.mute) else f for f in kept]


def _listed(codes: Codes) -> list[str]:
    return [code.rstrip(".*") for code in ([codes] if isinstance(codes, str) else codes)]


def _among(code: str, codes: list[str]) -> bool:
    return any(code == wanted or code.startswith(f"{wanted}.") for wanted in codes)


def _muted(finding: Finding) -> Finding:
    return replace(finding, status="note", message=f"Muted ({finding.status}): {finding.message}")
