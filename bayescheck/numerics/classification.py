"""How well probabilities forecast events. `happened` has a 0 or 1 for each observation."""

import numpy as np
from scipy import optimize

from bayescheck.numerics.discrepancy import midranks

# Judgements of speed: the steps of a calibration curve, and the data sets simulated for its band.
MAX_STEPS, SIMULATIONS = 200, 400


def brier(happened: np.ndarray, chances: np.ndarray | float) -> float:
    """The mean squared error of the probabilities."""
    return float(np.mean((happened - chances) ** 2))


def auc(happened: np.ndarray, chances: np.ndarray) -> float:
    """The chance that an event has a higher probability than a non-event, with ties as half."""
    events = int(happened.sum())
    above = midranks(chances) @ happened - events * (events - 1) / 2
    return float(above / (events * (len(happened) - events)))


def calibration_curve(
    happened: np.ndarray, chances: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Probabilities, the isotonic rate of events at each, and its 95% range if they are right.

    The method is that of Dimitriadis, Gneiting and Jordan (2021), PNAS 118, e2016191118.
    """
    edges = np.quantile(chances, np.arange(MAX_STEPS) / MAX_STEPS, method="higher")
    steps = np.unique(np.searchsorted(edges, chances, "right"), return_inverse=True)[1]
    sizes = np.bincount(steps)
    forecast = np.clip(np.bincount(steps, chances) / sizes, 0, 1)
    counts = [
        np.bincount(steps, happened),
        *rng.binomial(sizes, forecast, (SIMULATIONS, len(sizes))),
    ]
    observed, *simulated = (
        optimize.isotonic_regression(c / sizes, weights=sizes).x for c in counts
    )
    return forecast, observed, np.quantile(simulated, [0.025, 0.975], axis=0)
