"""A falling spectrum with no signal, searched for a bump at 28 places. The best local p-value
looks like news far more often than the global one."""

import numpy as np
import pymc as pm

import bayescheck as bc

mass = np.arange(60.0)
counts = np.random.default_rng(0).poisson(np.exp(5 - mass / 30))
PLACES = np.arange(2.0, 58, 2)


def spectrum(counts, bump):
    with pm.Model() as made:
        rate = pm.math.exp(pm.Normal("level", 5, 1) + pm.Normal("slope", -1, 1) * mass / 30)
        if bump:
            shape = pm.math.exp(-(((mass - pm.Data("place", 30.0)) / 1.5) ** 2) / 2)
            rate += pm.HalfNormal("height", 20) * shape
        pm.Poisson("counts", rate, observed=counts)
    return made


model = spectrum(counts, bump=False)


def check(counts=counts, n_sims=200):
    return bc.lrt(
        spectrum(counts, False), spectrum(counts, True), scan={"place": PLACES}, n_sims=n_sims
    )


if __name__ == "__main__":
    print(check())
