import numpy as np
import pymc as pm
import pytest
from fits import (
    SCHOOLS,
    hierarchy_draws,
    normal_mean,
    statuses,
    tree,
)

import bayescheck as bc

Y = np.random.default_rng(0).normal(1, 1, 30)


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
