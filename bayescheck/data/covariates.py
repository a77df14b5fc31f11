"""A column of values beside the observations."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

ColumnKind = Literal["measurement", "category", "group", "time", "place", "label", "outcome"]
TIME_NAMES = {"t", "time", "date", "day", "week", "month", "year", "timestamp", "datetime"}
# A judgement: text with no more levels than this is a category, and with more it names groups.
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

    @cached_property
    def direction(self) -> np.ndarray:
        """The values, centred and of length one."""
        centred = self.values - self.values.mean()
        return centred / np.linalg.norm(centred)

    @property
    def is_grouping(self) -> bool:
        """Whether it divides the elements into three or more groups, of two or more on average."""
        is_discrete = self.kind in ("group", "category")
        return is_discrete and 2 < len(self.distinct[0]) <= len(self.values) / 2

    def level(self, position: int) -> str:
        """The name of the distinct value at this position."""
        value = self.distinct[0][position]
        if self.levels is not None:
            return str(self.levels[int(value)])
        if self.origin is not None:
            date = self.origin + pd.Timedelta(days=value).round("s")
            return str(date).removesuffix(" 00:00:00")
        return f"{value:.0f}" if value % 1 == 0 else f"{value:g}"

    def at(self, rows: Any) -> "Covariate":
        """The same covariate for these rows."""
        return replace(self, values=self.values[rows])


def numbered(name: str, column: np.ndarray | pd.Series, used: bool) -> Covariate | None:
    """Any column as numbers, with the median where missing. None if constant or mostly missing."""
    values, levels, origin = _as_numbers(pd.Series(column))
    finite = np.isfinite(values)
    if not len(values) or finite.mean() < MIN_PRESENT or np.ptp(values[finite]) == 0:
        return None
    if levels is not None and not finite.all():
        values[~finite], levels = len(levels), pd.Index([*levels, "missing"])
    elif not finite.all():
        values[~finite] = np.quantile(values[finite], 0.5, method="lower")
    kind: ColumnKind = "measurement" if origin is None else "time"
    return Covariate(name, values, used, levels, kind, origin=origin)


def _as_numbers(column: pd.Series) -> tuple[np.ndarray, pd.Index | None, pd.Timestamp | None]:
    if column.dtype == object:
        column = column.infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    origin = column.min() if column.dtype.kind == "M" else None
    if column.dtype.kind in "Mm":
        column = (column if origin is None else column - origin) / pd.Timedelta(days=1)
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan, copy=True), None, origin
    if not isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(str).where(column.notna())
    codes, levels = pd.factorize(column, sort=True)
    return np.where(codes < 0, np.nan, codes), pd.Index(levels), None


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
