"""Plots as plain data, so that a check needs no Matplotlib and a saved report can redraw them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

MAX_POINTS = 1200

Kind = Literal["line", "points", "bars", "band", "ranges", "hline", "vline"]
Tone = Literal["main", "alarm", "guide", "series"]


@dataclass(frozen=True)
class Mark:
    """One layer. A band runs from `y` to `end` at each x; a range from `x` to `end` at each y."""

    kind: Kind
    x: list[float | None] = field(default_factory=list)
    y: list[float | None] = field(default_factory=list)
    end: list[float | None] = field(default_factory=list)
    label: str = ""
    tone: Tone = "main"


@dataclass(frozen=True)
class Chart:
    """`caption` says what a healthy plot looks like. `rows` names y = 0, 1, ... from the top."""

    title: str
    caption: str
    xlabel: str
    ylabel: str
    marks: list[Mark]
    rows: list[str] = field(default_factory=list)
    log_x: bool = False


def mark(
    kind: Kind, x: Any = (), y: Any = (), end: Any = (), *, label: str = "", tone: Tone = "main"
) -> Mark:
    """Build a mark from arrays, thinned evenly so that reports stay small."""
    return Mark(kind, _thinned(x), _thinned(y), _thinned(end), label, tone)


def _thinned(values: Any) -> list[float | None]:
    array = np.atleast_1d(np.asarray(values, dtype=float)).ravel()
    if array.size > MAX_POINTS:
        array = array[np.linspace(0, array.size - 1, MAX_POINTS).astype(int)]
    return [float(f"{value:.7g}") if math.isfinite(value) else None for value in array.tolist()]


def scatter(x: np.ndarray, y: np.ndarray, flagged: np.ndarray, label: str) -> list[Mark]:
    """Points with the flagged ones apart, so that thinning the rest cannot hide them."""
    marks = [mark("points", x[~flagged], y[~flagged])]
    if flagged.any():
        marks.append(mark("points", x[flagged], y[flagged], label=label, tone="alarm"))
    return marks


def histogram(values: np.ndarray, label: str = "", bins: int = 30) -> Mark:
    """The share of the values in each bin, without the farthest half percent on each side."""
    values = values[np.isfinite(values)]
    if not values.size:
        return mark("bars")
    low, high = np.quantile(values, [0.005, 0.995])
    if np.all(values == np.round(values)) and high - low < 1e9:
        step = max(1, math.ceil((high - low) / bins))
        edges = np.arange(math.floor(low) - 0.5, high + step + 0.5, step)
    else:
        margin = 1e-6 * max(abs(low), abs(high), 1e-300)
        edges = np.linspace(low - margin, high + margin, bins + 1)
    counts = np.histogram(values, edges)[0]
    return mark("bars", (edges[1:] + edges[:-1]) / 2, counts / values.size, label=label)


def interval_chart(
    title: str,
    caption: str,
    xlabel: str,
    rows: Iterable[object],
    interval: Sequence[Any],
    guides: Iterable[Mark] = (),
) -> Chart:
    """One (low, middle, high) interval for each named row."""
    names = [str(row) for row in rows]
    low, middle, high = interval
    at = np.arange(len(names))
    marks = [mark("ranges", low, at, high), mark("points", middle, at), *guides]
    return Chart(title, caption, xlabel, "", marks, rows=names)
