"""The fits and models that the benchmarks time."""

import os
import tempfile
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from fits import sample, tree
from scipy import stats

SCRATCH = Path(os.environ.get("BENCHMARK_SCRATCH", tempfile.gettempdir()))


def stored(observations, parameters=1, noise=1.0, replicates=False):
    """A normal mean with every group stored, and further parameters that depend on it."""
    rng = np.random.default_rng(0)
    y, z = rng.normal(size=observations), rng.normal(size=(4000, 1))
    mu = y.mean() + z * noise / np.sqrt(observations)
    groups = (
        {"posterior_predictive": {"y": rng.normal(mu, noise, (4000, observations))}}
        if replicates
        else {}
    )
    fit = tree(
        posterior={
            "mu": mu + np.arange(parameters) / parameters * rng.normal(size=(4000, parameters))
        },
        log_prior={"prior": stats.norm.logpdf(mu[:, 0], 0, 10)},
        observed_data={"y": y},
        **groups,
    )
    terms = np.subtract(y, mu)
    terms *= terms
    terms /= -2 * noise**2
    terms -= np.log(noise * np.sqrt(2 * np.pi))
    coords = {**fit.posterior["mu"].isel(mu_dim_0=0, drop=True).coords, **fit.observed_data.coords}
    fit["log_likelihood"] = xr.Dataset({"y": (list(coords), terms.reshape(4, 1000, -1))}, coords)
    return fit


def hierarchical_glm(rows, groups=50):
    """Poisson counts with five slopes and an effect for each group; draws by Laplace's method."""
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=(rows, 5)), rng.integers(groups, size=rows)
    columns = np.column_stack([np.ones(rows), x, 0.5 * np.eye(groups)[group]])
    beta = np.r_[1, np.full(5, 0.2), rng.normal(size=groups)]
    y = rng.poisson(np.exp(columns @ beta))
    for _ in range(8):
        mean = np.exp(columns @ beta)
        covariance = np.linalg.inv(columns.T * mean @ columns + np.eye(len(beta)))
        beta += covariance @ (columns.T @ (y - mean) - beta)
    draws, tau = rng.multivariate_normal(beta, covariance, 4000), rng.normal(0.5, 0.05, 4000)
    with pm.Model() as model:
        effects = pm.HalfNormal("tau") * pm.Normal("z", shape=groups)
        eta = (
            pm.Normal("a")
            + pm.Data("x", x) @ pm.Normal("b", shape=5)
            + effects[pm.Data("group", group)]
        )
        pm.Poisson("y", pm.math.exp(eta), observed=y)
    posterior = {
        "a": draws[:, 0],
        "b": draws[:, 1:6],
        "tau": tau,
        "z": 0.5 * draws[:, 6:] / tau[:, None],
    }
    return tree(posterior=posterior, observed_data={"y": y}), model


def counts_data(rows):
    """The roaches of Gelman and Hill (2007), if ROACHES names their CSV file; else a likeness."""
    if "ROACHES" in os.environ:
        return pd.read_csv(os.environ["ROACHES"])
    rng = np.random.default_rng(0)
    before, treated, senior = rng.gamma(0.4, 100, rows), *rng.integers(2, size=(2, rows))
    y = rng.poisson(np.exp(2 + 0.2 * np.sqrt(before) - treated) * rng.gamma(0.3, 1 / 0.3, rows))
    return pd.DataFrame(
        {"y": y, "roach1": before, "treatment": treated, "senior": senior, "exposure2": 1.0}
    )


def counts_model(data, overdispersed):
    x = np.column_stack([np.sqrt(data["roach1"]), data["treatment"], data["senior"]])
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 5) + x @ pm.Normal("b", 0, 2.5, shape=3)
        mean = pm.math.exp(eta + np.log(data["exposure2"].to_numpy()))
        if overdispersed:
            pm.NegativeBinomial(
                "y", mean, pm.Exponential("alpha", 1), observed=data["y"].to_numpy()
            )
        else:
            pm.Poisson("y", mean, observed=data["y"].to_numpy())
    return model


def sampled(name, model):
    """Sampled once, in a process of its own, so that neither side finds its compiler warm."""
    path = SCRATCH / f"{name}.nc"
    if not path.exists():
        pm.compute_log_likelihood(sample(model), model=model, progressbar=False).to_netcdf(path)
    return xr.load_datatree(path)


class Wrapper(az.SamplingWrapper):
    def __init__(self, data, fit):
        super().__init__(None, fit)
        self.data = data

    def sel_observations(self, idx):
        return self.data.drop(index=idx), self.data.loc[idx]

    def sample(self, modified_observed_data):
        return sample(counts_model(modified_observed_data, True), cores=os.cpu_count())

    def get_inference_data(self, fitted_model):
        return fitted_model

    def log_likelihood__i(self, excluded_obs, idata__i):
        model = counts_model(excluded_obs, True)
        return pm.compute_log_likelihood(idata__i, model=model, progressbar=False).log_likelihood[
            "y"
        ]
