"""Finds posteriors whose tails are too heavy for a mean."""

import numpy as np
import pandas as pd

from bayescheck.common.findings import Finding
from bayescheck.common.text import listing, number
from bayescheck.numerics.psis import fit_pareto, tail_length

# Above this Pareto shape no practical number of draws gives a mean (Vehtari and others, 2024).
HEAVY_K = 0.7
# A judgement: a tail that ends within this multiple of where it starts cannot move the mean.
MIN_REACH = 3


def has_heavy_tails(draws: np.ndarray) -> np.ndarray:
    """For each row of (element, draw), from a Pareto fit to the distances from its median."""
    kept = tail_length(draws.shape[1])
    distances = np.abs(draws - np.median(draws, axis=1, keepdims=True))
    tails = np.sort(np.partition(distances, -kept - 1, axis=1)[:, -kept - 1 :], axis=1)
    with np.errstate(all="ignore"):
        k = fit_pareto(tails[:, 1:] - tails[:, :1])[0]
    return (k > HEAVY_K) & (tails[:, -1] > MIN_REACH * tails[:, 0])


def heavy_tails(rows: pd.DataFrame) -> list[Finding]:
    """A note on these rows of an `interval_table`, if there are any."""
    if rows.empty:
        return []
    first = rows.iloc[0]
    message = (
        f"Heavy tails: {listing(rows.index)} may have no mean or standard deviation. The median "
        f"of {first.name} is {number(first['median'])}, with 5% and 95% quantiles "
        f"{number(first['5%'])} and {number(first['95%'])}."
    )
    advice, variable = "Report quantiles, not means.", str(first.name)
    return [
        Finding("sensitivity.heavy_tails", "note", message, advice, len(rows), variable=variable)
    ]
