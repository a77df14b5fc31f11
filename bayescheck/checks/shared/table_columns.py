"""The table's columns, lined up with one outcome's values."""

from dataclasses import replace

import numpy as np

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.data.covariates import fingerprint, numbered
from bayescheck.data.matching import is_linear, partition
from bayescheck.data.merging import Column


def table_rows(fitted: FittedModel, name: str) -> np.ndarray | None:
    """The table's row for each value of the outcome; None if it is not that outcome's table."""
    if name not in fitted.outcomes or (table := fitted.table) is None:
        return None
    return next((o.rows(len(table.frame)) for o in table.observed if o.name == name), None)


def censored_rows(fitted: FittedModel, observed: np.ndarray, size: int) -> np.ndarray | None:
    """The table's rows of the `observed` values and then the rest, if a column marks them."""
    if fitted.data is None or len(fitted.data) != size:
        return None
    columns = [c for name, column in fitted.data.items() if (c := numbered(name, column, False))]
    marks = [c.values == v for c in columns if len(c.distinct[0]) <= 3 for v in c.distinct[0]]
    for mark in (m for own in marks for m in (own, ~own) if m.sum() == len(observed)):
        if any(is_linear(column.values[mark], observed) for column in columns):
            return np.argsort(~mark, kind="stable")
    return None


def table_columns(fitted: FittedModel, rows: np.ndarray) -> list[Column]:
    """Each column that varies over these rows, without repeats of another."""
    assert fitted.table is not None
    table = fitted.table
    found: dict[tuple[object, bytes], Column] = {}
    # Of two equal columns, the one that the formula or the user names is kept.
    for name in sorted(table.frame, key=lambda n: n not in table.inputs and n not in fitted.kinds):
        used = name in table.inputs
        if covariate := numbered(name, table.typed[name].iloc[rows], used):
            column = Column(replace(covariate, only_in_table=not used))
            column.is_outcome = name in table.outcomes
            kind = fitted.kinds.get(name, column.kind)
            is_discrete = kind in ("group", "category")
            key = partition(covariate) if is_discrete else fingerprint(covariate.values)
            is_kept = used or kind in ("outcome", "label", "ignore")
            if found.setdefault((is_discrete or kind, key), column) is not column and is_kept:
                found[kind, name.encode()] = column
    return list(found.values())


def table_labels(fitted: FittedModel, name: str, column: str) -> np.ndarray | None:
    """A column's own labels for each value of the outcome, if the table has it."""
    if fitted.table is None or column not in fitted.table.frame:
        return None
    rows, labels = table_rows(fitted, name), fitted.table.typed[column].to_numpy()
    if rows is not None:
        return labels[rows]
    for own in fitted.outcomes:
        restated = fitted.restated(own) if fitted.sampled(own) else None
        if restated is None or not restated.borrowed:
            continue
        observed = np.asarray(fitted.outcomes[own].data).ravel()
        rows = censored_rows(fitted, observed, len(restated.positions))
        if rows is not None and name == own:
            return labels[rows[: len(observed)]]
        lent = [at for at, (term, _) in enumerate(restated.borrowed) if term == name]
        if rows is not None and len(lent) == fitted.outcomes[name].points.size:
            return labels[rows[len(observed) :][lent]]
    return None
