import numpy as np
import pytest
from fits import Regression, line, normal_mean, statuses
from scipy import stats

import bayescheck as bc


def test_expected_utility_and_the_value_of_information():
    case = Regression(*line(noise=1.0))
    mean, covariance = case.posterior()
    gain = stats.norm(0.1, np.sqrt(covariance[1, 1]))
    actions = {"wait": 0, "act": lambda p: p["beta"][1] - mean[1] + 0.1}
    found = bc.decide(case.fit, actions, case.model)
    assert found.best == "act"
    assert found.table.loc["act", "utility"] == pytest.approx(
        0.1, abs=3 * found.table["mcse"].max()
    )
    assert found.evpi == pytest.approx(gain.expect(lambda g: -g, ub=0), abs=3 * found.evpi_mcse)
    assert found.robust is not False


def test_a_choice_that_rests_on_the_prior():
    fit, model = normal_mean(np.full(10, 1.0), prior=(0, 0.3), draws=8000)
    found = bc.decide(fit, {"wait": 0, "act": lambda p: p["mu"] - 0.44}, model)
    assert (found.best, found.robust) == ("act", False)
    assert statuses(found, "sensitivity.decision_scaled") == {"warn"}
