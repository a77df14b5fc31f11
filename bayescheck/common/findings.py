"""What a check found: its data first, and the words that were made from them."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

from bayescheck.common.errors import Unavailable, check_choice
from bayescheck.common.grading import WORST_FIRST, Status
from bayescheck.common.remedies import Remedy

Verdict = Literal["pass", "warn", "fail", "incomplete"]
FAMILIES = ("input", "convergence", "predictive", "loo", "sensitivity", "calibration")


@dataclass(frozen=True)
class Finding:
    """One conclusion of a check.

    Parameters
    ----------
    code : str
        A stable name that starts with its family, such as ``"predictive.trend"``.
    status : {"pass", "note", "warn", "fail", "skipped"}
        How grave it is.
    message : str
        What was found, in words.
    advice : str, optional
        What to try, in words.
    value : float, optional
        The number behind it, such as a p-value. It becomes None unless it is finite.
    cause : str, optional
        Findings that share a cause are shown together.
    trusted : bool, default True
        False when the draws behind it have not converged.
    variable : str, optional
        The variable or element that it is about.
    columns : tuple of str, optional
        The covariates, groups or times that it involves.
    direction : {-1, 0, 1}, default 0
        1 for too much or too high, -1 for too little or too low, 0 where neither applies.
    size : float, optional
        How large the fault is, apart from how sure: for a misfit, in residual standard deviations.
    remedy : Remedy, optional
        The change that the advice describes.

    Examples
    --------
    >>> bc.Finding("trial.direction", "warn", "P(b > 0) is only 0.9.", value=0.9).is_alarm
    True
    """

    code: str
    status: Status
    message: str
    advice: str = ""
    value: float | None = None
    cause: str = ""
    trusted: bool = True
    _: KW_ONLY
    variable: str = ""
    columns: tuple[str, ...] = ()
    direction: int = 0
    size: float | None = None
    remedy: Remedy | None = None

    def __post_init__(self) -> None:
        check_choice("status", self.status, WORST_FIRST)
        plain = {"value": _finite(self.value), "size": _finite(self.size)}
        plain_too = {"columns": tuple(map(str, self.columns)), "direction": int(self.direction)}
        for name, value in (*plain.items(), *plain_too.items()):
            object.__setattr__(self, name, value)

    @property
    def family(self) -> str:
        """The part of the code before its dot."""
        return self.code.partition(".")[0]

    @property
    def is_alarm(self) -> bool:
        """Whether it warns or fails."""
        return self.status in ("warn", "fail")

    @property
    def is_failure(self) -> bool:
        """Whether it fails."""
        return self.status == "fail"

    def distrusted(self) -> "Finding":
        """Mark the finding as resting on draws that failed to converge.

        Returns
        -------
        Finding
            A copy that says so, and that is not a pass.
        """
        if self.status == "skipped":
            return self
        return replace(
            self,
            status="note" if self.status == "pass" else self.status,
            message=f"Not to be trusted until the chains converge: {self.message}",
            trusted=False,
        )


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def graded(
    code: str, status: Status, message: str, advice: str, value: float, **data: Any
) -> Finding:
    """A finding whose advice and remedy apply only if it did not pass."""
    finding = Finding(code, status, message, advice, value, **data)
    return replace(finding, advice="", remedy=None) if status == "pass" else finding


def skipped(code: str, why: Unavailable) -> Finding:
    """The finding of a check that could not run."""
    return Finding(code, "skipped", why.reason, why.remedy)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Within a status the checks' own order stands, which puts causes before symptoms."""
    return sorted(findings, key=lambda finding: WORST_FIRST.index(finding.status))
