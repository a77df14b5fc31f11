import numpy as np
import pymc as pm
import pytest
from fits import normal_mean, statuses, tree

import bayescheck as bc


@pytest.mark.parametrize("with_model", [True, False])
def test_sensitivity_grows_with_a_planted_conflict(with_model):
    y = np.random.default_rng(0).normal(size=30)
    results = [
        bc.power_scale(*normal_mean(y + gap, prior=(0, 0.5))[: 1 + with_model])
        for gap in (0, 1.5, 4)
    ]
    values = [result.table.loc["mu", "prior"] for result in results]
    assert values[0] < 0.05 < values[1] < values[2]
    assert statuses(results[0], "sensitivity") == {"pass"}
    assert statuses(results[2], "sensitivity.conflict") == {"warn"}


def test_one_prior_at_a_time_and_derived_quantities():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        pm.Normal("ya", pm.Normal("a", 0, 1), 1, observed=[6.0])
        pm.Normal("yb", pm.Normal("b", 0, 100), 1, observed=[6.0])
    fit = tree(posterior={"a": rng.normal(3, 0.5**0.5, 4000), "b": rng.normal(6, 1, 4000)})
    found = bc.power_scale(fit, model, each=True, quantities={"twice": lambda p: 2 * p["a"]})
    assert found.by_prior.loc["a", "a"] > 0.2 > 0.01 > found.by_prior.loc["a", "b"]
    assert found.table.loc["twice", "prior"] == pytest.approx(found.table.loc["a", "prior"])
    assert 0 < found.table.loc["a", "prior_mcse"] < 0.05


def test_the_error_of_a_sensitivity_is_its_spread_over_seeds():
    y = np.random.default_rng(0).normal(1, 1, 30)
    rows = [
        bc.power_scale(normal_mean(y, (0, 0.5), seed=seed)[0]).table.iloc[0] for seed in range(40)
    ]
    for name in ("prior", "likelihood"):
        stated = np.mean([row[f"{name}_mcse"] for row in rows])
        assert np.std([row[name] for row in rows]) == pytest.approx(stated, rel=0.3)


def test_thresholds_decide_a_conflict_and_its_finding_names_the_prior():
    pair = normal_mean(np.random.default_rng(0).normal(4, 1, 30), prior=(0, 0.5))
    (finding,) = bc.power_scale(*pair).findings
    assert (finding.variable, finding.remedy) == ("mu", bc.Remedy("widen_prior", "mu"))
    lenient = bc.Thresholds(sensitivity=2 * finding.size)
    assert statuses(bc.power_scale(*pair, thresholds=lenient), "sensitivity") == {"pass"}


def test_a_very_wide_deterministic_is_measured_only_on_request():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Deterministic("wide", mu * np.ones(2001))
        pm.Normal("y", mu, 1, observed=[0.0])
    draws = np.random.default_rng(0).normal(0, 0.5**0.5, 400)
    fit = tree(posterior={"mu": draws, "wide": draws[:, None] * np.ones(2001)})
    assert list(bc.power_scale(fit, model).table.index) == ["mu"]
    assert len(bc.power_scale(fit, model, var_names="wide").table) == 2001
