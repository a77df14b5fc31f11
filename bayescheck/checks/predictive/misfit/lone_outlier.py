"""Tells one wild row, such as a typing error, from the largest value of a long tail."""

import numpy as np

from bayescheck.checks.predictive.misfit.battery import Battery

# A judgement: this many runners-up show how fast the tail falls.
RUNNERS_UP = 10
# In a tail as heavy as a power law, the gap between the logarithms of the two largest values is
# exponential, with the mean that Hill's estimator gives. About 1 gap in 20 is this many times that.
WIDE_GAP = 3.5
# Rows for each coefficient, below which a refit without the row would leave too little noise.
ROWS_PER_TERM = 5


def worst_row(battery: Battery) -> int:
    """The row with the largest residual. They are capped, so the raw error settles a tie."""
    sizes = np.abs(battery.residuals.typical)
    return int(np.lexsort([np.abs(battery.y - battery.predicted), sizes])[-1])


def deleted_errors(battery: Battery) -> np.ndarray:
    """Standardised errors, less the pull that the worst row had on the level and the slopes."""
    spread = battery.residuals.replicates.std(axis=0)
    errors = (battery.y - battery.predicted) / np.maximum(spread, max(spread.mean() / 100, 1e-300))
    used = [c.values for c in battery.covariates if c.used and c.levels is None]
    columns = [battery.predicted, *used][: battery.n // ROWS_PER_TERM]
    design = np.column_stack([np.ones(battery.n), *(c - c.mean() for c in columns)])
    rest = np.arange(battery.n) != worst_row(battery)
    if not np.isfinite(errors).all() or not np.isfinite(design).all():
        return battery.residuals.typical
    return errors - design @ np.linalg.lstsq(design[rest], errors[rest])[0]


def is_lone(battery: Battery) -> bool:
    """Whether the worst row lies further out than even a heavy tail of the others would put it."""
    sizes, worst = np.abs(deleted_errors(battery)), worst_row(battery)
    others = np.sort(np.delete(sizes, worst))[::-1][: min(RUNNERS_UP, battery.n // 3) + 1]
    if len(others) < 2 or others[-1] <= 0 or sizes[worst] <= others[0]:
        return False
    hill = np.mean(np.log(others[:-1] / others[-1]))
    return bool(np.log(sizes[worst] / others[0]) > WIDE_GAP * hill)
