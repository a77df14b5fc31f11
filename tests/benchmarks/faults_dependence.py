"""Planted dependence in time, in space and between outcomes, in shuffled rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
from arviz_base import from_dict
from families import FAMILIES, design

N = 200
ROWS = np.arange(N)
WEEKS = pd.DataFrame({"date": pd.date_range("2020-01-06", periods=N, freq="7D")})
PANEL = pd.DataFrame({"site": [f"s{i}" for i in ROWS // 20], "date": WEEKS.date[ROWS % 20].array})
YEAR = np.exp(2j * np.pi * ROWS * 7 / 365.25)
PLACES = np.random.default_rng(0).random((N, 2))
DISTANCES = np.linalg.norm(PLACES[:, None] - PLACES, axis=-1)
FIELD = np.exp(-((DISTANCES / 0.08) ** 2))
FIELD_ROOT = np.linalg.cholesky(FIELD + 1e-8 * np.eye(N))


@dataclass(frozen=True)
class Dependence:
    """`noise(size, rng, count)` is (count, N); `test` is large under the fault, for each row."""

    code: str
    table: pd.DataFrame
    noise: Callable
    test: Callable
    largest: float = 1.0

    def case(self, size, rng):
        x, family, rows = design(N, rng), FAMILIES["normal"], rng.permutation(N)
        y = family.eta(family.truth, x) + self.noise(size, rng, 1)[0, rows]
        return *family.fitted(x, y, rng), self.table.iloc[rows].reset_index(drop=True)

    def statistics(self, size, count):
        e = self.noise(size, np.random.default_rng(99), count)
        return self.test((e - e.mean(axis=1, keepdims=True)) / e.std(axis=1, keepdims=True))

    def size(self):
        """Where the two-sided test at 5% has 99% power, by bisection on simulations."""
        null = self.statistics(0, 4000)
        limit, low, high = np.quantile(null, 0.975 if null.min() < 0 else 0.95), 0, self.largest
        for _ in range(8):
            middle = (low + high) / 2
            weak = np.mean(self.statistics(middle, 2000) > limit) < 0.99
            low, high = (middle, high) if weak else (low, middle)
        return high


class TwoOutcomes(Dependence):
    """The noise holds two outcomes of N rows each, end to end."""

    def case(self, size, rng):
        y = self.noise(size, rng, 1).reshape(2, N).T
        sigma = np.sqrt(N * y.var(axis=0) / rng.chisquare(N - 2, (4, 500, 2)))
        draws = {"mu": rng.normal(y.mean(axis=0), sigma / np.sqrt(N)), "sigma": sigma}
        with pm.Model(coords={"row": ROWS}) as model:
            mu, sigma = pm.Normal("mu", 0, 20, shape=2), pm.HalfNormal("sigma", 20, shape=2)
            for i, name in enumerate(["first", "second"]):
                pm.Normal(name, mu[i], sigma[i], observed=y[:, i], dims="row")
        return from_dict({"posterior": draws}), model, self.table


def white(rng, count):
    return rng.normal(size=(count, N))


def within_sites(size, rng, count):
    e = white(rng, count).reshape(count, 10, 20)
    for t in range(1, 20):
        e[..., t] += size * e[..., t - 1]
    return e.reshape(count, N)


def lag_within_sites(e):
    e = e.reshape(-1, 10, 20)
    e = e - e.mean(axis=2, keepdims=True)
    return (e[..., 1:] * e[..., :-1]).sum(axis=(1, 2)) / (e**2).sum(axis=(1, 2))


def correlated(size, rng, count):
    first = white(rng, count)
    return np.hstack([first, size * first + np.sqrt(1 - size**2) * white(rng, count)])


FAULTS = {
    "autocorrelation within groups": Dependence(
        "autocorrelation", PANEL, within_sites, lag_within_sites
    ),
    "a yearly cycle": Dependence(
        "seasonality",
        WEEKS,
        lambda s, rng, count: white(rng, count) + s * YEAR.imag,
        lambda e: np.abs(e @ YEAR),
    ),
    "spread that grows in time": Dependence(
        "volatility",
        WEEKS,
        lambda s, rng, count: white(rng, count) * np.exp(s * (ROWS / N - 0.5)),
        lambda e: e**2 @ (ROWS - ROWS.mean()),
        2,
    ),
    "a spatial field": Dependence(
        "spatial",
        pd.DataFrame(PLACES, columns=["lon", "lat"]),
        lambda s, rng, count: white(rng, count) + s * white(rng, count) @ FIELD_ROOT.T,
        lambda e: np.vecdot(e @ (FIELD - np.eye(N)), e),
        2,
    ),
    "correlated outcomes": TwoOutcomes(
        "correlation", pd.DataFrame(index=ROWS), correlated, lambda e: np.vecdot(e[:, :N], e[:, N:])
    ),
}
