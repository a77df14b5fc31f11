"""Resampling and likelihood ratios with latent values, against closed forms."""

import cloudpickle
import numpy as np
import pymc as pm
import pytest
from scipy import optimize, special, stats

import bayescheck as bc
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.independent import resampling_units
from bayescheck.graph.opening import open_model
from bayescheck.refit.config import SamplerConfig
from bayescheck.refit.maximum_likelihood import Maximiser
from tests.fits import hierarchy_draws, tree

J, K = 20, 25
GROUP = np.repeat(np.arange(J), K)
RNG = np.random.default_rng(0)
Y = RNG.normal(RNG.normal(size=J)[GROUP])
MEANS = Y.reshape(J, K).mean(axis=1)


def exact(means=MEANS, size=4000):
    rng, noise = np.random.default_rng(1), np.full(len(means), K**-0.5)
    return hierarchy_draws(means, noise, size, rng, 10, 3, most=5)


def hierarchy(centred=True):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 3)
        if centred:
            theta = pm.Normal("theta", mu, tau, shape=J)
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=J))
        pm.Normal("y", theta[GROUP], 1, observed=Y)
    draws = {name: values for name, values in exact().items() if name in model.named_vars}
    return tree(posterior=draws), model


def test_a_correct_hierarchy_needs_no_tempering_however_it_is_written():
    powers = [
        bc.choose_power(*hierarchy(centred), groups=groups).table["power"]
        for centred, groups in ((True, None), (True, GROUP), (False, None))
    ]
    sandwich = MEANS.var() / (J - 2)
    assert powers[0]["mu"] == pytest.approx(exact()["mu"].var() / sandwich, rel=0.15)
    assert 0.7 < powers[0]["tau"] < 2.5
    assert np.allclose(powers[0], powers[1:], rtol=1e-3)


def test_the_bootstrap_also_finds_a_power_near_one():
    assert 0.6 < bc.choose_power(*hierarchy(), method="bootstrap", n_sims=200).power < 1.7


def test_groups_that_come_in_identical_pairs_halve_the_power():
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 3), shape=2 * J)
        pm.Normal("y", theta, K**-0.5, observed=np.tile(MEANS, 2))
    fit = tree(posterior=exact(np.tile(MEANS, 2)))
    result = bc.choose_power(fit, model, var_names="mu", groups=np.tile(np.arange(J), 2))
    assert result.power == pytest.approx(0.52, abs=0.08)
    assert "bc.bag" in result.findings[0].advice


@pytest.mark.parametrize("centred", [True, False])
def test_the_bootstrap_error_of_the_mean_is_that_of_the_group_means(centred):
    table = bc.bootstrap(*hierarchy(centred), n_boot=400, studentise=False).table
    assert table.loc["mu", "se"] == pytest.approx(MEANS.std() / np.sqrt(J), rel=0.1)


def test_the_jackknife_of_the_integrated_maximum_is_exact():
    row = bc.bootstrap(*hierarchy(), method="jackknife", estimate="mle").table.loc["mu"]
    assert [row["estimate"], row["se"]] == pytest.approx([MEANS.mean(), stats.sem(MEANS)], abs=1e-3)


