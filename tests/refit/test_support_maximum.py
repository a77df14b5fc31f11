"""The maximum of the likelihood where a parameter bounds the data's support."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, stats

from bayescheck.common.errors import Unavailable
from bayescheck.graph.opening import open_model
from bayescheck.refit.maximum_likelihood import Maximiser
from bayescheck.refit.target import AS_FITTED, Target

N = 40
RNG = np.random.default_rng(0)
SETS = 2 + RNG.exponential(1 / 3, (20, N))
COUNTS = RNG.multinomial(N, np.full(N, 1 / N), 20)
Y, X = SETS[0], RNG.normal(size=N)


def shifted_exponential(a, b, y=Y):
    pm.CustomDist(
        "y", a, b, dist=lambda a, b, size: b + pm.Exponential.dist(a, size=size), observed=y
    )


def shifted_weibull(y):
    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.Gamma("k", 4, 2),
            pm.HalfNormal("s"),
            pm.Normal("b", 1.5),
            dist=lambda k, s, b, size: b + pm.Weibull.dist(k, s, size=size),
            observed=y,
        )
    return Maximiser(open_model(model))


FAMILIES = {
    "pareto": (
        lambda a, b: pm.Pareto("y", a, b, observed=Y),
        lambda y: (1 / np.log(y / y.min()).mean(), y.min()),
    ),
    "exponential": (shifted_exponential, lambda y: (1 / (y - y.min()).mean(), y.min())),
    "uniform": (lambda a, b: pm.Uniform("y", b, a, observed=Y), lambda y: (y.max(), y.min())),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_bound_moves_with_simulated_and_reweighted_data(family):
    observe, exact = FAMILIES[family]
    with pm.Model() as model:
        observe(pm.Gamma("a", 5, 1), pm.Uniform("b", 0, 5, initval=1))
    maximiser = Maximiser(open_model(model))
    sets = [*SETS, Y - 1.95]  # The last rules out the usual starts.
    targets = [Target(data={"y": y}) for y in sets] + [Target(weights={"y": w}) for w in COUNTS]
    vectors, maxima = maximiser(targets)
    found = maximiser.values(vectors)
    assert np.isfinite(maxima).all()
    expected = [exact(y) for y in [*sets, *map(Y.repeat, COUNTS)]]
    np.testing.assert_allclose(np.c_[found["a"], found["b"]], expected, rtol=2e-4)


def test_a_frontier_regression_is_a_linear_programme():
    sets, design = SETS + 0.5 * X, np.c_[np.ones(N), X, X**2]
    with pm.Model() as model:
        shifted_exponential(pm.Gamma("a", 5, 1), design @ pm.Normal("b", shape=3), sets[0])
    expected = []
    for y in sets:
        best = optimize.linprog(-design.sum(axis=0), design, y, bounds=(None, None))
        expected.append(-N * (1 + np.log((y.sum() + best.fun) / N)))
    found = Maximiser(open_model(model))([Target(data={"y": y}) for y in sets])
    np.testing.assert_allclose(found.log_likelihood, expected, atol=1e-3)


@pytest.mark.slow
def test_a_weibull_with_a_pole_at_its_threshold_fails_or_is_refused():
    quantiles = (np.arange(N) + 0.5) / N
    regular, singular = (stats.weibull_min.ppf(quantiles, k, 2) for k in (2.5, 0.6))
    expected = stats.weibull_min.logpdf(regular, *stats.weibull_min.fit(regular, 2.5, loc=2)).sum()
    found = shifted_weibull(regular)([AS_FITTED, Target(data={"y": singular})]).log_likelihood
    assert found[0] == pytest.approx(expected, abs=1e-4)
    assert np.isnan(found[1])
    with pytest.raises(Unavailable, match="without limit"):
        shifted_weibull(singular)()


def test_an_edge_that_no_inequality_marks_is_refused():
    def logp(y, a, b):
        return pt.switch(pt.isnan((y - b) ** 0.3), -np.inf, pt.log(a) - a * (y - b))

    with pm.Model() as model:
        pm.CustomDist("y", pm.Gamma("a", 5, 1), pm.Normal("b"), logp=logp, observed=Y)
    with pytest.raises(Unavailable, match="cannot be read"):
        Maximiser(open_model(model))()
