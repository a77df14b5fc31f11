"""Do forty small binomial groups share one rate? They do, but with five trials each the
chi-squared approximation rejects far too often. The bootstrap gives the right p-value."""

import numpy as np

import bayescheck as bc

successes = np.random.default_rng(0).binomial(5, 0.3, 40)

model = bc.models.pooling(successes, trials=5, pooling="complete")
separate = bc.models.pooling(successes, trials=5, pooling="none")


def check():
    return bc.lrt(model, separate)


if __name__ == "__main__":
    print(check())
