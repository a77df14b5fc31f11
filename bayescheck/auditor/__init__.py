"""Chooses the checks, runs them and gathers their findings into a report."""

import logging
import platform
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from bayescheck.auditor.plan import DEPTHS, PLAN
from bayescheck.auditor.redaction import redacted
from bayescheck.auditor.run import Check, Run
from bayescheck.checks.blind import Blinded
from bayescheck.checks.compare import compare
from bayescheck.common.errors import (
    InputError,
    RefitsFailed,
    Unavailable,
    check_choice,
    check_count,
)
from bayescheck.common.files import PathLike
from bayescheck.common.findings import FAMILIES, Finding, skipped, verdict_of
from bayescheck.common.result import Result
from bayescheck.common.text import listing, percent, plural
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.engine.case import SEED, Case
from bayescheck.engine.checkpoint import Checkpoint, CheckpointError
from bayescheck.fit.draws import FitLike
from bayescheck.report.document import Report, Section

PACKAGES = ("bayescheck", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy", "xarray")
Codes = str | Sequence[str]


def audit(
    fit: FitLike | Blinded,
    model: Any = None,
    depth: str = "standard",
    *,
    seed: int = SEED,
    false_alarm: float | None = None,
    thresholds: Thresholds = DEFAULT,
    only: Codes = (),
    mute: Codes = (),
    extra: Iterable[Callable[..., Any]] = (),
    n_sims: int = 200,
    executor: Any = None,
    checkpoint: PathLike | None = None,
) -> Report:
    """Run every check that the fit allows, and give one verdict.

    "quick" compiles nothing, "standard" also repairs LOO within ten refits, and "deep" adds
    calibration by `n_sims` simulations. `only` and `mute` take codes or families of codes. Each
    function in `extra` is called as `check(fit, model)` and returns findings or a result.
    A result of `blind` in place of the fit gives the same diagnostics without the hidden values.
    """
    check_choice("depth", depth, DEPTHS)
    check_count("seed", seed, 0, 2**63)
    check_count("n_sims", n_sims, 20, 10**6)
    limits = thresholds if false_alarm is None else replace(thresholds, false_alarm=false_alarm)
    case = fit.case(model, limits) if isinstance(fit, Blinded) else Case(fit, model, limits)
    own = [_own_check(function) for function in extra]
    only, mute = (_codes(codes, strict=not own) for codes in (only, mute))
    checks = [check for check in PLAN if DEPTHS.index(check.depth) <= DEPTHS.index(depth)] + own
    case.doubles, secret = depth == "deep", fit.key if isinstance(fit, Blinded) else None
    saved = _checkpoint(checkpoint, case, depth, ["audit", n_sims, str(seed)], secret)
    run = Run(case, seed, depth != "quick", n_sims, executor, saved)
    sections = _sections(checks, run, only, mute)
    if isinstance(fit, Blinded):
        sections = redacted(sections, fit)
    about = {
        "draws": f"{plural(case.fit.n_chains, 'chain')} of {case.fit.n_each:,}",
        "depth": depth,
        "seed": str(seed),
        "false-alarm rate": percent(limits.false_alarm),
        **({"thresholds": repr(limits)} if thresholds != DEFAULT else {}),
        **({"muted": ", ".join(mute)} if mute else {}),
    }
    title = "Model check" + (f" of {case.fit.path.name}" if case.fit.path else "")
    verdict = verdict_of(finding for section in sections for finding in section.findings)
    return Report(title, verdict, sections, about, versions(), tuple(filter(None, [case.fit.path])))


def comparison_report(models: Mapping[str, Any], *, seed: int = SEED, **options: Any) -> Report:
    """`compare`, as a report that can be saved."""
    found = compare(models, seed=seed, **options)
    sections = [Section.of("compare", found)]
    for name in found.table.index:
        # Their alarms are already among the comparison's.
        own = Section.of("model", found.results[name], f"Cross-validation of {name}")
        sections.append(
            replace(
                own, findings=[replace(f, status="note") if f.is_alarm else f for f in own.findings]
            )
        )
    verdict: Any = "warn" if any(finding.is_alarm for finding in found.findings) else "pass"
    return Report(
        f"Comparison of {listing(found.table.index)}",
        verdict,
        sections,
        {"seed": str(seed)},
        versions(),
    )


def versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES} | {"python": platform.python_version()}


