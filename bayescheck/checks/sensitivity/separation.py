"""Finds predictors that split a binomial outcome's successes from its failures."""

import numpy as np
from scipy import optimize

from bayescheck.checks.shared.covariates import predictors
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.errors import Unavailable
from bayescheck.common.findings import Finding
from bayescheck.common.grading import Consequence, Status, of_fact
from bayescheck.common.remedies import Remedy
from bayescheck.common.text import listing
from bayescheck.graph.draws import evenly_spaced, take
from bayescheck.numerics.discrepancy import unit

# The linear program solves to 1e-7, so a coefficient under this is zero.
ZERO_COEFFICIENT = 1e-6
# Likewise for its objective, which sums that error over the rows.
ZERO_MARGIN = 1e-4
# A judgement: so many rows for each column nearly always show an overlap that is there.
ROWS_PER_COLUMN = 100


def separation(fitted: FittedModel, has_heavy_tails: bool) -> list[Finding]:
    """A finding for each separated outcome: an alarm if the prior leaves the tails heavy."""
    model = fitted.model
    if model is None:
        return []
    status = of_fact(Consequence.DOUBTFUL if has_heavy_tails else Consequence.HARMLESS)
    separators = {
        name: _separators(fitted, name)
        for name in model.variables.observed
        if name in fitted.outcomes and _is_binomial(fitted, name)
    }
    return [
        _finding(name, found, status) for name, found in separators.items() if found is not None
    ]


def _is_binomial(fitted: FittedModel, name: str) -> bool:
    """Whether the outcome is binomial, and its rows are all the data on it."""
    try:
        return fitted.need_model("Separation").likelihood(name).conditional.is_binomial
    except Unavailable:
        return False


def _separators(fitted: FittedModel, name: str) -> tuple[str, ...] | None:
    """The predictors that separate: none if the intercept does, and None if nothing does."""
    model, first = fitted.need_model("Separation"), take(fitted.draws, slice(1))
    distribution, rows = model.likelihood(name).conditional, fitted.restated(name)
    order = rows.order if rows else slice(None)
    y, trials = (a.ravel()[order] for a in (distribution.values(first), distribution.trials(first)))
    used = [
        column
        for column in predictors(fitted, fitted.outcomes[name])
        if column.used
        and not (column.is_grouping and model.roles.effects)
        and not np.array_equal(column.values, trials)
    ]
    names, columns = [], []
    for column in used:
        levels, codes = column.distinct
        dummies = (
            [1.0 * (codes == at) for at in range(1, len(levels))] if column.is_grouping else []
        )
        columns += dummies or [column.values]
        names += [column.name] * (len(dummies) or 1)
    x = np.column_stack([np.ones(len(y)), *(unit(c) * np.sqrt(len(y)) for c in columns)])
    direction = _separating_direction(np.vstack([x[y > 0], -x[y < trials]]))
    if direction is None:
        return None
    involved = np.flatnonzero(np.abs(direction[1:]) > ZERO_COEFFICIENT)
    return tuple(dict.fromkeys(names[at] for at in involved))


def _separating_direction(rows: np.ndarray) -> np.ndarray | None:
    """A direction that no row opposes, by linear programming (Konis, 2007)."""
    subset = rows[evenly_spaced(len(rows), ROWS_PER_COLUMN * rows.shape[1])]
    # A subset that is not separated settles it, if it spans every direction.
    if (
        len(subset) < len(rows)
        and np.linalg.matrix_rank(subset) == rows.shape[1]
        and _separating_direction(subset) is None
    ):
        return None
    distinct = np.unique(rows, axis=0)
    solution = optimize.linprog(
        -distinct.sum(axis=0), -distinct, np.zeros(len(distinct)), bounds=(-1, 1)
    )
    return solution.x if solution.success and -solution.fun > ZERO_MARGIN else None


def _finding(name: str, columns: tuple[str, ...], status: Status) -> Finding:
    message = (
        f"Separation: {listing(columns) or 'the intercept'} predicts {name} perfectly "
        "for some or all rows, so only the prior bounds the size of the effect."
    )
    advice = "Report quantiles and the prior. The sign of the effect is known; its size is not."
    remedy = Remedy("justify_prior", name, columns)
    return Finding(
        "sensitivity.separation",
        status,
        message,
        advice,
        variable=name,
        columns=columns,
        remedy=remedy,
    )
