import numpy as np
import pytest
from scipy import optimize, special

from bayescheck.numerics.optimise import maximise


@pytest.mark.parametrize("seed", range(3))
def test_the_batched_optimiser_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(60, 4)), rng.integers(2, size=(5, 60))

    def objective(beta, rows):
        eta = beta @ x.T
        return (y[rows] * eta - np.logaddexp(0, eta)).sum(-1), (y[rows] - special.expit(eta)) @ x

    maxima = maximise(objective, rng.normal(size=(5, 4)), np.ones(4))[1]
    for row, maximum in enumerate(maxima):
        found = optimize.minimize(lambda b, row=row: -objective(b, row)[0], np.zeros(4))
        assert maximum == pytest.approx(-found.fun, abs=1e-6)
