import numpy as np
import pytest
import xarray as xr
from fits import normal_mean, said, statuses, tree

import bayescheck as bc
from bayescheck.auditor import plan


@pytest.fixture(scope="module")
def healthy():
    return normal_mean()


@pytest.fixture(scope="module")
def overdispersed():
    return normal_mean(np.random.default_rng(0).normal(1, 3, 60))


def test_a_healthy_fit_passes_and_is_left_as_it_was(healthy):
    fit, model = healthy
    before, names = fit.copy(deep=True), list(model.named_vars)
    report = bc.testing.assert_passes(fit, model)
    assert {f.family for f in report.findings if f.status == "pass"} == {
        *("input", "convergence", "predictive", "loo", "sensitivity")
    }
    xr.testing.assert_identical(fit, before)
    assert list(model.named_vars) == names
    assert report.findings == bc.audit(fit, model).findings


def test_the_model_supplies_what_the_fit_lacks(healthy):
    fit, model = healthy
    bare = tree(posterior={"mu": fit.posterior["mu"].to_numpy().ravel()})
    assert bc.audit(bare, model).verdict == "pass"
    assert bc.loo(bare, model).elpd == pytest.approx(bc.loo(fit).elpd)
    alone = bc.audit(bare)
    assert alone.verdict == "incomplete"
    assert statuses(alone, "predictive") == statuses(alone, "loo") == {"skipped"}
    assert "Pass the model" in said(alone)
    with pytest.raises(AssertionError, match="INCOMPLETE"):
        bc.testing.assert_passes(bare)


def test_the_worst_finding_leads(overdispersed):
    report = bc.audit(*overdispersed)
    assert report.verdict == "fail"
    assert report.findings[0].code == "predictive.dispersion"
    with pytest.raises(AssertionError, match="Overdispersion"):
        bc.testing.assert_passes(report, allow_warnings=True)


def test_failed_convergence_taints_what_follows(healthy):
    fit = healthy[0].copy(deep=True)
    fit.posterior["mu"].values[0] += 2
    report = bc.audit(fit)
    later = [f for f in report.findings if f.family in ("predictive", "loo")]
    assert report.findings[0].family == "convergence"
    assert later
    assert not any(f.trusted or f.status == "pass" for f in later if f.status != "skipped")


def test_a_crash_neither_ends_the_audit_nor_passes(healthy, monkeypatch):
    monkeypatch.setattr(plan, "waic", lambda *_: 1 / 0)
    report = bc.audit(*healthy)
    assert report.verdict == "incomplete"
    assert "ZeroDivisionError" in said(report)
    assert statuses(report, "sensitivity.prior") == {"pass"}


def test_a_deep_audit_whose_refits_all_fail_does_not_pass(healthy, monkeypatch):
    monkeypatch.setattr("bayescheck.refit.study.SimulationStudy.trial", lambda *_: "diverged")
    report = bc.audit(*healthy, "deep", n_sims=20)
    assert report.verdict == "warn"
    assert statuses(report, "calibration.failed") == {"warn"}


def test_muting_choosing_and_thresholds(healthy, overdispersed):
    muted = bc.audit(*overdispersed, mute=["predictive", "loo"])
    assert muted.verdict == "pass"
    assert "Muted (fail)" in said(muted)
    chosen = bc.audit(*overdispersed, only="convergence")
    assert statuses(chosen, "predictive") == {"skipped"}
    assert chosen.verdict == "pass"
    assert bc.audit(*healthy, thresholds=bc.Thresholds(ess_per_chain=900)).verdict == "warn"
    with pytest.raises(bc.InputError, match="family"):
        bc.audit(*healthy, mute="predictve")


def test_a_check_of_ones_own(healthy):
    def mean_is_negative(fit, model):
        chance = float((fit.posterior["mu"] < 0).mean())
        return bc.Finding("physics.sign", "pass" if chance > 0.95 else "fail", "mu must be < 0.")

    report = bc.audit(*healthy, extra=[mean_is_negative])
    assert (report.verdict, report.findings[0].code) == ("fail", "physics.sign")
    assert bc.audit(*healthy, extra=[lambda fit, model: [True]]).verdict == "incomplete"


@pytest.mark.parametrize("pair", ["healthy", "overdispersed"])
def test_each_check_has_the_same_status_alone(pair, request):
    fit, model = request.getfixturevalue(pair)
    thresholds = bc.Thresholds(false_alarm=0.2, ess_per_chain=450, sensitivity=0.001)
    sections = {s.key: s.findings for s in bc.audit(fit, model, thresholds=thresholds).sections}
    alone = {"predictive": bc.misfit, "sensitivity": bc.power_scale, "prior": bc.prior_predictive}
    alone |= {
        key: getattr(bc, key) for key in ("estimates", "convergence", "loo_pit", "loo", "waic")
    }
    for key, check in alone.items():
        assert check(fit, model, thresholds=thresholds).findings == sections[key]
