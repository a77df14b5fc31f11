import numpy as np
import pytest
from fits import normal_mean, statuses, tree

import bayescheck as bc


@pytest.fixture
def fit():
    return normal_mean()[0]


def test_ties_count_half_and_a_constant_statistic_is_skipped():
    rng = np.random.default_rng(0)
    replicates = rng.random((2000, 30)) < 0.02
    fit = tree(
        posterior={"p": rng.random(2000)},
        posterior_predictive={"y": replicates},
        observed_data={"y": np.zeros(30, dtype=int)},
    )
    assert bc.ppp(fit, "max").p_value == pytest.approx(0.5 + replicates.any(axis=1).mean() / 2)
    constant = bc.ppp(fit, "min")
    assert np.isnan(constant.p_value)
    assert statuses(constant, "predictive") == {"skipped"}
