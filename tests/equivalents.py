"""One model written in two ways, with the same exact draws for both."""

from typing import NamedTuple

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from fits import hierarchy_draws, tree
from scipy import special, stats

DRAWS = 4000
PAIRS = {}


class Form(NamedTuple):
    """Every form has a scalar `theta`. `unit` is the factor on it and on the `n` values."""

    fit: object
    model: object
    unit: float = 1.0
    n: int = 0


def pair(write):
    PAIRS[write.__name__] = lambda: write(np.random.default_rng(0))


def form(write, unit=1.0, n=0, **draws):
    with pm.Model() as model:
        write()
    return Form(tree(posterior=draws), model, unit, n)


def slope_draws(x, y, rng, scale=2.0):
    precision = np.sum(x * x) + scale**-2
    return rng.normal(np.sum(x * y) / precision, precision**-0.5, DRAWS)


def line(rng, n=80):
    x = rng.normal(size=n)
    y = rng.normal(0.7 * x)
    return x, y, slope_draws(x, y, rng)


def slope():
    return pm.Normal("theta", 0, 2)


@pair
def likelihood_as_a_potential(rng):
    x, y, theta = line(rng)
    return (
        form(lambda: pm.Normal("y", slope() * x, observed=y), theta=theta),
        form(lambda: pm.Potential("y", pm.logp(pm.Normal.dist(slope() * x), y)), theta=theta),
    )


@pair
def prior_as_a_potential(rng):
    x, y, theta = line(rng)

    def flat():
        free = pm.Flat("theta")
        pm.Potential("prior", pm.logp(pm.Normal.dist(0, 2), free))
        pm.Normal("y", free * x, observed=y)

    return form(lambda: pm.Normal("y", slope() * x, observed=y), theta=theta), form(
        flat, theta=theta
    )


@pair
def censoring_as_a_potential(rng):
    life, end = rng.exponential(2, 120), rng.uniform(1, 5, 120)
    t, event = np.minimum(life, end), life < end
    theta = rng.gamma(2 + event.sum(), 1 / (2 + t.sum()), DRAWS)

    def censored():
        pm.Censored("y", pm.Exponential.dist(pm.Gamma("theta", 2, 2)), None, end, observed=t)

    def potential():
        rate = pm.Gamma("theta", 2, 2)
        pm.Exponential("y", rate, observed=t[event])
        pm.Potential("censored", -rate * t[~event])

    return form(censored, theta=theta), form(potential, theta=theta)


def series(rng, n=60):
    y = rng.normal(size=n)
    for t in range(1, n):
        y[t] += 0.6 * y[t - 1]
    lag = np.r_[0, y[:-1]]
    theta = slope_draws(lag, y, rng)

    def ar():
        pm.AR("y", pt.stack([slope()]), 1, init_dist=pm.Normal.dist(), observed=y)

    return y, lag, theta, form(ar, theta=theta)


@pair
def ar_or_lags(rng):
    y, lag, theta, ar = series(rng)
    return ar, form(lambda: pm.Normal("y", slope() * lag, observed=y), theta=theta)


@pair
def ar_or_one_normal_vector(rng):
    y, _, theta, ar = series(rng)

    def vector():
        whitening = pt.eye(len(y)) - slope() * np.eye(len(y), k=-1)
        pm.MvNormal("y", np.zeros(len(y)), tau=whitening.T @ whitening, observed=y)

    return ar, form(vector, theta=theta)


@pair
def centred_or_not(rng):
    group = np.repeat(np.arange(16), 6)
    y = rng.normal(1 + 1.5 * rng.normal(size=16)[group])
    exact = hierarchy_draws(np.bincount(group, y) / 6, np.full(16, 6**-0.5), DRAWS, rng, 5, 3, 15)

    def hierarchy(centred):
        mean, tau = pm.Normal("theta", 0, 5), pm.HalfNormal("tau", 3)
        u = (
            pm.Normal("u", mean, tau, shape=16)
            if centred
            else mean + tau * pm.Normal("z", shape=16)
        )
        pm.Normal("y", u[group], observed=y)

    top = {"theta": exact["mu"], "tau": exact["tau"]}
    return (
        form(lambda: hierarchy(True), **top, u=exact["theta"]),
        form(lambda: hierarchy(False), **top, z=exact["z"]),
    )


@pair
def discrete_latent_or_mixture(rng):
    y, grid = rng.normal(3 * rng.integers(2, size=60)), np.linspace(0, 6, 6001)
    far, near = stats.norm.logpdf(y, grid[:, None]), stats.norm.logpdf(y)
    density = np.logaddexp(far, near).sum(axis=1) + stats.norm.logpdf(grid, 0, 2)
    at = rng.choice(len(grid), DRAWS, p=special.softmax(density))
    states = rng.binomial(1, special.expit(far - near)[at])

    def mixture():
        pm.NormalMixture("y", [0.5, 0.5], pt.stack([0, slope()]), 1, observed=y)

    def explicit():
        pm.Normal("y", slope() * pm.Bernoulli("state", 0.5, shape=60), observed=y)

    return form(mixture, theta=grid[at]), form(explicit, theta=grid[at], state=states)


@pair
def weights_or_repeated_rows(rng):
    y = rng.poisson(3, 200)
    values, weights = np.unique(y, return_counts=True)
    theta = rng.gamma(2 + y.sum(), 1 / 201, DRAWS)

    def weighted():
        pm.Potential("y", weights * pm.logp(pm.Poisson.dist(pm.Gamma("theta", 2, 1)), values))

    return (
        form(lambda: pm.Poisson("y", pm.Gamma("theta", 2, 1), observed=y), theta=theta),
        form(weighted, theta=theta),
    )


@pair
def one_matrix_or_several_variables(rng):
    x, y, theta = line(rng)
    x, y = x.reshape(40, 2), y.reshape(40, 2)

    def several():
        shared = slope()
        for column in range(2):
            pm.Normal(f"y{column}", shared * x[:, column], observed=y[:, column])

    return form(lambda: pm.Normal("y", slope() * x, observed=y), theta=theta), form(
        several, theta=theta
    )


@pair
def pymc_or_bambi(rng):
    x, y, theta = line(rng)
    priors = {"theta": bmb.Prior("Normal", mu=0, sigma=2), "sigma": 1}
    model = bmb.Model("y ~ 0 + theta", pd.DataFrame({"y": y, "theta": x}), priors=priors)
    own = form(lambda: pm.Normal("y", slope() * x, observed=y), theta=theta)
    return own, Form(own.fit, model)


@pair
def constants_or_data(rng):
    x, y, theta = line(rng)
    return (
        form(lambda: pm.Normal("y", slope() * x, observed=y), theta=theta),
        form(
            lambda: pm.Normal("y", slope() * pm.Data("x", x), observed=pm.Data("Y", y)), theta=theta
        ),
    )


@pair
def other_units(rng):
    x, y, theta = line(rng)

    def scaled():
        pm.Normal("y", pm.Normal("theta", 0, 2000) * x, 1000, observed=1000 * y)

    return (
        form(lambda: pm.Normal("y", slope() * x, observed=y), theta=theta),
        form(scaled, 1000, len(y), theta=1000 * theta),
    )
