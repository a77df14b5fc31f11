"""Refits against closed forms."""

from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pymc as pm
import pytest
from fits import Regression, hierarchy_draws, line, normal_mean, said, statuses, tree
from scipy import special, stats

import bayescheck as bc
from bayescheck.engine import refits
from bayescheck.engine.case import Case
from bayescheck.engine.setting import Setting
from bayescheck.numerics import independence

ROWS = np.arange(40)


@pytest.fixture(scope="module")
def outlier():
    """One far outlier at high leverage. Sharing the case shares its compiled model."""
    x, y = line()
    x[25, 1], y[25] = 5, -15
    exact = Regression(x, y)
    return exact, Case(exact.fit, exact.model)


@pytest.mark.parametrize("repair", [True, "refit"])
def test_loo_with_a_far_outlier(outlier, repair):
    exact, case = outlier
    expected = [exact.held_out(row, np.delete(ROWS, row)) for row in ROWS]
    assert abs(bc.loo(case, repair=False).pointwise[25] - expected[25]) > 10
    found = bc.loo(case, repair=repair)
    assert found.reliable
    assert found.method[25] == ("refit" if repair == "refit" else "moment matching")
    assert np.all(np.abs(found.pointwise - expected) < 5 * found.pointwise_mcse + 0.01)


def test_groups_and_folds(outlier):
    (exact, case), labels = outlier, ROWS // 8
    expected = [exact.held_out(ROWS[labels == g], ROWS[labels != g]) for g in range(5)]
    np.testing.assert_allclose(bc.loo(case, groups=labels).pointwise, expected, atol=0.2)
    expected = [exact.held_out(row, ROWS[labels != labels[row]]) for row in ROWS]
    for options in ({"folds": labels}, {"groups": labels, "k": 5}):
        found = bc.kfold(case, **options)
        np.testing.assert_allclose(found.pointwise, expected, atol=0.2)
        assert found.reliable
    with pytest.raises(bc.InputError, match="different things"):
        bc.compare({"rows": bc.loo(case), "groups": found})


def test_one_seed_gives_one_result_on_any_workers(outlier):
    results = []
    for workers in (1, 3):
        with ThreadPoolExecutor(workers) as pool:
            results.append(bc.kfold(outlier[1], k=4, stratify=ROWS % 2, executor=pool))
    np.testing.assert_array_equal(results[0].pointwise, results[1].pointwise)
    assert bc.kfold(outlier[1], k=4, seed=1).elpd != results[0].elpd
    assert len(bc.compare({"a": results[0], "b": bc.loo(outlier[1])}).table) == 2


def test_leave_future_out(outlier):
    exact, case = outlier
    found = bc.lfo(case)
    np.testing.assert_allclose(
        found.pointwise, [exact.held_out(t, ROWS[:t]) for t in ROWS[10:]], atol=0.25
    )
    assert found.reliable
    assert bc.compare({"a": found, "b": found}).table["elpd_diff"].max() == 0


@pytest.mark.parametrize(
    ("likelihood", "prior", "method"),
    [
        (0.05, 1, "refit"),
        (0.3, 1, "refit"),
        (0.9, 1, "reweight"),
        (4, 1, "refit"),
        (1, 0.5, "reweight"),
        (1, 400, "refit"),
    ],
)
def test_tempering(outlier, likelihood, prior, method):
    exact, case = outlier
    found = bc.temper(case, likelihood=likelihood, prior=prior)
    mean, covariance = exact.posterior(likelihood, prior)
    summary, sd = az.summary(found.fit, round_to="none"), np.sqrt(np.diag(covariance))
    assert np.all(np.abs(summary["mean"] - mean) < 0.05 * sd)
    np.testing.assert_allclose(summary["sd"], sd, rtol=0.05)
    assert found.method == method
    with pytest.raises(bc.InputError, match="not the model's own posterior"):
        bc.loo(found.fit, exact.model)


def test_the_power_at_which_a_conclusion_flips(outlier):
    exact, case = outlier
    mean, covariance = exact.posterior(0.4)
    cut = mean[0] - 1.645 * covariance[0, 0] ** 0.5
    found = bc.temper_path(case, conclusion=lambda p: p["beta"][0] > cut)
    assert found.flip == pytest.approx(0.4, rel=0.15)
    assert bc.temper_path(case, powers=[0.5], conclusion=lambda p: p["beta"][0] > -9).flip is None


def test_evidence_and_bayes_factors(outlier):
    exact, case = outlier
    found = bc.evidence(case)
    assert found.log_evidence == pytest.approx(exact.log_evidence(ROWS), abs=4 * found.mcse)
    wider = Regression(exact.x, exact.y, scale=10.0)
    assert found.table.loc[2.0, "log_evidence"] == pytest.approx(wider.log_evidence(ROWS), abs=0.02)
    table = bc.compare({"a": case, "b": (wider.fit, wider.model)}, bayes_factors=True).table
    factor = table.loc["b", "log_bayes_factor"] - table.loc["a", "log_bayes_factor"]
    assert factor == pytest.approx(wider.log_evidence(ROWS) - exact.log_evidence(ROWS), abs=0.02)


