"""Each pair of measurements has its own mean. Maximum likelihood then finds half the variance,
however many pairs there are, and Wilks' test rejects the true noise. The bootstrap does not."""

import numpy as np
import pymc as pm

import bayescheck as bc

rng = np.random.default_rng(0)
pairs = rng.normal(rng.normal(0, 3, (50, 1)), 1, (50, 2))


def paired(known):
    with pm.Model() as made:
        sigma = 1.0 if known else pm.HalfNormal("sigma", 3)
        pm.Normal("y", pm.Normal("means", 0, 10, shape=(50, 1)), sigma, observed=pairs)
    return made


model = paired(known=False)


def check():
    return bc.lrt(paired(known=True), model, n_sims=300)


if __name__ == "__main__":
    print(check())
