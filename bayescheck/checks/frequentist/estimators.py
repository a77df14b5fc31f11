"""Estimates that can be repeated on resampled data: their interface, and a plain statistic."""

from collections import Counter
from collections.abc import Callable
from itertools import repeat
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayescheck.common.errors import InputError

# A judgement: the jackknife within each resample costs one evaluation for each of these groups.
INNER_GROUPS = 10


class Estimator(Protocol):
    """Estimates `labels` from `n` units. `samplers` counts the refits that it has made."""

    n: int
    labels: list[str]
    samplers: Counter

    def __call__(self, samples: Any, errors: bool) -> np.ndarray:
        """For each sample of the units' positions: estimates and, if asked for, standard errors."""


class OfData:
    """A function of one table, or of several arrays whose rows go together."""

    def __init__(self, data: Any, statistic: Callable[..., Any]) -> None:
        parts = data if isinstance(data, tuple) else (data,)
        self.parts = [
            p if isinstance(p, pd.DataFrame | pd.Series) else np.asarray(p) for p in parts
        ]
        lengths = {len(part) if part.ndim else 0 for part in self.parts}
        if len(lengths) != 1 or min(lengths) < 3:
            raise InputError(
                "The data must be a table, an array or a tuple of arrays of one length, with at "
                "least three rows."
            )
        self.n, self.statistic = min(lengths), statistic
        self.samplers: Counter = Counter()
        value = self._at([np.arange(self.n)])[0]
        self.labels = (
            ["statistic"] if len(value) == 1 else [f"statistic[{i}]" for i in range(len(value))]
        )

    def _at(self, samples: Any) -> np.ndarray:
        columns = [map(part.take, samples, repeat(0)) for part in self.parts]
        with np.errstate(all="ignore"):
            return np.array(list(map(self.statistic, *columns)), float).reshape(len(samples), -1)

    def __call__(self, samples: Any, errors: bool) -> np.ndarray:
        estimates = self._at(samples)
        if not errors:
            return np.stack([estimates, np.nan * estimates], axis=1)
        k = min(self.n, INNER_GROUPS)  # A jackknife over a few groups of rows.
        folds = np.random.default_rng(0).permutation(self.n) % k
        without = [self._at(np.asarray(samples)[:, folds != at]) for at in range(k)]
        return np.stack([estimates, np.std(without, axis=0) * np.sqrt(k - 1)], axis=1)
