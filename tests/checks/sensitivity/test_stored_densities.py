import numpy as np
import pytest
from fits import normal_mean, statuses

import bayescheck as bc


@pytest.fixture
def fit():
    return normal_mean()[0]


def test_a_constant_log_prior_has_no_sensitivity(fit):
    fit["log_prior"]["mu"][:] = -3.0
    assert bc.power_scale(fit).table.loc["mu", "prior"] == 0


def test_heavy_tailed_scaling_weights_are_unreliable(fit):
    fit["log_prior"]["mu"][:] = -220 * np.random.default_rng(0).exponential(size=(4, 500))
    found = bc.power_scale(fit)
    assert not found.reliable
    assert found.table.loc["mu", "diagnosis"] == "unreliable"
    assert statuses(found, "sensitivity") == {"warn"}
