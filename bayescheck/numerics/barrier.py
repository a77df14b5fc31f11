"""Maximisation within a region, by a log barrier on the inequalities that turn out to bind."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayescheck.numerics.optimise import Objective, differenced, maximise

# Each binding inequality leaves the objective short of its maximum by the last of these weights
# (Boyd and Vandenberghe, 2004, section 11.2).
BARRIERS = 10.0 ** -np.arange(1, 7)
# Halvings that place a crossing of the boundary to a part in 1e12.
BISECTIONS = 40
# In units of the scale: the step of the margins' differences, and how near a stalled search is to
# a boundary beyond which the objective is undefined.
STEP, NEAR = 1e-5, 1e-3


class Region(NamedTuple):
    """Its boundary lies where some margin changes sign, though not every such place is on it."""

    contains: Callable[[np.ndarray], np.ndarray]
    margins: Callable[[np.ndarray], np.ndarray]


def maximise_within(
    objective: Objective, starts: np.ndarray, scale: np.ndarray, region: Region
) -> tuple[np.ndarray, np.ndarray]:
    """Like `maximise`, from starts in the region. The value is NaN if no margin marks its edge."""
    optima, maxima = maximise(objective, starts, scale)
    at = np.flatnonzero(np.isfinite(maxima))
    if not len(at):
        return optima, maxima
    uphill = np.nan_to_num(objective(optima[at], at)[1]) * scale
    uphill *= NEAR * scale / np.maximum(np.abs(uphill).max(axis=1, keepdims=True), NEAR)
    beyond = np.where(region.contains(optima[at])[:, None], optima[at] + uphill, optima[at])
    outside, signs = ~region.contains(beyond), None
    while outside.any():
        at, crossed = at[outside], _crossed(region, starts[at[outside]], beyond[outside])
        signs = np.zeros_like(crossed) if signs is None else signs[outside]
        is_new = ((crossed != 0) & (signs == 0)).any(axis=1)
        maxima[at[~is_new]] = np.nan
        at, signs = at[is_new], np.where(signs == 0, crossed, signs)[is_new]
        if not len(at):
            break
        optima[at] = beyond = _interior_point(objective, starts, scale, region, at, signs)
        maxima[at], outside = objective(beyond, at)[0], ~region.contains(beyond)
    return optima, maxima


def _crossed(region: Region, starts: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """The sign at the start of each margin that flips where the way out leaves the region."""
    inside = starts
    for _ in range(BISECTIONS):
        middle = (inside + outside) / 2
        is_in = region.contains(middle)[:, None]
        inside, outside = np.where(is_in, middle, inside), np.where(is_in, outside, middle)
    first, before, after = (np.sign(region.margins(x)) for x in (starts, inside, outside))
    return np.where((before * after <= 0) & (before != after) & (first * after <= 0), first, 0)


def _interior_point(
    objective: Objective,
    starts: np.ndarray,
    scale: np.ndarray,
    region: Region,
    at: np.ndarray,
    signs: np.ndarray,
) -> np.ndarray:
    """The optima of problems `at`, where each margin with a sign in `signs` has to keep it."""
    used = signs.any(axis=0)
    signs, margins = (
        signs[:, used],
        differenced(lambda x, _: region.margins(x)[:, used], STEP * scale),
    )

    def barred(weight: float) -> Objective:
        def evaluate(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            (value, gradient), (margin, normals) = objective(x, at[rows]), margins(x, rows)
            binds = signs[rows] != 0
            with np.errstate(all="ignore"):
                barrier = np.log(np.where(binds, signs[rows] * margin, 1)).sum(axis=1)
                push = np.where(binds[:, None], normals / margin[:, None], 0).sum(axis=2)
            return value + weight * barrier, gradient + weight * push

        return evaluate

    x = starts[at]
    for weight in BARRIERS:
        x = maximise(barred(weight), x, scale)[0]
    return x
