"""Ties a table's rows to an outcome's, and refuses a table that holds other data."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayescheck.common.errors import InputError
from bayescheck.common.text import listing, plural
from bayescheck.data.covariates import FEW_LEVELS, Covariate, follows, numbered
from bayescheck.data.matching import by_level, is_linear, is_recoding

# A judgement: a column with the outcome's name and this rank correlation with it is what the
# outcome was made from, as a count is for a rate.
RELATED = 0.5
# A judgement: a wide table holds at most this many of an outcome's columns.
MAX_WIDE = 50


@dataclass(frozen=True, eq=False)
class Observed:
    """An outcome's values, NaN where unknown. `mask` places those of a partly imputed one."""

    name: str
    values: np.ndarray
    mask: np.ndarray | None = None

    @property
    def lengths(self) -> list[int]:
        """The lengths that its table may have."""
        shape = self.values.shape if self.mask is None else self.mask.shape
        leading = [int(np.prod(shape[:end])) for end in range(1, len(shape) + 1)]
        return list(dict.fromkeys([*leading, self.values.size]))

    def rows(self, length: int) -> np.ndarray | None:
        """Each value's row in a table of this length, or None if no such table fits."""
        if length not in self.lengths or not length:
            return None
        if self.mask is None or length not in (len(self.mask), self.mask.size):
            return np.arange(self.values.size) // (self.values.size // length)
        return np.flatnonzero(self.mask) // (self.mask.size // length)

    def columns(self, length: int) -> list[np.ndarray]:
        """The values as columns of such a table."""
        if self.rows(length) is None:
            return []
        values = self.values.astype(float)
        if self.mask is not None and length in (len(self.mask), self.mask.size):
            values = np.full(self.mask.shape, np.nan)
            values[self.mask] = self.values.ravel()
        wide = values.reshape(length, -1)
        is_choice = wide.shape[1] > 1 and np.all(wide.sum(axis=1) == 1) and np.all(wide % 1 == 0)
        return [*wide.T[:MAX_WIDE], *[wide.argmax(axis=1).astype(float)] * bool(is_choice)]


def outcome_columns(
    table: pd.DataFrame, outcomes: Sequence[Observed], exempt: Collection[str]
) -> set[str]:
    """The columns that hold an outcome in some form. Those `exempt` may differ from it."""
    if outcomes and all(outcome.rows(len(table)) is None for outcome in outcomes):
        needs = listing(f"{o.name} has {o.lengths[0]:,}" for o in outcomes)
        raise InputError(
            f"The table has {plural(len(table), 'row')}, but {needs}. Give a row for each "
            "observation, in the model's order, without rows of totals, units or notes."
        )
    found: set[str] = set()
    columns = [c for name in table if (c := numbered(name, table[name], False)) is not None]
    for outcome in outcomes:
        for y in (own := outcome.columns(len(table))):
            pairs = [_paired(c, y, table[c.name].notna().to_numpy()) for c in columns]
            pairs = [pair for pair in pairs if min(map(_n_levels, pair)) > 1]
            copies = {c.name for c, paired in pairs if _restates(c, paired)}
            found |= copies
            for column, paired in pairs:
                is_named = len(own) == 1 and _has_name(column, outcome)
                if not copies and column.name not in exempt:
                    _check_agrees(column, paired, outcome.name, is_named)
                if is_named and _is_source(column, paired):
                    found.add(column.name)
    return found


def _n_levels(column: Covariate) -> int:
    return len(column.distinct[0])


def _has_name(column: Covariate, outcome: Observed) -> bool:
    return column.name.lower() == outcome.name.lower().removesuffix("_observed")


def _paired(column: Covariate, y: np.ndarray, present: np.ndarray) -> tuple[Covariate, Covariate]:
    both = present & np.isfinite(y)
    return column if both.all() else column.at(both), Covariate("", y[both])


def _restates(column: Covariate, y: Covariate) -> bool:
    """Whether either is a monotone function or a recoding of the other."""
    if is_recoding(column, y):
        return True
    if column.levels is not None and _n_levels(column) > 2:
        return False
    # In a table sorted by outcome, a row's number or date rises with it too.
    steps = np.diff(column.distinct[0])
    if column.origin is not None or (len(steps) == len(y.values) - 1 and np.all(steps == 1)):
        return is_linear(column.values, y.values)
    return follows(column, y) or follows(y, column)


def _merges_levels(column: Covariate, y: Covariate) -> bool:
    return _n_levels(column) <= len(y.values) / 2 and by_level(y, column) is not None


def _is_source(column: Covariate, y: Covariate) -> bool:
    """Whether the outcome could have been made from the column."""
    ranks = [pd.Series(c.values).rank() for c in (column, y)]
    return _merges_levels(column, y) or abs(ranks[0].corr(ranks[1])) >= RELATED


def is_reordered(column: Covariate, array: Covariate) -> bool:
    """Whether both hold the same values, in different orders."""
    same = np.allclose(np.sort(column.values), np.sort(array.values), 1e-6, 0)
    return same and not np.allclose(column.values, array.values, 1e-6, 0)


def reordered(column: str, name: str) -> InputError:
    """The refusal of a table whose rows are in another order than the model's."""
    return InputError(
        f"The table's column {column} has the values of the model's {name} in another order. "
        "Give the rows in the order that the model was built with."
    )


def _check_agrees(column: Covariate, y: Covariate, name: str, is_named: bool) -> None:
    # Unrelated columns of a few levels can have the same counts by design.
    is_telling = is_named or (_n_levels(y) > FEW_LEVELS and column.levels is None)
    if is_telling and is_reordered(column, y):
        raise reordered(column.name, name)
    if not is_named:
        return
    differ = ~np.isclose(column.values, y.values, 1e-6, 0)
    if not _merges_levels(column, y) and (differ.mean() < 1 / 2 or not _is_source(column, y)):
        raise InputError(
            f"The table's column {column.name} disagrees with the model's {name} in "
            f"{plural(int(differ.sum()), 'row')}, and is no transform or recoding of it. Give the "
            "table that the model was built from, in the same order. If the column is something "
            "else, rename it, or say what with kinds= (--kind)."
        )
