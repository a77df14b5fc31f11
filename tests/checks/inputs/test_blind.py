"""No output of a blinded analysis gives the hidden value."""

import base64
import doctest
import importlib
import re

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from fits import REFERENCE, normal_mean, said, straight_line, tree
from scipy import stats

import bayescheck as bc

SECRET = "a long passphrase"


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
    return numbers_among(" ".join(words))


def numbers_among(text):
    return np.array(re.findall(r"\d+(?:\.\d+)?(?:e[-+]?\d+)?", text), dtype=float)


@pytest.mark.parametrize("depth", ["quick", pytest.param("deep", marks=pytest.mark.slow)])
def test_a_blinded_report_holds_no_hidden_value(secret_result, depth, tmp_path):
    fit, model = secret_result
    blinded = bc.blind(fit, "mass", "open sesame", model, scale=5000)
    options = {"checkpoint": tmp_path / "run.jsonl"} if depth == "deep" else {}
    plain = bc.audit(fit, model, depth, n_sims=20, **options)
    if options:
        assert (np.abs(numbers_among(options["checkpoint"].read_text()) - 7351) < 20).any()
    hidden = bc.audit(blinded, model, depth, n_sims=20, **options)
    if options:
        assert not re.search(r"73\d\d\.", options["checkpoint"].read_text())
    for value in (7351, 14702):
        assert (np.abs(numbers_in(plain) - value) < 20).any()
        assert not (np.abs(numbers_in(hidden) - value) < 20).any()
    assert hidden.verdict == plain.verdict != "pass"
    ours, theirs = ({s.key: s for s in report.sections} for report in (hidden, plain))
    for key, section in theirs.items():
        assert [(f.code, f.status) for f in ours[key].findings] == [
            (f.code, f.status) for f in section.findings
        ]
    assert not ours["predictive"].table.rows
    assert {(f.value, f.size) for f in ours["predictive"].findings} == {(None, None)}
    for key in ("convergence", "loo", "waic"):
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


def test_priors_that_are_centred_on_the_data_are_not_shown():
    rng = np.random.default_rng(0)
    y = rng.normal(735.1, 1, 100)
    model = bmb.Model("y ~ 1", pd.DataFrame({"y": y}))
    draws = {"Intercept": rng.normal(y.mean(), 0.1, 1000), "sigma": rng.normal(1, 0.07, 1000)}
    fit = tree(posterior=draws)
    fit["posterior"].attrs["modeling_interface"] = "bambi"
    assert "Normal(735" in bc.audit(fit, model, "quick", only="input").to_json()
    report = bc.audit(bc.blind(fit, "Intercept", SECRET, model, scale=500), depth="quick")
    assert not (np.abs(numbers_in(report) - 735.1) < 0.5).any()


def test_sensitivities_which_measure_the_distance_from_the_prior_are_withheld():
    fit, model = normal_mean(np.random.default_rng(0).normal(7, 1, 30))
    report = bc.audit(bc.blind(fit, "mu", SECRET, model), depth="quick")
    section = next(s for s in report.sections if s.key == "sensitivity")
    assert [(f.status, f.value) for f in section.findings] == [("pass", None)]
    assert not section.table.rows + section.charts
    assert not numbers_among(said(section)).size


def test_a_mismatched_model_is_refused_without_a_number():
    y = np.array([7.0, 7.5])
    mu = np.random.default_rng(0).normal(7.2, 0.7, 1000)
    lp = stats.norm.logpdf(y, mu[:, None]).sum(axis=1) + stats.norm.logpdf(mu, 0, 10)
    fit, wrong = tree(posterior={"mu": mu}, sample_stats={"lp": lp}), normal_mean(y, (0, 1))[1]
    with pytest.raises(bc.InputError, match=r"does not match the fit.*\d"):
        bc.audit(fit, wrong)
    with pytest.raises(bc.InputError, match=r"does not match the fit\D*$"):
        bc.blind(fit, "mu", SECRET, wrong)


UNHIDEABLE = {
    "binary": ("discrete", lambda r: r.integers(2, size=2000)),
    "counts as floats": ("discrete", lambda r: r.poisson(500, 2000).astype(float)),
    "scaled binary": ("discrete", lambda r: 0.3 * r.integers(2, size=2000)),
    "spike and slab": ("point mass", lambda r: r.normal(size=2000) * (r.random(2000) < 0.97)),
    "lower bound": ("bound", lambda r: np.abs(r.normal(1, 1, 2000))),
    "upper bound": ("bound", lambda r: r.beta(30, 2, 2000)),
    "one element": ("bound", lambda r: np.c_[r.normal(size=2000), r.exponential(size=2000)]),
    "simplex": ("fixed sum", lambda r: r.dirichlet([200, 300, 500], (2000, 2)).astype("f4")),
    "zero sum": ("fixed sum", lambda r: r.normal(size=(2000, 3)) @ (np.eye(3) - 1 / 3)),
    "square": ("curved", lambda r: r.normal(7, 0.1, (2000, 1)) ** [1, 2]),
}


