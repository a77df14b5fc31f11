"""The user's choice of which checks to run, and which alarms to mute."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bayescheck.auditor.options import Check
from bayescheck.common.errors import InputError, check_choice
from bayescheck.common.findings import FAMILIES, Finding

Codes = str | Sequence[str]
# Any check can end in one of these.
STOPPED = ("input.invalid", *(f"{family}.crashed" for family in FAMILIES))
NEAR_CODES = 4


@dataclass(frozen=True)
class Selection:
    """Each entry is a code or a family of codes. An empty `only` means every check."""

    only: list[str]
    mute: list[str]

    @classmethod
    def of(cls, only: Codes, mute: Codes, checks: Sequence[Check]) -> "Selection":
        """The user's own checks may use any code, so with those none can be called a typo."""
        chosen = cls(_listed(only), _listed(mute))
        if not any(check.is_own for check in checks):
            known = [code for check in checks for code in check.codes]
            for code in chosen.only:
                _check_code(code, known)
            for code in chosen.mute:
                _check_code(code, [*known, *STOPPED, "input.blind"])
        return chosen

    def chooses(self, check: Check) -> bool:
        """Whether the check could give one of the chosen codes."""
        return not self.only or check.is_own or any(among(c, self.only) for c in check.codes)

    def shows(self, finding: Finding) -> bool:
        """Whether it was chosen, or is about the input."""
        return not self.only or among(finding.code, [*self.only, "input"])

    def muted(self, finding: Finding) -> Finding:
        """The finding, as a note if it is a muted alarm."""
        if not (finding.is_alarm and among(finding.code, self.mute)):
            return finding
        message = f"Muted ({finding.status}): {finding.message}"
        return replace(finding, status="note", message=message)


def among(code: str, codes: Sequence[str]) -> bool:
    """Whether the code, or its family, is one of these."""
    return any(code == wanted or code.startswith(f"{wanted}.") for wanted in codes)


def _listed(codes: Codes) -> list[str]:
    return [code.rstrip(".*") for code in ([codes] if isinstance(codes, str) else codes)]


def _check_code(code: str, known: list[str]) -> None:
    family = code.partition(".")[0]
    check_choice(f"The family of the code {code!r}", family, FAMILIES)
    if code != family and code not in known:
        related = sorted({other for other in known if among(other, [family])})
        near = ", ".join(difflib.get_close_matches(code, related, NEAR_CODES, cutoff=0))
        raise InputError(f"No check of the audit has the code {code!r}. The nearest are {near}.")
