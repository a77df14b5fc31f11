"""Tables as plain data that strict JSON can hold."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bayescheck.common.text import cell

if TYPE_CHECKING:
    import pandas as pd

Cell = float | int | str | bool | None
MAX_STORED = 10_000


@dataclass(frozen=True)
class Table:
    """The first column names the rows. NaN is stored as None, and infinity as text."""

    columns: list[str] = field(default_factory=list)
    rows: list[list[Cell]] = field(default_factory=list)
    n_rows: int = 0
    """How many rows there were, of which the first `MAX_STORED` are kept."""

    @classmethod
    def of(cls, frame: "pd.DataFrame") -> "Table":
        n_rows, frame = len(frame), frame.iloc[:MAX_STORED]
        names = [
            " / ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in frame.index
        ]
        columns = [frame[column].tolist() for column in frame.columns]
        rows = [[_plain(value) for value in row] for row in zip(names, *columns, strict=True)]
        heading = " / ".join(str(name) for name in frame.index.names if name)
        return cls([heading, *map(str, frame.columns)], rows, n_rows)

    def shown(self, most: int) -> list[list[str]]:
        return [
            [
                f"{value:.3f}" if name == "r_hat" and isinstance(value, float) else cell(value)
                for name, value in zip(self.columns, row, strict=True)
            ]
            for row in self.rows[:most]
        ]

    @property
    def numeric(self) -> list[bool]:
        """Which columns to align on the right."""
        return [
            any(type(row[column]) in (int, float) for row in self.rows[:50])
            for column in range(len(self.columns))
        ]


def _plain(value: object) -> Cell:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(float(value))
    if value is None or isinstance(value, bool | int | str):
        return value
    return float(value) if isinstance(value, float) else str(value)
