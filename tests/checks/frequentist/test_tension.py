import numpy as np
import pytest
from fits import normal_mean, said, statuses, tree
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


def test_the_false_alarm_rate_sets_where_tension_warns():
    rng = np.random.default_rng(0)
    a, b = (tree(posterior={"x": rng.normal(mean, 1, 4000)}) for mean in (0, 2.3 * np.sqrt(2)))
    (usual,) = bc.tension(a, b).findings
    (strict,) = bc.tension(a, b, thresholds=bc.Thresholds(false_alarm=0.005)).findings
    assert (usual.status, strict.status, usual.variable) == ("warn", "pass", "x")
    assert usual.size == pytest.approx(2.3, abs=0.15)
