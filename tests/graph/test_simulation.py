import numpy as np
import pymc as pm
import pytest
from fits import tree
from scipy import sparse

import bayescheck as bc
from bayescheck.checks.calibration.simulations import fixed_bounds_notes
from bayescheck.common.errors import Unavailable
from bayescheck.graph.opening import open_model
from bayescheck.graph.simulation import (
    Reshaped,
    forward_prior,
    simulate,
    simulate_data,
    simulate_experiment,
)

RING = np.roll(np.eye(5, dtype=int), 1, 0) + np.roll(np.eye(5, dtype=int), -1, 0)
RING[0, 2] = RING[2, 0] = 1


@pytest.fixture(scope="module")
def chain():
    """x is observed, theta is drawn given x, and y given theta. The draws are exact."""
    rng, n = np.random.default_rng(0), 8
    x = rng.normal(size=n)
    y = rng.normal(1.5 * x, 0.5**0.5)
    with pm.Model() as model:
        seen = pm.Normal("x", pm.Normal("mx"), 1, observed=x)
        pm.Normal("y", pm.Normal("theta", pm.Normal("b") * seen, 0.5), 0.5, observed=y)
    precision = 1 + 2 * x @ x
    b = rng.normal(2 * x @ y / precision, precision**-0.5, 2000)
    theta = rng.normal((b[:, None] * x + y) / 2, 0.125**0.5)
    mx = rng.normal(x.sum() / (n + 1), (n + 1) ** -0.5, 2000)
    return tree(posterior={"mx": mx, "b": b, "theta": theta}), model


def test_a_latent_variable_follows_its_simulated_parent(chain):
    model, rng = open_model(chain[1]), np.random.default_rng(0)
    truths = forward_prior(model, 2000, rng, {})
    new = simulate_experiment(model, truths, rng)[0]
    assert np.std(new["theta"] - new["b"][:, None] * new["x"]) == pytest.approx(0.5, rel=0.03)
    assert np.std(new["y"] - new["theta"]) == pytest.approx(0.5, rel=0.03)
    held = simulate_experiment(model, truths, rng, held=["theta"])[0]
    assert np.array_equal(held["theta"], truths["theta"])


@pytest.mark.slow
def test_calibration_holds_with_an_observed_parent(chain):
    fit, model = chain
    assert bc.sbc(model, n_sims=60).passed
    assert bc.sbc(model, n_sims=60, fit=fit).passed
    row = bc.coverage(model, {"b": 0.5, "mx": 0}, n_sims=60, var_names="b").table.loc["b"]
    assert row["coverage"] == pytest.approx(0.9, abs=0.12)


def test_drawing_in_turn_keeps_the_random_numbers_of_one_graph():
    with pm.Model() as source:
        mu = pm.Normal("mu")
        first = pm.Normal("first", mu, observed=np.zeros(3))
        pm.Poisson("second", np.exp(mu), observed=np.ones(4))
        pm.Normal("third", first, observed=np.zeros(3))
        pm.Gamma("fourth", 2, np.exp(mu), observed=np.ones(2))
    model, draws = open_model(source), {"mu": np.linspace(-1, 1, 5)}
    at_once = simulate(model, list(model.variables.observed), draws, np.random.default_rng(0))
    np.testing.assert_equal(simulate_data(model, draws, np.random.default_rng(0))[0], at_once)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_car_draws_have_its_precision(kind):
    with pm.Model() as model:
        field = pm.CAR("field", np.arange(5.0), kind(RING), 0.8, pm.Gamma("tau", 4, 2))
        pm.Normal("y", field, observed=np.arange(5.0))
    tau = {"tau": np.full(40_000, 2.0)}
    draws = forward_prior(open_model(model), 40_000, np.random.default_rng(0), tau)["field"]
    precision = 2 * (np.diag(RING.sum(0)) - 0.8 * RING)
    np.testing.assert_allclose(np.cov(draws.T), np.linalg.inv(precision), atol=0.015)
    np.testing.assert_allclose(draws.mean(0), np.arange(5), atol=0.02)
    assert bc.prior_predictive(model).findings[0].status == "pass"


def test_an_observed_car_is_simulated():
    with pm.Model() as model:
        pm.CAR("y", np.zeros(5), RING, 0.5, pm.Gamma("tau", 4, 2), observed=np.linspace(-1, 1, 5))
    assert bc.prior_predictive(model).findings[0].status == "pass"


@pytest.mark.parametrize(
    "make",
    [
        lambda mu, **kw: pm.ICAR("v", RING, np.exp(mu), **kw),
        lambda mu, **kw: pm.CustomDist("v", mu, logp=lambda v, m: -((v - m) ** 2), shape=5, **kw),
    ],
)
@pytest.mark.parametrize("observed", [None, np.zeros(5)])
def test_a_missing_sampler_is_the_reason(make, observed):
    with pm.Model() as model:
        pm.Normal("y", make(pm.Normal("mu"), observed=observed), observed=np.zeros(5))
    with pytest.raises(Unavailable, match="cannot simulate"):
        bc.prior_predictive(model)


def test_a_projecting_transform_is_not_drawn_forwards():
    with pm.Model() as model:
        pm.Normal("v", shape=3, transform=pm.distributions.transforms.ZeroSumTransform([-1]))
    with pytest.raises(Reshaped):
        forward_prior(open_model(model), 100, np.random.default_rng(0), {})


@pytest.mark.parametrize("stand_in", [lambda t: np.inf, lambda t: 1e6, lambda t: t + 1, None])
def test_bounds_made_from_the_outcome_are_not_taken_for_the_design(stand_in):
    times, ends = np.random.default_rng(0).exponential(size=(2, 2000))
    t = np.minimum(times, ends)
    upper = np.where(times < ends, stand_in(t), t) if stand_in else ends
    with pm.Model() as source:
        pm.Censored("t", pm.Exponential.dist(pm.Gamma("rate", 2, 2)), None, upper, observed=t)
    model = open_model(source)
    data = simulate_data(model, {"rate": np.ones(100)}, np.random.default_rng(0))[0]["t"]
    assert (abs(np.mean(data >= upper) - 0.5) > 0.025) == bool(stand_in)
    assert bool(fixed_bounds_notes(model)) == bool(stand_in)
    if stand_in:
        with pytest.raises(Unavailable, match="made from the outcome"):
            bc.coverage(source, {"rate": 1})
