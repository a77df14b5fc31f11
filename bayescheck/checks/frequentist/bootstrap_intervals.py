"""Confidence intervals from resampled replicates, as columns of a table."""

from typing import Any

import numpy as np
from scipy import special, stats


def end_columns(name: str, ends: Any) -> dict[str, np.ndarray]:
    """The columns of one interval's ends."""
    return {f"{name}_low": ends[0], f"{name}_high": ends[1]}


def percentile(estimate: np.ndarray, replicates: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """The estimate, its standard error and bias, and the percentile interval."""
    return {
        "estimate": estimate,
        "se": replicates.std(axis=0, ddof=1),
        "bias": replicates.mean(axis=0) - estimate,
        **end_columns(
            "percentile", np.quantile(replicates, [(1 - level) / 2, (1 + level) / 2], axis=0)
        ),
    }


def studentised(
    estimate: np.ndarray, replicates: np.ndarray, level: float
) -> dict[str, np.ndarray]:
    """The bootstrap-t interval. Each row holds estimates, then their standard errors."""
    with np.errstate(all="ignore"):
        pivots = np.nan_to_num(
            (replicates[:, 0] - estimate[0]) / replicates[:, 1], posinf=np.inf, neginf=-np.inf
        )
        pivots = np.quantile(pivots, [(1 + level) / 2, (1 - level) / 2], axis=0, method="nearest")
        return end_columns("studentised", estimate[0] - pivots * estimate[1])


def bca(estimate: np.ndarray, replicates: np.ndarray, left_out: np.ndarray, level: float) -> dict:
    """Efron (1987). The acceleration is a sixth of the skewness of the jackknife's total."""
    bias_correction = special.ndtri(
        ((replicates < estimate).mean(axis=0) + (replicates <= estimate).mean(axis=0)) / 2
    )
    z = bias_correction + special.ndtri([[(1 - level) / 2], [(1 + level) / 2]])
    with np.errstate(all="ignore"):
        influence = left_out.mean(axis=0) - left_out
        acceleration = (influence**3).sum(axis=0) / (6 * (influence**2).sum(axis=0) ** 1.5)
        levels = special.ndtr(bias_correction + z / (1 - acceleration * z))
    return end_columns("bca", stats.quantile(replicates, levels, axis=0))
