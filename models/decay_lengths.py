"""Decays are seen only between 1 and 20 cm. A likelihood that forgets this misses the mean."""

import numpy as np
import pymc as pm

import bayescheck as bc

lengths = np.random.default_rng(0).exponential(10, 400)
seen = lengths[(lengths > 1) & (lengths < 20)]

with pm.Model() as model:
    decay = pm.Exponential.dist(scale=pm.LogNormal("mean_length", 2, 1))
    pm.Truncated("length", decay, lower=1, upper=20, observed=seen)

with pm.Model() as naive:
    pm.Exponential("length", scale=pm.LogNormal("mean_length", 2, 1), observed=seen)


def check():
    """Coverage of each model, when the data come through the window."""
    return [
        bc.coverage(m, {"mean_length": 10}, n_sims=100, simulator=model) for m in (naive, model)
    ]


if __name__ == "__main__":
    print(*check(), sep="\n\n")
