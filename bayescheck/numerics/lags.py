"""Finds the columns of data that repeat other rows' values of a series, by their values alone."""

from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, special, stats

# Each takes NumPy or a module with the same functions.
TRANSFORMS: dict[str, Callable[[Any, Any], Any]] = {
    "identity": lambda _, y: y,
    "log": lambda module, y: module.log(y),
    "log1p": lambda module, y: module.log1p(y),
    "square": lambda _, y: y * y,
    "abs": lambda module, y: module.abs(y),
    "sqrt": lambda module, y: module.sqrt(y),
}
# Offsets are proposed from this many rows, so that the search costs little on large data.
HEAD = 1024
# Changes in a lag follow those of its series far more closely than this, even in short panels.
MIN_CORRELATION = 0.35
# Offsets tried for a column: a seasonal series resembles itself at several.
PROPOSALS = 3
# Loose enough for values that were stored in single precision.
TOLERANCE = 1e-6
# Values that tie less often than this identify their rows: a match of one is no accident.
RARE_TIES = 0.1
# Two matches fix a shift and a scale. Three more, of values that seldom tie, confirm them.
MIN_MATCHES = 5
# In panels of two rows, just under half of the rows after the first have their lag in the data.
MIN_SHARE = 0.45
# Values that often tie must match in a pattern with a chance below exp(-16), about 1e-7.
MIN_SURPRISE = 16.0
# Rows in any order are matched only if the values fill under this share of their own grid.
SPARSE = 0.05


class Lag(NamedTuple):
    """A column is a constant plus `slope` times a transform of the series at `source`."""

    source: np.ndarray
    """The position in the series that each row repeats, or -1."""
    transform: str | None
    """None if the column rises or falls with those values, but by no known formula."""
    slope: float | np.ndarray = 1.0


def find_lags(
    columns: np.ndarray, y: np.ndarray, labels: Callable[[], list[np.ndarray]]
) -> dict[int, Lag]:
    """The columns that repeat `y` at some offset, which may be zero, or in some other order.

    `labels` gives arrays that may name each row's panel. It is called only if they are needed.
    """
    if min(len(columns), len(y)) < MIN_MATCHES or not np.ptp(y) > 0:
        return {}
    found = {}
    with np.errstate(all="ignore"):
        for column, offsets in _proposed(columns[:HEAD], y[:HEAD]):
            tried = [_at_offset(columns[:, column], y, offset, labels) for offset in offsets]
            if lags := [lag for lag in tried if lag]:
                found[column] = max(lags, key=lambda f: (bool(f.transform), (f.source >= 0).sum()))
        if len(columns) == len(y):
            for column, lag in _looked_up(columns, y):
                known = found.get(column)
                if known is None or (known.source >= 0).sum() < (lag.source >= 0).sum():
                    found[column] = lag
    return found


def depths(reads: np.ndarray) -> np.ndarray | None:
    """The earliest step at which each row can follow the rows that it reads; None for a circle."""
    order = TopologicalSorter(
        {i: [j for j in row if j >= 0] for i, row in enumerate(reads.tolist())}
    )
    try:
        order.prepare()
    except CycleError:
        return None
    steps, step = np.zeros(len(reads), dtype=int), 0
    while ready := order.get_ready():
        steps[list(ready)], step = step, step + 1
        order.done(*ready)
    return steps


def _changes(values: np.ndarray) -> np.ndarray:
    """Changes in rank, of unit length: no trend, outlier or monotone transform affects them."""
    changes = np.diff(stats.rankdata(np.nan_to_num(values), axis=0), axis=0)
    return np.nan_to_num(changes / np.linalg.norm(changes, axis=0))


def _proposed(columns: np.ndarray, y: np.ndarray) -> Iterator[tuple[int, list[int]]]:
    """For each column that follows the series or its size, the offsets at which it does best."""
    size, reach = 2 * max(len(columns), len(y)), len(y) // 2
    own = fft.rfft(_changes(columns), size, axis=0)
    series = fft.rfft(_changes(np.column_stack([y, np.abs(y)])), size, axis=0).conj()
    offsets = np.arange(-reach, reach + 1)
    scores = np.max([abs(fft.irfft(own * s[:, None], size, axis=0)[offsets]) for s in series.T], 0)
    for column in np.flatnonzero(scores.max(axis=0) > MIN_CORRELATION).tolist():
        best = np.argsort(-scores[:, column])[:PROPOSALS]
        # A series that only rises resembles itself at every offset, so the nearest are tried too.
        is_monotone = len(np.unique(np.sign(np.diff(y)) >= 0)) == 1
        yield column, [*offsets[best].tolist(), *range(1, 1 + PROPOSALS * is_monotone)]


