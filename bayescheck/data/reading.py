"""The user's table, from a DataFrame or from a file as a spreadsheet saves it."""

import csv
import io
import os
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from bayescheck.common.errors import InputError
from bayescheck.common.limits import check_limit
from bayescheck.common.text import listing
from bayescheck.data.cells import typed

type TableLike = pd.DataFrame | str | os.PathLike[str]
SEPARATORS = ",;\t|"
# Lines that settle the separator and the number of columns.
TRIAL_LINES = 200


def read_table(data: TableLike) -> pd.DataFrame:
    """The table with text for names, and any named index among its columns."""
    table = _read(Path(data)) if isinstance(data, str | os.PathLike) else data
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            "data must be a pandas DataFrame, or the path of a CSV or Parquet file; got "
            f"{type(data).__name__}."
        )
    if isinstance(table.index, pd.DatetimeIndex | pd.PeriodIndex) and table.index.name is None:
        table = table.rename_axis("date")
    named = [name for name in table.index.names if name is not None and name not in table]
    table = table.reset_index(named) if named else table
    table = table.set_axis([str(name) for name in table.columns], axis=1)
    if table.columns.has_duplicates:
        repeated = listing(table.columns[table.columns.duplicated()].unique())
        raise InputError(f"The table has more than one column named {repeated}. Rename them.")
    return table


def _read(path: Path) -> pd.DataFrame:
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return pd.read_parquet(path)
        check_limit("bytes of text", path.stat().st_size, path, "Save it as Parquet.")
        return _parsed(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(
            f'{path} is not UTF-8 text. Save it as "CSV UTF-8", or as Parquet.'
        ) from error
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def _parsed(text: str) -> pd.DataFrame:
    text = re.sub(r"\Asep=.\n", "\n", text)
    if "\0" in text:
        raise InputError('it is not UTF-8 text. Save it as "CSV UTF-8".')
    trial = "\n".join(text.split("\n", TRIAL_LINES)[:TRIAL_LINES])
    separator = max(SEPARATORS, key=lambda mark: _regularity(trial, mark))
    rows = _rows(text, separator)
    width = max((_filled(row) for row in rows.values()), default=0)
    # Titles and notes fill one cell, or few. A header may leave the row labels' cell empty.
    least = max(min(width, 2), width // 2 + 1 if width > 3 else 0)
    start = next((line for line, row in rows.items() if _filled(row) >= least), 0)
    body = {line: row for line, row in rows.items() if line > start}
    if not body:
        raise InputError("it needs a line of column names, and rows under it.")
    header = rows[start]
    for line, row in body.items():
        if any(row[len(header) :]):
            raise InputError(
                f"line {line} has {len(row)} cells, but the header on line {start} has "
                f"{len(header)}. Put quotes around any value that holds {separator!r}."
            )
        if row == header:
            raise InputError(f"line {line} repeats the header. Remove it.")
    cells = pd.DataFrame(list(body.values()), list(body)).reindex(columns=range(len(header)))
    cells = cells.fillna("").astype(str)
    kept = [at for at, name in enumerate(header) if name or (cells[at] != "").any()]
    columns = [typed(cells[at].rename(header[at] or f"unnamed {at + 1}"), separator) for at in kept]
    return pd.concat(columns, axis=1).reset_index(drop=True)


def _rows(text: str, separator: str) -> dict[int, list[str]]:
    """The cells of each row that has any, by line."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return {line: row for line, row in rows if any(row)}


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _regularity(text: str, separator: str) -> tuple[int, bool]:
    """How many rows split alike. Commas lose a tie, since they may be decimal marks."""
    widths = Counter(len(row) for row in _rows(text, separator).values() if len(row) > 1)
    count = max(widths.values(), default=0)
    return count, (separator != ",") == bool(count)
