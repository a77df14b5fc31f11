"""The table beside a fit: the user's, or the one that the model was built from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from bayescheck.common.errors import InputError
from bayescheck.data.agreement import Observed, is_reordered, outcome_columns, reordered
from bayescheck.data.cells import dates
from bayescheck.data.covariates import numbered
from bayescheck.data.kinds import Kinds
from bayescheck.data.matching import is_recoding
from bayescheck.data.reading import read_table


@dataclass(frozen=True, eq=False)
class DataTable:
    """`outcomes` names the columns that hold an outcome; `inputs` those of the model's formula."""

    frame: pd.DataFrame
    observed: Sequence[Observed]
    outcomes: set[str]
    inputs: set[str] = field(default_factory=set)

    @cached_property
    def typed(self) -> pd.DataFrame:
        """The frame, with dates in place of text that spells them beyond doubt."""
        frame = self.frame.reset_index(drop=True)
        for name, column in frame.items():
            text = column.dropna().astype(str) if column.dtype.kind == "O" else column[:0]
            try:
                if len(text) and (found := dates(text)) is not None:
                    frame[name] = found
            except InputError:  # As categories, such dates are still tested.
                continue
        return frame


def joined(
    given: pd.DataFrame | None,
    own: tuple[pd.DataFrame, pd.Series, set[str], set[str]] | None,
    observed: Sequence[Observed],
    kinds: Kinds,
) -> DataTable | None:
    """`own` is the model's frame, the rows that it kept, and its formula's inputs and outcomes."""
    if own is None:
        if given is None:
            return None
        return DataTable(given, observed, outcome_columns(given, observed, kinds))
    whole, kept, inputs, responses = own
    frame = read_table(whole.loc[kept.to_numpy(), ~whole.columns.duplicated()])
    exempt = {*kinds, *responses}
    if given is not None:
        given = given[kept.to_numpy()] if len(given) == len(whole) else given
        outcome_columns(given, observed, kinds)
        _check_same(given, frame, inputs | responses)
    try:
        outcomes = outcome_columns(frame, observed, exempt)
    except InputError:  # The model's data were replaced after it was built.
        return joined(given, None, observed, kinds)
    if given is not None and len(given) == len(frame):
        frame = given.assign(**{n: frame[n].array for n in frame if n not in given})
        outcomes = outcome_columns(frame, observed, exempt)
    return DataTable(frame, observed, outcomes | responses, inputs)


def _check_same(given: pd.DataFrame, own: pd.DataFrame, names: set[str]) -> None:
    """Rows can be moved without changing a discrete outcome, but the formula's columns show it."""
    for name in sorted(names.intersection(given, own)) if len(given) == len(own) else ():
        first, second = (numbered(name, frame[name], True) for frame in (given, own))
        if first and second and is_reordered(first, second) and not is_recoding(first, second):
            raise reordered(name, name)
