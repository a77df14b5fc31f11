"""Draws and arrays that would give a wrong number or an unearned pass."""

import shutil

import numpy as np
import pytest
from fits import normal_mean, said, statuses, tree
from scipy import stats

import bayescheck as bc


@pytest.fixture
def fit():
    return normal_mean()[0]


def replaced(fit, group, change):
    fit = fit.copy(deep=True)
    fit[group] = change(fit[group].to_dataset())
    return fit


def test_the_clean_fit_passes_and_is_left_alone(fit):
    before = fit.copy(deep=True)
    assert bc.audit(fit).verdict == "pass"
    assert fit.identical(before)


def test_one_tiny_likelihood_is_unreliable(fit):
    fit["log_likelihood"]["y"][0, 0, 3] = -800
    loo = bc.loo(fit)
    assert np.isinf(loo.pareto_k[3])
    assert not loo.reliable
    assert bc.audit(fit).verdict != "pass"


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_nonfinite_likelihood_is_named(fit, bad):
    fit["log_likelihood"]["y"][0, :2, 7] = bad
    for check in (bc.loo, bc.waic):
        with pytest.raises(bc.InputError, match=r"y\[7\].* 2 of 2,000"):
            check(fit)
    assert bc.audit(fit).verdict == "fail"


def test_constant_and_two_valued_columns_are_exact(fit):
    column = np.where(np.random.default_rng(0).random((4, 500)) < 0.3, -2.0, -1.0)
    fit["log_likelihood"]["y"][..., 0], fit["log_likelihood"]["y"][..., 1] = -1.5, column
    loo = bc.loo(fit)
    np.testing.assert_allclose(loo.pointwise[:2], [-1.5, -np.log(np.exp(-column).mean())])
    assert loo.reliable


@pytest.mark.parametrize("with_nan", [False, True])
def test_separate_chains_fail_and_taint_the_rest(fit, with_nan):
    fit["posterior"]["mu"][0] += 2
    if with_nan:
        fit["posterior"]["mu"][1, 5] = np.nan
    report = bc.audit(fit)
    assert report.verdict == "fail"
    assert report.findings[0].family == "convergence"
    later = [f for f in report.findings if f.family in ("predictive", "loo")]
    assert later
    assert not any(f.trusted or f.status == "pass" for f in later)


@pytest.mark.parametrize("value", [np.nan, 1.0])
def test_draws_that_are_all_the_same_or_nan_fail(fit, value):
    fit["posterior"]["mu"][:] = value
    assert bc.audit(fit).verdict == "fail"


def test_a_missing_zarr_chunk_is_named(fit, tmp_path):
    fit.to_zarr(tmp_path / "fit.zarr", consolidated=False)
    shutil.rmtree(tmp_path / "fit.zarr/posterior/mu/c")
    with pytest.raises(bc.InputError, match=r"chunks of mu .* missing"):
        bc.audit(tmp_path / "fit.zarr")


def test_constants_are_left_out_and_named(fit):
    corr = np.random.default_rng(0).normal(size=(2000, 2))
    corr[:, 0] = 1 + 2e-16 * (corr[:, 0] > 0)
    found = bc.convergence(tree(posterior={"corr": corr}))
    assert list(found.table.index) == ["corr[1]"]
    assert "corr[0]" in said(found)
    assert not any(finding.is_alarm for finding in found.findings)


@pytest.mark.parametrize("each", [1, 3, 20])
def test_short_chains_never_pass(each):
    for arguments in (normal_mean(draws=4 * each), normal_mean(draws=4 * each)[:1]):
        report = bc.audit(*arguments)
        assert report.verdict == "fail"
        assert "crashed" not in said(report)


def test_one_chain_is_split():
    fit = normal_mean(chains=1)[0]
    assert bc.audit(fit).verdict == "pass"
    fit["posterior"]["mu"][0, :1000] += 1
    assert statuses(bc.convergence(fit), "convergence.rhat") == {"fail"}


@pytest.mark.parametrize(
    ("name", "bad", "good"),
    [
        ("maxdepth_reached", True, False),
        ("reached_max_treedepth", True, False),
        ("treedepth__", 10, 3),
        ("n_steps", 1023, 7),
        ("divergent__", 1, 0),
        ("diverging", True, False),
    ],
)
def test_every_samplers_statistics_are_understood(name, bad, good):
    mu = np.random.default_rng(0).normal(size=2000)
    for share, alarm in ((0.95, True), (0, False)):
        stat = np.where(np.arange(2000) % 100 < 100 * share, bad, good)
        found = bc.convergence(tree(posterior={"mu": mu}, sample_stats={name: stat}))
        assert any(finding.is_alarm for finding in found.findings) == alarm


def test_low_energy_fraction_warns():
    noise = np.random.default_rng(0).normal(size=2000)
    for energy, status in ((noise, "pass"), (np.cumsum(noise), "warn")):
        found = bc.convergence(tree(posterior={"mu": noise}, sample_stats={"energy": energy}))
        assert statuses(found, "convergence.energy") == {status}


def test_burn_in_cut_from_the_posterior_only(fit):
    partly = replaced(fit, "posterior", lambda data: data.isel(draw=slice(100, None)))
    wholly = fit.isel(draw=slice(100, None), missing_dims="ignore")
    assert bc.power_scale(partly).table.equals(bc.power_scale(wholly).table)
    assert bc.loo(partly).elpd == bc.loo(wholly).elpd


