import numpy as np

from bayescheck.numerics import independence


def test_the_shortcut_declines_tails_that_it_cannot_cover():
    def cauchy(x):
        return -np.log1p(x**2).sum(axis=1)

    for seed in range(10):
        rng = np.random.default_rng(seed)
        assert independence.sample(cauchy, np.zeros(2), np.eye(2), 4000, rng) is None
