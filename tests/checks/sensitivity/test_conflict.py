"""A conflict is judged by how far the data lie from what the prior predicts."""

import numpy as np
import pymc as pm
import pytest
from fits import normal_mean, statuses, tree

import bayescheck as bc
from bayescheck.checks.sensitivity.score_test import score_z
from bayescheck.checks.shared.fitted import FittedModel


@pytest.mark.parametrize("prior_sd", [0.01, 0.1, 0.5, 2])
@pytest.mark.parametrize("distance", [1.5, 6])
def test_distant_data_alarm_however_tight_the_prior(prior_sd, distance):
    pair = normal_mean([distance * np.hypot(1, prior_sd)], (0, prior_sd), draws=4000)
    assert ("warn" in statuses(bc.power_scale(*pair), "sensitivity.conflict")) == (distance == 6)


@pytest.mark.parametrize("distance", [-2, 0.5, 6])
def test_the_score_gives_the_distance_of_two_normals(distance):
    pair = normal_mean(np.full(4, distance * np.hypot(0.5, 0.05)), (0, 0.05), draws=4000)
    assert score_z(FittedModel(*pair), "mu", 0) == pytest.approx(distance, rel=0.05, abs=0.05)


@pytest.mark.parametrize(("count", "is_conflict"), [(0, False), (1, False), (7, True)])
def test_one_rare_event_is_not_a_conflict(count, is_conflict):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 100, 2000), observed=[count])
    fit = tree(posterior={"rate": np.random.default_rng(0).gamma(100 + count, 1 / 2001, 4000)})
    assert ("warn" in statuses(bc.power_scale(fit, model), "sensitivity")) == is_conflict
