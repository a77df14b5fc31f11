import numpy as np
import pymc as pm
import pytest
from fits import Regression, line, tree
from scipy import special, stats

import bayescheck as bc
from bayescheck.numerics.far_mass import far_mass


def on_grid(grid, log_density, rng):
    jitter = (rng.random(4000) - 0.5) * (grid[1] - grid[0])
    return rng.choice(grid, 4000, p=special.softmax(log_density)) + jitter


def sd_on_grid(grid, log_density):
    p = special.softmax(log_density)
    return np.sqrt(p @ (grid - p @ grid) ** 2)


@pytest.fixture(scope="module")
def sinusoid():
    rng, t = np.random.default_rng(1), np.arange(80.0)
    y, grid = np.sin(1.1 * t) + rng.normal(size=80), np.linspace(1e-4, np.pi - 1e-4, 20_001)
    pointwise = stats.norm.logpdf(y, np.sin(grid[:, None] * t))
    with pm.Model() as model:
        pm.Normal("y", pm.math.sin(pm.Uniform("w", 0, np.pi) * t), observed=y)
    return tree(posterior={"w": on_grid(grid, pointwise.sum(1), rng)}), model, grid, pointwise


def test_tempering_weighs_the_modes_that_it_opens(sinusoid):
    fit, model, grid, pointwise = sinusoid
    found = bc.temper(fit, model, likelihood=0.25)
    assert found.reliable
    exact = sd_on_grid(grid, 0.25 * pointwise.sum(1))
    assert float(found.fit.posterior["w"].std()) == pytest.approx(exact, rel=0.08)


@pytest.mark.slow
def test_early_steps_of_lfo_see_all_modes(sinusoid):
    fit, model, _, pointwise = sinusoid
    evidence = special.logsumexp(np.cumsum(pointwise, 1), 0)
    assert bc.lfo(fit, model).elpd == pytest.approx(evidence[-1] - evidence[19], abs=0.3)


@pytest.mark.slow
def test_a_plateau_under_a_wide_prior_is_found():
    rng, grid = np.random.default_rng(0), np.linspace(-600, 600, 60_001)
    y = rng.normal(size=10)
    own, wild = stats.norm.logpdf(y, grid[:, None]), stats.norm.logpdf(y, 0, 10)
    likelihood = np.logaddexp(np.log(0.9) + own, np.log(0.1) + wild).sum(1)
    prior = stats.norm.logpdf(grid, 0, 100)
    with pm.Model() as model:
        centres = pm.math.stack([pm.Normal("mu", 0, 100), 0])
        pm.NormalMixture("y", [0.9, 0.1], centres, [1, 10], observed=y)
    found = bc.temper(tree(posterior={"mu": on_grid(grid, likelihood + prior, rng)}), model, 0.2)
    assert found.reliable
    exact = sd_on_grid(grid, 0.2 * likelihood + prior)
    assert float(found.fit.posterior["mu"].std()) == pytest.approx(exact, rel=0.1)


def test_a_mode_that_the_fit_misses_too_is_unreliable():
    with pm.Model() as model:
        pm.Normal("y", abs(pm.Normal("mu", 0, 10)), 0.1, observed=3.0)
    fit = tree(posterior={"mu": np.random.default_rng(0).normal(3, 0.1, 2000)})
    assert not bc.temper(fit, model, likelihood=0.9).reliable


def test_one_mode_is_left_alone():
    case = Regression(*line())
    found = bc.temper(case.fit, case.model, likelihood=0.9)
    assert (found.reliable, found.method) == (True, "reweight")


@pytest.mark.parametrize("size", [2, 5])
@pytest.mark.parametrize("share", [0, 0.3])
def test_far_mass_has_the_share_of_a_known_mixture(size, share):
    rng = np.random.default_rng(0)

    def log_density(x):
        each = [stats.norm.logpdf(x).sum(1), stats.norm.logpdf(x, 10, 2).sum(1)]
        return special.logsumexp(each, axis=0, b=np.array([[1 - share], [share]]))

    prior = np.zeros(size), np.full(size, 15.0)
    found = far_mass(log_density, rng.normal(size=(2000, size)), prior, 5000, rng)
    assert (found.share if found else 0) == pytest.approx(share, abs=0.03)
