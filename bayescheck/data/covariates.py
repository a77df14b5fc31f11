"""A column of values beside the observations."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

ColumnKind = Literal["measurement", "category", "group", "time", "place", "label", "outcome"]
TIME_NAMES = {"t", "time", "date", "day", "week", "month", "year", "timestamp", "datetime"}
# A judgement: repeated values with no more levels than this are groups, however they are spaced.
FEW_LEVELS = 12
# A judgement: a column that is mostly missing would be mostly its imputed median.
MIN_PRESENT = 0.5


@dataclass(frozen=True, eq=False)
class Covariate:
    """One value for each element of a variable. Categories are numbered; `levels` names them."""

    name: str
    values: np.ndarray
    used: bool = False
    levels: pd.Index | None = None
    kind: ColumnKind = "measurement"
    only_in_table: bool = False
    """Whether it is known only from the user's table, and is not among the model's data."""
    origin: pd.Timestamp | None = None
    """For dates, which `values` count in days: the date of zero."""

    @property
    def is_time(self) -> bool:
        """Whether it says when each observation was made."""
        return self.kind == "time"

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted distinct values, and each element's position among them."""
        return np.unique(self.values, return_inverse=True)

    @property
    def is_grouping(self) -> bool:
        """Whether it divides the elements into three or more groups, of two or more on average."""
        n_levels = len(self.distinct[0])
        is_integer = self.levels is not None or bool(np.all(self.values % 1 == 0))
        is_index = is_integer and np.ptp(self.values) < 2 * n_levels
        return 2 < n_levels <= len(self.values) / 2 and (is_index or n_levels <= FEW_LEVELS)

    def level(self, position: int) -> str:
        """The name of the distinct value at this position."""
        value = self.distinct[0][position]
        return f"{value:g}" if self.levels is None else str(self.levels[int(value)])

    def at(self, rows: Any) -> "Covariate":
        """The same covariate for these rows."""
        return replace(self, values=self.values[rows])


def numbered(name: str, column: np.ndarray, used: bool) -> Covariate | None:
    """Any column as numbers, with the median where missing. None if constant or mostly missing."""
    levels, is_time = None, name.lower() in TIME_NAMES or column.dtype.kind in "Mm"
    if column.dtype.kind in "Mm":
        column = (column - column.min()) / np.timedelta64(1, "D")
    elif column.dtype.kind not in "fiub":
        column, levels = pd.factorize(column, use_na_sentinel=False)
    values = column.astype(float)
    finite = np.isfinite(values)
    if finite.mean() < MIN_PRESENT or np.ptp(values[finite]) == 0:
        return None
    values[~finite] = np.median(values[finite])
    return Covariate(
        name,
        values,
        used,
        None if levels is None else pd.Index(levels),
        "time" if is_time else "measurement",
    )


def fingerprint(values: np.ndarray) -> bytes:
    """The same for a column and any shifted or rescaled copy of it."""
    scores = (values - values.mean()) / values.std()
    probes = np.cos(np.outer([1.0, 2.0, 3.0], np.sqrt(np.arange(len(values))) * 1e3)) @ scores
    return np.round(np.abs(probes), 5).tobytes()


def follows(covariate: Covariate, source: Covariate) -> bool:
    """Whether the covariate is a monotone function of the source."""
    order = np.argsort(source.values)
    steps, tied = np.diff(covariate.values[order]), np.diff(source.values[order]) == 0
    return not steps[tied].any() and bool((steps >= 0).all() or (steps <= 0).all())
