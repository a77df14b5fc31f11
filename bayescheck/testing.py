"""For test suites that gate on a model's verdict."""

from typing import Any

from bayescheck.auditor.audit import audit
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.fit.inference_data import FitLike
from bayescheck.graph.opening import ModelLike
from bayescheck.report.report import Report

__all__ = ["assert_passes"]


@checks_order
def assert_passes(
    fit: FitLike | Report,
    model: ModelLike | None = None,
    *,
    allow_warnings: bool = False,
    **options: Any,
) -> Report:
    """Audit the fit, and fail with its findings unless it passes.

    Parameters
    ----------
    fit : DataTree, path or Report
        The draws, or a finished report.
    model : pymc.Model, bambi.Model or result of `roles`, optional
        The model that was sampled.
    allow_warnings : bool, default False
        Whether a verdict of "warn" is good enough. An incomplete audit never is.
    **options
        Passed to `audit`.

    Returns
    -------
    Report
        The audit that passed.

    Raises
    ------
    AssertionError
        With the findings, if it did not pass.

    Examples
    --------
    >>> bc.testing.assert_passes(fit, model, depth="quick").verdict
    'pass'
    """
    __tracebackhide__ = True
    report = fit if isinstance(fit, Report) else audit(fit, model, **options)
    if report.verdict != "pass" and not (allow_warnings and report.verdict == "warn"):
        raise AssertionError(f"The model check did not pass.\n{report!r}")
    return report
