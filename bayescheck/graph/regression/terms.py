"""Which functions of each column a design holds. It goes by values, however they were written."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from bayescheck.data.covariates import Covariate

# A judgement: nobody writes a higher power by hand.
MAX_POWER = 6
# A column with less than this share of its length outside a span lies in it, to single precision.
IN_SPAN = 1e-5
# A judgement: these rows are enough to tell an exact relation from a close one.
MAX_ROWS = 2000


class Design:
    """The span of the arrays that a model multiplies by its parameters."""

    def __init__(self, arrays: Sequence[np.ndarray], n: int) -> None:
        self._rows = slice(None, None, -(-n // MAX_ROWS))
        aligned = [a.reshape(n, -1) for a in arrays if a.size == n or a.shape[:1] == (n,)]
        matrix = np.hstack([np.ones((n, 1)), *(a for a in aligned if a.shape[1] < n / 2)])
        matrix = np.nan_to_num(matrix[self._rows].astype(float), posinf=0, neginf=0)
        matrix[:, 1:] -= matrix[:, 1:].mean(axis=0)
        lengths = np.linalg.norm(matrix, axis=0)
        self._basis = linalg.orth(matrix[:, lengths > 0] / lengths[lengths > 0], rcond=1e-10)

    def degree(self, covariate: Covariate) -> int:
        """The highest power of the column in the design; 0 if there is none."""
        x = covariate.values[self._rows]
        if not np.ptp(x):
            return 0
        highest = min(MAX_POWER, len(covariate.distinct[0]) - 1)
        raw, centred = x / np.abs(x).max(), (x - x.mean()) / x.std()
        # Far from zero, the raw powers are all but linear, so only the centred ones tell.
        bases = [centred, raw] if np.ptp(raw) > 0.5 else [centred]
        found = (k for k in range(1, highest + 1) for base in bases if self._holds(base**k))
        return max(found, default=0)

    def _holds(self, column: np.ndarray) -> bool:
        column = column - column.mean()
        outside = column - self._basis @ (self._basis.T @ column)
        return bool(np.linalg.norm(outside) < IN_SPAN * np.linalg.norm(column))


def powers(covariates: Sequence[Covariate]) -> dict[str, str]:
    """Each column that is a whole power of another, with that other."""
    curved = [c for c in covariates if c.levels is None and len(c.distinct[0]) > 2]
    if len(curved) < 2:
        return {}
    values = np.array([c.values[:: -(-len(c.values) // MAX_ROWS)] for c in curved])
    found: dict[str, str] = {}
    with np.errstate(all="ignore"):
        scores = _unit(values)
        linear = np.abs(scores @ scores.T) > 1 - IN_SPAN
        for k in range(2, MAX_POWER + 1):
            for base in (values, scores):
                same = np.abs(scores @ _unit(base**k).T) > 1 - IN_SPAN**2
                found |= {curved[i].name: curved[j].name for i, j in np.argwhere(same & ~linear)}
    return found


def _unit(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


def same_groups(covariate: Covariate, index: np.ndarray) -> bool:
    """Whether an array of indices divides the rows as the column does."""
    levels, codes = covariate.distinct
    if index.size != len(codes) or len(np.unique(index)) != len(levels):
        return False
    return len(np.unique(index.ravel() * len(levels) + codes)) == len(levels)
