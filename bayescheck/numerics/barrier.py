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
# Going this share of the way back to the start costs a bounded objective next to nothing. One that
# loses more than POLE_LOSS, as the logarithm of a margin does, has a pole on the boundary.
RETREAT, POLE_LOSS = 1e-9, 1e-3


class Region(NamedTuple):
    """Where to search. It also ends wherever a problem's objective ceases to be finite.

    Its boundary lies where some margin changes sign, though not every such place is on it.
    """

    contains: Callable[[np.ndarray], np.ndarray]
    margins: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """From vectors, and the problem that each belongs to."""


def maximise_within(
    objective: Objective, starts: np.ndarray, scale: np.ndarray, region: Region
) -> tuple[np.ndarray, np.ndarray]:
    """Like `maximise`, from starts in the region.

    The value is NaN if the search ends at an edge that no margin marks, or at a pole.
    """
    walls = np.full(starts.shape, np.nan)

    def watched(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, gradient = objective(x, rows)
        undefined = ~np.isfinite(value + gradient.sum(axis=1))
        walls[rows[undefined]] = x[undefined]
        return value, gradient

    with np.errstate(invalid="ignore"):
        optima, maxima = maximise(watched, starts, scale)
    at = np.flatnonzero(np.isfinite(maxima))
    if not len(at):
        return optima, maxima
    uphill = np.nan_to_num(objective(optima[at], at)[1]) * scale
    uphill *= NEAR * scale / np.maximum(np.abs(uphill).max(axis=1, keepdims=True), NEAR)
    beyond = np.where(region.contains(optima[at])[:, None], optima[at] + uphill, optima[at])
    outside = ~region.contains(beyond)
    beyond = np.where(outside[:, None], beyond, walls[at])
    blocked = outside | _is_near(beyond, optima[at], scale)
    if len(at := at[blocked]):
        optima[at], maxima[at] = _on_boundary(
            lambda x, rows: objective(x, at[rows]),
            starts[at],
            scale,
            Region(region.contains, lambda x, rows: region.margins(x, at[rows])),
            beyond[blocked],
        )
    return optima, maxima


def _is_near(points: np.ndarray, others: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return (np.abs(points - others) < NEAR * scale).all(axis=1)


def _on_boundary(
    objective: Objective, starts: np.ndarray, scale: np.ndarray, region: Region, beyond: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Bar each margin that is crossed on the way to `beyond`, until the search meets no other."""
    at = every = np.arange(len(starts))
    optima, blocked = starts.copy(), np.ones(len(starts), dtype=bool)
    signs = np.zeros_like(region.margins(starts, every))
    while len(at):
        crossed = _crossed(objective, region, at, starts[at], beyond)
        is_new = ((crossed != 0) & (signs[at] == 0)).any(axis=1)
        signs[at] = np.where(signs[at] == 0, crossed, signs[at])
        if not len(at := at[is_new]):
            break
        optima[at], walls = _interior_point(objective, starts, scale, region, at, signs[at])
        beyond = np.where(region.contains(optima[at])[:, None], walls, optima[at])
        blocked[at] = _is_near(beyond, optima[at], scale)
        met = ~np.isnan(beyond).any(axis=1)
        at, beyond = at[met], beyond[met]
    confirmed = _is_bounded(objective, every, starts, optima) & ~blocked
    return optima, np.where(confirmed, objective(optima, every)[0], np.nan)


def _is_bounded(
    objective: Objective, at: np.ndarray, starts: np.ndarray, optima: np.ndarray
) -> np.ndarray:
    back = optima + RETREAT * (starts - optima)
    return objective(back, at)[0] > objective(optima, at)[0] - POLE_LOSS


def _crossed(
    objective: Objective, region: Region, at: np.ndarray, starts: np.ndarray, outside: np.ndarray
) -> np.ndarray:
    """The sign at the start of each margin that flips where the way out leaves the region."""
    inside = starts
    for _ in range(BISECTIONS):
        middle = (inside + outside) / 2
        is_in = (region.contains(middle) & np.isfinite(objective(middle, at)[0]))[:, None]
        inside, outside = np.where(is_in, middle, inside), np.where(is_in, outside, middle)
    first, before, after = (np.sign(region.margins(x, at)) for x in (starts, inside, outside))
    return np.where((before * after <= 0) & (before != after) & (first * after <= 0), first, 0)


def _interior_point(
    objective: Objective,
    starts: np.ndarray,
    scale: np.ndarray,
    region: Region,
    at: np.ndarray,
    signs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The optima of problems `at`, where each margin with a sign in `signs` has to keep it.

    Also the last point tried that kept those signs and yet had no finite objective, or NaN.
    """
    used = signs.any(axis=0)
    signs, walls = signs[:, used], np.full(starts[at].shape, np.nan)
    margins = differenced(lambda x, rows: region.margins(x, at[rows])[:, used], STEP * scale)

    def barred(weight: float, live: np.ndarray) -> Objective:
        def evaluate(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            rows = live[rows]
            (value, gradient), (margin, normals) = objective(x, at[rows]), margins(x, rows)
            binds = signs[rows] != 0
            with np.errstate(all="ignore"):
                barrier = np.log(np.where(binds, signs[rows] * margin, 1)).sum(axis=1)
                push = np.where(binds[:, None], normals / margin[:, None], 0).sum(axis=2)
                undefined = np.isfinite(barrier) & ~np.isfinite(value)
                walls[rows[undefined]] = x[undefined]
                return value + weight * barrier, gradient + weight * push

        return evaluate

    x, live = starts[at], np.arange(len(at))
    for weight in BARRIERS:
        x[live] = maximise(barred(weight, live), x[live], scale)[0]
        # A weaker barrier cannot bring a search back from a pole.
        if not len(live := live[_is_bounded(objective, at[live], starts[at[live]], x[live])]):
            break
    return x, walls
