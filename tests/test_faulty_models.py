"""Ways of writing a model that fool other tools."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from fits import (
    SCHOOLS,
    hierarchy_draws,
    line,
    normal_mean,
    sample,
    statuses,
    tree,
)
from scipy import stats

import bayescheck as bc

Y = np.random.default_rng(0).normal(1, 1, 30)


def test_changed_data_or_the_wrong_model_is_caught_first():
    def built(scale):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("b", 0, scale) * pm.Data("x", np.ones(30)), observed=Y)
        return model

    model = built(10)
    fit = sample(model)
    assert statuses(bc.audit(fit, model, "quick"), "input.model") == {"pass"}
    with pytest.raises(bc.InputError, match="log density differs"):
        bc.audit(fit, built(0.5))
    pm.set_data({"x": np.full(30, 2.0)}, model=model)
    for check in (bc.audit, bc.loo, bc.power_scale):
        with pytest.raises(bc.InputError, match="its x differs"):
            check(fit, model)


def test_both_forms_of_a_hierarchy_have_one_sensitivity():
    draws = hierarchy_draws(*SCHOOLS, 4000, np.random.default_rng(0), 50, 50)
    found = []
    for effect in ("theta", "z"):
        with pm.Model() as model:
            mu, tau = pm.Normal("mu", 0, 50), pm.HalfNormal("tau", 50)
            if effect == "z":
                theta = mu + tau * pm.Normal("z", shape=8)
            else:
                theta = pm.Normal("theta", mu, tau, shape=8)
            pm.Normal("y", theta, SCHOOLS[1], observed=SCHOOLS[0])
        fit = tree(posterior={name: draws[name] for name in ("mu", "tau", effect)})
        found.append(bc.power_scale(fit, model))
    assert found[0].scaled == found[1].scaled == ["mu", "tau"]
    assert found[0].table.loc["tau", "prior"] == pytest.approx(found[1].table.loc["tau", "prior"])
    assert found[0].table["prior"].max() < 0.05


def bare(fit):
    return tree(posterior={"mu": fit.posterior["mu"].to_numpy().ravel()})


def test_a_prior_written_as_a_potential_is_scaled():
    fit, plain = normal_mean(Y, prior=(-2, 0.3))
    with pm.Model() as model:
        mu = pm.Flat("mu")
        pm.Potential("pull", pm.logp(pm.Normal.dist(-2, 0.3), mu))
        pm.Normal("y", mu, 1, observed=Y)
    found, expected = (bc.power_scale(bare(fit), m) for m in (model, plain))
    assert found.table.loc["mu", "prior"] == pytest.approx(expected.table.loc["mu", "prior"])
    assert statuses(found, "sensitivity.conflict") == {"warn"}


def test_a_likelihood_written_as_a_potential_is_scored():
    fit, _ = normal_mean(Y)
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10)
        pm.Normal("y", mu, 1, observed=Y[:3])
        pm.Potential("rest", pm.logp(pm.Normal.dist(mu, 1), Y[3:]).sum())
    found = bc.loo(bare(fit), model)
    assert (found.pointwise.size, found.elpd) == (30, pytest.approx(bc.loo(fit).elpd))
    assert "skipped" in statuses(bc.audit(bare(fit), model), "predictive.fit")


def test_a_potential_that_could_be_either_is_asked_about():
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 10, shape=3)
        pm.Potential("either", -((beta - np.array([1.0, 2, 3])) ** 2) / 2)
    fit = tree(posterior={"beta": np.random.default_rng(0).normal([1, 2, 3], 1, (2000, 3))})
    with pytest.raises(bc.InputError, match=r"bc\.roles"):
        bc.power_scale(fit, model)
    assert bc.power_scale(fit, bc.roles(model, {"either": "likelihood"})).scaled == ["beta"]


@pytest.mark.filterwarnings("ignore:Data in y contains missing values")
def test_imputed_values_are_neither_prior_nor_scored():
    fit, _ = normal_mean(Y)
    mu = fit.posterior["mu"].to_numpy().ravel()
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 10), 1, observed=np.r_[Y, [np.nan] * 20])
    imputed = np.random.default_rng(1).normal(mu[:, None], 1, (len(mu), 20))
    draws = tree(posterior={"mu": mu, "y_unobserved": imputed})
    assert bc.power_scale(draws, model).scaled == ["mu"]
    assert bc.loo(draws, model).elpd == pytest.approx(bc.loo(fit).elpd)
    assert bc.audit(draws, model).verdict == "pass"


@pytest.mark.parametrize(("shape", "verdict"), [(1, "pass"), (2.5, "fail")])
def test_censoring_is_allowed_for(shape, verdict):
    rng = np.random.default_rng(0)
    life, end = rng.weibull(shape, 200), rng.exponential(1.5, 200)
    t, event = np.minimum(life, end), life < end
    with pm.Model() as model:
        base = pm.Exponential.dist(pm.Gamma("rate", 1, 0.1))
        pm.Censored("t", base, lower=None, upper=np.where(event, np.inf, t), observed=t)
    fit = tree(posterior={"rate": rng.gamma(1 + event.sum(), 1 / (0.1 + t.sum()), 2000)})
    assert bc.audit(fit, model).verdict == verdict
    assert (0.025 < bc.ppp(fit, "sd", model).p_value < 0.975) == (verdict == "pass")


def test_one_normal_vector_is_scored_by_its_conditional_densities():
    rng, n = np.random.default_rng(0), 20
    covariance = 0.7 ** np.abs(np.subtract.outer(range(n), range(n)))
    y, precision = rng.multivariate_normal(np.ones(n), covariance), np.linalg.inv(covariance)
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mu", 0, 5) * np.ones(n), covariance, observed=y)
    total = precision.sum() + 1 / 25
    fit = tree(posterior={"mu": rng.normal((precision @ y).sum() / total, total**-0.5, 4000)})
    marginal = np.linalg.inv(covariance + 25)
    exact = stats.norm.logpdf(marginal @ y / np.diag(marginal), 0, np.diag(marginal) ** -0.5)
    np.testing.assert_allclose(bc.loo(fit, model).pointwise, exact, atol=0.03)


def test_bambis_centred_intercept():
    x, y = line(100)
    model = bmb.Model("y ~ x", pd.DataFrame({"x": x[:, 1] + 50, "y": y}))
    fit = model.fit(chains=4, cores=1, random_seed=0, progressbar=False)
    assert bc.power_scale(fit, model).table["prior"].max() < 0.01
    draws = {name: a.to_numpy().reshape(-1, 1) for name, a in fit.posterior.items()}
    by_hand = stats.norm.logpdf(y, draws["Intercept"] + draws["x"] * (x[:, 1] + 50), draws["sigma"])
    expected = bc.waic(tree(log_likelihood={"y": by_hand}))
    assert bc.waic(fit, model).elpd == pytest.approx(expected.elpd)
    with pytest.raises(bc.InputError, match="pass the Bambi model"):
        bc.loo(fit, model.backend.model)


def test_a_bound_that_depends_on_another_parameter():
    y = np.r_[np.random.default_rng(0).normal(2, 1, 7), 12]
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mu", 0, pm.Gamma("top", 2, 0.3)), 1, observed=y)
    rng = np.random.default_rng(1)
    # With top integrated out, mu is exponential; top lies an exponential distance above it.
    mu = rng.normal(y.mean() - 0.3 / 8, 8**-0.5, 4000)
    fit = tree(posterior={"top": mu + rng.exponential(1 / 0.3, 4000), "mu": mu})
    exact = stats.norm.logpdf(y, (y.sum() - y - 0.3) / 7, np.sqrt(8 / 7))
    found = bc.loo(fit, model)
    assert found.reliable
    assert found.method[-1] != "psis"
    assert found.elpd == pytest.approx(exact.sum(), abs=0.2)


def test_a_discrete_latent_variable_in_loo():
    y, levels = np.array([0.3, -0.5, 0.8, 0.1, 9.0]), np.arange(-10, 11)
    with pm.Model() as model:
        pm.Normal("y", pm.DiscreteUniform("k", -10, 10) / 2, 1, observed=y)
    terms = stats.norm.pdf(y, levels[:, None] / 2)
    joint = terms.prod(axis=1)
    fit = tree(
        posterior={"k": np.random.default_rng(0).choice(levels, 4000, p=joint / joint.sum())}
    )
    found = bc.loo(fit, model)
    assert found.reliable
    assert found.elpd == pytest.approx(np.log(joint.sum() / (joint @ (1 / terms))).sum(), abs=0.4)