def test_evidence_normalises_a_prior_that_a_potential_cuts():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Potential("tilt", -(mu**2) / 2)
        pm.Normal("y", mu, 1, observed=[1.0, 2.0])
    fit = tree(posterior={"mu": rng.normal(0.75, 0.5, 4000)})
    exact = stats.multivariate_normal(cov=0.5 + np.eye(2)).logpdf([1, 2])
    assert bc.evidence(fit, model).log_evidence == pytest.approx(exact, abs=0.02)


def test_a_held_out_groups_own_effect_is_integrated_out():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(6), 5)
    y = rng.normal(rng.normal(0, 2, 6)[groups])
    posterior = hierarchy_draws(
        y.reshape(6, 5).mean(axis=1), np.full(6, 5**-0.5), 4000, rng, 5, 3, 20
    )
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 3), shape=6)
        pm.Normal("y", theta[groups], 1, observed=y)

    def log_evidence(rows):
        same, taus = groups[rows, None] == groups[rows], np.linspace(0.02, 15, 200)
        normals = [
            stats.multivariate_normal(cov=25 + t**2 * same + np.eye(len(same))) for t in taus
        ]
        return special.logsumexp([normal.logpdf(y[rows]) for normal in normals] - taus**2 / 18)

    case, rest = (
        Case(tree(posterior=posterior), model),
        [log_evidence(groups != g) for g in range(6)],
    )
    found = bc.loo(case, groups=groups)
    np.testing.assert_allclose(
        found.pointwise, log_evidence(groups >= 0) - np.array(rest), atol=0.2
    )
    assert found.reliable
    firsts = [log_evidence((groups != g) | (np.arange(30) == 5 * g)) - rest[g] for g in range(6)]
    np.testing.assert_allclose(bc.kfold(case, k=6, groups=groups).pointwise[::5], firsts, atol=0.15)


def test_a_zero_weight_drops_an_infinite_term():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Uniform("top", 1, 10), observed=[0.5, 0.7, 8.0])
    fit = tree(posterior={"top": np.random.default_rng(0).uniform(8, 10, 400)})
    refitter = Case(fit, model).refitter()
    top = refitter.point(refitter(Setting(weights={"y": np.array([1, 1, 0])}), [0]))["top"]
    assert top.mean() == pytest.approx(np.log(10) / 0.9, rel=0.06)


def test_a_failed_refit_is_counted_and_never_passes():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Flat("a"), observed=[0, 1, 1, 1, 1, 1])
    fit = tree(posterior={"a": special.logit(np.random.default_rng(0).beta(5, 1, 2000))})
    found = bc.kfold(fit, model, k=6, draws=100)
    assert found.n_failed == 1
    assert not found.reliable
    assert statuses(found, "loo") == {"warn"}


def test_the_recommended_power_restores_coverage():
    covered = []
    for seed in range(400):
        x, y = line(100, noise=3, seed=seed)
        mean, covariance = np.linalg.lstsq(x, y)[0], np.linalg.inv(x.T @ x)
        beta = np.random.default_rng([seed, 1]).multivariate_normal(mean, covariance, 1000)
        fit = tree(posterior={"beta": beta}, log_likelihood={"y": -((y - beta @ x.T) ** 2) / 2})
        width = 1.645 * np.sqrt(np.diag(covariance) / bc.choose_power(fit).power)
        covered.append(np.abs(mean - [1, 2]) < width)
    assert 0.87 < np.mean(covered) < 0.93


def test_the_bootstrap_power_agrees():
    y = np.random.default_rng(0).normal(0, 3, 100)
    found = bc.choose_power(*normal_mean(y), method="bootstrap")
    assert found.power == pytest.approx(1 / y.var(), rel=0.3)
    assert "bc.temper" in said(found)


@pytest.mark.parametrize("shortcut", [True, False])
def test_both_samplers_draw_a_skewed_posterior(monkeypatch, shortcut):
    """A Poisson rate with the likelihood at a quarter power is gamma."""
    y = np.array([3, 0, 5, 2, 4, 1, 3, 6])
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=y)
    fit = tree(posterior={"rate": np.random.default_rng(0).gamma(2 + y.sum(), 1 / 9, 4000)})
    monkeypatch.setattr(refits, "compile_sampler" if shortcut else "MOST_NEARBY", 0)
    draws = bc.temper(fit, model, likelihood=0.25).fit.posterior["rate"]
    levels = [0.025, 0.5, 0.975]
    exact = stats.gamma.ppf(levels, 2 + y.sum() / 4, scale=1 / 3)
    np.testing.assert_allclose(draws.quantile(levels), exact, rtol=0.04)


def test_the_shortcut_declines_tails_that_it_cannot_cover():
    def cauchy(x):
        return -np.log1p(x**2).sum(axis=1)

    for seed in range(10):
        rng = np.random.default_rng(seed)
        assert independence.sample(cauchy, np.zeros(2), np.eye(2), 4000, rng) is None