@pytest.mark.parametrize("counts", [np.tile([2, 0], J // 2), 4 * (np.sort(MEANS)[-6] < MEANS)])
def test_a_group_drawn_twice_is_two_groups(counts):
    units = resampling_units(FittedModel(*hierarchy()))
    refitter = cloudpickle.loads(cloudpickle.dumps(units.refitter))
    refit = refitter(units.weighted(counts), 0, SamplerConfig(min_ess=1000))
    found, expected = refitter.draws(refit), exact(MEANS.repeat(counts), 20_000)
    assert not refit.problem
    for name in ("mu", "tau"):
        spread = expected[name].std()
        assert found[name].mean() == pytest.approx(expected[name].mean(), abs=0.1 * spread)
        assert found[name].std() == pytest.approx(spread, rel=0.1)


@pytest.mark.parametrize("centred", [True, False])
def test_bagging_doubles_the_variance_and_keeps_the_effects(centred):
    result = bc.bag(*hierarchy(centred))
    assert result.reliable
    assert result.findings[0].status == "pass"
    assert 1.5 < result.table.loc["mu", "variance_ratio"] < 2.2
    mu, tau, theta = (result.fit.posterior[n].to_numpy() for n in ("mu", "tau", "theta"))
    precision = K + tau[..., None] ** -2
    z = (theta - (K * MEANS + (mu / tau**2)[..., None]) / precision) * np.sqrt(precision)
    assert stats.kstest(z.ravel(), "norm").statistic < 0.01


def test_resampling_refuses_what_belongs_to_the_groups():
    fit, model = hierarchy(centred=False)
    for check in (bc.bootstrap, bc.bag, bc.choose_power):
        with pytest.raises(bc.Unavailable, match="particular rows or groups"):
            check(fit, model, var_names="theta")
        with pytest.raises(bc.Unavailable, match="groups are not independent"):
            check(fit, model, groups=np.arange(J * K) % K)
    with pytest.raises(bc.Unavailable, match="particular rows or groups"):
        bc.bootstrap(fit, model, quantities={"first": lambda p: p["theta"][..., 0]})


def test_crossed_effects_are_refused():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        tau = pm.HalfNormal("tau")
        a, b = pm.Normal("a", 0, tau, shape=J), pm.Normal("b", 0, tau, shape=K)
        pm.Normal("y", a[GROUP] + b[np.arange(J * K) % K], observed=Y)
    draws = {"a": rng.normal(size=(400, J)), "b": rng.normal(size=(400, K))}
    with pytest.raises(bc.Unavailable, match="link all the observations") as refusal:
        bc.bootstrap(tree(posterior=draws | {"tau": rng.lognormal(size=400)}), model)
    assert "parametric" in refusal.value.remedy


@pytest.mark.slow
def test_the_parametric_error_of_an_effect_is_measured_from_its_simulated_value():
    result = bc.bootstrap(*hierarchy(), method="parametric", var_names="theta", n_boot=50)
    assert result.table["se"].mean() == pytest.approx(K**-0.5, rel=0.1)
    assert result.table["bias"].abs().max() < 0.1


@pytest.mark.parametrize("centred", [True, False])
def test_a_variance_component_is_tested_on_the_integrated_likelihood(centred):
    with pm.Model() as pooled:
        pm.Normal("y", pm.Normal("mu", 0, 10), 1, observed=Y)
    ratio = K * MEANS.var()
    result = bc.lrt(pooled, hierarchy(centred)[1], n_sims=0)
    assert (result.df, result.split_p < 1e-6) == (1, True)
    assert result.statistic == pytest.approx(J * (ratio - 1 - np.log(ratio)), abs=1e-3)


def imputed(slope):
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(2, 100))
    x[:30] = np.nan
    with pytest.warns(pm.exceptions.ImputationWarning), pm.Model() as model:
        covariate, mean = pm.Normal("x", observed=x), pm.Normal("a", 0, 5)
        mean += pm.Normal("b", 0, 5) * covariate if slope else 0
        pm.Normal("y", mean, pm.HalfNormal("s", 5), observed=y)
    draws = {"a": 0.1 * rng.normal(size=400), "b": 0.1 * rng.normal(size=400)}
    draws |= {"s": rng.lognormal(0, 0.07, 400), "x_unobserved": rng.normal(size=(400, 30))}
    return tree(posterior=draws), model


@pytest.mark.slow
def test_imputed_covariates_are_integrated_out_of_the_maximum():
    fit, model = imputed(slope=True)
    assert bc.lrt(imputed(slope=False)[1], model, n_sims=0).statistic == pytest.approx(
        0.064, abs=1e-3
    )
    maximiser = Maximiser(FittedModel(fit, model).model, FittedModel(fit, model).draws)
    aic = 2 * (maximiser.n_parameters - maximiser().log_likelihood[0])
    assert aic == pytest.approx(489.7, abs=0.05)
    row = bc.bootstrap(fit, model, n_boot=100, studentise=False).table.loc["b"]
    assert abs(row["estimate"]) < 0.05
    assert row["se"] == pytest.approx(70**-0.5, rel=0.3)


def test_discrete_states_are_summed_out_and_drawn_back():
    rng = np.random.default_rng(0)
    seen = rng.binomial(3, 0.4 * (rng.random(200) < 0.6))
    with pm.Model() as model:
        occupied = pm.Bernoulli("z", pm.Beta("psi", 1, 1), shape=200)
        pm.Binomial("y", 3, pm.Beta("p", 1, 1) * occupied, observed=seen)

    def deviance(v):
        psi, p = special.expit(v)
        return -2 * np.log(psi * stats.binom.pmf(seen, 3, p) + (1 - psi) * (seen == 0)).sum()

    maximiser = Maximiser(open_model(model))
    vectors, maxima = maximiser()
    assert -2 * maxima[0] == pytest.approx(optimize.minimize(deviance, [0, 0]).fun, abs=1e-4)
    draws = maximiser.draws(vectors.repeat(100, axis=0))
    missed = draws["psi"][0] * (1 - draws["p"][0]) ** 3
    assert draws["z"][:, seen > 0].all()
    assert draws["z"][:, seen == 0].mean() == pytest.approx(
        missed / (missed + 1 - draws["psi"][0]), abs=0.02
    )


def test_missing_outcomes_and_empty_groups_change_nothing():
    gaps = np.where(np.arange(J * K) % K < 5, np.nan, Y)
    with pytest.warns(pm.exceptions.ImputationWarning), pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 3), shape=J + 2)
        pm.Normal("y", theta[GROUP], 1, observed=gaps)
    maximiser, means = Maximiser(open_model(model)), np.nanmean(gaps.reshape(J, K), axis=1)
    found = maximiser.draws(maximiser().vectors.repeat(400, axis=0))
    expected = [means.mean(), np.sqrt(means.var() - 1 / (K - 5))]
    assert [found["mu"][0], found["tau"][0]] == pytest.approx(expected, abs=1e-3)
    assert found["theta"][:, :J].std(axis=0).mean() == pytest.approx(
        (K - 5 + expected[1] ** -2) ** -0.5, rel=0.03
    )
    assert found["theta"][:, J:].std() == pytest.approx(expected[1], rel=0.1)


