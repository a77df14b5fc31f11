"""Arranges the rows as series: along time or the row order, as a whole and within groups."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayescheck.checks.predictive.dependence.candidates import in_cells
from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.misfit.tests import ROW_ORDER
from bayescheck.data.covariates import Covariate
from bayescheck.numerics.pairs import Pairs

# A judgement: the shortest series whose order is tested.
MIN_SERIES = 12
# Rows sorted within groups share a group with their neighbour half the time, even in pairs.
MIN_SAME_GROUP = 0.45
# A judgement: a covariate orders the rows if its steps have a mean sign above this.
MONOTONE = 0.9
# Series of three, one after another, have steps in time whose mean sign is a third.
FOLLOWS_TIME = 0.3
# A judgement: times tell the rows apart if this share of them has one of its own.
MOSTLY = 0.9
# Two values less their mean are always opposite, so a series within a group needs three.
MIN_LENGTH = 3
# Judgements: groups tried as series, alone; and in pairs, such as site and species.
MAX_GROUPS, MAX_PAIRED = 3, 6
# A judgement: the weight of the series that the table points to, against all the others.
MAIN_WEIGHT = 0.8
# Months differ from 31 days by up to 10%: gaps this near whole steps are regular.
STEP_TOLERANCE = 0.15
# A judgement of memory: the grid of times has at most so many slots for each time.
MAX_SLOTS = 8
# Columns that together give a date, longest unit first.
DATE_PARTS = ("year", "quarter", "month", "week", "day", "hour")


@dataclass(frozen=True, eq=False)
class Series:
    """Cells of rows that share a group and a time, sorted by group and then by time."""

    battery: Battery
    time: Covariate
    columns: tuple[Covariate, ...]
    """The columns that `time` was read from."""
    groups: tuple[Covariate, ...] = ()

    @cached_property
    def _keys(self) -> tuple[np.ndarray, np.ndarray]:
        codes = _joint(self.groups, self.battery.n)
        keys = codes * len(self.time.distinct[0]) + self.time.distinct[1]
        return np.unique(keys, return_inverse=True)

    @property
    def cells(self) -> np.ndarray:
        """Each row's cell."""
        return self._keys[1]

    @cached_property
    def blocks(self) -> np.ndarray:
        """Each cell's group."""
        return self._keys[0] // len(self.time.distinct[0])

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each cell's position among the distinct times."""
        return self._keys[0] % len(self.time.distinct[0])

    @cached_property
    def times(self) -> np.ndarray:
        """Each cell's time."""
        return self.time.distinct[0][self.ranks]

    @cached_property
    def z(self) -> np.ndarray:
        """The residuals, as (draw, cell)."""
        return in_cells(self.battery.z, self.cells)

    @property
    def against(self) -> tuple[Covariate, ...]:
        """The time, and then the groups."""
        return *self.columns, *self.groups

    @property
    def where(self) -> str:
        """Such as "along date within each site"."""
        groups = " and ".join(group.name for group in self.groups)
        return f"along {self.time.name}" + (f" within each {groups}" if groups else "")

    @property
    def is_long(self) -> bool:
        """Whether there are enough cells to test."""
        return len(self.blocks) >= max(MIN_SERIES, MIN_LENGTH * (self.blocks[-1] + 1))

    def near(self, reach: int = 1) -> Pairs:
        """Cells up to `reach` apart. A pair counts less as its gap exceeds the usual one."""
        found = [
            (np.flatnonzero(self.blocks[step:] == self.blocks[:-step]), step)
            for step in range(1, reach + 1)
        ]
        first = np.concatenate([starts for starts, _ in found])
        second = np.concatenate([starts + step for starts, step in found])
        gaps = self.times[second] - self.times[first]
        usual = np.median(gaps[: len(found[0][0])])
        return Pairs(first, second, np.minimum(usual / gaps, 1) ** (1 / min(reach, 2)), self.blocks)

    @cached_property
    def grid(self) -> tuple[np.ndarray, float, bool]:
        """Each cell's slot on an even grid, the step, and whether the times fall on the grid."""
        times = self.time.distinct[0] - self.time.distinct[0][0]
        gaps = np.diff(times) / np.quantile(np.diff(times), 0.25, method="lower")
        steps = np.maximum(np.round(gaps), 1)
        if np.abs(gaps - steps).max() < STEP_TOLERANCE and steps.mean() <= MAX_SLOTS:
            return np.r_[0, steps.cumsum()].astype(int)[self.ranks], times[-1] / steps.sum(), True
        step = max(np.median(np.diff(times)), times[-1] / (MAX_SLOTS * len(times)))
        return np.round(times / step).astype(int)[self.ranks], step, False

    def moment(self, cell: int) -> str:
        """A cell's time, as the table has it."""
        if self.time.origin is not None:
            date = (self.time.origin + pd.Timedelta(days=self.times[cell])).round("s")
            return str(date).removesuffix(" 00:00:00")
        row = int(np.argmax(self.cells == cell))
        return ", ".join(f"{c.name} {c.level(c.distinct[1][row])}" for c in self.columns)


def whole_series(battery: Battery) -> Series | None:
    """All rows along time, or else along the rows. None if those were sorted by outcome."""
    if times := [c for c in battery.covariates if c.is_time]:
        time = max(times, key=lambda c: (len(c.distinct[0]), c.origin is not None, c.name))
        return _from_parts(battery, time) or Series(battery, time, (time,))
    if _sorted_by_outcome(battery.y, battery.covariates):
        return None
    return _along_rows(battery)


