"""The prior's range bounds the maximum of the likelihood, however that range is written."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, stats

import bayescheck as bc
from bayescheck.graph.opening import open_model
from bayescheck.refit.maximum_likelihood import Maximiser

RNG = np.random.default_rng(0)
X = RNG.normal(1, 1, (50, 3))
Y = RNG.normal(X @ [1.0, -0.8, -0.5])


def wall(allowed):
    return pt.switch(allowed, 0, -np.inf)


@pytest.mark.parametrize(
    ("potential", "margin"),
    [
        (lambda b: wall(b[1] > 0), lambda b: b[1]),
        (lambda b: wall(pt.all(b > 0)), lambda b: b),
        (lambda b: wall(b[0] < b[1] + b[2]), lambda b: b[1] + b[2] - b[0]),
        (lambda b: pt.log(0.5 - pt.sum(b**2)), lambda b: 0.5 - b @ b),
        (lambda b: pm.logp(pm.Uniform.dist(-0.6, 0.6), b).sum(), lambda b: 0.6 - abs(b)),
        (lambda b: pt.switch(b[1] > 0, -5.0, 0.0), lambda b: 1.0),
    ],
    ids=["one", "corner", "oblique", "ball", "box", "no bound"],
)
def test_the_maximum_on_a_boundary_is_that_of_slsqp(potential, margin):
    with pm.Model() as model:
        b = pm.Normal("b", shape=3, initval=np.full(3, 0.2))
        pm.Potential("range", potential(b))
        pm.Normal("y", X @ b, pm.HalfNormal("s"), observed=Y)
    best = optimize.minimize(
        lambda b: np.mean((Y - X @ b) ** 2),
        np.full(3, 0.2),
        constraints={"type": "ineq", "fun": margin},
        tol=1e-12,
    )
    expected = stats.norm.logpdf(Y, X @ best.x, np.sqrt(best.fun)).sum()
    maximiser = Maximiser(open_model(bc.roles(model, {"range": "prior"})))
    assert maximiser().log_likelihood[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("by_potential", [True, False])
def test_data_on_the_wrong_side_of_a_bound_are_no_evidence(by_potential):
    y = np.random.default_rng(0).normal(-0.5, 1, 50)
    with pm.Model() as null:
        pm.Normal("y", 0, pm.HalfNormal("s"), observed=y)
    with pm.Model() as alternative:
        if by_potential:
            b = pm.Normal("b", initval=0.5)
            pm.Potential("positive", wall(b > 0))
        else:
            b = pm.HalfNormal("b", default_transform=None)
        pm.Normal("y", b, pm.HalfNormal("s"), observed=y)
    result = bc.lrt(null, alternative, n_sims=200)
    assert (result.statistic, result.p_value) == (0, 1)
    assert np.mean(result.simulated == 0) == pytest.approx(0.5, abs=0.11)


def test_a_bound_beyond_which_the_likelihood_is_undefined_leaves_the_others_free():
    with pm.Model() as model:
        pm.Binomial("none", 30, pm.Uniform("p", default_transform=None), observed=0)
        pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("s"), observed=Y)
    expected = stats.norm.logpdf(Y, Y.mean(), Y.std()).sum()
    assert Maximiser(open_model(model))().log_likelihood[0] == pytest.approx(expected, abs=1e-4)
