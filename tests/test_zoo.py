"""The zoo, with draws that PyMC made. The benchmark `deep_zoo.py` audits all of it in depth."""

from functools import cache

import numpy as np
import pytest
from fits import REFERENCE, statuses
from zoo import ZOO

import bayescheck as bc
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.graph.draws import take
from bayescheck.graph.simulation import simulate_data

NOT_SCALAR = {"predictive.loo_pit": "independent scalar observations"}
ORDERED = {"sensitivity.prior_predictive": "restricts its prior"}
SKIPPED = {
    "mixture": ORDERED,
    "ordinal": ORDERED,
    "gaussian_process": NOT_SCALAR,
    "bivariate": NOT_SCALAR,
    "multinomial": NOT_SCALAR,
    "softmax": {"predictive.loo_pit": "have no order"},
    "custom_density": dict.fromkeys(["predictive.fit", *NOT_SCALAR, *ORDERED], "cannot simulate"),
    "change_point": {"convergence.divergences": "records no divergences"},
}
each = pytest.mark.parametrize("name", ZOO)


@cache
def pair(name):
    return bc.load(REFERENCE / "zoo" / f"{name}.nc"), ZOO[name]()


@each
@pytest.mark.parametrize("depth", ["quick", pytest.param("standard", marks=pytest.mark.slow)])
def test_a_correct_model_passes_and_every_skip_has_a_true_reason(name, depth):
    report = bc.audit(*pair(name), depth)
    alarms = [f.code for f in report.findings if f.is_alarm or f.code.endswith(".crashed")]
    # Rows beside a change point decide where it is, so reweighting cannot leave them out.
    assert alarms == ["loo.unreliable"] * ((name, depth) == ("change_point", "quick")), report
    assert (report.verdict == "incomplete") == (name == "custom_density")
    skipped = {f.code: f.message for f in report.findings if f.status == "skipped"}
    assert set(skipped) == set(SKIPPED.get(name, {}))
    assert all(reason in skipped[code] for code, reason in SKIPPED.get(name, {}).items())
    assert statuses(report, "input.model") == {"note" if name == "change_point" else "pass"}


@each
def test_draws_that_miss_the_data_never_pass(name):
    fitted = FittedModel(*pair(name))
    vectors, model = fitted.posterior.vectors, fitted.model
    step = 8 * vectors.std(axis=0) * np.resize([1, -1], vectors.shape[1])
    draws = model.space.constrain(vectors + step)[0]
    moved = model.reporting.as_fit(
        model.reporting.reported(draws, model.variables.free), 4, fitted.fit
    )
    expected = {"skipped"} if name == "custom_density" else {"warn", "fail"}
    assert statuses(bc.audit(moved, model, "quick", only="predictive"), "predictive") & expected


@pytest.mark.parametrize("name", [name for name in ZOO if name != "custom_density"])
def test_simulated_data_lie_in_the_models_support(name):
    fitted = FittedModel(*pair(name))
    draws = take(fitted.draws, slice(50))
    data, usable = simulate_data(fitted.model, draws, np.random.default_rng(0))
    assert usable.all()
    assert np.isfinite(
        fitted.model.expressions.log_density(fitted.model.roles.likelihood, draws | data)
    ).all()


@pytest.mark.parametrize("name", ["tobit", "bambi_hierarchy"])
@pytest.mark.slow
def test_a_deep_audit(name):
    report = bc.audit(*pair(name), "deep", n_sims=30)
    assert report.verdict == "pass"
    assert statuses(report, "calibration.sbc") == statuses(report, "calibration.ppp") == {"pass"}
