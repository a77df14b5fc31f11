import numpy as np
import pytest
from scipy import optimize, special

from bayescheck.numerics.optimise import maximise


@pytest.mark.parametrize("seed", range(3))
def test_the_batched_climb_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(60, 4)), rng.integers(2, size=(5, 60))

    def surface(beta, rows):
        eta = beta @ x.T
        return (y[rows] * eta - np.logaddexp(0, eta)).sum(-1), (y[rows] - special.expit(eta)) @ x

    tops = maximise(surface, rng.normal(size=(5, 4)), np.ones(4))[1]
    for row, top in enumerate(tops):
        found = optimize.minimize(lambda b, row=row: -surface(b, row)[0], np.zeros(4))
        assert top == pytest.approx(-found.fun, abs=1e-6)
