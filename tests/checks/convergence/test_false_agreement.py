"""Draws on which R-hat is content, and should not be; and the reverse."""

import numpy as np
import pymc as pm
import pytest
from fits import SCHOOLS, Regression, hierarchy_draws, line, normal_mean, said, statuses, tree
from scipy import signal

import bayescheck as bc
from bayescheck.numerics.copies import copied_chains


def chains(rho, shape, rng):
    noise = rng.normal(size=(*shape[:-1], shape[-1] + 100))
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise)[..., 100:]


@pytest.mark.parametrize("how", ["all", "one", "rolled", "shifted", "jittered", "shuffled"])
def test_copied_chains_fail(how):
    rng = np.random.default_rng(0)
    mu = chains(0.3, (4, 700), rng)
    mu[3] = {
        "rolled": np.roll(mu[1], 333),
        "shifted": np.r_[mu[3, :150], mu[1, :-150]],
        "jittered": mu[1] + rng.normal(0, 0.02, 700),
        "shuffled": rng.permutation(mu[1]),
    }.get(how, mu[1])
    found = bc.convergence(tree(posterior={"mu": (mu[[0] * 4] if how == "all" else mu).ravel()}))
    assert statuses(found, "convergence.copies") == {"fail"}
    assert "agree" not in said(found)


@pytest.mark.parametrize("rho", [-0.9, 0, 0.99])
def test_independent_chains_are_no_copies(rho):
    rng = np.random.default_rng(0)
    for n in [50, 200] * 50:
        draws = chains(rho, (1, 4, n), rng)
        assert copied_chains(draws) == copied_chains(1.0 * (draws > 1.5)) == []


@pytest.mark.parametrize("where", [slice(None), 2])
def test_a_stuck_continuous_parameter_fails(where):
    case = Regression(*line())
    beta = case.fit["posterior"]["beta"]
    beta[where, :, 1] = float(beta[..., 1].median())
    found = bc.convergence(case.fit, case.model)
    assert [(f.status, f.variable) for f in found.findings if f.code == "convergence.stuck"] == [
        ("fail", "beta[1]")
    ]


def test_the_folded_rhat_is_judged_by_its_own_ess():
    rng = np.random.default_rng(0)
    # As under NUTS, the signs mix at once and the sizes slowly.
    draws = chains(0.75, (300, 4, 400), rng) * rng.choice([-1, 1], (300, 4, 400))
    found = bc.convergence(tree(posterior={"f": draws.reshape(300, -1).T}))
    assert found.table["r_hat"].max() > 1.015
    assert statuses(found, "convergence.rhat") == {"pass"}
    draws[7, 0] *= 2
    found = bc.convergence(tree(posterior={"f": draws.reshape(300, -1).T}))
    assert statuses(found, "convergence.rhat") <= {"warn", "fail"}


@pytest.fixture(scope="module")
def uncentred():
    x, y = line(120)
    return Regression(x + np.array([0, 5]), y)


@pytest.mark.parametrize("n_chains", [1, 4])
def test_a_mean_field_approximation_fails(uncentred, n_chains):
    mean, covariance = uncentred.posterior()
    scale = np.diag(np.linalg.inv(covariance)) ** -0.5
    fit = tree(
        n_chains, posterior={"beta": np.random.default_rng(0).normal(mean, scale, (1000, 2))}
    )
    found = bc.convergence(fit, uncentred.model)
    assert statuses(found, "convergence.approximation") == {"fail"}
    assert "agree" not in said(found)


def test_a_declared_approximation_needs_the_model_and_passes_if_it_is_good():
    fit, model = normal_mean(chains=1)
    fit["posterior"].attrs["inference_library"] = "pymc"
    alone, judged = bc.audit(fit), bc.audit(fit, model, "quick")
    assert (alone.verdict, judged.verdict) == ("incomplete", "pass")
    assert statuses(judged, "convergence.approximation") == {"pass"}
    assert "agree" not in said(alone) + said(judged)
    assert "R-hat" not in judged.methods


def test_exact_draws_from_a_funnel_or_in_many_dimensions_pass():
    rng = np.random.default_rng(0)
    draws = hierarchy_draws(*SCHOOLS, 2000, rng, 5, 5, 40)
    with pm.Model() as funnel:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 5), shape=8)
        pm.Normal("y", theta, SCHOOLS[1], observed=SCHOOLS[0])
    counts = rng.poisson(0.5, 400)
    with pm.Model() as wide:
        pm.Poisson("y", pm.Gamma("rate", 0.5, 1, shape=400), observed=counts)
    rates = {"rate": rng.gamma(0.5 + counts, 0.5, (1000, 400))}
    for posterior, model in ((draws, funnel), (rates, wide)):
        found = bc.convergence(tree(posterior=posterior), model)
        assert not any(finding.is_alarm for finding in found.findings)
