"""For test suites that gate on a model's verdict."""

from typing import Any

from bayescheck.auditor import audit
from bayescheck.report.document import Report


def assert_passes(
    fit: Any, model: Any = None, *, allow_warnings: bool = False, **options: Any
) -> Report:
    """Audit the fit, or take a finished report, and fail with its findings unless it passed.

    An incomplete audit fails too. `options` go to `bayescheck.audit`.
    """
    __tracebackhide__ = True
    report = fit if isinstance(fit, Report) else audit(fit, model, **options)
    if report.verdict != "pass" and not (allow_warnings and report.verdict == "warn"):
        raise AssertionError(f"The model check did not pass.\n{report!r}")
    return report
