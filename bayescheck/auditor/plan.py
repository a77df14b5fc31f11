"""The checks of an audit, in the order of the report. A new check is one more line in `PLAN`."""

from dataclasses import replace

from bayescheck.auditor import deep
from bayescheck.auditor.options import AuditOptions, Check, plain, seeded
from bayescheck.checks.convergence.diagnostics import convergence
from bayescheck.checks.cross_validation.loo import loo
from bayescheck.checks.cross_validation.waic import waic
from bayescheck.checks.inputs.columns import columns
from bayescheck.checks.inputs.roles import roles
from bayescheck.checks.predictive.loo_pit import loo_pit_of_each
from bayescheck.checks.predictive.misfit.check import misfit
from bayescheck.checks.predictive.misfit.kinds import KINDS
from bayescheck.checks.predictive.prior_predictive import prior_predictive
from bayescheck.checks.sensitivity.estimates import estimates
from bayescheck.checks.sensitivity.power_scale import power_scale
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.result import Result


def _model(fitted: FittedModel, _: AuditOptions) -> Result:
    found = roles(fitted.need_model("Checking the fit against its model"))
    return replace(found, findings=fitted.findings + found.findings)


def _loo(fitted: FittedModel, options: AuditOptions) -> Result:
    return loo(fitted, repair=options.refits, seed=options.seed, executor=options.executor)


def _waic(fitted: FittedModel, _: AuditOptions) -> Result:
    """LOO's section already has a plot of influence, and the notes on the input."""
    found = waic(fitted)
    return replace(found, charts=[], findings=[f for f in found.findings if f.family != "input"])


ESTIMATES = "sensitivity.posterior heavy_tails identifiability uninformed separation"
CONVERGENCE = (
    "convergence.rhat ess divergences tree_depth energy length chains nonfinite stuck constant "
    "copies approximation"
)
MISFIT = f"predictive.fit order discrimination {' '.join(KINDS)}"
POWER_SCALING = "sensitivity.prior conflict weak unreliable"
PRIOR = "sensitivity.prior_predictive"
COVERAGE = "calibration.coverage failed truth selection censoring"
PLAN = [
    Check("model", "The model and its priors", "input.model roles sampling", _model),
    Check("columns", "How the table was read", "input.columns", plain(columns)),
    Check("estimates", "Estimates", ESTIMATES, plain(estimates)),
    Check("convergence", "Convergence", CONVERGENCE, plain(convergence)),
    Check("predictive", "Predictive fit", MISFIT, seeded(misfit)),
    Check("loo_pit", "Leave-one-out calibration", "predictive.loo_pit", seeded(loo_pit_of_each)),
    Check("loo", "Cross-validation", "loo.elpd unreliable influence input.missing", _loo),
    Check("waic", "WAIC", "loo.waic", _waic),
    Check("sensitivity", "Sensitivity to the priors", POWER_SCALING, plain(power_scale)),
    Check("prior", "What the priors expect", PRIOR, seeded(prior_predictive)),
    Check("sbc", "Simulation-based calibration", "calibration.sbc failed prior", deep.sbc, "deep"),
    Check("coverage", "Coverage", COVERAGE, deep.coverage, "deep"),
    Check("calibrated", "Calibrated p-values", "calibration.ppp failed", deep.p_values, "deep"),
    Check("path", "Tempering path", "sensitivity.path temper improper", deep.path, "deep"),
]