def _at_offset(
    column: np.ndarray, y: np.ndarray, offset: int, labels: Callable[[], list[np.ndarray]]
) -> Lag | None:
    rows = np.arange(max(offset, 0), min(len(column), len(y) + offset))
    if len(rows) < MIN_MATCHES:
        return None
    values, earlier = column[rows], y[rows - offset]

    def lag(inside: np.ndarray, transform: str | None, slope: float = 1.0) -> Lag:
        source = np.full(len(column), -1)
        source[rows[inside]] = rows[inside] - offset
        return Lag(source, transform, slope)

    def layouts() -> Iterator[np.ndarray]:
        yield np.ones(len(rows), dtype=bool)
        if offset and len(column) == len(y):
            yield from (panel[rows] == panel[rows - offset] for panel in _panels(len(y), labels))

    lines = [
        (name, *line)
        for name, transform in TRANSFORMS.items()
        for line in _lines(transform(np, earlier), values)
        if line[1].mean() >= MIN_SHARE
    ]
    for name, slope, matches in sorted(lines, key=lambda line: -line[2].sum()):
        is_telling = _tie_rate(values[matches]) < RARE_TIES and matches.sum() >= MIN_MATCHES
        for inside in layouts():
            explains = inside.mean() >= MIN_SHARE and matches[inside].all()
            if is_telling and explains and matches[~inside].sum() <= RARE_TIES * (~inside).sum():
                return lag(inside, name, slope)
            if not is_telling and explains and surprise(values[inside]) > MIN_SURPRISE:
                return lag(inside, name, slope)
        if is_telling and offset:
            return lag(matches, name, slope)
    for inside in layouts() if offset else ():
        if inside.mean() >= MIN_SHARE and _is_monotone(earlier[inside], values[inside]):
            return lag(inside, None)
    return None


def _lines(x: np.ndarray, values: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Slopes that may carry x to the values, each with the rows that lie on its line."""
    slopes = np.diff(values) / np.diff(x)
    slopes = np.sort(slopes[np.isfinite(slopes) & (slopes != 0)])
    if not np.isfinite(x).all() or not len(slopes):
        return
    tolerance = TOLERANCE * (np.abs(values) + values.std())
    yield 1.0, np.abs(values - x) <= tolerance
    # The rows that start a panel lie off the line, so the commonest slope is taken.
    run = max(1, len(slopes) // 4)
    tightest = np.argmin(np.abs(slopes[run - 1 :] / slopes[: len(slopes) - run + 1] - 1))
    slope = slopes[tightest + run // 2]
    rest = values - slope * x
    yield float(slope), np.abs(rest - np.median(rest)) <= tolerance


def _panels(n: int, labels: Callable[[], list[np.ndarray]]) -> Iterator[np.ndarray]:
    """Ways to split the rows into panels: by a label, or into runs of one length."""
    yield from labels()
    lengths = np.arange(n // 2, 1, -1)
    yield from (np.arange(n) // length for length in lengths[n % lengths == 0])


def _tie_rate(values: np.ndarray) -> float:
    counts = np.unique(values, return_counts=True)[1]
    return float(counts @ (counts - 1) / max(1, len(values) * (len(values) - 1)))


def surprise(values: np.ndarray) -> float:
    """Minus the log chance of this pattern of rises and falls. Sorted data have almost none."""
    moves = np.sign(np.diff(values))
    turns = int(np.count_nonzero(np.diff(moves[moves != 0])))
    turns = min(turns, len(values) // 2)
    return float(-special.betaln(turns + 1, len(values) - turns + 1) - np.log(len(values) + 1))


def _is_monotone(x: np.ndarray, values: np.ndarray) -> bool:
    order = np.argsort(x)
    moves, ties = np.diff(values[order]), np.diff(x[order]) == 0
    one_way = (moves >= 0).all() or (moves <= 0).all()
    return bool(one_way and not moves[ties].any() and surprise(values) > MIN_SURPRISE)


def _looked_up(columns: np.ndarray, y: np.ndarray) -> Iterator[tuple[int, Lag]]:
    """Columns that hold the series' own values, wherever their rows are."""
    levels, first = np.unique(y, return_index=True)
    if len(levels) < len(y) or np.diff(levels).min() * len(y) > SPARSE * np.ptp(levels):
        return

    def sources(values: np.ndarray) -> np.ndarray:
        at = np.minimum(np.searchsorted(levels, values), len(y) - 1)
        return np.where(levels[at] == values, first[at], -1)

    for column in np.flatnonzero((sources(columns[:HEAD]) >= 0).mean(axis=0) >= MIN_SHARE):
        source = sources(columns[:, column])
        is_varied = len(np.unique(source)) > max(MIN_MATCHES, MIN_SHARE * len(y))
        if is_varied and depths(source[:, None]) is not None:
            yield int(column), Lag(source, "identity")
