"""Agreement with R's loo and priorsense, with ArviZ, and with exact values."""

import json

import arviz as az
import numpy as np
import pymc as pm
import pytest
from fits import REFERENCE, SCHOOLS, hierarchy_draws, said, tree
from scipy import stats

import bayescheck as bc
from bayescheck.numerics.pointwise import summarise

EXPECTED = json.loads((REFERENCE / "expected.json").read_text())


def regression():
    data = np.load(REFERENCE / "regression.npz")
    beta, sigma = data["beta"].reshape(-1, 2), data["sigma"].ravel()
    terms = stats.norm.logpdf(data["y"], beta[:, :1] + beta[:, 1:] * data["x"], sigma[:, None])
    posterior = {"beta": beta, "log_sigma": np.log(sigma)}
    return data, tree(posterior=posterior, log_likelihood={"y": terms})


def test_loo_and_waic_match_r():
    fit, expected = regression()[1], EXPECTED["regression"]
    loo, waic = bc.loo(fit, r_eff=1), bc.waic(fit)
    for name, result in (("loo", loo), ("waic", waic)):
        for key in ("elpd", "se", "p"):
            assert getattr(result, key) == pytest.approx(expected[f"{key}_{name}"], abs=1e-8)
    np.testing.assert_allclose(loo.pointwise, expected["pointwise_loo"], atol=1e-8)
    np.testing.assert_allclose(loo.pareto_k, expected["pareto_k"], atol=1e-8)
    assert not loo.reliable
    assert "y[0]" in said(loo)


@pytest.mark.parametrize("repair", [True, "refit"])
def test_repaired_loo_matches_the_closed_form(repair):
    data, fit = regression()
    with pm.Model() as model:
        beta, log_sigma = pm.Flat("beta", shape=2), pm.Flat("log_sigma")
        pm.Normal("y", beta[0] + beta[1] * data["x"], np.exp(log_sigma), observed=data["y"])
    loo = bc.loo(fit, model, repair=repair)
    assert loo.elpd == pytest.approx(data["exact_loo"].sum(), abs=0.2)
    assert loo.reliable
    assert loo.method[0] != "psis"
    unmended = bc.loo(fit, model, repair="refit", max_refits=0)
    assert not unmended.reliable


def test_power_scaling_matches_priorsense():
    data = {key: value.ravel() for key, value in np.load(REFERENCE / "power_scaling.npz").items()}
    prior, likelihood = data.pop("log_prior"), data.pop("log_likelihood")
    fit = tree(posterior=data, log_prior={"all": prior}, log_likelihood={"y": likelihood})
    table = bc.power_scale(fit).table
    for name in data:
        for part, value in EXPECTED["power_scaling"][name].items():
            assert table.loc[name, part] == pytest.approx(value, rel=0.02)
    assert "conflict" in table.loc["mu", "diagnosis"]
    assert "weak likelihood" in table.loc["nu", "diagnosis"]
    assert table.loc["theta", "diagnosis"] == "✓"


def test_convergence_matches_arviz():
    fit = az.load_arviz_data("centered_eight")
    table = bc.convergence(fit).table
    theirs = az.summary(fit, kind="diagnostics", round_to="none")
    for column in ("r_hat", "ess_bulk"):
        np.testing.assert_allclose(table[column], theirs.loc[table.index, column], rtol=1e-8)
    tail = az.ess(fit, method="tail", prob=(0.05, 0.95))
    assert table.loc["tau", "ess_tail"] == pytest.approx(float(tail["tau"]), rel=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_any_tiling_gives_the_same_sums(seed):
    rng = np.random.default_rng(seed)
    values = -np.abs(rng.standard_t(5, (600, 37))) * rng.uniform(0.1, 3, 37)
    whole = summarise([(slice(0, 600), slice(0, 37), values)], 600, 37, 1.0)
    rows, columns = (np.r_[0, np.sort(rng.choice(n - 1, 3, False)) + 1, n] for n in (600, 37))
    pieces = [
        (slice(*rows[i : i + 2]), slice(*columns[j : j + 2])) for i in range(4) for j in range(4)
    ]
    tiles = [(*pieces[at], values[pieces[at]]) for at in rng.permutation(16)]
    for name, found in vars(summarise(tiles, 600, 37, 1.0)).items():
        np.testing.assert_allclose(found, getattr(whole, name), rtol=1e-8, atol=1e-10)


def schools(pooling, draws=40_000):
    (y, sigma), rng = SCHOOLS, np.random.default_rng(0)
    weight = sigma**-2
    posterior = {
        "none": {"theta": rng.normal(y, sigma, (draws, 8))},
        "complete": {"mu": rng.normal(weight @ y / weight.sum(), weight.sum() ** -0.5, draws)},
        "partial": hierarchy_draws(y, sigma, draws, rng),
    }[pooling]
    return tree(posterior=posterior), bc.models.pooling(y, sigma, pooling=pooling)


@pytest.mark.parametrize(
    ("pooling", "aic", "k", "dic", "p_dic", "lppd", "p1", "p2", "waic", "loo"),
    [
        ("none", 70.6, 8, 70.63, 8.0, 60.18, 2.46, 4.0, 68.19, np.nan),
        ("complete", 61.35, 1, 61.34, 1.0, 59.77, 0.58, 0.66, 61.08, 61.12),
        ("partial", np.nan, np.nan, 63.07, 2.81, 59.23, 1.03, 1.35, 61.93, 62.69),
    ],
)
def test_eight_schools_criteria(pooling, aic, k, dic, p_dic, lppd, p1, p2, waic, loo):
    fit, model = schools(pooling)
    table, found = bc.criteria(fit, model).table, bc.waic(fit, model)
    values = table.loc[["AIC", "DIC", "WAIC", "LOO"], "value"]
    np.testing.assert_allclose(values, [aic, dic, waic, loo], atol=0.1)
    np.testing.assert_allclose(table.loc[["AIC", "DIC"], "p"], [k, p_dic], atol=0.05)
    np.testing.assert_allclose(
        [-2 * found.lppd, found.p_waic1, found.p_waic2], [lppd, p1, p2], atol=0.05
    )
    np.testing.assert_allclose(table.loc["BIC", "value"], aic + k * (np.log(8) - 2), atol=0.1)
    assert all(table.loc[table["value"].isna(), "note"])


def test_an_undefined_prediction_gets_no_number():
    for check in (bc.loo, bc.kfold, bc.lfo):
        with pytest.raises(bc.InputError, match="undefined"):
            check(*schools("none", 400))
    with pytest.raises(bc.InputError, match="improper"):
        bc.evidence(*schools("partial", 400))
