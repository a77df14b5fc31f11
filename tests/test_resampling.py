"""The bootstrap, bagging, likelihood ratios and selection."""

import numpy as np
import pymc as pm
import pytest
from fits import Regression, line, normal_mean, said, statuses
from scipy import optimize, special, stats

import bayescheck as bc
from bayescheck.numerics.optimise import maximise

Z = np.array([8406, 2342, 8187, 8459, 4795, 3516, 4796, 10238])
Y = np.array([-1200, 2601, -2705, 1982, -1290, 351, -638, -2719])


def test_bioequivalence():
    """The values are those of R's boot, for the data of Efron and Tibshirani (1993)."""
    row = bc.bootstrap((Y, Z), lambda y, z: y.mean() / z.mean()).table.iloc[0]
    assert row["estimate"] == pytest.approx(-0.0713, abs=5e-5)
    assert row["se"] == pytest.approx(0.102, abs=0.003)
    ends = row[["percentile_low", "percentile_high", "bca_low", "bca_high"]]
    np.testing.assert_allclose(ends, [-0.231, 0.164, -0.223, 0.186], atol=0.012)


@pytest.mark.parametrize("method", ["nonparametric", "parametric", "jackknife"])
def test_errors_of_a_models_estimate(method):
    y = np.random.default_rng(0).normal(1, 3, 50)
    row = bc.bootstrap(*normal_mean(y), method).table.loc["mu"]
    exact = {"nonparametric": y.std(), "parametric": 1, "jackknife": y.std(ddof=1)}[
        method
    ] / 50**0.5
    assert row["estimate"] == pytest.approx(y.mean(), abs=1e-4)
    assert row["se"] == pytest.approx(exact, rel=1e-3 if method == "jackknife" else 0.07)
    if method != "jackknife":
        assert row["studentised_high"] - row["studentised_low"] == pytest.approx(
            3.92 * exact, rel=0.1
        )


def test_bagging_adds_the_sampling_variance():
    for noise, status in ((1, "pass"), (3, "warn")):
        y = np.random.default_rng(0).normal(1, noise, 100)
        found = bc.bag(*normal_mean(y), n_boot=200)
        assert found.fit.posterior["mu"].std() == pytest.approx(np.sqrt(1 + y.var()) / 10, rel=0.15)
        assert statuses(found, "calibration.bag") == {status}


def test_bagging_by_group():
    rng, groups = np.random.default_rng(0), np.arange(150) // 5
    y = rng.normal(size=30)[groups] * 2
    found = bc.bag(*normal_mean(y), groups=groups)
    assert found.fit.posterior["mu"].std() == pytest.approx(
        np.sqrt(y.var() / 30 + 1 / 150), rel=0.2
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_batched_climb_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(60, 4)), rng.integers(2, size=(5, 60))

    def surface(beta, rows):
        eta = beta @ x.T
        return (y[rows] * eta - np.logaddexp(0, eta)).sum(-1), (y[rows] - special.expit(eta)) @ x

    tops = maximise(surface, rng.normal(size=(5, 4)), np.ones(4))[1]
    for row, top in enumerate(tops):
        found = optimize.minimize(lambda b, row=row: -surface(b, row)[0], np.zeros(4))
        assert top == pytest.approx(-found.fun, abs=1e-6)


def shifted(y, prior):
    with pm.Model() as model:
        pm.Normal("y", prior("mu") if prior else 0, pm.HalfNormal("sigma"), observed=y)
    return model


@pytest.mark.parametrize(("prior", "holds"), [(pm.Normal, True), (pm.HalfNormal, False)])
def test_likelihood_ratio_against_the_t_test(prior, holds):
    y = np.random.default_rng(0).normal(0.1, 1, 100)
    test = stats.ttest_1samp(y, 0, alternative="two-sided" if holds else "greater")
    found = bc.lrt(shifted(y, None), shifted(y, prior), n_sims=2000)
    assert found.statistic == pytest.approx(100 * np.log1p(test.statistic**2 / 99), abs=1e-4)
    assert found.p_value == pytest.approx(test.pvalue, abs=3 * found.mcse)
    assert found.wilks_holds is holds
    assert ("boundary" in said(found)) is not holds


def test_the_split_test_tells_one_component_from_two():
    def models(y):
        with pm.Model() as one:
            pm.Normal("y", pm.Normal("mu"), 1, observed=y)
        with pm.Model() as two:
            pm.NormalMixture(
                "y", pm.Dirichlet("w", [1, 1]), pm.Normal("mu", shape=2), 1, observed=y
            )
        return one, two

    noise = np.random.default_rng(0).normal(size=200)
    assert bc.lrt(*models(noise), n_sims=0).split_p > 0.05
    assert bc.lrt(*models(noise + np.resize([-1.2, 1.2], 200)), n_sims=0).split_p < 0.001
    with pytest.raises(bc.InputError, match="null first"):
        bc.lrt(*models(noise)[::-1])


def test_intervals_after_selection_under_cover():
    """BIC chooses among ten covariates that are correlated with the protected first one."""
    rng, n = np.random.default_rng(0), 250
    others = rng.normal(size=(n, 10))
    x = np.column_stack([others.sum(axis=1) + 0.7 * rng.normal(size=n), others])
    beta = np.r_[0.0, np.full(10, 0.12)]
    subsets = np.c_[np.ones(1024), (np.arange(1024)[:, None] >> np.arange(10)) & 1]
    gram = subsets[:, :, None] * (x.T @ x) * subsets[:, None]
    inverse = np.linalg.pinv(gram, hermitian=True)

    def best(y):
        explained = inverse @ (x.T @ y) @ (x.T @ y)
        return np.argmax(explained - np.log(n) * subsets.sum(axis=1))

    direct = []
    for y in rng.normal(x @ beta, 1, (3000, n)):
        chosen = inverse[best(y)]
        direct.append(abs(chosen[0] @ x.T @ y) < 1.96 * np.sqrt(chosen[0, 0]))
    with pm.Model() as model:
        slopes = pm.Normal("beta", 0, 10, shape=11) * pm.Data("kept", np.ones(11))
        pm.Normal("y", x @ slopes, 1, observed=np.zeros(n))
    found = bc.coverage(
        model,
        {"beta": beta},
        0.95,
        150,
        select=lambda data: {"kept": subsets[best(data["y"])]},
        draws=600,
    )
    row = found.table.loc["beta[0]"]
    assert row["coverage"] == pytest.approx(np.mean(direct), abs=3 * row["mcse"])
    assert row["coverage"] < 0.95 - 3 * row["mcse"]


def test_a_selection_step_can_return_a_model():
    full = Regression(*line(), draws=4)
    row = bc.coverage(
        full.model, {"beta": [0, 1]}, n_sims=60, select=lambda data: full.model
    ).table.iloc[0]
    assert row["coverage"] == pytest.approx(0.9, abs=0.12)
