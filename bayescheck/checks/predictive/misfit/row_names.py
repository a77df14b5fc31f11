"""Names a row as the modeller's table does."""

import numpy as np

from bayescheck.checks.shared.covariates import readings
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.table_columns import table_rows


def row_name(fitted: FittedModel, name: str, position: int) -> str:
    """By a column of labels, or else by the index. Empty if the position says as much."""
    rows = table_rows(fitted, name)
    if rows is None or fitted.data is None:
        return ""
    table, row = fitted.data, rows[position]
    for column in readings(fitted, fitted.outcomes[name]):
        if column.kind == "label" and column.name in table:
            return f"{column.name} {table[column.name].iloc[row]}"
    is_position = np.array_equal(table.index, np.arange(len(table))) and row == position
    return "" if is_position else f"row {table.index[row]}"
