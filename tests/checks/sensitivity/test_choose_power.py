import numpy as np
import pytest
from fits import line, normal_mean, said, tree

import bayescheck as bc


def test_the_recommended_power_restores_coverage():
    covered = []
    for seed in range(400):
        x, y = line(100, noise=3, seed=seed)
        mean, covariance = np.linalg.lstsq(x, y)[0], np.linalg.inv(x.T @ x)
        beta = np.random.default_rng([seed, 1]).multivariate_normal(mean, covariance, 1000)
        fit = tree(posterior={"beta": beta}, log_likelihood={"y": -((y - beta @ x.T) ** 2) / 2})
        width = 1.645 * np.sqrt(np.diag(covariance) / bc.choose_power(fit).power)
        covered.append(np.abs(mean - [1, 2]) < width)
    assert 0.87 < np.mean(covered) < 0.93


def test_the_bootstrap_power_agrees():
    y = np.random.default_rng(0).normal(0, 3, 100)
    found = bc.choose_power(*normal_mean(y), method="bootstrap")
    assert found.power == pytest.approx(1 / y.var(), rel=0.3)
    assert "bc.temper" in said(found)
    assert found.findings[0].remedy.kind == "temper"
    assert sum(found.samplers.values()) == 600
