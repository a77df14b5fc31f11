"""Censoring times for replicates, when the data give them only for the censored rows."""

import numpy as np


def kaplan_meier(times: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times and the estimated probability of surviving each."""
    distinct, which, leaving = np.unique(times, return_inverse=True, return_counts=True)
    at_risk = np.cumsum(leaving[::-1])[::-1]
    return distinct, np.cumprod(1 - np.bincount(which, events) / at_risk)


def censoring_times(
    observed: np.ndarray, upper: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Upper bounds as (draw, row), with those that the outcome hid drawn afresh.

    With `upper = where(event, inf, t)` a row's bound is infinite because its event was seen. Its
    censoring time is only known to be later, so it is drawn from the Kaplan-Meier estimate of the
    censoring distribution, given that.
    """
    censored = observed >= upper[0]
    if not censored.any() or np.isfinite(upper[0, ~censored]).any():
        return upper
    times, survival = kaplan_meier(observed, censored)
    before = np.append(1.0, survival)[np.searchsorted(times, observed)]
    drawn = np.searchsorted(-survival, -before * rng.random(upper.shape))
    return np.where(censored, upper, np.append(times, np.inf)[drawn])
