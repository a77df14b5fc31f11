"""SBC, coverage and calibrated p-values, against closed forms and planted faults."""

import numpy as np
import pymc as pm
import pytest
from fits import normal_mean, said, statuses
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


def exact_coverage(truth, level, power=1.0, noise=1.0):
    precision = 1 + power * N
    half = stats.norm.ppf((1 + level) / 2) / np.sqrt(precision)
    error = stats.norm(-truth / precision, power * noise * np.sqrt(N) / precision)
    return error.cdf(half) - error.cdf(-half), 2 * half, error.mean()


def test_coverage_under_a_shrinking_prior(model):
    found = bc.coverage(model, {"mu": [0.0, 5.0]}, [0.5, 0.9], 400)
    assert len(found.table) == 4
    for _, row in found.table.iterrows():
        share, width, bias = exact_coverage(row["truth"], row["level"])
        assert row["coverage"] == pytest.approx(share, abs=3 * row["mcse"])
        assert row["width"] == pytest.approx(width, rel=0.02)
        assert row["bias"] == pytest.approx(bias, abs=3 * row["bias_mcse"])
    assert statuses(found, "calibration.coverage") == {"fail"}
    needed = found.nominal_level(0.8)["mu"]
    assert exact_coverage(5.0, needed)[0] == pytest.approx(0.8, abs=0.07)


def test_coverage_with_another_simulator_and_a_power(model):
    for power, status in ((1.0, "fail"), (0.2, "pass")):
        found = bc.coverage(
            model, {"mu": 0}, 0.9, 400, simulator=mean_model(noise=2), likelihood=power
        )
        row = found.table.loc["mu"]
        expected = exact_coverage(0, 0.9, power, 2)[0]
        assert row["coverage"] == pytest.approx(expected, abs=3 * row["mcse"])
        assert statuses(found, "calibration.coverage") == {status}


@pytest.mark.parametrize("interval", ["eti", "hdi", "upper", "lower"])
def test_every_interval_covers_on_average_over_the_prior(model, interval):
    row = bc.coverage(model, "prior", 0.8, 300, interval=interval).table.loc["mu"]
    assert row["coverage"] == pytest.approx(0.8, abs=3 * row["mcse"])


def test_equal_tails_collapse_near_a_bound():
    counts = bc.models.on_off(on=20, off=20)
    tails, dense = (
        bc.coverage(counts, {"s": 0.1, "b": 20}, n_sims=100, interval=kind)
        for kind in ("eti", "hdi")
    )
    assert tails.table.loc["s", "coverage"] < 0.4
    assert dense.table.loc["s", "coverage"] > 0.8
    partial = bc.coverage(counts, {"s": 10}, n_sims=20)
    assert partial.drawn == ["b"]
    assert "draws them from their priors" in said(partial)
    with pytest.raises(bc.InputError, match="support"):
        bc.coverage(counts, {"s": -1})


def test_calibration_undoes_the_pull_towards_one_half():
    """The raw p-value of the mean hugs 0.5. Calibrated, it is the prior predictive tail."""
    y = np.random.default_rng(0).normal(size=N)
    fit, model = normal_mean(y - y.mean() + 2.0, prior=(0, 1))
    assert bc.ppp(fit, "mean", model).p_value > 0.3
    found = bc.ppp(fit, "mean", model, calibrate="prior", n_sims=400)
    assert found.p_value == pytest.approx(stats.norm.sf(2 / np.sqrt(1.1)), abs=3 * found.mcse)
    assert found.p_value < 0.1


def test_a_deep_audit_passes_a_sound_model_and_fails_a_broken_one():
    report = bc.audit(*normal_mean(), depth="deep", n_sims=100)
    assert report.verdict == "pass"
    for code in ("sbc", "coverage", "ppp"):
        assert statuses(report, f"calibration.{code}") == {"pass"}
    broken = bc.audit(*normal_mean(sigma=0.4), depth="deep", n_sims=100, only="calibration.ppp")
    assert statuses(broken, "calibration.ppp") & {"warn", "fail"}