def _along_rows(battery: Battery) -> Series:
    rows, shape = battery.residuals.positions, battery.shape
    if len(shape) == 2 and shape[0] > shape[1]:  # Series run down the columns.
        rows = rows % shape[1] * shape[0] + rows // shape[1]
    order = Covariate(ROW_ORDER, rows.astype(float))
    return Series(battery, order, (order,))


def _from_parts(battery: Battery, time: Covariate) -> Series | None:
    """One time from columns such as year and month, if it is finer than this one."""
    named = {c.name.lower(): c for c in battery.covariates if c.levels is None and not c.origin}
    parts, values = [], np.zeros(battery.n)
    for part in (named[name] for name in DATE_PARTS if name in named):
        # A part that the finer ones imply, as months imply quarters, only spreads the values.
        if part.name.lower() == "quarter" and "month" in named:
            continue
        values = values * (np.ptp(part.values) + 1) + part.values - part.values.min()
        parts.append(part)
    if len(parts) < 2 or len(np.unique(values)) <= len(time.distinct[0]):
        return None
    name = " and ".join(part.name for part in parts)
    return Series(battery, Covariate(name, values, kind="time"), tuple(parts))


def weighted_series(whole: Series) -> list[tuple[Series, float]]:
    """The series to test, with weights. The first is the one that the table points to."""
    factors = _factors(whole) if whole.time.is_time else []
    if panel := _panel(whole, factors):
        found = [panel, whole]
    else:
        groups = [c for c in factors if c.used or c.kind == "group"][:MAX_GROUPS]
        found = [whole, *(replace(whole, groups=(group,)) for group in groups)]
    found = [series for series in found if series.is_long]
    rest = (1 - MAIN_WEIGHT) / max(len(found) - 1, 1)
    return [(series, rest if i else MAIN_WEIGHT) for i, series in enumerate(found)]


def rows_beside_time(whole: Series, main: Series) -> Series | None:
    """The order of the rows, if the time is too coarse to give it or has nothing to do with it."""
    battery = whole.battery
    if main.groups and len(main.blocks) >= MOSTLY * battery.n:
        return None
    if _sorted_by_outcome(battery.y, battery.covariates):
        return None
    steps, rows = np.sign(np.diff(whole.time.values)), _along_rows(battery)
    if np.mean(steps == 0) > MIN_SAME_GROUP:
        rows = replace(rows, groups=(whole.time,))
    elif abs(steps.mean()) > FOLLOWS_TIME or any(map(_sorts_rows, battery.covariates)):
        return None
    return rows if rows.is_long else None


def _sorts_rows(column: Covariate) -> bool:
    """Whether the rows run in its order, or come in blocks of its levels."""
    steps = np.sign(np.diff(column.values))
    moves = np.count_nonzero(steps)
    in_blocks = moves < len(column.distinct[0]) <= len(column.values) / 2
    return bool(in_blocks or abs(steps.sum()) > MONOTONE * moves)


def _factors(whole: Series) -> list[Covariate]:
    """The columns that could name a series, likeliest first."""
    found = [
        c
        for c in whole.battery.covariates
        if not c.is_time
        and c not in whole.columns
        and MIN_LENGTH * len(c.distinct[0]) <= whole.battery.n
        and (c.is_grouping or c.kind in ("group", "category", "place") or len(c.distinct[0]) == 2)
    ]
    return sorted(found, key=lambda c: (c.kind != "group", not c.used, -len(c.distinct[0]), c.name))


def _panel(whole: Series, factors: list[Covariate]) -> Series | None:
    """If times repeat, the grouping that best tells apart the rows of one time."""
    n = whole.battery.n
    if len(whole.blocks) > n * MOSTLY:
        return None
    singles = [replace(whole, groups=(c,)) for c in factors]
    best = _most_cells(singles)
    if best is None or len(best.blocks) < n * MOSTLY:
        pairs = itertools.combinations(factors[:MAX_PAIRED], 2)
        paired = _most_cells([replace(whole, groups=pair) for pair in pairs])
        best = paired if paired and len(paired.blocks) == n else best
    # Unrelated groups also part the rows of one time, by chance, when these are few.
    return best if best and (2 * len(whole.blocks) <= n or len(best.blocks) == n) else None


def _most_cells(found: list[Series]) -> Series | None:
    long = [series for series in found if series.is_long]
    return max(long, key=lambda series: (len(series.blocks), -series.blocks[-1]), default=None)


def _joint(groups: tuple[Covariate, ...], n: int) -> np.ndarray:
    """A code from zero for each combination of the groups."""
    codes = np.zeros(n, int)
    for group in groups:
        codes = codes * len(group.distinct[0]) + group.distinct[1]
    return np.unique(codes, return_inverse=True)[1] if len(groups) > 1 else codes


def _sorted_by_outcome(y: np.ndarray, covariates: list[Covariate]) -> bool:
    """Sorted outright or within groups, unless a covariate accounts for the order."""
    ordering = [c for c in covariates if abs(np.sign(np.diff(c.values)).mean()) > MONOTONE]
    # Rows may be numbered after sorting, so only a predictor can vouch for a perfect order.
    if any(c.used for c in ordering):
        return False
    steps = np.sign(np.diff(y))
    for within in [np.ones(len(steps), bool)] + [np.diff(c.values) == 0 for c in covariates]:
        if (
            within.mean() > MIN_SAME_GROUP
            and abs(steps[within].sum()) == np.count_nonzero(steps[within]) > 0
        ):
            return True
    # The sum of the signs of n independent steps has a variance of about n / 3.
    lopsided = abs(steps.sum()) > max(np.count_nonzero(steps) / 2, 3 * np.sqrt(len(y) / 3))
    return bool(lopsided) and not ordering
