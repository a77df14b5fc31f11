"""Users' own functions of the parameters."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayescheck.common.charts import Chart, interval_chart
from bayescheck.common.errors import InputError
from bayescheck.graph.draws import Draws, count

Quantity = Callable[..., Any]
Quantities = Mapping[str, Quantity]
# Rows of an interval plot whose labels stay legible.
MAX_PLOTTED = 20
# Two ways to do the same arithmetic agree to this relative error.
ROUNDING = 1e-9


def evaluated(quantities: Quantities, params: Draws) -> dict[str, np.ndarray]:
    """One series for each element of each quantity, by label."""
    series = {}
    for name, function in quantities.items():
        values = at_each_draw(name, function, params)
        for index in np.ndindex(values.shape[1:]):
            label = f"{name}[{', '.join(map(str, index))}]" if index else name
            series[label] = values[(slice(None), *index)]
    return series


def at_each_draw(name: str, function: Quantity, params: Draws) -> np.ndarray:
    """The function sees one draw. If two trials show that it can take all at once, it does."""
    size = count(params)
    frozen = {key: np.broadcast_to(values, values.shape) for key, values in params.items()}

    def one(draw: int) -> np.ndarray:
        return np.asarray(function({key: v[draw] for key, v in frozen.items()}), dtype=float)

    try:
        trials = np.array([one(0), one(size // 2), one(size - 1)])
    except KeyError as error:
        raise InputError(
            f"{name} asks for {error}, but the variables are {', '.join(params)}."
        ) from error
    try:
        vectorised = np.asarray(function(dict(frozen)), dtype=float)
    except (ValueError, TypeError, IndexError):
        vectorised = trials[:0]
    has_shape = vectorised.shape == (size, *trials.shape[1:])
    if has_shape and np.allclose(vectorised[[0, size // 2, -1]], trials, rtol=ROUNDING, atol=0):
        return vectorised
    return np.array([one(draw) for draw in range(size)])


def interval_table(series: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """The mean, standard deviation, median and 90% interval of each series."""
    draws = np.array(list(series.values()), dtype=float).reshape(len(series), -1)
    with np.errstate(all="ignore"):
        columns = [
            draws.mean(axis=1),
            draws.std(axis=1),
            *np.quantile(draws, [0.05, 0.5, 0.95], axis=1),
        ]
    index = pd.Index(list(series), name="parameter")
    return pd.DataFrame(np.transpose(columns), index, ["mean", "sd", "5%", "median", "95%"])


def estimates_chart(title: str, table: pd.DataFrame) -> Chart:
    """The first rows of an `interval_table`."""
    shown = table.iloc[:MAX_PLOTTED]
    interval = [shown[column] for column in ("5%", "median", "95%")]
    return interval_chart(title, "Medians and 90% intervals.", "value", shown.index, interval)
