"""Latent values integrated out, against closed forms."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayescheck as bc
from bayescheck.graph.latent.search import independent_units, marginal
from bayescheck.graph.opening import open_model

GROUP = np.random.default_rng(0).permutation(60) % 12
X, Y = np.random.default_rng(1).normal(size=(2, 60))


def integrated(model, draws, codes=None):
    graph = open_model(model)
    return marginal(graph, draws, codes or independent_units(graph, draws))(draws)


def grouped_normal(covariance):
    rows = [group == GROUP for group in range(12)]
    return [stats.multivariate_normal(cov=covariance[np.ix_(r, r)]).logpdf(Y[r]) for r in rows]


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("tau", [1e-3, 1.0, 300.0])
def test_normal_group_effects(centred, tau):
    with pm.Model() as model:
        scale = pm.HalfNormal("tau")
        u = pm.Normal("u", 0, scale, shape=12) if centred else scale * pm.Normal("u", shape=12)
        pm.Normal("y", u[GROUP], 1, observed=Y)
    draws = {"tau": np.full(5, tau), "u": np.random.default_rng(2).normal(size=(5, 12))}
    found = integrated(model, draws, {"y": GROUP})
    np.testing.assert_allclose(found, [grouped_normal(tau**2 + np.eye(60))] * 5, atol=1e-3)


def test_correlated_intercepts_and_slopes():
    spread = np.array([[1, 0.6], [0.6, 2]])
    with pm.Model() as model:
        u = pm.MvNormal("u", [0, 0], pm.HalfNormal("tau") * spread, shape=(12, 2))
        pm.Normal("y", u[GROUP, 0] + u[GROUP, 1] * X, 1, observed=Y)
    draws = {"tau": np.ones(3), "u": np.random.default_rng(2).normal(size=(3, 12, 2))}
    design = np.c_[np.ones(60), X]
    exact = grouped_normal(design @ spread @ design.T + np.eye(60))
    np.testing.assert_allclose(integrated(model, draws, {"y": GROUP}), [exact] * 3, atol=1e-3)


def test_a_gamma_rate_for_each_count_gives_the_negative_binomial():
    y = np.array([0, 0, 1, 3, 9, 40])
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", pm.HalfNormal("a"), 0.5, shape=6), observed=y)
    draws = {"a": np.array([0.8, 3.0]), "rate": np.array([y + 0.5, y + 2.0])}
    exact = stats.nbinom.logpmf(y, draws["a"][:, None], 1 / 3)
    np.testing.assert_allclose(integrated(model, draws), exact, atol=0.01)


def test_effects_whose_density_has_a_kink():
    with pm.Model() as model:
        pm.Normal("y", pm.Laplace("u", 0, pm.HalfNormal("b"), shape=60), 1, observed=Y)
    sides = [sign * Y + stats.norm.logcdf(-sign * Y - 1) for sign in (1, -1)]
    exact = np.logaddexp(*sides) + 0.5 - np.log(2)
    found = integrated(model, {"b": np.ones(1), "u": X[None]}, {"y": np.arange(60)})
    np.testing.assert_allclose(found[0], exact, atol=2e-3)


def test_discrete_states_are_summed_over():
    with pm.Model() as model:
        state = pm.Categorical("state", [0.2, 0.3, 0.5], shape=60)
        pm.Normal("y", pm.Normal("mu", shape=3)[state], 1, observed=Y)
    draws = {"state": np.ones((1, 60), int), "mu": np.array([[-9.0, 0, 2]])}
    exact = special.logsumexp(stats.norm.logpdf(Y[:, None], draws["mu"]), 1, [0.2, 0.3, 0.5])
    np.testing.assert_allclose(integrated(model, draws)[0], exact)


def test_a_uniform_prior_belongs_to_its_state():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu") * pm.Bernoulli("z", 0.5, shape=60), 1, observed=Y)
    draws = {"z": np.ones((1, 60), int), "mu": np.array([2.0])}
    exact = np.logaddexp(stats.norm.logpdf(Y), stats.norm.logpdf(Y, 2)) - np.log(2)
    np.testing.assert_allclose(integrated(model, draws)[0], exact)


def test_an_effect_that_every_draw_switches_off_is_found():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("u", shape=60) * pm.Bernoulli("z", 0.5, shape=60), 1, observed=Y)
    draws = {"z": np.zeros((1, 60), int), "u": X[None]}
    found = marginal(open_model(model), draws, {"y": np.arange(60)}, ["u", "z"])(draws)
    exact = np.logaddexp(stats.norm.logpdf(Y), stats.norm.logpdf(Y, 0, 2**0.5)) - np.log(2)
    np.testing.assert_allclose(found[0], exact)


def test_an_unbounded_count_is_summed_as_far_as_it_matters():
    y = np.array([0, 2, 5, 11])
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("n", pm.HalfNormal("rate"), shape=4), 0.3, observed=y)
    draws = {"rate": np.array([12.0]), "n": y[None] + 8}
    np.testing.assert_allclose(integrated(model, draws)[0], stats.poisson.logpmf(y, 3.6), 1e-6)


def test_only_a_units_own_effects_are_integrated_out():
    group = np.array([0, 0, 1, 2, 2])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("u", 0, pm.HalfNormal("tau"), shape=3)[group], 1, observed=Y[:5])
    draws = {"tau": np.array([2.0]), "u": np.array([[0.3, 0.5, -1]])}
    exact = stats.norm.logpdf(Y[:5], [0.3, 0.3, 0, -1, -1], [1, 1, 5**0.5, 1, 1])
    np.testing.assert_allclose(integrated(model, draws, {"y": np.arange(5)})[0], exact)


@pytest.mark.parametrize("form", ["walk", "crossed"])
def test_effects_that_tie_all_rows_together_are_refused(form):
    with pm.Model() as model:
        tau = pm.HalfNormal("tau")
        u, v = (pm.Normal(name, 0, tau, shape=12) for name in "uv")
        effects = u.cumsum()[GROUP] if form == "walk" else u[GROUP] + v[np.arange(60) % 12]
        pm.Normal("y", effects, 1, observed=Y)
    draws = {"tau": np.ones(1), "u": np.ones((1, 12)), "v": np.ones((1, 12))}
    with pytest.raises(bc.Unavailable, match="cannot be integrated out"):
        independent_units(open_model(model), draws)
