"""The checks that refit many times, set so that a correct model stays within the audit's budget.

Their modules load PyMC, so each is imported only when it runs.
"""

from dataclasses import replace

import numpy as np

from bayescheck.auditor.run import Run
from bayescheck.checks.replication import Comparison
from bayescheck.checks.statistics import Statistic
from bayescheck.checks.temper import temper_path
from bayescheck.common.errors import Unavailable
from bayescheck.common.result import Result
from bayescheck.engine.points import spread
from bayescheck.numerics.discrepancy import midranks

POWERS = (0.25, 0.5, 2.0)
COLLAPSED = 0.5


def _alpha(run: Run) -> float:
    return run.case.limits.budget("calibration") / 2


def sbc(run: Run) -> Result:
    model = run.case.need_model("Simulation-based calibration")
    from bayescheck.checks.sbc import sbc

    return sbc(model, fit=run.case, alpha=_alpha(run), **run.simulation)


def coverage(run: Run) -> Result:
    """At the most central draw. Shrinkage under-covers at one truth, so only a collapse warns."""
    model = run.case.need_model("Coverage")
    from bayescheck.checks.coverage import coverage

    fixed = [name for name in model.named("prior") if name in model.free]
    if not fixed:
        raise Unavailable("The model has no top-level parameter to fix.", "Call bc.coverage.")
    rows = spread(run.case.fit.n_draws, 1000)
    values = model.reported({name: draws[rows] for name, draws in run.case.point.items()}, fixed)
    ranks = midranks(np.vstack([draws.reshape(len(rows), -1).T for draws in values.values()]))
    central = np.abs(ranks - len(rows) / 2).max(axis=0).argmin()
    truth = {name: draws[central] for name, draws in values.items()}
    found = coverage(model, truth, fit=run.case, var_names=model.leading, **run.simulation)
    collapsed = (found.table["coverage"] + 2 * found.table["mcse"]).min() < COLLAPSED
    findings = [
        replace(f, status="warn" if collapsed else "note") if f.is_alarm else f
        for f in found.findings
    ]
    return replace(found, findings=findings)


def p_values(run: Run) -> Result:
    model = run.case.need_model("A calibrated p-value")
    from bayescheck.checks.calibrated import calibrated

    comparisons = [
        Comparison(model, name, Statistic.of(statistic), {"all": None})
        for name, y in list(model.observed.items())[:3]
        for statistic in _statistics(y, model.is_discrete(name))
    ]
    return calibrated(run.case, comparisons, "posterior", alpha=_alpha(run), **run.simulation)


def _statistics(y: np.ndarray, is_count: bool) -> tuple[str, ...]:
    if y.size < 5 or (is_count and y.max() <= 1):
        return ("deviance",)
    return ("sd", "max", "zeros") if is_count else ("sd", "min", "max")


def path(run: Run) -> Result:
    return temper_path(run.case, powers=POWERS, seed=run.seed, executor=run.executor)