def test_observations_are_paired_by_label(fit):
    order = {"y_dim_0": np.random.default_rng(0).permutation(30)}
    other = normal_mean(fit["observed_data"]["y"].values, prior=(0, 0.3))[0]
    expected = bc.compare({"a": fit, "b": other}).table
    one_group = replaced(other, "log_likelihood", lambda data: data.isel(order))
    for shuffled in (one_group, other.isel(order, missing_dims="ignore")):
        found = bc.compare({"a": fit, "b": shuffled}).table
        np.testing.assert_allclose(found["dse"], expected["dse"])
    moved = replaced(fit, "posterior_predictive", lambda data: data.isel(order))
    np.testing.assert_array_equal(bc.loo_pit(moved).pit, bc.loo_pit(fit).pit)


def test_other_data_are_refused_without_a_jacobian():
    y = np.exp(np.random.default_rng(0).normal(3, 1, 30))
    plain, logged = normal_mean(y, sigma=30)[0], normal_mean(np.log(y))[0]
    with pytest.raises(bc.InputError, match="different data"):
        bc.compare({"y": plain, "log y": logged})
    mended = bc.loo(logged, log_jacobian=-np.log(y))
    table = bc.compare({"y": plain, "log y": mended}).table
    assert table.loc["log y", "elpd"] == pytest.approx(bc.loo(logged).elpd - np.log(y).sum())


def test_stacking_survives_a_hopeless_point_and_nothing_is_rounded(fit):
    other = normal_mean(fit["observed_data"]["y"].values, prior=(-3, 0.1))[0]
    for each in (fit, other):
        each["log_likelihood"]["y"][..., 0] -= 5460
    found = bc.compare({"bad": other, "good": fit})
    np.testing.assert_allclose(found.table["weight"], [1, 0], atol=0.04)
    assert found.table.loc["good", "elpd"] == pytest.approx(bc.loo(fit).elpd, abs=1e-9)
    assert f"{bc.loo(fit).elpd:.1f}" in repr(found)
    assert "predicts better" in said(found)
    assert "too small a difference" in said(bc.compare({"a": fit, "b": fit}))


def test_two_observed_variables():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 30))
    mu = rng.normal((a.sum() + b.sum()) / 60, 60**-0.5, 2000)
    terms = {name: stats.norm.logpdf(y, mu[:, None]) for name, y in (("a", a), ("b", b))}
    fit = tree(posterior={"mu": mu}, log_likelihood=terms, observed_data={"a": a, "b": b})
    loo = bc.loo(fit)
    assert loo.pointwise.size == 60
    assert loo.elpd == pytest.approx(bc.loo(fit, var_names="a").elpd + loo.table.loc["b", "elpd"])
    summed = tree(posterior={"mu": mu}, log_likelihood={"y": terms["a"] + terms["b"]})
    np.testing.assert_allclose(bc.loo(fit, by_row=True).pointwise, bc.loo(summed).pointwise)


def test_missing_observed_values_are_masked_and_counted(fit):
    clean = bc.loo(fit).pointwise.values
    fit["observed_data"]["y"][[2, 5]] = np.nan
    fit["log_likelihood"]["y"][..., [2, 5]] = np.nan
    np.testing.assert_allclose(bc.loo(fit).pointwise, np.delete(clean, [2, 5]))
    assert len(bc.loo_pit(fit).pit) == 28
    assert 0.1 < bc.ppp(fit, "mean").p_value < 0.9
    report = bc.audit(fit)
    assert report.verdict == "pass"
    assert "2 missing values of y" in said(report)


def test_a_constant_log_prior_has_no_sensitivity(fit):
    fit["log_prior"]["mu"][:] = -3.0
    assert bc.power_scale(fit).table.loc["mu", "prior"] == 0


def test_heavy_tailed_scaling_weights_are_unreliable(fit):
    fit["log_prior"]["mu"][:] = -220 * np.random.default_rng(0).exponential(size=(4, 500))
    found = bc.power_scale(fit)
    assert not found.reliable
    assert found.table.loc["mu", "diagnosis"] == "unreliable"
    assert statuses(found, "sensitivity") == {"warn"}


def test_ties_count_half_and_a_constant_statistic_is_skipped():
    rng = np.random.default_rng(0)
    replicates = rng.random((2000, 30)) < 0.02
    fit = tree(
        posterior={"p": rng.random(2000)},
        posterior_predictive={"y": replicates},
        observed_data={"y": np.zeros(30, dtype=int)},
    )
    assert bc.ppp(fit, "max").p_value == pytest.approx(0.5 + replicates.any(axis=1).mean() / 2)
    constant = bc.ppp(fit, "min")
    assert np.isnan(constant.p_value)
    assert statuses(constant, "predictive") == {"skipped"}


def test_draws_alone_are_incomplete():
    report = bc.audit(tree(posterior={"mu": np.random.default_rng(0).normal(size=2000)}))
    assert report.verdict == "incomplete"
    assert "Pass the model" in said(report)


def test_thousands_of_well_mixed_parameters_pass():
    draws = np.random.default_rng(0).normal(size=(800, 5000))
    found = bc.convergence(tree(posterior={"theta": draws}))
    assert found.table["r_hat"].max() > 1.01
    assert statuses(found, "convergence.rhat") == {"pass"}
    draws[:200, 77] += 1
    assert "theta[77]" in said(bc.convergence(tree(posterior={"theta": draws})))
