import numpy as np
import pymc as pm
import pytest
from fits import Regression, normal_mean, statuses, tree

import bayescheck as bc


def test_bagging_adds_the_sampling_variance():
    for noise, status in ((1, "pass"), (3, "warn")):
        y = np.random.default_rng(0).normal(1, noise, 100)
        found = bc.bag(*normal_mean(y), n_boot=200)
        assert found.fit.posterior["mu"].std() == pytest.approx(np.sqrt(1 + y.var()) / 10, rel=0.15)
        assert statuses(found, "calibration.bag") == {status}
        assert sum(found.samplers.values()) == 200
        assert all(name in found.fit.attrs["sampler"] for name in found.samplers)


def test_bagging_by_group():
    rng, groups = np.random.default_rng(0), np.arange(150) // 5
    y = rng.normal(size=30)[groups] * 2
    found = bc.bag(*normal_mean(y), groups=groups)
    assert found.fit.posterior["mu"].std() == pytest.approx(
        np.sqrt(y.var() / 30 + 1 / 150), rel=0.2
    )


@pytest.mark.slow
def test_shrunken_coefficients_are_shared_by_new_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    exact = Regression(x, rng.normal(x @ [1.0, -1, 0.5]), scale=1)
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, pm.LogNormal("tau", 0, 0.01), shape=3)
        pm.Normal("y", x @ beta, 1, observed=exact.y)
    draws = exact.fit.posterior["beta"].to_numpy().reshape(-1, 3)
    fit = tree(posterior={"beta": draws, "tau": rng.lognormal(0, 0.01, len(draws))})
    ratios = bc.bag(fit, model, n_boot=60, var_names="beta").table["variance_ratio"]
    assert ratios.between(1.4, 2.8).all()
