"""Finds columns that were computed from a series' lags: moving averages and interactions."""

from collections.abc import Iterator

import numpy as np

from bayescheck.numerics.lags import HEAD, MIN_SURPRISE, TRANSFORMS, Lag, surprise

# The longest moving window that is looked for: a month of days.
MAX_WINDOW = 31
# Rows for each coefficient, so that an exact fit is no accident.
ROWS_PER_TERM = 4
# A residual under this share of a column's spread is rounding, in single precision too.
EXACT = 1e-5


def filtered(columns: np.ndarray, y: np.ndarray) -> Iterator[tuple[int, Lag]]:
    """Each term of the columns that are weighted sums of the last few values.

    A column that also reads its own last value, as a running total does, has no formula here.
    """
    n, window = min(len(y), HEAD), min(MAX_WINDOW, len(y) // ROWS_PER_TERM - 1)
    if window < 1:
        return
    lags = _centred(np.column_stack([y[window - k : n - k] for k in range(1, window + 1)]))
    now, last = _centred(columns[window:n]), _centred(columns[window - 1 : n - 1])
    weights, rest = _regressed(lags, np.hstack([now, last]))
    rest_now, rest_last = np.hsplit(rest, 2)
    spread, rows = now.std(axis=0), np.arange(len(y))
    is_sum = rest_now.std(axis=0) < EXACT * spread
    news = _unexplained(now, last)  # A trend or a cycle has none.
    is_recursive = (news > EXACT * spread) & (_unexplained(rest_now, rest_last) < EXACT * news)
    for column in np.flatnonzero(is_sum | is_recursive).tolist():
        if surprise(now[:, column]) < MIN_SURPRISE:
            continue
        if not is_sum[column]:
            yield column, Lag(rows - 1, None)
            continue
        matters = np.abs(weights[:, column]) * lags.std(axis=0) > 10 * EXACT * spread[column]
        for k in np.flatnonzero(matters):
            yield column, Lag(np.maximum(rows - k - 1, -1), "identity", weights[k, column])


def interactions(
    columns: np.ndarray, partner: np.ndarray, lag: Lag, y: np.ndarray
) -> Iterator[tuple[int, Lag]]:
    """The columns that are this lag times a partner column, each with a slope for every row."""
    rows = np.flatnonzero(lag.source >= 0)[:HEAD]
    earlier = TRANSFORMS[str(lag.transform)](np, y[lag.source[rows]])
    terms = _centred(np.column_stack([partner[rows], earlier, partner[rows] * earlier]))
    if len(rows) < ROWS_PER_TERM * terms.shape[1]:
        return
    values = _centred(columns[rows])
    (_, alone, product), rest = _regressed(terms, values)
    limit = EXACT * values.std(axis=0)
    needs_product = _regressed(terms[:, :2], values)[1].std(axis=0) > 10 * limit
    for column in np.flatnonzero((rest.std(axis=0) < limit) & needs_product).tolist():
        if surprise(values[:, column]) > MIN_SURPRISE:
            yield column, lag._replace(slope=alone[column] + product[column] * partner)


def _centred(values: np.ndarray) -> np.ndarray:
    values = np.where(np.isfinite(values), values, 0.0)
    return values - values.mean(axis=0)


def _regressed(terms: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights = np.linalg.lstsq(terms, values)[0]
    return weights, values - terms @ weights


def _unexplained(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    """The spread that each column keeps when regressed on its counterpart."""
    slopes = (values * by).sum(axis=0) / np.maximum((by * by).sum(axis=0), 1e-300)
    return (values - slopes * by).std(axis=0)
