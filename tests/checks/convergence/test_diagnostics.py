import numpy as np
import pytest
from fits import normal_mean, said, statuses, tree

import bayescheck as bc


@pytest.fixture
def fit():
    return normal_mean()[0]


@pytest.mark.parametrize("value", [np.nan, 1.0])
def test_draws_that_are_all_the_same_or_nan_fail(fit, value):
    fit["posterior"]["mu"][:] = value
    assert bc.audit(fit).verdict == "fail"


def test_constants_are_left_out_and_named(fit):
    corr = np.random.default_rng(0).normal(size=(2000, 2))
    corr[:, 0] = 1 + 2e-16 * (corr[:, 0] > 0)
    found = bc.convergence(tree(posterior={"corr": corr}))
    assert list(found.table.index) == ["corr[1]"]
    assert "corr[0]" in said(found)
    assert not any(finding.is_alarm for finding in found.findings)


@pytest.mark.parametrize("each", [1, 3, 20])
def test_short_chains_never_pass(each):
    for arguments in (normal_mean(draws=4 * each), normal_mean(draws=4 * each)[:1]):
        report = bc.audit(*arguments)
        assert report.verdict == "fail"
        assert "crashed" not in said(report)


def test_one_chain_is_split():
    fit = normal_mean(chains=1)[0]
    assert bc.audit(fit).verdict == "pass"
    fit["posterior"]["mu"][0, :1000] += 1
    assert statuses(bc.convergence(fit), "convergence.rhat") == {"fail"}


@pytest.mark.parametrize(
    ("name", "bad", "good"),
    [
        ("maxdepth_reached", True, False),
        ("reached_max_treedepth", True, False),
        ("treedepth__", 10, 3),
        ("n_steps", 1023, 7),
        ("divergent__", 1, 0),
        ("diverging", True, False),
    ],
)
def test_every_samplers_statistics_are_understood(name, bad, good):
    mu = np.random.default_rng(0).normal(size=2000)
    for share, alarm in ((0.95, True), (0, False)):
        stat = np.where(np.arange(2000) % 100 < 100 * share, bad, good)
        found = bc.convergence(tree(posterior={"mu": mu}, sample_stats={name: stat}))
        assert any(finding.is_alarm for finding in found.findings) == alarm


def test_low_energy_fraction_warns():
    noise = np.random.default_rng(0).normal(size=2000)
    for energy, status in ((noise, "pass"), (np.cumsum(noise), "warn")):
        found = bc.convergence(tree(posterior={"mu": noise}, sample_stats={"energy": energy}))
        assert statuses(found, "convergence.energy") == {status}


def test_thousands_of_well_mixed_parameters_pass():
    draws = np.random.default_rng(0).normal(size=(800, 5000))
    found = bc.convergence(tree(posterior={"theta": draws}))
    assert found.table["r_hat"].max() > 1.01
    assert statuses(found, "convergence.rhat") == {"pass"}
    draws[:200, 77] += 1
    assert "theta[77]" in said(bc.convergence(tree(posterior={"theta": draws})))


def test_alone_it_finds_what_the_audit_finds():
    fit, model = normal_mean()
    audited = [f for f in bc.audit(fit, model, "quick").findings if f.family == "convergence"]
    assert set(bc.convergence(fit, model).findings) == set(audited)


def test_thresholds_change_the_status(fit):
    assert statuses(bc.convergence(fit), "convergence.ess") == {"pass"}
    strict = bc.Thresholds(ess_per_chain=1000)
    assert statuses(bc.convergence(fit, thresholds=strict), "convergence.ess") == {"warn"}


@pytest.mark.parametrize(("direction", "status"), [(-1, "fail"), (1, "warn")])
def test_divergences_are_located_and_fail_sooner_in_a_funnel(direction, status):
    mu, log_tau = np.random.default_rng(0).normal(size=(2, 2000))
    diverging = direction * log_tau >= np.sort(direction * log_tau)[-10]
    fit = tree(posterior={"mu": mu, "tau": np.exp(log_tau)}, sample_stats={"diverging": diverging})
    found = bc.convergence(fit).findings[0]
    assert (found.status, found.variable, found.direction) == (status, "tau", direction)
    assert (found.size, found.remedy.kind) == (0.005, "target_accept")
