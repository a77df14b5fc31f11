import numpy as np
import pytest
from fits import normal_mean, said, statuses

import bayescheck as bc

pytestmark = pytest.mark.slow


def test_a_statistic_that_the_model_fits_exactly_is_uninformative():
    fit, model = normal_mean()
    for seed in range(2):
        found = bc.ppp(fit, "mean", model, calibrate=True, n_sims=60, seed=seed)
        assert statuses(found, "calibration.ppp") == {"skipped"}
        assert "uninformative" in said(found)
        assert np.isnan(found.p_value)


@pytest.mark.parametrize(("noise", "alarms"), [(1, False), (4, True)])
def test_many_statistics_can_alarm_with_few_simulations(noise, alarms):
    fit, model = normal_mean(np.random.default_rng(0).normal(0, noise, 60))
    found = bc.ppp(fit, "sd", model, groups=np.arange(60) % 6, calibrate=True, n_sims=30)
    assert any(finding.is_alarm for finding in found.findings) == alarms
