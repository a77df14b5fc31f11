"""No held-out or future value reaches a refit, and only like scores are compared."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from fits import Regression, tree
from scipy import signal, stats

import bayescheck as bc

N = 40
ROWS = np.arange(N)


@pytest.fixture(scope="module")
def lagged():
    y = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=N + 1))
    return Regression(y[:-1, None], y[1:], scale=1.0)


def test_folds_are_blocks_whose_values_are_not_kept_as_lags(lagged):
    found, block = bc.kfold(lagged.fit, lagged.model, 10), ROWS // 4
    kept = [ROWS[(block != block[row]) & (4 * block[row] + 4 != ROWS)] for row in ROWS]
    expected = [lagged.held_out(row, kept[row]) for row in ROWS]
    assert np.all(np.abs(found.pointwise - expected) < 5 * found.pointwise_mcse + 0.001)


def test_a_repaired_loo_point_is_one_step(lagged):
    y = np.append(lagged.x[0], lagged.y)
    y[20] += 25
    exact = Regression(y[:-1, None], y[1:], scale=1.0)
    found = bc.loo(exact.fit, exact.model)
    assert found.method[20] != "psis"
    assert found.pointwise[20] == pytest.approx(exact.held_out(20, np.delete(ROWS, 20)), abs=0.3)


def test_only_like_predictions_are_compared(lagged):
    with pm.Model() as joint:
        root = pt.eye(N) - pm.Normal("beta", 0, 1, shape=1) * np.eye(N, k=-1)
        pm.MvNormal("y", np.zeros(N), tau=root.T @ root, observed=lagged.y)
    flat = Regression(np.ones((N, 1)), lagged.y)
    second = Regression(np.column_stack([lagged.x, np.append(0, lagged.x[:-1])]), lagged.y)
    scores = {
        name: bc.loo(case.fit, case.model, repair=False)
        for name, case in {"first": lagged, "second": second, "flat": flat}.items()
    }
    assert bc.compare(scores).table.index[-1] == "flat"
    vector = bc.loo(lagged.fit, joint, repair=False)
    assert len(bc.compare({"flat": scores["flat"], "vector": vector}).table) == 2
    with pytest.raises(bc.InputError, match="different things"):
        bc.compare(scores | {"vector": vector})


def test_the_future_of_another_outcome_is_hidden():
    rng, n = np.random.default_rng(0), 16
    y, w = rng.normal(1, 1, n), rng.normal(1, 0.3, n) + 2 * (np.arange(n) > 11)
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 1)
        pm.Normal("y", mu, 1, observed=y)
        pm.Normal("w", mu, 0.3, observed=w)
    precision = 1 + np.arange(1, n + 1) * (1 + 1 / 0.09)
    centre = np.cumsum(y + w / 0.09) / precision
    fit = tree(posterior={"mu": rng.normal(centre[-1], precision[-1] ** -0.5, 4000)})
    expected = stats.norm.logpdf(y[1:], centre[:-1], np.sqrt(1 + 1 / precision[:-1]))
    found = bc.lfo(fit, model, var_names="y", start=8)
    np.testing.assert_allclose(found.pointwise, expected[7:], atol=0.03)


def test_several_series_are_stepped_through_in_time():
    rng = np.random.default_rng(0)
    y = rng.normal(0.3, 1, (3, 12)).cumsum(axis=1)
    exact = Regression(np.ones((33, 1)), np.diff(y).T.ravel())
    with pm.Model() as model:
        drift = pm.Normal("beta", 0, 5, shape=1)
        pm.GaussianRandomWalk("y", drift[0], 1, init_dist=pm.Normal.dist(0, 1), observed=y)
    fit = tree(posterior={"beta": exact.fit.posterior["beta"].to_numpy().reshape(-1, 1)})
    expected = [exact.held_out(np.arange(3) + 3 * t, np.arange(3 * t)) for t in range(5, 11)]
    np.testing.assert_allclose(bc.lfo(fit, model, start=6).pointwise, expected, atol=0.1)
    with pytest.raises(bc.InputError, match="later values"):
        bc.lfo(fit, model, time=-np.indices(y.shape)[1])
