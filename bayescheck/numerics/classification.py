"""How well probabilities forecast events. `happened` has a 0 or 1 for each observation."""

import numpy as np
from scipy import optimize

from bayescheck.numerics.events import EDGE

# Judgements of speed: the steps of a calibration curve, and the data sets simulated for its band.
MAX_STEPS, SIMULATIONS = 200, 400
# A judgement of speed: pairs are formed within blocks of about this many rows, each of which
# spans all the probabilities.
BLOCK_ROWS = 300
# Sums within this relative difference are equal but for rounding.
TIED = 1e-9


def brier(happened: np.ndarray, chances: np.ndarray | float) -> float:
    """The mean squared error of the probabilities."""
    return float(np.mean((happened - chances) ** 2))


def leave_pair_out_auc(happened: np.ndarray, chances: np.ndarray) -> float:
    """The chance that an event outranks a non-event when both are left out, with ties as half.

    `chances` is (draw, observation). Leaving out one row at a time would move each prediction
    away from its outcome, and so break every tie the wrong way (Airola et al., 2011).
    """
    p = np.clip(chances, EDGE, 1 - EDGE)
    order = np.argsort(p.mean(axis=0))
    events, others = order[happened[order] == 1], order[happened[order] == 0]
    blocks = max(1, min(len(events), len(others), len(order) // BLOCK_ROWS))
    signs = []
    for block in range(blocks):
        event, other = p[:, events[block::blocks]], p[:, others[block::blocks]]
        # Each row's chance, summed over the draws with the weights 1 / (event * (1 - other)).
        above, below = np.sum(1 / (1 - other), axis=0), (1 / event).T @ (other / (1 - other))
        signs.append(np.where(np.isclose(above, below, TIED), 0, np.sign(above - below)).mean())
    return float(1 + np.mean(signs)) / 2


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
