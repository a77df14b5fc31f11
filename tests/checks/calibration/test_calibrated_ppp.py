import numpy as np
import pymc as pm
import pytest
from fits import normal_mean
from scipy import stats

import bayescheck as bc

N = 10


def mean_model(centre=0.0, scale=1.0, noise=1.0, slope=1.0):
    with pm.Model() as model:
        pm.Normal("y", slope * pm.Normal("mu", centre, scale), noise, observed=np.zeros(N))
    return model


@pytest.fixture(scope="module")
def model():
    return mean_model()


def test_calibration_undoes_the_pull_towards_one_half():
    """The raw p-value of the mean hugs 0.5. Calibrated, it is the prior predictive tail."""
    y = np.random.default_rng(0).normal(size=N)
    fit, model = normal_mean(y - y.mean() + 2.0, prior=(0, 1))
    assert bc.ppp(fit, "mean", model).p_value > 0.3
    found = bc.ppp(fit, "mean", model, calibrate="prior", n_sims=400)
    assert found.p_value == pytest.approx(stats.norm.sf(2 / np.sqrt(1.1)), abs=3 * found.mcse)
    assert found.p_value < 0.1
