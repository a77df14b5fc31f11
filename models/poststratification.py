"""Large units are sampled more often, and differ. The audit sees the ignored inclusion probability.
A penalised spline on it predicts the unsampled units (Zheng and Little, 2003)."""

import numpy as np
import pymc as pm

import bayescheck as bc

rng = np.random.default_rng(0)
inclusion = rng.uniform(0.01, 0.2, 2000)
population = rng.normal(10 * np.sqrt(inclusion), 0.4)
sampled = rng.random(2000) < inclusion
y = population[sampled]

x = (inclusion - 0.1) / 0.1
basis = np.maximum(x[:, None] - np.linspace(-0.7, 0.7, 8), 0)
basis -= basis[sampled].mean(axis=0)

with pm.Model() as naive:
    pm.Data("inclusion", inclusion[sampled])
    pm.Normal("y", pm.Normal("mean", 0, 10), pm.HalfNormal("sigma", 2), observed=y)

with pm.Model() as model:
    bends = pm.HalfNormal("wiggle", 0.5) * pm.Normal("z", shape=8)
    curve = pm.Normal("level", 0, 10) + pm.Normal("slope", 0, 5) * x + basis @ bends
    pm.Normal("y", curve[sampled], pm.HalfNormal("sigma", 2), observed=y)
    pm.Deterministic("mean", (y.sum() + curve[~sampled].sum()) / 2000)


def check():
    """The audit of the naive model, and each model's estimate of the population's mean."""
    fits = [
        pm.sample(model=m, target_accept=0.95, random_seed=0, quiet=True) for m in (naive, model)
    ]
    return [bc.audit(fits[0], naive), *(bc.estimates(fit, var_names="mean") for fit in fits)]


if __name__ == "__main__":
    print(*check(), f"The true mean is {population.mean():.2f}.", sep="\n\n")