@pytest.mark.slow
def test_correlated_slopes_reach_the_maximum_of_the_normal_likelihood():
    rng, x = np.random.default_rng(0), np.column_stack([np.ones(6), np.linspace(-1, 1, 6)])
    y = rng.normal(rng.normal(size=(15, 2)) @ x.T, 0.5)
    with pm.Model() as model:
        root, *_ = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        effects = pm.MvNormal("effects", np.zeros(2), chol=root, shape=(15, 2))
        pm.Normal("y", effects @ x.T, 0.5, observed=y)

    def deviance(v):
        loadings = x @ [[v[0], 0], [v[1], v[2]]]
        return -stats.multivariate_normal(cov=loadings @ loadings.T + np.eye(6) / 4).logpdf(y).sum()

    maximiser = Maximiser(open_model(model))
    assert maximiser.n_parameters == 3
    assert -maximiser().log_likelihood[0] == pytest.approx(
        optimize.minimize(deviance, [1, 0, 1]).fun, abs=1e-3
    )


def test_a_series_allows_only_the_parametric_bootstrap():
    rng = np.random.default_rng(0)
    walk = np.cumsum(rng.normal(size=61))

    def walking(drifts):
        with pm.Model() as model:
            drift = pm.Normal("drift", 0, 10) if drifts else 0
            start, spread = pm.Normal.dist(), pm.HalfNormal("s", 3)
            pm.GaussianRandomWalk("y", drift, spread, init_dist=start, observed=walk)
        return model

    fit = tree(posterior={"drift": rng.normal(0, 0.13, 400), "s": rng.lognormal(0, 0.1, 400)})
    with pytest.raises(bc.Unavailable, match="not independent"):
        bc.bootstrap(fit, walking(True))
    table = bc.bootstrap(fit, walking(True), method="parametric", n_boot=400).table
    assert table.loc["drift", "se"] == pytest.approx(np.diff(walk).std() / np.sqrt(60), rel=0.1)
    assert np.isnan(bc.lrt(walking(False), walking(True), n_sims=20).split_p)
