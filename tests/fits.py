"""Fits with exact draws, so that tests have known answers and need no sampler."""

import runpy
from pathlib import Path

import numpy as np
import pymc as pm
import xarray as xr
from scipy import signal, special, stats

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"
SCHOOLS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def tree(chains=4, **groups):
    """InferenceData from arrays that have all the draws along their first axis."""
    datasets = {}
    for group, arrays in groups.items():
        sampled = group not in ("observed_data", "constant_data")
        variables = {}
        for name, values in arrays.items():
            values = np.array(values)
            own = [f"{name}_dim_{axis}" for axis in range(values.ndim - sampled)]
            if sampled:
                values = values.reshape(chains, -1, *values.shape[1:])
            variables[name] = (["chain", "draw"] * sampled + own, values)
        data = xr.Dataset(variables)
        datasets[group] = data.assign_coords({dim: np.arange(n) for dim, n in data.sizes.items()})
    return xr.DataTree.from_dict(datasets)


def normal_mean(y=None, prior=(0.0, 10.0), draws=2000, chains=4, seed=0, sigma=1.0):
    """A normal mean with known noise: a fit that stores every group, and its model."""
    rng = np.random.default_rng(seed)
    y = rng.normal(1, 1, 30) if y is None else np.asarray(y)
    precision = prior[1] ** -2 + len(y) / sigma**2
    centre = (prior[0] / prior[1] ** 2 + y.sum() / sigma**2) / precision
    mu = rng.normal(centre, precision**-0.5, draws)
    fit = tree(
        chains,
        posterior={"mu": mu},
        log_likelihood={"y": stats.norm.logpdf(y, mu[:, None], sigma)},
        log_prior={"mu": stats.norm.logpdf(mu, *prior)},
        posterior_predictive={"y": rng.normal(mu[:, None], sigma, (draws, len(y)))},
        observed_data={"y": y},
    )
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", *prior), sigma, observed=y)
    return fit, model


class Regression:
    """y ~ Normal(x beta, sigma) with known sigma and beta ~ Normal(0, scale): all closed forms."""

    def __init__(self, x, y, sigma=1.0, scale=5.0, draws=4000, seed=0):
        self.x, self.y, self.sigma, self.scale = x, y, sigma, scale
        beta = np.random.default_rng(seed).multivariate_normal(*self.posterior(), draws)
        self.fit = tree(posterior={"beta": beta}, observed_data={"y": y})
        with pm.Model() as self.model:
            beta = pm.Normal("beta", 0, scale, shape=x.shape[1])
            pm.Normal("y", pm.Data("x", x) @ beta, sigma, observed=y)

    def posterior(self, likelihood=1.0, prior=1.0):
        x, weight = self.x, likelihood / self.sigma**2
        covariance = np.linalg.inv(weight * x.T @ x + prior / self.scale**2 * np.eye(x.shape[1]))
        return weight * covariance @ x.T @ self.y, covariance

    def log_evidence(self, rows):
        x = self.x[rows]
        covariance = self.scale**2 * x @ x.T + self.sigma**2 * np.eye(len(x))
        return stats.multivariate_normal(cov=covariance).logpdf(self.y[rows])

    def held_out(self, rows, kept):
        return self.log_evidence(np.append(kept, rows)) - self.log_evidence(kept)


def line(n=40, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n), rng.normal(size=n)])
    return x, x @ [1.0, 2.0] + noise * rng.normal(size=n)


def linear(y, *columns, **data):
    """Exact draws of a regression with an intercept. `data` goes in the model, unused."""
    rng, x = np.random.default_rng(1), np.column_stack([np.ones(len(y)), *columns])
    estimate = np.linalg.lstsq(x, y)[0]
    sigma = np.sqrt(np.sum((y - x @ estimate) ** 2) / rng.chisquare(len(y) - x.shape[1] - 1, 400))
    noise = rng.multivariate_normal(0 * estimate, np.linalg.inv(x.T @ x), 400)
    with pm.Model() as model:
        for name, values in data.items():
            pm.Data(name, values)
        mean = pm.Data("x", x) @ pm.Flat("beta", shape=x.shape[1])
        pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=y)
    return tree(posterior={"beta": estimate + sigma[:, None] * noise, "sigma": sigma}), model


def autoregressive(rng, shape, r, lag=1):
    return signal.lfilter([1], np.r_[1, np.zeros(lag - 1), -r], rng.normal(size=shape))


def hierarchy_draws(y, sigma, draws, rng, mu_scale=1e8, tau_scale=1e8, most=200.0):
    """mu, tau and theta of a normal hierarchy, with tau drawn from a fine grid."""
    grid = np.linspace(0, most, 20_001)[1:]
    variance = sigma**2 + grid[:, None] ** 2
    precision = (1 / variance).sum(axis=1) + mu_scale**-2
    centre = (y / variance).sum(axis=1) / precision
    misfit = ((y - centre[:, None]) ** 2 / variance).sum(axis=1) + (centre / mu_scale) ** 2
    log_p = -(np.log(precision) + np.log(variance).sum(1) + misfit + (grid / tau_scale) ** 2) / 2
    at = rng.choice(len(grid), draws, p=special.softmax(log_p))
    tau, mu = grid[at], rng.normal(centre[at], precision[at] ** -0.5)
    within = 1 / (1 / sigma**2 + 1 / tau[:, None] ** 2)
    theta = rng.normal(within * (y / sigma**2 + (mu / tau**2)[:, None]), np.sqrt(within))
    return {"mu": mu, "tau": tau, "theta": theta, "z": (theta - mu[:, None]) / tau[:, None]}


def model_file(name):
    return runpy.run_path(str(ROOT / "models" / f"{name}.py"))


def sample(model, draws=1000, **options):
    settings = {"chains": 4, "cores": 1, "random_seed": 0, "progressbar": False} | options
    return pm.sample(draws, model=model, compute_convergence_checks=False, **settings)


def statuses(result, prefix):
    return {finding.status for finding in result.findings if finding.code.startswith(prefix)}


def said(result):
    return " ".join(f"{finding.message} {finding.advice}" for finding in result.findings)


def straight_line(slope=True, draws=2000):
    """100 rows from y = 1 + 2 x + noise, under priors so wide that the draws are the flat ones."""
    design, y = line(100)
    x, rng = design[:, : 1 + slope], np.random.default_rng(1)
    estimate, (squares,), *_ = np.linalg.lstsq(x, y)
    sigma = np.sqrt(squares / rng.chisquare(len(y) - x.shape[1] - 1, draws))
    noise = rng.multivariate_normal(0 * estimate, np.linalg.inv(x.T @ x), draws)
    coefficients = dict(zip("ab", (estimate + sigma[:, None] * noise).T, strict=False))
    with pm.Model() as model:
        covariate, mean = pm.Data("x", design[:, 1]), pm.Normal("a", 0, 20)
        mean += pm.Normal("b", 0, 20) * covariate if slope else 0
        pm.Normal("y", mean, pm.HalfNormal("sigma", 20), observed=y)
    return tree(posterior=coefficients | {"sigma": sigma}, observed_data={"y": y}), model
