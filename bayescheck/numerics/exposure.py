"""Tells an exposure that ends at the event from one that was fixed beforehand.

With fitted means m, the score sum((y - m) log(exposure)) has mean 0 for Poisson counts. For times
to an event its mean is minus the number of events, because log(t) integrates to t log(t) - t.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

# Poisson counts give a score this many standard deviations below zero once in 700 data sets.
CLEAR_Z = 3
# For times to an event, each event adds about this to the score's standard deviation, in squares:
# the logarithm of an exponential time has 1.28.
SD_OF_LOG_TIME = 1.3
# Poisson counts that should have this many values above 1 have none once in 20 data sets.
MISSING_REPEATS = 3
# A judgement: whole numbers, or an axis, with up to this many levels get an effect for each.
MAX_LEVELS = 30
# Newton's method on a Poisson regression: its steps, the largest change that one makes to a log
# mean, and the prior precision that keeps an effect without events finite.
STEPS, MAX_STEP, RIDGE = 15, 2.0, 0.1


def ends_at_events(y: np.ndarray, exposure: np.ndarray, covariates: Sequence[np.ndarray]) -> bool:
    """Whether counts of 0 and 1 are better read as times to an event, allowing for covariates."""
    at_risk = exposure.ravel() > 0
    columns = [c[at_risk] for c in _columns(y.shape, covariates) if np.ptp(c[at_risk])]
    y, log_exposure = y.ravel()[at_risk], np.log(exposure.ravel()[at_risk])
    if not y.any() or not np.ptp(log_exposure):
        return False
    x = np.column_stack([np.ones(len(y)), *((c - c.mean()) / c.std() for c in columns)])
    mean, events = _poisson_means(y, x, log_exposure), y.sum()
    centred = log_exposure - _weighted_fit(x, mean, mean * log_exposure)
    score = (y - mean) @ centred
    is_not_poisson = score < -CLEAR_Z * np.sqrt(mean @ centred**2)
    is_like_times = score + events < CLEAR_Z * SD_OF_LOG_TIME * np.sqrt(events)
    lacks_repeats = special.pdtrc(1, mean).sum() > MISSING_REPEATS
    return bool(score < -events / 2 or (is_not_poisson and (is_like_times or lacks_repeats)))


def _columns(shape: tuple[int, ...], covariates: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """A regression's columns, from the arrays that line up with the counts and from their axes."""
    arrays = [axis for axis in np.indices(shape) if len(shape) > 1]
    for values in covariates:
        if values.shape[: len(shape)] == shape:
            arrays += list(values.reshape(np.prod(shape), -1).T)
        elif values.size in shape:
            along = [1] * len(shape)
            along[shape.index(values.size)] = values.size
            arrays.append(np.broadcast_to(values.reshape(along), shape))
    for values in arrays:
        levels = np.unique(values)
        if values.dtype.kind == "f":
            yield values.ravel()
        elif len(levels) <= MAX_LEVELS:
            yield from (1.0 * (values.ravel() == level) for level in levels[1:])


def _weighted_fit(x: np.ndarray, weights: np.ndarray, weighted: np.ndarray) -> np.ndarray:
    """The fitted values of a weighted regression, given the response times the weights."""
    penalty = RIDGE * np.diag(np.arange(x.shape[1]) > 0)
    return x @ np.linalg.solve(x.T @ (weights[:, None] * x) + penalty, x.T @ weighted)


def _poisson_means(y: np.ndarray, x: np.ndarray, offset: np.ndarray) -> np.ndarray:
    offset = offset + np.log(y.sum()) - special.logsumexp(offset)
    linear = np.zeros(len(y))
    for _ in range(STEPS):
        mean = np.exp(offset + linear)
        step = _weighted_fit(x, mean, mean * linear + y - mean) - linear
        linear += step / max(1, np.abs(step).max() / MAX_STEP)
    return np.exp(offset + linear)
