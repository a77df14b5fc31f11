"""A score y is reported with probability Phi(y), so low scores go missing. The reported ones look
normal, and no check of their fit objects. Simulating the loss shows what ignoring it costs."""

import numpy as np
import pymc as pm

import bayescheck as bc


def reported(mu, rng, size):
    scores = rng.normal(np.ravel(mu)[0], 1, 50 * np.prod(size))
    return np.resize(scores[scores > rng.normal(size=len(scores))], size)


def log_density(y, mu):
    """The normal density, times the chance of being reported, over that chance on average."""
    chance = pm.logcdf(pm.Normal.dist(), y) - pm.logcdf(pm.Normal.dist(), mu / np.sqrt(2))
    return pm.logp(pm.Normal.dist(mu, 1), y) + chance


scores = reported(0, np.random.default_rng(0), 100)

with pm.Model() as model:
    pm.CustomDist("y", pm.Normal("mu"), logp=log_density, random=reported, observed=scores)

with pm.Model() as naive:
    pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sigma"), observed=scores)


def check():
    return [bc.coverage(m, {"mu": 0}, n_sims=100, simulator=model) for m in (naive, model)]


if __name__ == "__main__":
    print(*check(), sep="\n\n")