def _checkpoint(
    path: PathLike | None, case: Case, depth: str, setting: list, secret: bytes | None
) -> Checkpoint | None:
    if path is None:
        return None
    if depth != "deep" or case.model is None:
        raise InputError(
            "A checkpoint saves the simulations of a deep audit, and this audit runs none. Give "
            'the model and depth="deep" (--model, --depth deep), or leave out the checkpoint.'
        )
    return Checkpoint(path, {"model": case.model, "fit": case.point, "setting": setting}, secret)


def _sections(checks: list[Check], run: Run, only: list[str], mute: list[str]) -> list[Section]:
    """Convergence runs first, because everything else rests on it."""
    done: dict[int, Section] = {}
    converged = True
    for at in sorted(range(len(checks)), key=lambda at: checks[at].key != "convergence"):
        check = checks[at]
        section = _guarded(check, replace(run, refits=run.refits and converged), only)
        findings = [
            _muted(finding) if _among(finding.code, mute) else finding
            for finding in section.findings
        ]
        if check.key == "convergence":
            converged = not any(finding.status == "fail" for finding in findings)
        elif not converged and check.key not in ("model", "prior"):
            findings = [finding.distrusted() for finding in findings]
        # Bad input that stops several checks is reported once.
        said = [
            finding
            for other in done.values()
            for finding in other.findings
            if finding.status == "fail"
        ]
        again = Finding(check.code, "skipped", "The same bad input stopped this check.")
        done[at] = replace(section, findings=[again if f in said else f for f in findings])
    return [done[at] for at in sorted(done)]


def _guarded(check: Check, run: Run, only: list[str]) -> Section:
    """No check can end the audit, and one that did not finish never passes."""
    family = check.code.partition(".")[0]
    try:
        if (
            only
            and check.key != "model"
            and not any(code.partition(".")[0] == family or family == "own" for code in only)
        ):
            raise Unavailable("This check was not among those chosen.")
        if check.depth == "deep" and not run.refits:
            raise Unavailable(
                "Calibration needs a fit that has converged.", "Mend convergence first."
            )
        section = Section.of(check.key, check.run(run), check.title)
        if only and check.key != "model":
            kept = [f for f in section.findings if _among(f.code, only) or f.family == "input"]
            section = replace(section, findings=kept)
        return section
    except CheckpointError:
        raise
    except RefitsFailed as why:
        finding = Finding("calibration.failed", "warn", why.reason, why.remedy)
    except Unavailable as why:
        finding = skipped(check.code, why)
    except InputError as error:
        finding = Finding("input.invalid", "fail", str(error))
    except Exception as error:
        logging.getLogger("bayescheck").debug("%s crashed", check.title, exc_info=True)
        message = f"This check crashed: {type(error).__name__}: {str(error)[:300]}"
        advice = "Call it alone to see the traceback, and report that if the fault is not yours."
        finding = Finding(f"{family}.crashed", "skipped", message, advice)
    return Section(check.key, check.title, [finding])


def _codes(codes: Codes, strict: bool) -> list[str]:
    listed = [code.rstrip(".*") for code in ([codes] if isinstance(codes, str) else codes)]
    for code in listed if strict else ():
        check_choice(f"The family of the code {code!r}", code.partition(".")[0], FAMILIES)
    return listed


def _among(code: str, codes: list[str]) -> bool:
    return any(code == wanted or code.startswith(f"{wanted}.") for wanted in codes)


def _muted(finding: Finding) -> Finding:
    if not finding.is_alarm:
        return finding
    return replace(finding, status="note", message=f"Muted ({finding.status}): {finding.message}")


def _own_check(function: Callable[..., Any]) -> Check:
    def run_it(run: Run) -> Result:
        found = function(run.case.fit.tree, run.case.model.source if run.case.model else None)
        if isinstance(found, Result):
            return found
        findings = [found] if isinstance(found, Finding) else list(found)
        if not all(isinstance(finding, Finding) for finding in findings):
            raise TypeError("a check must return a Finding, a list of them, or a Result")
        return Result(findings=findings)

    name = getattr(function, "__name__", "own check")
    return Check(f"own.{name}", name.replace("_", " ").capitalize(), f"own.{name}", run_it)
