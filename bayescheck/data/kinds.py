"""Reads what kind of thing a column is, from its type, its values and its name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.common.errors import InputError, check_choice
from bayescheck.data.covariates import FEW_LEVELS, TIME_NAMES, ColumnKind, Covariate

type Kinds = Mapping[str, ColumnKind | Literal["ignore"]]
KINDS = (*get_args(ColumnKind), "ignore")


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


TIMES = TIME_NAMES | _vocabulary("times dates yr wave visit period quarter occasion epoch")
# These count time from a start if they repeat, as in a panel. Otherwise they are durations.
ELAPSED = _vocabulary("days weeks months")
# Words that leave a time's name a time, as in visit_day. Others make it a duration: reaction_time.
OF_TIME = _vocabulary("index idx id no num number point step obs study calendar survey sample of")
AXES = (
    (_vocabulary("lon long lng longitude"), _vocabulary("lat latitude")),
    (_vocabulary("easting east eastings"), _vocabulary("northing north northings")),
    (_vocabulary("x xcoord"), _vocabulary("y ycoord")),
)
OF_PLACE = _vocabulary("coord coords coordinate utm km m deg pos loc location site decimal")
GROUPS = _vocabulary(
    "id idx index code group grp g subject subj patient participant person individual cluster site "
    "school class classroom hospital clinic centre center county state country region district "
    "firm company household family litter batch block plot item rater team study station unit"
)
CATEGORIES = _vocabulary(
    "category type kind sex gender race ethnicity arm treatment trt condition species season "
    "weekday dow colour color brand occupation"
)
MEASUREMENTS = _vocabulary(
    "age n count size years dose score weight height length income price educ education "
    "experience temp temperature rate total distance duration children kids trials exposure"
)
CENSORING = _vocabulary("status event cens censor censored censoring dead death died delta fustat")
DURATIONS = ELAPSED | _vocabulary("t time times")
# A judgement: codes leave few gaps, so their range is under this many times their number.
CODE_RANGE = 2
# Judgements: frequencies this unlikely to be equal, and this correlated between neighbouring
# values, are a distribution's. The sizes of groups owe nothing to the order of their codes.
UNEVEN_P, SMOOTH = 1e-3, 0.2


def check_kinds(kinds: object) -> None:
    """Refuse anything but a dict from names to kinds."""
    if not isinstance(kinds, Mapping):
        raise InputError('kinds must be a dict, such as {"age": "measurement"}.')
    for name, kind in kinds.items():
        check_choice(f"The kind of {name}", kind, KINDS)


def words(name: str) -> set[str]:
    """The words of a name such as visitDay or site_id, in lower case."""
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_whole(column: Covariate) -> bool:
    """Whether every value is a whole number."""
    return bool(np.all(column.distinct[0] % 1 == 0))


def is_code(column: Covariate) -> bool:
    """Whether the values could be the numbers of levels."""
    values = column.distinct[0]
    return len(values) == 2 or (is_whole(column) and np.ptp(values) < CODE_RANGE * len(values))


def kind_of(column: Covariate, is_index: bool, is_number: bool) -> ColumnKind:
    """`is_index` if the model picks effects with it, and `is_number` if it computes with it."""
    n_levels, named = len(column.distinct[0]), words(column.name)
    repeats, is_unique = n_levels <= len(column.values) / 2, n_levels == len(column.values)
    if column.origin is not None:
        return "time"
    if column.levels is None and n_levels > 2 and _names_time(column.name, repeats):
        return "time"
    if is_index:
        return "label" if is_unique else "group"
    if n_levels == 2:
        return "category"
    if column.levels is not None:
        if named & GROUPS and not is_unique:
            return "group"
        if not repeats:
            return "label"
        return "group" if n_levels > FEW_LEVELS else "category"
    if is_number or not is_whole(column) or named & MEASUREMENTS:
        return "measurement"
    if not repeats:
        counts_rows = is_unique and np.ptp(column.values) == n_levels - 1
        is_id = bool(named & {"id", "rownames", "row", "unnamed"}) or bool(named) & (named < GROUPS)
        if is_id and not is_unique:
            return "group"
        return "label" if counts_rows or is_id else "measurement"
    if named & GROUPS:
        return "group"
    if named & CATEGORIES:
        return "category"
    return "group" if _numbers_groups(column) else "measurement"


def _names_time(name: str, repeats: bool) -> bool:
    named = words(name)
    if "t" in named:  # As in t1 or t_max, it stands for much else.
        return name.lower() == "t" or named in ({"t", "idx"}, {"t", "index"})
    times = TIMES | ELAPSED if repeats else TIMES
    return bool(named & times) and named <= times | OF_TIME


def _numbers_groups(column: Covariate) -> bool:
    """Whether repeated whole numbers, of which the name says nothing, are codes of groups."""
    values, counts = column.distinct[0], np.bincount(column.distinct[1])
    if not np.ptp(counts):
        return is_code(column) or len(values) > FEW_LEVELS
    if values[0] not in (0, 1) or not is_code(column):
        return False
    excess = counts - counts.mean()
    is_uneven = special.chdtrc(len(counts) - 1, excess @ excess / counts.mean()) < UNEVEN_P
    is_smooth = excess[1:] @ excess[:-1] > SMOOTH * (excess @ excess)
    falls_from_zero = values[0] == 0 and bool(np.all(np.diff(counts) < 0))
    return not (is_uneven and (is_smooth or falls_from_zero))


def places(columns: Sequence[Covariate]) -> set[str]:
    """The names of the first pair of columns that are named as the axes of a map."""
    numeric = {c.name: words(c.name) - OF_PLACE for c in columns if c.kind == "measurement"}
    for axes in AXES:
        pair = [[n for n, own in numeric.items() if len(own) == 1 and own <= axis] for axis in axes]
        if all(len(names) == 1 for names in pair):
            return {names[0] for names in pair}
    return set()


def as_kind(column: Covariate, kind: ColumnKind) -> Covariate:
    """The column as this kind. Groups are numbered afresh, so that no test reads their codes."""
    values, codes = column.distinct
    if kind in ("group", "category") and column.levels is None and len(values) > 2:
        levels = pd.Index([column.level(at) for at in range(len(values))])
        return replace(column, kind=kind, values=codes.astype(float), levels=levels, origin=None)
    if kind in ("measurement", "time", "place") and column.levels is not None:
        if not getattr(column.levels, "ordered", False) and len(values) > 2:
            raise InputError(
                f"{column.name} holds text, such as {column.level(0)!r}, so it cannot be read as "
                f"a {kind}. Convert it to numbers, dates or an ordered Categorical."
            )
        return replace(column, kind=kind, levels=None)
    return replace(column, kind=kind)
