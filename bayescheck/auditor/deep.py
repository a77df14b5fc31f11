"""The checks that refit many times. Their modules load PyMC, so each is imported when it runs."""

from typing import Any

from bayescheck.auditor.options import AuditOptions
from bayescheck.checks.sensitivity.temper import temper_path
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.result import Result

# A judgement: two halvings and one doubling show the trend, at the cost of three refits.
POWERS = (0.25, 0.5, 2.0)


def sbc(fitted: FittedModel, options: AuditOptions) -> Result:
    """Simulation-based calibration, at truths from the posterior."""
    model = fitted.need_model("Simulation-based calibration")
    from bayescheck.checks.calibration.sbc import sbc

    return sbc(model, fit=fitted, **_simulation(fitted, options))


def coverage(fitted: FittedModel, options: AuditOptions) -> Result:
    """Coverage at the most central draw."""
    model = fitted.need_model("Coverage")
    from bayescheck.checks.calibration.coverage import coverage

    return coverage(model, "central", fit=fitted, **_simulation(fitted, options))


def p_values(fitted: FittedModel, options: AuditOptions) -> Result:
    """Calibrated p-values of the default statistics."""
    fitted.need_model("A calibrated p-value")
    from bayescheck.checks.calibration.calibrated_ppp import default_p_values

    return default_p_values(fitted, **_simulation(fitted, options))


def path(fitted: FittedModel, options: AuditOptions) -> Result:
    """The estimates under a few powers of the likelihood."""
    return temper_path(fitted, powers=POWERS, seed=options.seed, executor=options.executor)


def _simulation(fitted: FittedModel, options: AuditOptions) -> dict[str, Any]:
    n_sims = min(options.n_sims, fitted.fit.n_draws)
    shared = {"seed": options.seed, "executor": options.executor, "checkpoint": options.checkpoint}
    return {"n_sims": n_sims, **shared}
