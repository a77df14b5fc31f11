import numpy as np
import pytest
from fits import normal_mean, said, tree
from scipy import stats

import bayescheck as bc


@pytest.fixture
def fit():
    return normal_mean()[0]


def replaced(fit, group, change):
    fit = fit.copy(deep=True)
    fit[group] = change(fit[group].to_dataset())
    return fit


def test_one_tiny_likelihood_is_unreliable(fit):
    fit["log_likelihood"]["y"][0, 0, 3] = -800
    loo = bc.loo(fit)
    assert np.isinf(loo.pareto_k[3])
    assert not loo.reliable
    assert bc.audit(fit).verdict != "pass"


def test_constant_and_two_valued_columns_are_exact(fit):
    column = np.where(np.random.default_rng(0).random((4, 500)) < 0.3, -2.0, -1.0)
    fit["log_likelihood"]["y"][..., 0], fit["log_likelihood"]["y"][..., 1] = -1.5, column
    loo = bc.loo(fit)
    np.testing.assert_allclose(loo.pointwise[:2], [-1.5, -np.log(np.exp(-column).mean())])
    assert loo.reliable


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


@pytest.mark.parametrize("n_points", [1, 20])
@pytest.mark.parametrize(("k", "status"), [(0.9, "note"), (1.6, "warn")])
def test_only_a_decisive_k_warns_but_any_spoils_a_ranking(fit, k, status, n_points):
    quantiles = np.random.default_rng(0).permutation(np.arange(2000) + 0.5) / 2000
    fit["log_likelihood"]["y"][..., :n_points] = k * np.log(quantiles).reshape(4, 500, 1)
    loo = bc.loo(fit)
    finding = loo.findings[0]
    assert (finding.code, finding.status, loo.reliable) == ("loo.unreliable", status, False)
    assert (finding.size, finding.remedy.kind) == (n_points / 30, "refit")
    assert bc.compare({"a": loo, "b": loo}).findings[0].status == "warn"


def test_the_false_alarm_rate_decides_whether_a_lead_is_chance(fit):
    models = {"good": fit, "bad": normal_mean(fit["observed_data"]["y"].values, prior=(-3, 0.1))[0]}
    assert "predicts better" in said(bc.compare(models))
    strict = bc.Thresholds(false_alarm=1e-300)
    assert "could be chance" in said(bc.compare(models, thresholds=strict))
