"""The checks that refit many times, set so that a correct model stays within the audit's budget.

Their modules load PyMC, so each is imported only when it runs.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayescheck.auditor.options import AuditOptions
from bayescheck.checks.predictive.replication import Comparison
from bayescheck.checks.predictive.statistics import Statistic
from bayescheck.checks.sensitivity.temper import temper_path
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.errors import Unavailable
from bayescheck.common.result import Result
from bayescheck.graph.draws import evenly_spaced
from bayescheck.numerics.discrepancy import midranks

POWERS = (0.25, 0.5, 2.0)
COLLAPSED = 0.5


def _alpha(fitted: FittedModel, options: AuditOptions) -> float:
    return fitted.thresholds.budget("calibration") / 2


def sbc(fitted: FittedModel, options: AuditOptions) -> Result:
    model = fitted.need_model("Simulation-based calibration")
    from bayescheck.checks.calibration.sbc import sbc

    return sbc(model, fit=fitted, alpha=_alpha(fitted, options), **_simulation(fitted, options))


def coverage(fitted: FittedModel, options: AuditOptions) -> Result:
    """At the most central draw. Shrinkage under-covers at one truth, so only a collapse warns."""
    model = fitted.need_model("Coverage")
    from bayescheck.checks.calibration.coverage import coverage

    fixed = [name for name in model.roles.named("prior") if name in model.variables.free]
    if not fixed:
        raise Unavailable("The model has no top-level parameter to fix.", "Call bc.coverage.")
    rows = evenly_spaced(fitted.fit.n_draws, 1000)
    values = model.reporting.reported(
        {name: draws[rows] for name, draws in fitted.draws.items()}, fixed
    )
    ranks = midranks(np.vstack([draws.reshape(len(rows), -1).T for draws in values.values()]))
    central = np.abs(ranks - len(rows) / 2).max(axis=0).argmin()
    truth = {name: draws[central] for name, draws in values.items()}
    found = coverage(
        model, truth, fit=fitted, var_names=model.roles.leading, **_simulation(fitted, options)
    )
    collapsed = (found.table["coverage"] + 2 * found.table["mcse"]).min() < COLLAPSED
    findings = [
        replace(f, status="warn" if collapsed else "note") if f.is_alarm else f
        for f in found.findings
    ]
    return replace(found, findings=findings)


def p_values(fitted: FittedModel, options: AuditOptions) -> Result:
    model = fitted.need_model("A calibrated p-value")
    from bayescheck.checks.calibration.calibrated_ppp import calibrated

    comparisons = [
        Comparison(model, name, Statistic.of(statistic), {"all": None})
        for name, y in list(model.variables.observed.items())[:3]
        for statistic in _statistics(y, model.variables.is_discrete(name))
    ]
    return calibrated(
        fitted,
        comparisons,
        "posterior",
        alpha=_alpha(fitted, options),
        **_simulation(fitted, options),
    )


def _statistics(y: np.ndarray, is_count: bool) -> tuple[str, ...]:
    if y.size < 5 or (is_count and y.max() <= 1):
        return ("deviance",)
    return ("sd", "max", "zeros") if is_count else ("sd", "min", "max")


def path(fitted: FittedModel, options: AuditOptions) -> Result:
    return temper_path(fitted, powers=POWERS, seed=options.seed, executor=options.executor)


def _simulation(fitted: FittedModel, options: AuditOptions) -> dict[str, Any]:
    n_sims = min(options.n_sims, fitted.fit.n_draws)
    shared = {"seed": options.seed, "executor": options.executor, "checkpoint": options.checkpoint}
    return {"n_sims": n_sims, **shared}
