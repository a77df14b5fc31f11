"""Recognises one column in another: as a copy, a recoding, a dummy or a transform."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayescheck.data.covariates import Covariate, follows

# One minus the correlation of a copy: rounding to single precision stays under the first, and the
# unequal lengths of months, beside a count of them, under the second.
ROUNDING, CALENDAR = 1e-10, 1e-4
# A judgement: a smooth curve turns at most once in so many points. Noise turns at two in three.
POINTS_PER_TURN, MAX_TURNS = 12, 8
# These first rows rule out most pairs cheaply. Their range may be narrow, so rounding counts more.
TRIAL_ROWS, TRIAL_ROUNDING = 32, 1e-3
TRANSFORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log({})": np.log,
    "log1p({})": np.log1p,
    "sqrt({})": np.sqrt,
    "{}**2": np.square,
    "{}**3": lambda x: x * x * x,
    "1/{}": np.reciprocal,
}
# A judgement: levels whose gaps add up to more than this share of their widths are real groups.
MAX_BAND_GAPS = 0.5


def is_linear(first: np.ndarray, second: np.ndarray, tolerance: float = ROUNDING) -> bool:
    """Whether one is a shifted and scaled copy of the other."""
    with np.errstate(all="ignore"):
        a, b = first - first.mean(), second - second.mean()
        return bool(abs(a @ b) / np.sqrt((a @ a) * (b @ b)) > 1 - tolerance)


def is_copy(array: Covariate, column: Covariate) -> bool:
    """Whether the array is the column in other units."""
    gap = 1 - abs(array.direction @ column.direction)
    return gap < ROUNDING or (
        column.origin is not None and gap < CALENDAR and follows(array, column)
    )


def partition(column: Covariate) -> bytes:
    """The same for a column and any recoding of it."""
    return pd.factorize(column.values)[0].tobytes()


def is_recoding(first: Covariate, second: Covariate) -> bool:
    """Whether both divide the rows into the same groups, of two or more on average."""
    n_levels = len(first.distinct[0])
    is_alike = len(second.distinct[0]) == n_levels <= len(first.values) / 2
    return is_alike and partition(first) == partition(second)


def by_level(array: Covariate, column: Covariate) -> np.ndarray | None:
    """The array's value at each of the column's, if it has just one."""
    values = np.empty(len(column.distinct[0]))
    values[column.distinct[1]] = array.values
    return values if np.allclose(values[column.distinct[1]], array.values, 1e-9, 0) else None


def is_contrast(array: Covariate, column: Covariate) -> bool:
    """Whether the array sets one level apart from the rest, or two against each other."""
    if len(array.distinct[0]) > 3 or not 2 < len(column.distinct[0]) <= len(column.values) / 2:
        return False
    values = by_level(array, column)
    if values is None:
        return False
    counts = np.unique(values, return_counts=True)[1]
    return bool(counts.max() == len(values) - len(counts) + 1)


def transform_name(array: Covariate, column: Covariate) -> str | None:
    """The array as a formula in the column, if it is a common one."""
    if column.levels is None and 2 < len(array.distinct[0]) <= len(column.distinct[0]):
        for form, function in TRANSFORMS.items():
            with np.errstate(all="ignore"):
                head, theirs = array.values[:TRIAL_ROWS], column.values[:TRIAL_ROWS]
                if np.ptp(head) and not is_linear(head, function(theirs), TRIAL_ROUNDING):
                    continue
                if is_linear(array.values, function(column.values)):
                    return form.format(column.name)
    return None


def is_curve(array: Covariate, column: Covariate) -> bool:
    """Whether the array is a smooth function of the column, such as a spline's basis."""
    if column.levels is not None or len(array.distinct[0]) < POINTS_PER_TURN:
        return False
    values = by_level(array, column)
    if values is None:
        return False
    steps = np.diff(values)
    signs = np.sign(steps[np.abs(steps) > ROUNDING * np.ptp(values)])
    return bool(np.count_nonzero(np.diff(signs)) <= min(MAX_TURNS, len(signs) / POINTS_PER_TURN))


def is_banding(column: Covariate, source: Covariate) -> bool:
    """Whether its levels are adjoining intervals of the source, under any names."""
    if column.levels is None or not column.is_grouping:
        return False
    order = np.argsort(source.values)
    ends, gaps = np.diff(column.values[order]) != 0, np.diff(source.values[order])
    if ends.sum() != len(column.distinct[0]) - 1 or not gaps[ends].all():
        return False
    return bool(gaps[ends].sum() < MAX_BAND_GAPS * gaps[~ends].sum() or np.ptp(gaps[gaps > 0]) == 0)
