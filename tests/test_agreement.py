"""Tension, blinding and decisions."""

import base64
import re

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from fits import Regression, line, normal_mean, said, statuses, tree
from scipy import signal, stats

import bayescheck as bc


@pytest.mark.parametrize("size", [1, 2, 6])
@pytest.mark.parametrize("sigma", [0.5, 2.0, 3.5])
def test_tension_of_normal_posteriors(size, sigma):
    rng = np.random.default_rng(size)
    covariances = stats.wishart(size + 3, np.eye(size)).rvs(2, rng).reshape(2, size, size)
    distance = np.sqrt(stats.chi2.isf(2 * stats.norm.sf(sigma), size))
    gap = distance * np.linalg.cholesky(covariances.sum(axis=0))[:, 0]
    a, b = (
        tree(posterior={"x": rng.multivariate_normal(mean, covariance, 4000)})
        for mean, covariance in zip((gap, 0 * gap), covariances, strict=True)
    )
    found = bc.tension(a, b, "x")
    assert found.sigma == pytest.approx(sigma, abs=0.15)
    assert found.probability == pytest.approx(2 * stats.norm.cdf(found.sigma) - 1)
    assert 0 < found.sigma_mcse < 0.1
    assert not found.is_bound


@pytest.mark.parametrize("centre", [(0.0, 1.5), (0.0, -1.0), (1.5, 0.0)])
def test_tension_with_a_banana(centre):
    """The first centre lies at the banana's mean, where it has next to no mass."""
    rng, grid = np.random.default_rng(0), np.linspace(-20, 20, 801)
    x = rng.normal(size=8000)
    banana = np.column_stack([x, rng.normal(1.5 * x**2, 0.3)])
    u, v = np.meshgrid(grid, grid, indexing="ij")
    blur = stats.norm.pdf(u, -centre[0], 0.3) * stats.norm.pdf(v, -centre[1], 0.3)
    density = signal.fftconvolve(
        stats.norm.pdf(u) * stats.norm.pdf(v, 1.5 * u**2, 0.3), blur, "same"
    )
    exact = stats.norm.isf(density[density < density[400, 400]].sum() / density.sum() / 2)
    found = bc.tension(
        *(tree(posterior={"x": d}) for d in (banana, rng.normal(centre, 0.3, (8000, 2))))
    )
    assert found.sigma == pytest.approx(exact, abs=0.15)


def test_tension_past_the_draws_is_a_bound():
    a, b = (normal_mean(np.full(30, mean))[0] for mean in (0.0, 3.0))
    found = bc.tension(a, b, ["mu"])
    assert found.is_bound
    assert 3.5 < found.sigma < 11
    assert "more than" in said(found)
    with pytest.raises(bc.InputError, match="both posteriors"):
        bc.tension(a, b, ["nu"])


def test_the_null_test_on_two_halves():
    y = np.random.default_rng(0).normal(size=40) + np.repeat([0, 1], 20)
    fit, model = normal_mean(y)
    for halves, status in ((np.arange(40) // 20, {"warn", "fail"}), (np.arange(40) % 2, {"pass"})):
        found = bc.split_tension(fit, model, halves=halves)
        exact = abs(y[halves == 0].mean() - y[halves == 1].mean()) / np.sqrt(2 / 20)
        assert found.sigma == pytest.approx(exact, abs=0.2)
        assert statuses(found, "calibration.tension") <= status


@pytest.fixture(scope="module")
def secret_result():
    """A mass of about 7351, a Deterministic at twice that, and a misfit whose words quote it."""
    rng = np.random.default_rng(0)
    y = np.r_[rng.normal(7351, 1, 59), 7360]
    with pm.Model() as model:
        mass = pm.Normal("mass", 0, 10_000)
        pm.Deterministic("double", 2 * mass)
        pm.Normal("other")
        pm.Normal("y", mass, 1, observed=y)
    draws = rng.normal(y.mean(), 60**-0.5, 2000)
    posterior = {"mass": draws, "double": 2 * draws, "other": rng.normal(size=2000)}
    return tree(posterior=posterior, observed_data={"y": y}), model


def numbers_in(report):
    page = report.to_html()
    plots = [base64.b64decode(p).decode() for p in re.findall(r"base64,([^\"]+)", page)]
    words = [
        re.sub(r"base64,[^\"]+", "", page),
        report.to_json(),
        report.to_markdown(),
        repr(report),
    ]
    words += [text for plot in plots for text in re.findall(r">([^<]+)</text>", plot)]
    return np.array(re.findall(r"\d+(?:\.\d+)?(?:e[-+]?\d+)?", " ".join(words)), dtype=float)


@pytest.mark.parametrize("depth", ["quick", "deep"])
def test_a_blinded_report_holds_no_hidden_value(secret_result, depth):
    fit, model = secret_result
    blinded = bc.blind(fit, "mass", "open sesame", model, scale=5000)
    plain, hidden = (bc.audit(f, model, depth, n_sims=20) for f in (fit, blinded))
    for value in (7351, 14702):
        assert (np.abs(numbers_in(plain) - value) < 20).any()
        assert not (np.abs(numbers_in(hidden) - value) < 20).any()
    assert hidden.verdict == plain.verdict != "pass"
    ours, theirs = ({s.key: s for s in report.sections} for report in (hidden, plain))
    for key, section in theirs.items():
        assert [(f.code, f.status) for f in ours[key].findings] == [
            (f.code, f.status) for f in section.findings
        ]
    for key in ("convergence", "predictive", "loo", "waic", "sensitivity"):
        assert ours[key].table == theirs[key].table
    assert "Anyone with the data" in said(hidden)


def test_unblinding_restores_the_draws(secret_result, tmp_path):
    fit, model = secret_result
    blinded = bc.blind(fit, "mass", "open sesame", model)
    assert blinded.withheld == ["double"]
    assert set(blinded.fit.children) == {"posterior"}
    assert (
        abs(blinded.fit.posterior["mass"] - fit.posterior["mass"]).min()
        > 6 * fit.posterior["mass"].std()
    )
    xr.testing.assert_identical(bc.unblind(blinded, "open sesame"), fit)
    blinded.fit.to_netcdf(tmp_path / "shared.nc")
    restored = bc.unblind(tmp_path / "shared.nc", "open sesame")
    np.testing.assert_allclose(restored.posterior["mass"], fit.posterior["mass"], rtol=1e-14)
    with pytest.raises(bc.InputError, match="not the secret"):
        bc.unblind(blinded, "guess")
    with pytest.raises(bc.InputError, match="blinded"):
        bc.loo(blinded.fit, model)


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
