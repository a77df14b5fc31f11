"""The audit: every check that a fit allows, and one verdict."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayescheck.auditor.options import DEPTHS, AuditOptions, Check, Depth
from bayescheck.auditor.plan import PLAN
from bayescheck.auditor.record import versions
from bayescheck.auditor.redaction import redacted
from bayescheck.auditor.running import own_check, run_checks
from bayescheck.auditor.selection import Codes, Selection, among
from bayescheck.auditor.verdict import verdict_of
from bayescheck.checks.inputs.blind import Blinded
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.covariates import check_kind_names
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.types import Workers
from bayescheck.common.errors import InputError, check_choice, check_count
from bayescheck.common.files import PathLike
from bayescheck.common.text import percent, plural
from bayescheck.common.thresholds import DEFAULT, Thresholds, check_thresholds
from bayescheck.data.kinds import Kinds
from bayescheck.data.reading import TableLike
from bayescheck.fit.inference_data import FitLike
from bayescheck.graph.opening import ModelLike
from bayescheck.refit.checkpoint import Checkpoint
from bayescheck.report.report import Report


@checks_order
def audit(
    fit: FitLike | Blinded,
    model: ModelLike | None = None,
    depth: Depth = "standard",
    *,
    data: TableLike | None = None,
    kinds: Kinds | None = None,
    seed: int = SEED,
    false_alarm: float | None = None,
    thresholds: Thresholds = DEFAULT,
    only: Codes = (),
    mute: Codes = (),
    extra: Iterable[Callable[..., Any]] = (),
    n_sims: int = 200,
    executor: Workers | None = None,
    checkpoint: PathLike | None = None,
) -> Report:
    """Run every check that the fit allows, and give one verdict.

    Parameters
    ----------
    fit : DataTree, path or result of `blind`
        The draws. A blinded fit gets the same diagnostics, without the hidden values.
    model : pymc.Model, bambi.Model or result of `roles`, optional
        The model that was sampled. Without it, only the groups that the fit stores are used.
    depth : {"quick", "standard", "deep"}, default "standard"
        "quick" never refits. "standard" also repairs unreliable LOO points. "deep" adds
        simulation-based calibration, coverage, calibrated p-values and the tempering path.
    data : DataFrame or path, optional
        A table, or a CSV or Parquet file, with a row for each observation in the model's order.
        The residuals are tested against its columns. A formula's own table is used unasked.
    kinds : dict of str, optional
        How to read a column, by name: "measurement", "category", "group", "time", "place",
        "label", "outcome" or "ignore". The default is read from its type, values and name.
    seed : int, default 0
        Seeds every simulation.
    false_alarm : float, optional
        How often a correct model may raise an alarm; short for that field of `thresholds`.
    thresholds : Thresholds, optional
        The cut-offs to grade against.
    only : str or list of str, optional
        The codes, or families of codes, to check. The verdict is then on those alone, and says so.
    mute : str or list of str, optional
        Codes or families whose alarms become notes. Muted bad input or failed convergence leaves
        the audit incomplete.
    extra : list of callable, optional
        Your own checks. Each is called as ``check(fit, model)``, and returns a `Finding`, a list
        of them or a `Result`.
    n_sims : int, default 200
        Simulations for each deep check.
    executor : concurrent.futures.Executor or Dask client, optional
        Where refits run. The default is a thread for each core.
    checkpoint : path, optional
        A file in which a deep audit saves its progress, and from which it resumes.

    Returns
    -------
    Report
        The verdict, the findings behind it, and each check's table and plots.

    Raises
    ------
    InputError
        If the fit cannot be read, or the model is not the one that made it, or a code is unknown,
        or the table's length or outcome is not the model's.

    References
    ----------
    Gelman and others (2020). Bayesian workflow. arXiv:2011.01808.

    Examples
    --------
    >>> bc.audit(fit, model).verdict
    'pass'
    >>> bc.audit(null_fit, null_model, "quick").findings[0].remedy
    Remedy(kind='term', variable='y', columns=('x',))
    """
    check_choice("depth", depth, DEPTHS)
    check_count("seed", seed, 0, 2**63)
    check_count("n_sims", n_sims, 20, 10**6)
    check_thresholds(thresholds)
    thresholds = thresholds if false_alarm is None else replace(thresholds, false_alarm=false_alarm)
    blinded = fit if isinstance(fit, Blinded) else None
    fitted = (
        fit.fitted(model, thresholds)
        if isinstance(fit, Blinded)
        else FittedModel(fit, model, thresholds)
    )
    fitted.use_table(data, kinds)
    check_kind_names(fitted)
    own = [own_check(function) for function in extra]
    selection = Selection.of(only, mute, PLAN + own)
    checks = _planned(depth, selection) + own
    if fitted.table is None and not fitted.kinds and "input.columns" not in selection.only:
        checks = [check for check in checks if check.key != "columns"]
    check_resumable(checkpoint, depth, fitted.model is not None)
    run = {"model": fitted.model, "setting": ["audit", n_sims, str(seed)]}
    saved = None if checkpoint is None else _checkpoint(checkpoint, fitted, run, blinded)
    options = AuditOptions(seed, depth != "quick", depth, n_sims, executor, saved)
    sections, has_gap = run_checks(checks, fitted, options, selection)
    sections = redacted(sections, blinded) if blinded else sections
    verdict = verdict_of((f for section in sections for f in section.findings), has_gap)
    about, path = _about(fitted, depth, seed, selection), fitted.fit.path
    title = "Model check" + (f" of {path.name}" if path else "")
    sources = tuple(Path(file) for file in (path, data) if isinstance(file, str | os.PathLike))
    return Report(title, verdict, sections, about, versions(), sources)


def _planned(depth: Depth, selection: Selection) -> list[Check]:
    """The checks of this depth; and deeper ones that alone give a chosen code, to say so."""
    within = [check for check in PLAN if DEPTHS.index(check.depth) <= DEPTHS.index(depth)]
    codes = [code for check in within for code in check.codes]
    beyond = [wanted for wanted in selection.only if not any(among(c, [wanted]) for c in codes)]
    return [c for c in PLAN if c in within or any(among(code, beyond) for code in c.codes)]


def check_resumable(checkpoint: PathLike | None, depth: str, has_model: bool) -> None:
    """Refuse a checkpoint that the audit would not use."""
    if checkpoint is not None and not (depth == "deep" and has_model):
        raise InputError(
            "A checkpoint saves the simulations of a deep audit, and this audit runs none. Give "
            'the model and depth="deep" (--model, --depth deep), or leave out the checkpoint.'
        )


def _checkpoint(
    path: PathLike, fitted: FittedModel, run: dict[str, Any], blinded: Blinded | None
) -> Checkpoint:
    return Checkpoint(path, run | {"fit": fitted.draws}, blinded.key if blinded else None)


def _about(fitted: FittedModel, depth: str, seed: int, selection: Selection) -> dict[str, str]:
    thresholds = fitted.thresholds
    is_default = replace(thresholds, false_alarm=DEFAULT.false_alarm) == DEFAULT
    about = {
        "draws": f"{plural(fitted.fit.n_chains, 'chain')} of {fitted.fit.n_each:,}",
        "depth": depth,
        "seed": str(seed),
        "false-alarm rate": percent(thresholds.false_alarm),
        "thresholds": "" if is_default else repr(thresholds),
        "only": ", ".join(selection.only),
        "muted": ", ".join(selection.mute),
    }
    return {key: value for key, value in about.items() if value}
