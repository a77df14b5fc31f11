"""Reads columns such as year, month and day as one time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayescheck.data.covariates import Covariate
from bayescheck.data.kinds import Kinds, as_kind, words

CALENDAR = {"month": 12, "quarter": 4, "day": 31}
MONTHS = pd.date_range("2000", periods=12, freq="MS").month_name().str[:3].str.lower()
HOURS, CLOCK_NAMES = 24, {"time", "hour", "clock"}
# The year that NumPy counts dates from, and one in which every month and day exists.
EPOCH, ANY_LEAP_YEAR = 1970, 2000
# Years in this range are dates that pandas can subtract. Others, such as 1 to 5, only count.
FIRST_YEAR, LAST_YEAR = 1850, 2140


def with_calendar(found: list[Covariate], kinds: Kinds) -> list[Covariate]:
    """The columns, and the time that several of them give together."""
    return _with_clock(_with_date(found, kinds), kinds)


def _with_clock(found: list[Covariate], kinds: Kinds) -> list[Covariate]:
    """One date in whole days and a time of day. Alone, the latter is then a daily cycle."""
    dates = [c for c in found if c.origin is not None and c.is_time]
    if len(dates) != 1 or (dates[0].values % 1).any():
        return found
    for clock in found:
        if clock.name not in kinds and (hours := _hours(clock)) is not None:
            date, name = dates[0], f"{dates[0].name} and {clock.name}"
            whole = replace(date, name=name, values=date.values + hours / HOURS)
            return [replace(c, kind="measurement") if c is date else c for c in found] + [whole]
    return found


def _hours(column: Covariate) -> np.ndarray | None:
    """The hours since midnight, from a column named hour or from text such as 14:30."""
    hours = column.values
    if column.levels is not None:
        parts = column.levels.astype(str).str.extract(r"^(\d\d?)(?::(\d\d)(?::(\d\d))?)?$")
        numbers = parts.astype(float).fillna({1: 0, 2: 0}).to_numpy() @ [1, 1 / 60, 1 / 3600]
        hours = numbers[column.values.astype(int)]
        if parts[1].notna().all() and words(column.name) & CLOCK_NAMES and hours.max() <= HOURS:
            return hours
    is_hour = column.name.lower() == "hour" and hours.min() >= 0 and hours.max() <= HOURS
    return hours if is_hour else None


def _with_date(found: list[Covariate], kinds: Kinds) -> list[Covariate]:
    """A year, a month and a day are a time only together. Alone, the month is then a season."""
    columns = {c.name.lower(): c for c in found if c.name not in kinds}
    times = {name: c for name, c in columns.items() if c.is_time}
    if "month" in columns and (numbered := _numbered_months(columns["month"])):
        times["month"] = numbered
    within = {
        name: times[name]
        for name, most in CALENDAR.items()
        if name in times and np.isin(times[name].values, np.arange(most) + 1).all()
    }
    season = "month" if "month" in within else "quarter"
    year, day = times.get("year"), within.get("day") if season == "month" else None
    if season not in within or not (year or day):
        return found
    parts = [part for part in (year, within[season], day) if part]
    values, origin = _moments(year, within[season].values - 1, CALENDAR[season], day)
    whole = Covariate(
        " and ".join(part.name for part in parts),
        values,
        parts[0].used,
        kind="time",
        only_in_table=any(part.only_in_table for part in parts),
        origin=origin,
    )
    changed = {part.name: replace(part, kind="measurement") for part in parts}
    if not columns[season].is_time or not columns[season].used:
        changed[columns[season].name] = as_kind(columns[season], "category")
    has_date = any(c.origin is not None for c in found)
    return [changed.get(c.name, c) for c in found] + [whole] * (not has_date)


def _numbered_months(column: Covariate) -> Covariate | None:
    """The months as 1 to 12, if the column has their English names."""
    if column.levels is None:
        return None
    numbers = MONTHS.get_indexer(column.levels.astype(str).str[:3].str.lower()) + 1.0
    values = numbers[column.values.astype(int)]
    return replace(column, values=values, levels=None) if values.all() else None


def _moments(
    year: Covariate | None, season: np.ndarray, per_year: int, day: Covariate | None
) -> tuple[np.ndarray, pd.Timestamp | None]:
    """Decimal years; with a day, dates and their origin; without a year, days of the year."""
    years = year.values if year else np.full(len(season), ANY_LEAP_YEAR)
    if not day:
        return years + season / per_year, None
    months = ((years - EPOCH) * per_year + season).astype(int).astype("datetime64[M]")
    days = months.astype("datetime64[D]").astype(float) + day.values - 1
    if not year:
        return days - np.datetime64(str(ANY_LEAP_YEAR), "D").astype(float) + 1, None
    is_dated = years.min() >= FIRST_YEAR and years.max() <= LAST_YEAR
    return days - days.min(), pd.Timestamp(
        np.datetime64(int(days.min()), "D")
    ) if is_dated else None
