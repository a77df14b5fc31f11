"""The checks of an audit, in the order of the report. A new check is one more line in `PLAN`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayescheck.auditor import deep
from bayescheck.auditor.options import AuditOptions, Check
from bayescheck.checks.convergence.diagnostics import convergence
from bayescheck.checks.cross_validation.loo import loo
from bayescheck.checks.cross_validation.waic import waic
from bayescheck.checks.inputs.roles import roles
from bayescheck.checks.predictive.loo_pit import loo_pit
from bayescheck.checks.predictive.misfit.check import misfit
from bayescheck.checks.predictive.prior_predictive import prior_predictive
from bayescheck.checks.sensitivity.estimates import estimates
from bayescheck.checks.sensitivity.power_scale import power_scale
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.errors import Unavailable
from bayescheck.common.findings import Finding, skipped
from bayescheck.common.result import Result

AUDIT_REFITS = 10
WIDE = 2000
DECISIVE_K = 1.1


def _watched(fitted: FittedModel) -> list[str] | None:
    """Every variable, except derived ones with a value for each of many observations."""
    derived = fitted.model.variables.derived if fitted.model else ()
    wide = [
        name
        for name, a in fitted.fit.posterior.items()
        if name in derived and a.size > WIDE * fitted.fit.n_draws
    ]
    return [name for name in fitted.fit.posterior if name not in wide] if wide else None


def _model(fitted: FittedModel, options: AuditOptions) -> Result:
    found = roles(fitted.need_model("Checking the fit against its model"))
    return replace(found, findings=fitted.findings + found.findings)


def _loo(fitted: FittedModel, options: AuditOptions) -> Result:
    """Many high ks mean a flexible model, which is no fault. A lone, very high one is a warning."""
    found = loo(
        fitted,
        repair=options.refits,
        max_refits=AUDIT_REFITS,
        seed=options.seed,
        executor=options.executor,
    )
    k = found.pareto_k.to_numpy()[found.unreliable.to_numpy()]
    alarming = np.isinf(k).any() or (
        k.max(initial=0) > DECISIVE_K and len(k) <= max(2, found.pareto_k.size / 50)
    )
    findings = [
        f if alarming or not f.is_alarm else replace(f, status="note") for f in found.findings
    ]
    return replace(found, findings=findings)


def _waic(fitted: FittedModel, options: AuditOptions) -> Result:
    found = waic(fitted)
    return replace(found, charts=[], findings=found.findings[:1])


def for_each_outcome(
    fitted: FittedModel, options: AuditOptions, code: str, check: Callable[[str, int], Result]
) -> Result:
    """`check(name, how many there are)` for each observed variable, as one result."""
    import pandas as pd

    names = [name for name, outcome in fitted.outcomes.items() if outcome.data is not None]
    results: dict[str, Result] = {}
    findings: list[Finding] = []
    for name in names or [fitted.with_data(None).name]:
        try:
            results[name] = check(name, len(names))
            findings += results[name].findings
        except Unavailable as why:
            findings.append(skipped(code, why))
    table = pd.concat({name: r.table for name, r in results.items()}) if results else pd.DataFrame()
    return Result(
        findings=findings, table=table, charts=[c for r in results.values() for c in r.charts][:6]
    )


def _loo_pit(fitted: FittedModel, options: AuditOptions) -> Result:
    def one(name: str, among: int) -> Result:
        draws = max(200, 5 * 10**5 // fitted.outcomes[name].points.size)
        alpha = fitted.thresholds.budget("pit") / among
        return loo_pit(fitted, var_name=name, draws=draws, alpha=alpha, seed=options.seed)

    return for_each_outcome(fitted, options, "predictive.loo_pit", one)


PLAN = [
    Check("model", "The model and its priors", "input.model", _model),
    Check(
        "estimates", "Estimates", "sensitivity.posterior", lambda fitted, options: estimates(fitted)
    ),
    Check(
        "convergence",
        "Convergence",
        "convergence.rhat",
        lambda fitted, options: convergence(fitted, _watched(fitted)),
    ),
    Check(
        "predictive",
        "Predictive fit",
        "predictive.fit",
        lambda fitted, options: misfit(fitted, seed=options.seed),
    ),
    Check("loo_pit", "Leave-one-out calibration", "predictive.loo_pit", _loo_pit),
    Check("loo", "Cross-validation", "loo.elpd", _loo),
    Check("waic", "WAIC", "loo.waic", _waic),
    Check(
        "sensitivity",
        "Sensitivity to the priors",
        "sensitivity.prior",
        lambda fitted, options: power_scale(fitted, var_names=_watched(fitted)),
    ),
    Check(
        "prior",
        "What the priors expect",
        "sensitivity.prior_predictive",
        lambda fitted, options: prior_predictive(fitted, seed=options.seed),
    ),
    Check("sbc", "Simulation-based calibration", "calibration.sbc", deep.sbc, "deep"),
    Check("coverage", "Coverage", "calibration.coverage", deep.coverage, "deep"),
    Check("calibrated", "Calibrated p-values", "calibration.ppp", deep.p_values, "deep"),
    Check("path", "Tempering path", "sensitivity.path", deep.path, "deep"),
]
