"""Users' columns as clean arrays. Nothing is dropped or guessed silently."""

from typing import Any

import numpy as np
import pandas as pd

from bayescheck.common.errors import InputError
from bayescheck.common.text import listing, plural

TRUTH = {"yes": 1, "y": 1, "true": 1, "t": 1, "1": 1, "no": 0, "n": 0, "false": 0, "f": 0, "0": 0}


def complete(name: str, values: Any) -> pd.Series:
    """One column, with no missing or blank value."""
    if np.ndim(values) > 1 or not np.size(values):
        raise InputError(f"{name} must be one column of values; it has shape {np.shape(values)}.")
    column = pd.Series(values if np.ndim(values) else [values])
    missing = column.isna()
    if column.dtype.kind == "O":
        missing |= column.astype(str).str.strip() == ""
    if missing.any():
        raise InputError(
            f"The column {name} has {plural(int(missing.sum()), 'missing value')} (rows "
            f"{listing(column.index[missing])}). Fill them in, or drop those rows."
        )
    return column


def numbers(name: str, values: Any, above: float = -np.inf) -> np.ndarray:
    """Finite numbers over `above`."""
    column = complete(name, values)
    array = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if not (good := np.isfinite(array) & (array > above)).all():
        need = "finite numbers" if above == -np.inf else f"finite numbers above {above:g}"
        raise InputError(f"{name} must hold {need}; it has {listing(column[~good].unique())}.")
    return array


def counts(name: str, values: Any) -> np.ndarray:
    """Whole numbers from 0."""
    array = numbers(name, values)
    if (bad := (array < 0) | (array % 1 != 0) | (array > 2**53)).any():
        raise InputError(
            f"{name} must hold counts: whole numbers from 0; it has {listing(array[bad])}."
        )
    return array.astype(int)


def binary(name: str, values: Any) -> np.ndarray:
    """0 and 1, from 0/1, true/false or yes/no."""
    column = complete(name, values)
    words = column.astype(str).str.strip().str.lower().str.removesuffix(".0").map(TRUTH)
    if words.isna().any():
        raise InputError(
            f"The outcome {name} must be 0/1, true/false or yes/no; it has "
            f"{listing(column[words.isna()].unique())}. Recode it, or give trials= for counts."
        )
    return words.to_numpy(int)


def alike(name: str, values: np.ndarray, size: int) -> np.ndarray:
    """One value for all, or one for each."""
    if len(values) not in (1, size):
        raise InputError(f"{name} has {len(values)} values, but {size} are needed.")
    return np.broadcast_to(values, size).copy()


def successes_within(name: str, successes: np.ndarray, trials: np.ndarray) -> None:
    """Refuse more successes than trials."""
    if (successes > trials).any():
        raise InputError(
            f"{name} exceeds the number of trials in rows "
            f"{listing(np.flatnonzero(successes > trials))}."
        )
