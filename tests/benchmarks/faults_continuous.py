"""A planted effect that changes with time, with the classical test that sets its size."""

import numpy as np
import pandas as pd
from families import FAMILIES, design

N = 200
FAMILY = next(family for family in FAMILIES.values() if getattr(family, "is_censored", False))


def schoenfeld_z(times, events, x):
    """Grambsch and Therneau's test of the first column of a Cox model, on the ranks of time."""
    order = np.argsort(-times)
    x, events, beta = x[order], events[order], np.zeros(x.shape[1])
    for _ in range(4):
        risk = np.exp(x @ beta)[:, None]
        total = np.cumsum(risk, axis=0)[events]
        mean = np.cumsum(risk * x, axis=0)[events] / total
        second = np.cumsum((risk * x)[:, :, None] * x[:, None], axis=0)[events] / total[..., None]
        variances, residuals = second - mean[:, :, None] * mean[:, None], x[events] - mean
        beta = beta + np.linalg.solve(variances.sum(axis=0), residuals.sum(axis=0))
    rank, information = np.linspace(1, -1, events.sum()), variances.sum(axis=0)
    cross = rank @ variances[:, 0]
    slope = np.linalg.solve(information, cross)
    score = rank @ residuals[:, 0] - slope @ residuals.sum(axis=0)
    return score / np.sqrt(rank**2 @ variances[:, 0, 0] - cross @ slope)


class ChangingEffect:
    """The log hazard ratio of x1 moves by twice `size` at the time CHANGE."""

    code = "hazards"
    CHANGE = 1.0

    def data(self, size, rng):
        x = design(N, rng)
        given, ratio = FAMILY.given(FAMILY.truth, x), np.exp(size * x["x1"])
        early, hazard = -given.logsf(self.CHANGE), rng.exponential(size=N)
        own = np.where(
            hazard < early / ratio, hazard * ratio, early + (hazard - early / ratio) / ratio
        )
        return x, np.minimum(given.isf(np.exp(-np.minimum(own, 700))), x["end"])

    def case(self, size, rng):
        x, y = self.data(size, rng)
        return *FAMILY.fitted(x, y, rng), pd.DataFrame({"x1": x["x1"]})

    def size(self):
        """Where the two-sided test at 5% has 99% power, from its z-scores' mean and spread."""
        size = 0.5
        for _ in range(3):
            cases = (self.data(size, np.random.default_rng([seed, 99])) for seed in range(200))
            z = [schoenfeld_z(y, y < x["end"], np.c_[x["x1"], x["x2"]]) for x, y in cases]
            size *= (1.96 + 2.326 * np.std(z)) / abs(np.mean(z))
        return size


FAULTS = {"effect that changes with time": ChangingEffect()}
