"""Joins a model's arrays with the columns that they were made from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bayescheck.data import matching
from bayescheck.data.agreement import is_reordered, reordered
from bayescheck.data.covariates import ColumnKind, Covariate, fingerprint
from bayescheck.data.date_parts import with_calendar
from bayescheck.data.kinds import Kinds, as_kind, is_code, kind_of, places


@dataclass(eq=False)
class Column:
    """A covariate before its kind is read, with what the model does with it."""

    covariate: Covariate
    is_index: bool = False
    is_number: bool = False
    is_named: bool = True
    is_outcome: bool = False
    alias: str = ""
    """Its name in the model, if it has taken the table's."""

    def absorb(self, array: "Column", is_number: bool) -> None:
        """Record that the model holds this column as that array."""
        used = self.covariate.used or array.covariate.used
        self.covariate = replace(self.covariate, used=used, only_in_table=False)
        self.is_index |= array.is_index
        self.is_number |= is_number and array.is_number
        self.alias = self.alias or array.covariate.name * array.is_named

    @property
    def kind(self) -> ColumnKind:
        """The kind that it appears to be."""
        if self.is_outcome and not self.covariate.used:
            return "outcome"
        own = kind_of(self.covariate, self.is_index, self.is_number)
        if own in ("measurement", "label") and self.alias:
            renamed = replace(self.covariate, name=self.alias)
            return "time" if kind_of(renamed, self.is_index, self.is_number) == "time" else own
        return (
            own if self.is_named or own != "time" else "group" if self.is_index else "measurement"
        )


def merged(columns: list[Column], arrays: list[Column], is_complete: bool) -> list[Column]:
    """The `columns`, and the `arrays` that are none of them.

    `is_complete` if a formula made every array from the columns.
    """
    left = [array for array in arrays if not _absorbed(array, columns)]
    distinct: dict[bytes, Column] = {}
    for array in sorted(left, key=lambda array: not array.is_named):
        own = array.covariate
        key = matching.partition(own) if array.is_index else fingerprint(own.values)
        if distinct.setdefault(key, array) is not array:
            distinct[key].absorb(array, True)
    left = _without_dummies(list(distinct.values()), columns)
    sources = columns + [array for array in left if array.is_named]
    kept = [array for array in left if _stands_alone(array, sources, columns, is_complete)]
    _mark_sources(columns)
    names = {column.covariate.name for column in columns}
    for array in kept:
        if array.covariate.name in names:
            array.covariate = replace(array.covariate, name=f"the model's {array.covariate.name}")
    return sorted(kept + columns, key=lambda column: column.covariate.only_in_table)


def _absorbed(array: Column, columns: list[Column]) -> bool:
    own = array.covariate
    ranked = sorted(columns, key=lambda c: (c.covariate.name != own.name, not c.covariate.used))
    for column in ranked:
        if matching.is_copy(own, column.covariate):
            column.absorb(array, True)
            return True
    for column in ranked if array.is_index or is_code(own) else ():
        if matching.is_recoding(own, column.covariate):
            column.absorb(array, False)
            return True
    for column in ranked[:1]:
        other = column.covariate
        if other.only_in_table and other.name == own.name and is_reordered(other, own):
            raise reordered(other.name, own.name)
    return False


def _mark_sources(columns: list[Column]) -> None:
    """A table may hold both x and the log of it that the model uses."""
    used = [column.covariate for column in columns if column.covariate.used]
    for column in columns:
        own = column.covariate
        if not (own.used or column.is_outcome) and any(
            len(other.distinct[0]) > 2 and matching.transform_name(other, own) for other in used
        ):
            column.covariate = replace(own, used=True, only_in_table=False)
            column.is_number = True


def _without_dummies(arrays: list[Column], columns: list[Column]) -> list[Column]:
    """A factor stands for its contrasts, if they tell all its levels apart."""
    for column in columns:
        factor = column.covariate
        dummies = [a for a in arrays if matching.is_contrast(a.covariate, factor)]
        if dummies and len(dummies) >= len(factor.distinct[0]) - 1:
            for dummy in dummies:
                column.absorb(dummy, False)
            if column.kind == "measurement":
                column.covariate = as_kind(column.covariate, "category")
            arrays = [array for array in arrays if array not in dummies]
    return arrays


def _stands_alone(
    array: Column, sources: list[Column], columns: list[Column], is_complete: bool
) -> bool:
    """Whether to keep the array. A transform is named for its source, which counts as used."""
    if array.is_index or not array.covariate.used:
        return True
    for source in columns if array.is_named else sources:
        if name := matching.transform_name(array.covariate, source.covariate):
            source.absorb(replace(array, is_named=False), True)
            if not array.is_named:
                array.covariate = replace(array.covariate, name=name)
            return True
    for source in columns:
        is_eligible = (source.covariate.used or not is_complete) and not source.is_outcome
        is_eligible = is_eligible and source.kind == "measurement"
        if is_eligible and matching.is_curve(array.covariate, source.covariate):
            source.absorb(replace(array, is_named=False), True)
            return array.is_named
    return not is_complete


def read_kinds(columns: Sequence[Column], kinds: Kinds) -> list[Covariate]:
    """Each column as its kind, without those that the user has set aside."""
    found = []
    for column in columns:
        kind = kinds.get(column.covariate.name) or kinds.get(column.alias) or column.kind
        if kind != "ignore":
            found.append(as_kind(column.covariate, kind))
    pair = set() if "place" in kinds.values() else places(found)
    found = [replace(c, kind="place") if c.name in pair - set(kinds) else c for c in found]
    return with_calendar(found, kinds)
