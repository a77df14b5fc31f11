"""The checks of an audit, in the order of the report. A new check is one more line in `PLAN`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayescheck.auditor import deep
from bayescheck.auditor.run import Check, Run
from bayescheck.checks.convergence import convergence
from bayescheck.checks.loo import loo
from bayescheck.checks.loo_pit import loo_pit
from bayescheck.checks.misfit import misfit
from bayescheck.checks.posterior import estimates
from bayescheck.checks.power_scale import power_scale
from bayescheck.checks.prior_predictive import prior_predictive
from bayescheck.checks.roles import roles
from bayescheck.checks.waic import waic
from bayescheck.common.errors import Unavailable
from bayescheck.common.findings import Finding, skipped
from bayescheck.common.result import Result
from bayescheck.engine.case import Case

DEPTHS = ("quick", "standard", "deep")
AUDIT_REFITS = 10
WIDE = 2000
DECISIVE_K = 1.1


def _watched(case: Case) -> list[str] | None:
    """Every variable, except derived ones with a value for each of many observations."""
    derived = case.model.derived if case.model else ()
    wide = [
        name
        for name, a in case.fit.posterior.items()
        if name in derived and a.size > WIDE * case.fit.n_draws
    ]
    return [name for name in case.fit.posterior if name not in wide] if wide else None


def _model(run: Run) -> Result:
    found = roles(run.case.need_model("Checking the fit against its model"))
    return replace(found, findings=run.case.findings + found.findings)


def _loo(run: Run) -> Result:
    """Many high ks mean a flexible model, which is no fault. A lone, very high one is a warning."""
    found = loo(
        run.case, repair=run.refits, max_refits=AUDIT_REFITS, seed=run.seed, executor=run.executor
    )
    k = found.pareto_k.to_numpy()[found.unreliable.to_numpy()]
    alarming = np.isinf(k).any() or (
        k.max(initial=0) > DECISIVE_K and len(k) <= max(2, found.pareto_k.size / 50)
    )
    findings = [
        f if alarming or not f.is_alarm else replace(f, status="note") for f in found.findings
    ]
    return replace(found, findings=findings)


def _waic(run: Run) -> Result:
    found = waic(run.case)
    return replace(found, charts=[], findings=found.findings[:1])


def for_each_outcome(run: Run, code: str, check: Callable[[str, int], Result]) -> Result:
    """`check(name, how many there are)` for each observed variable, as one result."""
    import pandas as pd

    names = [name for name, outcome in run.case.outcomes.items() if outcome.data is not None]
    results: dict[str, Result] = {}
    findings: list[Finding] = []
    for name in names or [run.case.with_data(None).name]:
        try:
            results[name] = check(name, len(names))
            findings += results[name].findings
        except Unavailable as why:
            findings.append(skipped(code, why))
    table = pd.concat({name: r.table for name, r in results.items()}) if results else pd.DataFrame()
    return Result(
        findings=findings, table=table, charts=[c for r in results.values() for c in r.charts][:6]
    )


def _loo_pit(run: Run) -> Result:
    def one(name: str, among: int) -> Result:
        draws = max(200, 5 * 10**5 // run.case.outcomes[name].points.size)
        alpha = run.case.limits.budget("pit") / among
        return loo_pit(run.case, var_name=name, draws=draws, alpha=alpha, seed=run.seed)

    return for_each_outcome(run, "predictive.loo_pit", one)


PLAN = [
    Check("model", "The model and its priors", "input.model", _model),
    Check("estimates", "Estimates", "sensitivity.posterior", lambda run: estimates(run.case)),
    Check(
        "convergence",
        "Convergence",
        "convergence.rhat",
        lambda run: convergence(run.case, _watched(run.case)),
    ),
    Check(
        "predictive",
        "Predictive fit",
        "predictive.fit",
        lambda run: misfit(run.case, seed=run.seed),
    ),
    Check("loo_pit", "Leave-one-out calibration", "predictive.loo_pit", _loo_pit),
    Check("loo", "Cross-validation", "loo.elpd", _loo),
    Check("waic", "WAIC", "loo.waic", _waic),
    Check(
        "sensitivity",
        "Sensitivity to the priors",
        "sensitivity.prior",
        lambda run: power_scale(run.case, var_names=_watched(run.case)),
    ),
    Check(
        "prior",
        "What the priors expect",
        "sensitivity.prior_predictive",
        lambda run: prior_predictive(run.case, seed=run.seed),
    ),
    Check("sbc", "Simulation-based calibration", "calibration.sbc", deep.sbc, "deep"),
    Check("coverage", "Coverage", "calibration.coverage", deep.coverage, "deep"),
    Check("calibrated", "Calibrated p-values", "calibration.ppp", deep.p_values, "deep"),
    Check("path", "Tempering path", "sensitivity.path", deep.path, "deep"),
]