@pytest.mark.parametrize("kind", UNHIDEABLE)
def test_what_an_offset_cannot_hide_is_refused(kind):
    reason, draw = UNHIDEABLE[kind]
    with pytest.raises(bc.InputError, match=rf"^\D*{reason}\D*$"):
        bc.blind(tree(posterior={"x": draw(np.random.default_rng(0))}), "x", SECRET)


HIDEABLE = {
    "many elements": lambda r: r.normal(size=(2000, 300)),
    "a scale": lambda r: stats.invgamma(15).rvs(2000, r) ** 0.5,
    "heavy tails": lambda r: r.standard_cauchy(2000),
    "rejections": lambda r: np.repeat(r.normal(size=500), 4),
    "six digits": lambda r: r.normal(7351, 0.1, 2000).round(2),
    "a reference level": lambda r: np.c_[np.zeros(2000), r.normal(size=(2000, 2))],
    "a straight line": lambda r: r.normal(7, 0.1, (2000, 1)) * [1, 2],
}


@pytest.mark.parametrize("kind", HIDEABLE)
def test_continuous_draws_are_hidden_and_restored(kind):
    fit = tree(posterior={"x": HIDEABLE[kind](np.random.default_rng(0))})
    restored = bc.unblind(bc.blind(fit, "x", SECRET).fit, SECRET)
    np.testing.assert_allclose(restored.posterior["x"], fit.posterior["x"], atol=1e-9)


def test_a_bound_that_only_the_tail_meets_is_found_from_the_model():
    def pair(centre):
        with pm.Model() as model:
            pm.Normal("y", pm.HalfNormal("signal", 100), 1, observed=centre)
        draws = stats.truncnorm(-centre, np.inf, centre).rvs(2000, np.random.default_rng(0))
        return tree(posterior={"signal": draws}), model

    fit, model = pair(3.0)
    with pytest.raises(bc.InputError, match="bound"):
        bc.blind(fit, "signal", SECRET, model)
    with pytest.raises(bc.InputError, match="bound"):
        bc.audit(bc.blind(fit, "signal", SECRET), model)
    fit, model = pair(8.0)
    assert bc.blind(fit, "signal", SECRET, model).hidden == ["signal"]


def offsets(fit, **options):
    blinded = bc.blind(fit, "x", SECRET, **options)
    return (blinded.fit.posterior["x"] - fit.posterior["x"]).mean(["chain", "draw"]), blinded.scales


def test_a_refit_has_the_same_offsets_or_unrelated_ones():
    rng = np.random.default_rng(0)
    wide, alike, narrow = (
        tree(posterior={"x": rng.normal(7, sd, (1000, 200))}) for sd in (0.05, 0.1, 0.02)
    )
    (first, scales), (second, smaller) = offsets(wide), offsets(narrow)
    assert (scales, smaller) == ({"x": 10}, {"x": 1})
    assert stats.pearsonr(first, second).pvalue > 0.001
    np.testing.assert_allclose(offsets(alike)[0], first)
    np.testing.assert_allclose(offsets(narrow, scale=scales)[0], first)
    np.testing.assert_allclose(offsets(wide.isel(x_dim_0=slice(None, None, -1)))[0], first[::-1])


def test_a_fit_that_the_first_release_blinded_is_restored():
    restored = bc.unblind(REFERENCE / "blinded-1.nc", SECRET).posterior["x"]
    np.testing.assert_allclose(restored.to_numpy().ravel(), np.arange(24) / 7, atol=1e-12)


def test_the_examples_in_the_docstrings():
    failed, tried = doctest.testmod(importlib.import_module(bc.blind.__module__))
    assert tried > failed == 0


def test_an_audit_reads_the_model_as_its_data_stand():
    fit, model = straight_line()
    blinded = bc.blind(fit, "b", SECRET, bc.roles(model, {"a": "group"}))
    before = blinded.fitted(None, bc.Thresholds())
    pm.set_data({"x": np.zeros(100)}, model=model)
    after = blinded.fitted(None, bc.Thresholds())
    assert after.model.roles.named("group") == ["a"]
    assert bc.waic(after).elpd == pytest.approx(bc.waic(fit, model).elpd)
    assert after.model is not before.model
