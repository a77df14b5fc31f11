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


@pytest.mark.slow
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


@pytest.mark.slow
def test_at_the_central_draw_only_a_collapse_is_an_alarm():
    for mean, status in ((0.0, "pass"), (4.5, "note"), (12.0, "warn")):
        fit, model = normal_mean(np.full(N, mean), prior=(0, 1))
        found = bc.coverage(model, "central", n_sims=100, fit=fit)
        row, (finding,) = found.table.loc["mu"], found.findings
        assert row["truth"] == pytest.approx(mean * N / (N + 1), abs=0.05)
        expected = exact_coverage(row["truth"], 0.9)[0]
        assert row["coverage"] == pytest.approx(expected, abs=3 * row["mcse"])
        assert (finding.status, finding.variable) == (status, "mu")
        assert found.samplers == {"nutpie": 100}
    with pytest.raises(bc.InputError, match="needs fit="):
        bc.coverage(model, "central")
