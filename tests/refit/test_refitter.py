import numpy as np
import pymc as pm
import pytest
from fits import statuses, tree
from scipy import special, stats

import bayescheck as bc
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.refit import refitter as refitting
from bayescheck.refit.target import Target


def test_a_zero_weight_drops_an_infinite_term():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Uniform("top", 1, 10), observed=[0.5, 0.7, 8.0])
    fit = tree(posterior={"top": np.random.default_rng(0).uniform(8, 10, 400)})
    refitter = FittedModel(fit, model).refitter
    top = refitter.draws(refitter(Target(weights={"y": np.array([1, 1, 0])}), [0]))["top"]
    assert top.mean() == pytest.approx(np.log(10) / 0.9, rel=0.06)


@pytest.mark.slow
def test_a_failed_refit_is_counted_and_never_passes():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Flat("a"), observed=[0, 1, 1, 1, 1, 1])
    fit = tree(posterior={"a": special.logit(np.random.default_rng(0).beta(5, 1, 2000))})
    found = bc.kfold(fit, model, k=6, draws=100)
    assert found.n_failed == 1
    assert not found.reliable
    assert statuses(found, "loo") == {"warn"}


@pytest.mark.parametrize("shortcut", [True, False])
def test_both_samplers_draw_a_skewed_posterior(monkeypatch, shortcut):
    """A Poisson rate with the likelihood at a quarter power is gamma."""
    y = np.array([3, 0, 5, 2, 4, 1, 3, 6])
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=y)
    fit = tree(posterior={"rate": np.random.default_rng(0).gamma(2 + y.sum(), 1 / 9, 4000)})
    monkeypatch.setattr(refitting, "compiled_sampler" if shortcut else "MAX_METROPOLIS_SIZE", 0)
    draws = bc.temper(fit, model, likelihood=0.25).fit.posterior["rate"]
    levels = [0.025, 0.5, 0.975]
    exact = stats.gamma.ppf(levels, 2 + y.sum() / 4, scale=1 / 3)
    np.testing.assert_allclose(draws.quantile(levels), exact, rtol=0.04)
