import numpy as np
import pymc as pm
import pytest
from fits import normal_mean, said, statuses, tree
from scipy import integrate, stats

import bayescheck as bc


@pytest.mark.parametrize(
    ("total", "n", "tail"), [(10, 8, 0.265), (100, 80, 0.0646), (1000, 800, 1.65e-6)]
)
def test_chi_squared_tails(total, n, tail):
    y = np.sqrt(total / n) * (-1.0) ** np.arange(n)
    fit, model = normal_mean(y, draws=400)
    assert bc.ppp(fit, "chi2", model, kind="plugin").p_value == pytest.approx(tail, rel=0.005)


@pytest.mark.parametrize("with_model", [True, False])
def test_p_values_match_closed_forms(with_model):
    fit, model = normal_mean(prior=(0, 0.3), draws=4000)
    y, model = fit["observed_data"]["y"].values, model if with_model else None
    variance = 1 / (30 + 0.3**-2)
    mu = stats.norm(variance * y.sum(), variance**0.5)
    joint = integrate.quad(lambda m: stats.chi2.sf(((y - m) ** 2).sum(), 30) * mu.pdf(m), -2, 3)[0]
    expected = [
        ("mean", stats.norm.sf(y.mean(), mu.mean(), np.sqrt(variance + 1 / 30))),
        (np.std, stats.chi2.sf(30 * y.var(), 29)),
        (lambda y, params: ((y - params["mu"]) ** 2).sum(), joint),
        *([("deviance", joint), ("chi2", joint)] if with_model else []),
    ]
    for statistic, p_value in expected:
        found = bc.ppp(fit, statistic, model)
        assert found.p_value == pytest.approx(p_value, abs=4 * found.mcse)
        assert found.mcse < 0.01


def test_prior_p_value_and_prior_check():
    fit, model = normal_mean(prior=(0, 0.5))
    mean = float(fit["observed_data"]["y"].mean())
    found = bc.ppp(fit, "mean", model, kind="prior")
    assert found.p_value == pytest.approx(
        stats.norm.sf(mean, 0, np.sqrt(0.25 + 1 / 30)), abs=4 * found.mcse
    )
    assert statuses(bc.prior_predictive(fit, model), "sensitivity") == {"pass"}
    assert "hardly reach" in said(bc.prior_predictive(*normal_mean(prior=(-9, 0.5))))
    assert "very vague" in said(bc.prior_predictive(*normal_mean(prior=(0, 1e5))))


def test_groups_locate_the_misfit():
    y, groups = np.random.default_rng(0).normal(size=90), np.repeat(["a", "b", "c"], 30)
    y[groups == "b"] *= 3
    fit, model = normal_mean(y)
    table = bc.ppp(fit, "sd", model, groups=groups).table
    assert table.loc["b", "p_value"] == 0
    assert table.loc[["a", "c"], "p_value"].min() > 0.02


def test_chi_squared_of_counts_uses_their_variance():
    rng = np.random.default_rng(0)
    y = rng.poisson(6, 50)
    rate = rng.gamma(1 + y.sum(), 1 / 50.1, 2000)
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 1, 0.1), observed=y)
    found = bc.ppp(tree(posterior={"rate": rate}), "chi2", model)
    np.testing.assert_allclose(found.observed, ((y - rate[:, None]) ** 2).sum(axis=1) / rate)


def test_a_statistic_cannot_change_the_fit_or_return_many_values():
    fit = normal_mean()[0]
    before = fit.copy(deep=True)
    bc.ppp(fit, lambda y: y.sort() or y[0])
    assert fit.identical(before)
    with pytest.raises(bc.InputError, match="one number"):
        bc.ppp(fit, lambda y: y)
    with pytest.raises(bc.InputError, match="kurtosis"):
        bc.ppp(fit, "curtosis")
