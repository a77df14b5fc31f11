import numpy as np
import pymc as pm
import pytest
from fits import normal_mean, statuses

import bayescheck as bc

N = 10


def mean_model(centre=0.0, scale=1.0, noise=1.0, slope=1.0):
    with pm.Model() as model:
        pm.Normal("y", slope * pm.Normal("mu", centre, scale), noise, observed=np.zeros(N))
    return model


@pytest.fixture(scope="module")
def model():
    return mean_model()


def test_sbc_passes_a_correct_model(model):
    found = bc.sbc(model, 300, quantities={"square": lambda p: p["mu"] ** 2})
    assert found.passed
    assert found.n_failed == 0
    assert set(found.ranks) == {"mu", "square", "log_likelihood"}
    assert found.ranks.sizes["simulation"] == 300
    assert found.ranks["mu"].min() == 0
    assert found.ranks["mu"].max() == found.max_rank


@pytest.mark.parametrize(
    ("truth", "shape"),
    [
        ({"noise": 1.4}, "too narrow"),
        ({"noise": 1 / 1.4}, "too wide"),
        ({"centre": 1.5}, "biased down"),
        ({"centre": -1.5}, "biased up"),
    ],
)
def test_sbc_reads_the_fault(model, truth, shape):
    found = bc.sbc(model, 300, mean_model(**truth))
    assert not found.passed
    assert found.table.loc["mu", "shape"] == shape


def test_sbc_catches_a_model_that_ignores_its_data(model):
    found = bc.sbc(mean_model(slope=0), 100, model)
    assert found.table.loc["mu", "shape"] == "uniform"
    assert not found.passed


def test_a_potential_needs_a_simulator(model):
    with pm.Model() as hidden:
        y = pm.Data("y", np.zeros(N))
        pm.Potential("fit", pm.logp(pm.Normal.dist(pm.Normal("mu"), 1), y))
    with pytest.raises(bc.InputError, match="simulator"):
        bc.sbc(hidden, 20)
    assert bc.sbc(hidden, 100, model).passed
    assert not bc.sbc(hidden, 100, mean_model(noise=2)).passed


def test_flat_priors_need_posterior_sbc():
    y = np.random.default_rng(0).normal(size=N)
    with pm.Model() as flat:
        pm.Normal("y", pm.Flat("mu"), 1, observed=y)
    with pytest.raises(bc.InputError, match="flat"):
        bc.sbc(flat, 20)
    assert bc.sbc(flat, 200, fit=normal_mean(y, prior=(0, 1e6))[0]).passed


def test_overflowing_data_are_counted():
    with pm.Model() as vague:
        pm.Poisson("y", pm.math.exp(pm.Normal("a", 0, 30)), observed=np.ones(N, int))
    found = bc.sbc(vague, 100)
    assert 10 <= found.n_absurd <= 35  # P(a > log 1e10) is 0.22.
    assert found.ranks.sizes["simulation"] == 100 - found.n_failed
    assert statuses(found, "calibration.prior") == {"warn"}


def test_ties_of_a_discrete_variable_are_broken_at_random():
    with pm.Model() as switch:
        pm.Normal("y", pm.Bernoulli("on", 0.3), 2, observed=np.zeros(3))
    found = bc.sbc(switch, 100, draws=300)
    assert found.passed
    assert (found.ranks["on"] == 0).mean() < 0.15


def test_between_the_audits_level_and_the_nominal_one_is_a_note(model, tmp_path):
    def run(**options):
        return bc.sbc(model, 40, simulator, checkpoint=tmp_path / "sbc.jsonl", **options)

    simulator = mean_model(noise=1.5)
    first = run()
    assert first.samplers == {"nutpie": 40}
    between = run(thresholds=bc.Thresholds(false_alarm=1.01 * first.p_value))
    assert (between.findings[0].status, between.passed, between.samplers) == ("note", False, {})
    assert run(alpha=1.01 * first.p_value).findings[0].status == "warn"
    assert run(alpha=0.99 * first.p_value).passed
