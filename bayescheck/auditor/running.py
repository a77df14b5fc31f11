"""Runs the checks so that none can end the audit, and one that did not finish never passes."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from bayescheck.auditor.options import AuditOptions, Check
from bayescheck.auditor.selection import Selection
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.errors import InputError, RefitsFailed, Unavailable
from bayescheck.common.findings import Finding, skipped
from bayescheck.common.grading import Consequence, of_fact
from bayescheck.common.result import Result
from bayescheck.refit.checkpoint import CheckpointError
from bayescheck.report.document import Section

# These do not read the draws, so failed convergence does not touch them.
WITHOUT_DRAWS = ("model", "prior")
# Characters of an exception to quote. The rest is often a dump of the graph.
LONGEST_CAUSE = 300


def run_checks(
    checks: Sequence[Check], fitted: FittedModel, options: AuditOptions, selection: Selection
) -> list[Section]:
    """A section for each check, in their order. Convergence runs first, as the rest rests on it."""
    done: dict[int, Section] = {}
    converged = True
    for at in sorted(range(len(checks)), key=lambda at: checks[at].key != "convergence"):
        check = checks[at]
        section = _guarded(check, fitted, options, selection)
        findings = section.findings
        if check.key == "convergence":
            converged = not any(finding.is_failure for finding in findings)
            options = replace(options, refits=options.refits and converged)
        elif not converged and check.key not in WITHOUT_DRAWS:
            findings = [finding.distrusted() for finding in findings]
        # Bad input that stops several checks is reported once.
        said = [f for other in done.values() for f in other.findings if f.is_failure]
        again = Finding(check.code, "skipped", "The same bad input stopped this check.")
        done[at] = replace(section, findings=[again if f in said else f for f in findings])
    return [done[at] for at in sorted(done)]


def _guarded(
    check: Check, fitted: FittedModel, options: AuditOptions, selection: Selection
) -> Section:
    try:
        if not selection.runs(check):
            raise Unavailable("This check was not among those chosen.")
        if check.depth == "deep" and not options.refits:
            reason = "Calibration needs a fit that has converged."
            raise Unavailable(reason, "Mend convergence first.")
        section = Section.of(check.key, check.run(fitted, options), check.title)
    except CheckpointError:
        raise
    except Exception as error:
        muting = replace(selection, only=[])
        return Section(check.key, check.title, muting.shown([_stopped(check, error)]))
    return replace(section, findings=selection.shown(section.findings))


def _stopped(check: Check, error: Exception) -> Finding:
    if isinstance(error, RefitsFailed):
        status = of_fact(Consequence.DOUBTFUL)
        return Finding("calibration.failed", status, error.reason, error.remedy)
    if isinstance(error, Unavailable):
        return skipped(check.code, error)
    if isinstance(error, InputError):
        return Finding("input.invalid", of_fact(Consequence.INVALID), str(error))
    logging.getLogger("bayescheck").debug("%s crashed", check.title, exc_info=error)
    message = f"This check crashed: {type(error).__name__}: {str(error)[:LONGEST_CAUSE]}"
    advice = "Call it alone to see the traceback, and report that if the fault is not yours."
    return Finding(f"{check.family}.crashed", "skipped", message, advice)


def own_check(function: Callable[..., Any]) -> Check:
    """A user's function of the fit and the model, as a check."""

    def run(fitted: FittedModel, _: AuditOptions) -> Result:
        found = function(fitted.fit.tree, fitted.model.source if fitted.model else None)
        if isinstance(found, Result):
            return found
        findings = [found] if isinstance(found, Finding) else list(found)
        if not all(isinstance(finding, Finding) for finding in findings):
            raise TypeError("a check must return a Finding, a list of them, or a Result")
        return Result(findings=findings)

    name = getattr(function, "__name__", "own check")
    return Check(f"own.{name}", name.replace("_", " ").capitalize(), f"own.{name}", run)
