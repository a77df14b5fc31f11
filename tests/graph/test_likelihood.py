import numpy as np
import pymc as pm
import pytest
from fits import (
    tree,
)
from scipy import stats

import bayescheck as bc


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
