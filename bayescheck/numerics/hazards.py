"""A score test for an effect on the hazard that changes with time.

Follow-up is cut into periods. Arrays of events are (period, row), and the cumulative hazards that
the model gives each row while it is at risk in each period are (draw, period, row).
"""

import numpy as np

# Judgements: more periods than this add little power, and each needs a few events.
MAX_PERIODS, EVENTS_PER_PERIOD = 8, 4
# With this weight on the observed variance, and the rest on the expected, a score follows the
# signed root of the likelihood ratio, whose tails are nearly normal even with few events.
OBSERVED_WEIGHT = 1 / 3


def period_ends(times: np.ndarray, events: np.ndarray) -> np.ndarray:
    """The ends of periods that hold about equally many events. The last ends the follow-up."""
    n_periods = int(np.clip(events.sum() // EVENTS_PER_PERIOD, 1, MAX_PERIODS))
    inner = np.quantile(times[events], np.arange(1, n_periods) / n_periods, method="lower")
    return np.unique(np.append(inner, times.max()))


def schoenfeld(
    observed: np.ndarray, expected: np.ndarray, x: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As (draw, period): the summed Schoenfeld residuals, and their expected and observed variance.

    x is centred on those at risk, so a baseline hazard of the wrong shape has no effect.
    """
    powers = np.column_stack([np.ones(len(x)), x, x * x])
    total, first, second = np.moveaxis(expected @ powers, -1, 0)
    count, seen, squares = (observed @ powers).T
    mean = first / np.maximum(total, 1e-100)
    variance = np.maximum(second / np.maximum(total, 1e-100) - mean**2, 0) * count
    return seen - count * mean, variance, np.maximum(squares - 2 * mean * seen + count * mean**2, 0)


def change_scores(observed: np.ndarray, expected: np.ndarray, x: np.ndarray) -> np.ndarray:
    """At each draw, the z-score for a trend in the effect of x, over the rank of the event times.

    This is Grambsch and Therneau's (1994) test, with the model's hazards as the weights.
    """
    residuals, variance, seen = schoenfeld(observed, expected, x)
    counts = observed.sum(axis=1)
    rank = (np.cumsum(counts) - counts / 2) / counts.sum()
    trend = rank - (variance @ rank / np.maximum(variance.sum(axis=1), 1e-100))[:, None]
    blended = variance + OBSERVED_WEIGHT * (seen - variance)
    return np.vecdot(trend, residuals) / np.sqrt(np.maximum(np.vecdot(trend**2, blended), 1e-12))
