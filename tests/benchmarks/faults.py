"""Planted faults, each with the classical test aimed at it alone, which sets its size."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from families import FAMILIES, design
from scipy import special, stats

N = 200
ROWS = np.arange(N)
MEANS = {
    "normal": (lambda eta: eta, np.ones_like),
    "Poisson": (np.exp, lambda mean: mean),
    "logistic": (special.expit, lambda mean: mean * (1 - mean)),
}


@dataclass(frozen=True)
class Fault:
    """`plant(eta, x, size, rng)` makes data; `test(y, mean, x)` is large under the fault."""

    family: str
    code: str
    plant: Callable
    test: Callable
    largest: float = 2.0

    def data(self, size, rng):
        if self.family not in MEANS:
            x = {"group": rng.permutation(5 * N // 2) // 5}
            return x, self.plant(None, x, size, rng)
        x, family = design(N, rng), FAMILIES[self.family]
        return x, self.plant(family.eta(family.truth, x), x, size, rng)

    def case(self, size, rng):
        """A fit, its model, and the columns of the user's table that bear on the fault."""
        x, y = self.data(size, rng)
        return *FAMILIES[self.family].fitted(x, y, rng), pd.DataFrame(index=range(len(y)))

    def statistics(self, size, count):
        found = []
        for seed in range(count):
            x, y = self.data(size, np.random.default_rng([seed, 99]))
            found.append(self.test(y, self._fitted_mean(x, y) if self.family in MEANS else None, x))
        return np.array(found)

    def _fitted_mean(self, x, y):
        inverse, variance = MEANS[self.family]
        columns, beta = (
            np.column_stack([np.ones(N), x["x1"], x["x2"]]),
            FAMILIES[self.family].truth[:3],
        )
        for _ in range(1 if self.family == "normal" else 4):
            mean = inverse(columns @ beta)
            beta = beta + np.linalg.solve(
                columns.T * variance(mean) @ columns, columns.T @ (y - mean)
            )
        return inverse(columns @ beta)

    def size(self):
        """Where the two-sided test at 5% has 99% power, by bisection on simulations."""
        null = self.statistics(1e-6, 4000)
        limit, low, high = np.quantile(null, 0.975 if null.min() < 0 else 0.95), 0, self.largest
        for _ in range(8):
            middle = (low + high) / 2
            weak = np.mean(self.statistics(middle, 1500) > limit) < 0.99
            low, high = (middle, high) if weak else (low, middle)
        return high


def scaled(values):
    return (values - values.mean()) / values.std()


def moment(values, order):
    return np.mean(scaled(values) ** order)


def term(code, column):
    """A term that the linear predictor lacks, and the test of its coefficient."""
    return Fault(
        "normal",
        code,
        lambda eta, x, size, rng: rng.normal(eta + size * column(x)),
        lambda y, mean, x: scaled(y - mean) @ scaled(column(x)),
    )


def noise(code, draw, test, largest=2.0):
    return Fault(
        "normal",
        code,
        lambda eta, x, size, rng: eta + draw(size, x, rng),
        lambda y, mean, x: test(scaled(y - mean), x),
        largest,
    )


def autoregressive(size, x, rng):
    values = rng.normal(size=N)
    for row in ROWS[1:]:
        values[row] += size * values[row - 1]
    return values


def largest_step(e, x):
    return np.abs(e.cumsum()[:-1] / np.sqrt(ROWS[1:] * (N - ROWS[1:])))[10:-10].max()


def between(values, x):
    return np.sum(np.bincount(x["group"], values) ** 2)


def skewed(size, rng, n=N):
    return np.expm1(size * rng.normal(size=n)) / size


def dispersion(y, mean, x):
    return np.sum((y - mean) ** 2 - y) / np.linalg.norm(mean)


def underdispersed(eta, x, size, rng):
    return stats.poisson.ppf(special.ndtr((1 - size) * rng.normal(size=N)), np.exp(eta)).astype(int)


def excess_zeros(y, mean, x):
    return np.sum((y == 0) - np.exp(-mean))


def curved_logit(y, mean, x):
    weights = mean * (1 - mean)
    basis = np.linalg.qr(np.vander(special.logit(mean), 3, True) * np.sqrt(weights)[:, None])
    return np.sign(basis.R[2, 2]) * basis.Q[:, 2] @ ((y - mean) / np.sqrt(weights))


FAULTS = {
    "heavy tails": noise(
        "tails", lambda s, x, rng: rng.standard_t(1 / s, N), lambda e, x: np.mean(e**4) - 3, 0.6
    ),
    "light tails": noise(
        "tails",
        lambda s, x, rng: rng.normal(s * rng.choice([-1, 1], N)),
        lambda e, x: 3 - np.mean(e**4),
        3,
    ),
    "skew": noise("skew", lambda s, x, rng: skewed(s, rng), lambda e, x: np.mean(e**3), 1),
    "one outlier": noise(
        "outlier", lambda s, x, rng: rng.normal(s * (ROWS == 70)), lambda e, x: abs(e).max(), 10
    ),
    "changing spread": noise(
        "spread",
        lambda s, x, rng: rng.normal(0, np.exp(s * x["x1"])),
        lambda e, x: scaled(e**2) @ x["x1"],
        1,
    ),
    "missing covariate": term("trend", lambda x: x["unused"]),
    "curvature": term("curvature", lambda x: x["x1"] ** 2),
    "interaction": term("interaction", lambda x: x["x1"] * x["x2"]),
    "drift": term("drift", lambda x: ROWS / N),
    "shift": noise("shift", lambda s, x, rng: rng.normal(s * (ROWS > 140)), largest_step),
    "autocorrelation": noise("autocorrelation", autoregressive, lambda e, x: e[1:] @ e[:-1], 1),
    "missing group effects": noise(
        "groups", lambda s, x, rng: rng.normal(s * scaled(rng.normal(size=10))[x["group"]]), between
    ),
    "slopes that vary by group": noise(
        "group_slopes",
        lambda s, x, rng: rng.normal(s * scaled(rng.normal(size=10))[x["group"]] * x["x1"]),
        lambda e, x: np.sum(
            np.bincount(x["group"], e * x["x1"]) ** 2 / np.bincount(x["group"], x["x1"] ** 2)
        ),
    ),
    "overdispersed counts": Fault(
        "Poisson",
        "dispersion",
        lambda eta, x, s, rng: rng.poisson(np.exp(eta) * rng.gamma(1 / s, s, N)),
        dispersion,
        1,
    ),
    "underdispersed counts": Fault(
        "Poisson", "dispersion", underdispersed, lambda *given: -dispersion(*given), 0.8
    ),
    "excess zeros": Fault(
        "Poisson",
        "zeros",
        lambda eta, x, s, rng: rng.poisson(np.exp(eta)) * (rng.random(N) > s),
        excess_zeros,
        0.6,
    ),
    "miscalibrated probabilities": Fault(
        "logistic",
        "calibration",
        lambda eta, x, s, rng: rng.binomial(1, special.expit(eta + s * (eta**2 - 0.8))),
        curved_logit,
        3,
    ),
    "skewed group effects": Fault(
        "hierarchical normal",
        "effects",
        lambda eta, x, s, rng: rng.normal(skewed(s, rng, N // 2)[x["group"]]),
        lambda y, mean, x: moment(np.bincount(x["group"], y), 3),
    ),
}
