import numpy as np
import pytest
from fits import normal_mean, statuses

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
