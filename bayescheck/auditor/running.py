"""Runs the checks so that none can end the audit, and one that did not finish never passes."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from bayescheck.auditor.options import AuditOptions, Check
from bayescheck.auditor.selection import Selection, among
from bayescheck.auditor.verdict import gaps
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.errors import InputError, RefitsFailed, Unavailable
from bayescheck.common.findings import Finding, skipped
from bayescheck.common.grading import Consequence, of_fact
from bayescheck.common.result import Result
from bayescheck.refit.checkpoint import CheckpointError
from bayescheck.report.document import Section

# These do not read the draws, so failed convergence does not touch them.
WITHOUT_DRAWS = ("model", "columns", "prior")
# These run even if they were not chosen, since every other check rests on them.
FOUNDATIONS = ("model", "convergence")
# These say nothing at all when the sampler did not record what they read.
RECORDED = ("convergence.energy", "convergence.tree_depth", "convergence.rhat", "convergence.ess")
# Characters of an exception to quote. The rest is often a dump of the graph.
LONGEST_CAUSE = 300


def run_checks(
    checks: Sequence[Check], fitted: FittedModel, options: AuditOptions, selection: Selection
) -> tuple[list[Section], bool]:
    """A section for each check, in their order, and whether they leave a needed question open.

    Convergence runs first, as the rest rests on it.
    """
    done: dict[int, Section] = {}
    converged, has_gap = True, False
    for at in sorted(range(len(checks)), key=lambda at: checks[at].key != "convergence"):
        check = checks[at]
        section, stopped = _guarded(check, fitted, options, selection)
        found = section.findings + ([] if stopped else _unrecorded(check, section, selection))
        open_questions = gaps(check, found, selection)
        is_named = bool(selection.only) and selection.chooses(check)
        has_gap |= bool(open_questions) or (stopped and is_named)
        findings = [
            selection.muted(f)
            for f in found
            if stopped or selection.shows(f) or f in open_questions
        ]
        if check.key == "convergence":
            converged = not any(finding.is_failure for finding in found)
            options = replace(options, refits=options.refits and converged)
            if not converged and not any(finding.is_failure for finding in findings):
                findings.append(_hidden_failure(found))
        elif not converged and check.key not in WITHOUT_DRAWS:
            findings = [finding.distrusted() for finding in findings]
        # Bad input that stops several checks is reported once.
        said = [f for other in done.values() for f in other.findings if f.is_failure]
        again = Finding(check.code, "skipped", "The same bad input stopped this check.")
        done[at] = replace(section, findings=[again if f in said else f for f in findings])
    sections = [done[at] for at in sorted(done)]
    unanswered = _unanswered(checks, sections, selection)
    return sections + unanswered, has_gap or bool(unanswered)


def _guarded(
    check: Check, fitted: FittedModel, options: AuditOptions, selection: Selection
) -> tuple[Section, bool]:
    """The check's section, and whether it was stopped."""
    try:
        if not (selection.chooses(check) or check.key in FOUNDATIONS):
            raise Unavailable("This check was not among those chosen.")
        if check.depth == "deep" and options.depth != "deep":
            raise Unavailable("Only a deep audit runs this check.", 'Pass depth="deep".')
        if check.depth == "deep" and not options.refits:
            reason = "Calibration needs a fit that has converged."
            raise Unavailable(reason, "Mend convergence first.")
        return Section.of(check.key, check.run(fitted, options), check.title), False
    except CheckpointError:
        raise
    except Exception as error:
        return Section(check.key, check.title, [_stopped(check, error)]), True


def _hidden_failure(findings: list[Finding]) -> Finding:
    failure = next(finding for finding in findings if finding.is_failure)
    message = f"No verdict can rest on these draws, though this was set aside: {failure.message}"
    return Finding(failure.code, "skipped", message, failure.advice, trusted=False)


def _unrecorded(check: Check, section: Section, selection: Selection) -> list[Finding]:
    given = {finding.code for finding in section.findings}
    missing = set(RECORDED).intersection(check.codes, selection.only) - given
    return [Finding(code, "skipped", "These draws cannot show this.") for code in sorted(missing)]


def _unanswered(
    checks: Sequence[Check], sections: list[Section], selection: Selection
) -> list[Section]:
    """A section for the chosen codes that no check declares, and none of the user's own gave."""
    codes = [code for check in checks for code in check.codes]
    codes += [finding.code for section in sections for finding in section.findings]
    findings = [
        Finding(wanted, "skipped", f"No check gave the code {wanted}.", "Check its spelling.")
        for wanted in selection.only
        if not any(among(code, [wanted]) for code in codes)
    ]
    return [Section("chosen", "Chosen codes", findings)] if findings else []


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
    code = f"own.{'_'.join(name.split())}"
    return Check(code, name.replace("_", " ").capitalize(), code, run)
