"""Each race gives, for a size, two functions that do equal work and return comparable numbers."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import arviz as az
import numpy as np
import pymc as pm
import simuk
from fits import SCHOOLS
from scipy import special, stats
from workloads import Wrapper, counts_data, counts_model, hierarchical_glm, sampled, stored

import bayescheck as bc

RACES = {}


class Race(NamedTuple):
    prepare: Callable
    peer: str
    sizes: tuple
    tolerance: float
    """The largest difference allowed between the two answers."""
    scale: float
    """How many times the peer's time stands for, where it does only a part of the work."""


def race(peer, sizes, tolerance, scale=1):
    def register(prepare):
        RACES[prepare.__name__] = Race(prepare, peer, sizes, tolerance, scale)

    return register


@race("arviz.loo", (100, 10_000, 100_000), 0.01)
def loo(observations):
    fit = stored(observations)
    # ArviZ needs several copies of its matrix, so it gets a large one in parts.
    parts = [{"y_dim_0": slice(at, at + 10_000)} for at in range(0, observations, 10_000)]
    return (
        lambda: bc.loo(fit).elpd,
        lambda: sum(az.loo(fit.isel(part, missing_dims="ignore")).elpd for part in parts),
    )


@race("arviz.compare", (100, 2_000, 20_000), 0.01)
def compare(observations):
    fits = {"a": stored(observations), "b": stored(observations, noise=1.1)}
    return lambda: bc.compare(fits).table["elpd"], lambda: az.compare(fits, round_to="none")["elpd"]


@race("arviz.loo_pit", (100, 2_000, 20_000), 0.02)
def loo_pit(observations):
    fit = stored(observations, replicates=True)
    return lambda: bc.loo_pit(fit, draws=4000).pit, lambda: az.loo_pit(fit)["y"]


@race("arviz.psense_summary", (10, 2_000, 20_000), 0.002)
def power_scale(parameters):
    fit = stored(30, parameters)
    return lambda: bc.power_scale(fit).table["likelihood"], lambda: az.psense_summary(fit)[
        "likelihood"
    ]


@race("ArviZ's R-hat, bulk and tail ESS", (10, 2_000, 20_000), 0.01)
def convergence(parameters):
    fit = stored(30, parameters)

    def theirs():
        found = (
            az.rhat(fit),
            az.ess(fit, method="bulk"),
            az.ess(fit, method="tail", prob=(0.05, 0.95)),
        )
        return np.column_stack([part["mu"] for part in found])

    return lambda: bc.convergence(fit).table, theirs


@race("arviz.summary", (10, 500, 5_000), 1e-9)
def estimates(parameters):
    fit = stored(30, parameters)
    return lambda: bc.estimates(fit).table["mean"], lambda: az.summary(fit, round_to="none")["mean"]


@race("PyMC's replicates and NumPy", (300, 3_000, 30_000), 0.05)
def ppp(rows):
    fit, model = hierarchical_glm(rows)

    def theirs():
        made = pm.sample_posterior_predictive(fit, model=model, progressbar=False, random_seed=0)
        return np.mean(
            made.posterior_predictive["y"].values.std(-1) > fit.observed_data["y"].values.std()
        )

    return lambda: bc.ppp(fit, "sd", model).p_value, theirs


@race("PyMC's groups, then diagnose, loo, loo_pit, psense_summary", (300, 3_000, 30_000), 0.5)
def quick_audit(rows):
    fit, model = hierarchical_glm(rows)

    def theirs():
        full = fit.copy()
        pm.compute_log_likelihood(full, model=model, progressbar=False)
        pm.stats.compute_log_prior(full, model=model, progressbar=False)
        pm.sample_posterior_predictive(
            full, model=model, progressbar=False, extend_inferencedata=True
        )
        az.diagnose(full, show_diagnostics=False), az.loo_pit(full), az.psense_summary(full)
        return az.loo(full).elpd

    def ours():
        return next(s for s in bc.audit(fit, model, "quick").sections if s.key == "loo").table.rows[
            0
        ][1]

    return ours, theirs


@race("ArviZ's moment matching", (262,), 2)
def repaired_loo(rows):
    model = counts_model(counts_data(rows), False)
    fit = sampled(f"poisson-{rows}", model)
    return (
        lambda: bc.loo(fit, model).elpd,
        lambda: az.loo(fit, pointwise=True, moment_match=True, model=model).elpd,
    )


@race("arviz.loo_kfold with a wrapper", (262,), 2)
def kfold(rows):
    data, folds = counts_data(rows), np.arange(rows) % 10 + 1
    model = counts_model(data, True)
    fit = sampled(f"negative-binomial-{rows}", model)
    return (
        lambda: bc.kfold(fit, model, folds=folds).elpd,
        lambda: az.loo_kfold(fit, Wrapper(data, fit), folds=folds).elpd,
    )


def calibration(model):
    """The answer is the mean rank, as a share; both run one chain of 200 + 600 draws a fit."""

    def ours():
        found = bc.sbc(model, 1000)
        return found.ranks["b"].mean() / found.max_rank

    def theirs():
        settings = {"chains": 1, "tune": 200, "draws": 600, "progressbar": False}
        run = simuk.SBC(
            model, num_simulations=10, sample_kwargs=settings, seed=0, progress_bar=False
        )
        run.run_simulations()
        return np.mean(run.simulations["prior_sbc"]["b"]) / 600

    return ours, theirs


@race("simuk, 10 simulations scaled", (8,), 0.15, scale=100)
def sbc_schools(schools):
    with pm.Model() as model:
        theta = pm.Normal("mu", 0, 5) + pm.HalfNormal("tau", 5) * pm.Normal("b", shape=schools)
        pm.Normal("y", theta, SCHOOLS[1], observed=SCHOOLS[0])
    return calibration(model)


@race("simuk, 10 simulations scaled", (500,), 0.15, scale=100)
def sbc_logistic(rows):
    x = np.random.default_rng(0).normal(size=(rows, 4))
    with pm.Model() as model:
        eta = pm.Normal("a") + x @ pm.Normal("b", shape=4)
        pm.Bernoulli("y", logit_p=eta, observed=special.expit(x[:, 0]) > 0.5)
    return calibration(model)


@race("scipy.stats.bootstrap", (10, 300, 3_000), 0.05)
def bootstrap(rows):
    data = tuple(np.random.default_rng(0).normal(5, 1, (2, rows)))

    def ratio(y, z):
        return y.mean() / z.mean()

    return (
        lambda: bc.bootstrap(data, ratio, studentise=False).table[["bca_low", "bca_high"]].iloc[0],
        lambda: (
            stats.bootstrap(data, ratio, paired=True, n_resamples=10_000, rng=0).confidence_interval
        ),
    )


logging.disable(logging.WARNING)
