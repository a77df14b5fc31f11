"""Lays an array out as columns beside an outcome, and writes its lags as a formula."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayescheck.numerics.derived_lags import filtered
from bayescheck.numerics.lags import TRANSFORMS, Lag, find_lags

# A design matrix is searched for the lags of each of up to this many series side by side.
MAX_SERIES = 20


class Match(NamedTuple):
    """One term of a column. Its `source` counts through the whole outcome, flattened."""

    column: int
    lag: Lag
    rows: int
    """How many rows a column has if it lines up with the outcome."""


def as_columns(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """With a row for each value, or each time, of an outcome of this shape; None if it has none."""
    size = int(np.prod(shape))
    if values.shape[: len(shape)] == shape:
        return values.reshape(size, -1)
    if values.shape[-len(shape) :] == shape:
        return values.reshape(-1, size).T
    if len(shape) == 2 and len(values) == shape[0] and shape[1] <= MAX_SERIES:
        return values.reshape(len(values), -1)
    if values.shape[1:] == shape[1:] and shape[0] / 2 < len(values) < 2 * shape[0]:
        return values.reshape(-1, 1)
    return None


def matches(columns: np.ndarray, y: np.ndarray, labels: Callable) -> Iterator[Match]:
    """The terms of each column that repeats the outcome, or one of its series."""
    series = [np.arange(y.size)]
    if y.ndim == 2 and len(columns) == len(y) < y.size:
        series, labels = list(series[0].reshape(y.shape).T), list
    for own in series:
        values = y.ravel()[own].astype(float)
        found = find_lags(columns, values, labels)
        sums = list(filtered(columns, values)) if len(columns) == len(own) else []
        sums = [(c, lag) for c, lag in sums if c not in found or not found[c].transform]
        found = {c: lag for c, lag in found.items() if c not in dict(sums)}
        for column, lag in [*found.items(), *sums]:
            source = np.where(lag.source >= 0, own[lag.source], -1)
            yield Match(column, lag._replace(source=source), len(own))


def panel_labels(arrays: list[np.ndarray], n: int) -> list[np.ndarray]:
    """Arrays that may name each row's panel: whole numbers, or the one column that a row uses."""
    flat = [a for a in arrays if a.shape == (n,) and (a == np.round(a)).all()]
    return flat + [(a != 0) @ np.arange(a.shape[1]) for a in arrays if a.ndim == 2 and len(a) == n]


def formula(values: np.ndarray, terms: list[Match], y: np.ndarray, outcome: Variable) -> Variable:
    """The array for any outcome. Values from before the data began stay as they are."""
    cells = as_columns(np.arange(values.size).reshape(values.shape), y.shape)
    assert cells is not None
    # Terms of one transform in different columns are computed together.
    layers: dict[tuple[str, int], list[Match]] = {}
    for at, term in enumerate(terms):
        earlier = sum(other.column == term.column for other in terms[:at])
        layers.setdefault((str(term.lag.transform), earlier), []).append(term)
    fixed, moving = values.astype(float), []
    for (name, _), layer in layers.items():
        source, slope = np.full(values.shape, -1), np.zeros(values.shape)
        for column, lag, _ in layer:
            source.flat[cells[:, column]], slope.flat[cells[:, column]] = lag.source, lag.slope
        transform, is_lag = TRANSFORMS[name], source >= 0
        source = np.where(is_lag, source, source.max())
        fixed = fixed - is_lag * slope * transform(np, y.ravel()[source])
        moving.append(pt.switch(is_lag, slope * transform(pt, outcome.ravel()[source]), 0.0))
    total = pt.add(fixed, *moving)
    return total if values.dtype.kind == "f" else pt.round(total)
