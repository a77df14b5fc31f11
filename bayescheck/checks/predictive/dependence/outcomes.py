"""Tests for correlation between outcomes: columns of one matrix, or variables on the same rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import xarray as xr

from bayescheck.checks.predictive.dependence.candidates import Shown, pair_chart, searched, typical
from bayescheck.checks.predictive.dependence.series import MIN_SERIES, whole_series
from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.misfit.tests import Test
from bayescheck.numerics import discrepancy as stat
from bayescheck.numerics.pairs import without_skew

type Variable = tuple[str, xr.DataArray, Battery]

# A judgement of speed: a matrix with more columns than this is not a set of outcomes.
MAX_COLUMNS = 50
# A judgement: the bias in a z-score, from parameters that two outcomes share, that can be ignored.
MAX_COUPLING = 0.5
# Keeps Fisher's z finite.
MAX_CORRELATION = 0.9999


def between_columns(layout: xr.DataArray, battery: Battery) -> list[Test]:
    """The strongest correlation between two slices along the shortest axis that is not time."""
    axes = [a for a in range(layout.ndim) if layout.shape[a] > 1]
    if len(axes) < 2 or battery.residuals.positions.max() >= layout.size:
        return []
    places = np.unravel_index(battery.residuals.positions, layout.shape)
    axes = [a for a in axes if not _is_time(battery, places[a])]
    axis = min(axes, key=lambda a: layout.shape[a], default=None)
    if axis is None or layout.shape[axis] > min(MAX_COLUMNS, layout.size / MIN_SERIES):
        return []
    z, present = (
        _by_column(a, battery, layout, axis) for a in (battery.z, np.ones((1, battery.n)))
    )
    present = present[0] > 0
    first, second = np.triu_indices(layout.shape[axis], 1)
    scores, counts = (a[..., first, second] for a in _column_scores(z, present))
    kept = counts >= MIN_SERIES
    if battery.residuals.overparameterised:
        # Overfitted residuals lack a correlation that the replicates rightly have.
        kept &= np.abs(scores[1:].mean(axis=0)) < MAX_COUPLING
    if not kept.any():
        return []
    excess = scores[0] - scores[1:].mean(axis=0) if battery.residuals.pooled else scores.mean(0)
    best = int(np.where(kept, np.abs(excess), -1).argmax())
    i, j = first[best], second[best]
    a, b = (typical(battery, z[:, k])[present[i] & present[j]] for k in (i, j))
    labels = layout.get_index(layout.dims[axis])
    test = battery.of_scores("correlation", scores[:, best])
    test = _shown(test, a, b, lambda name: (f"{name}[{labels[i]}]", f"{name}[{labels[j]}]"))
    return [searched(test, int(kept.sum()))]


def _by_column(z: np.ndarray, battery: Battery, layout: xr.DataArray, axis: int) -> np.ndarray:
    """Values as (draw, column, row), with zeros where the outcome is missing."""
    full = np.zeros((len(z), layout.size))
    full[:, battery.residuals.positions] = z
    columns_first = np.moveaxis(full.reshape(-1, *layout.shape), axis + 1, 1)
    return columns_first.reshape(len(z), layout.shape[axis], -1)


def _is_time(battery: Battery, index: np.ndarray) -> bool:
    """Whether some time column has one value for each position along an axis."""
    return any(
        len(np.unique(index * battery.n + c.distinct[1])) == len(np.unique(index))
        for c in battery.covariates
        if c.is_time
    )


def _column_scores(z: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fisher's z between the columns of (draw, column, row), and the rows each pair shares."""
    sizes, counts = np.maximum(present.sum(axis=1), 1)[:, None], present @ present.T.astype(float)
    centred = (z - z.sum(axis=2, keepdims=True) / sizes) * present
    scaled = centred / np.sqrt(np.maximum(np.vecdot(centred, centred)[..., None] / sizes, 1e-100))
    r = np.clip(scaled @ scaled.mT / np.maximum(counts, 1), -MAX_CORRELATION, MAX_CORRELATION)
    return np.arctanh(r) * np.sqrt(np.maximum(counts - 3, 0)), counts


def between_variables(one: Variable, other: Variable) -> list[Test]:
    """The correlation of two variables, if they share their rows and no latent values."""
    if not _same_rows(one, other):
        return []
    (_, _, first), (other_name, _, second) = one, other
    _, *rows = np.intersect1d(
        first.residuals.positions, second.residuals.positions, return_indices=True
    )
    if len(rows[0]) < MIN_SERIES or not _are_uncoupled(first, second, rows):
        return []
    # The variables may break their ties with the same random numbers, so each takes other draws.
    a, b = (
        stat.unit(typical(battery, battery.z[0 if battery.residuals.pooled else half :: 2])[at])
        for half, (battery, at) in enumerate(zip((first, second), rows, strict=True))
    )
    # The second variance holds where both outcomes are noisier in the same rows.
    score = a @ b / np.sqrt(max(1 / (len(a) - 1), a**2 @ b**2 - (a @ b) ** 2 / len(a)))
    test = Test("correlation", float(score), bool(a.any() and b.any()))
    a, b = (
        battery.residuals.typical[at] for battery, at in zip((first, second), rows, strict=True)
    )
    return [_shown(test, a, b, lambda name: (name, other_name))]


def _same_rows(one: Variable, other: Variable) -> bool:
    """Named dimensions must agree. Without names, neither may have been sorted by itself."""
    if one[1].shape != other[1].shape or one[2].n < MIN_SERIES or other[2].n < MIN_SERIES:
        return False
    named = [
        [dim for dim in layout.dims if not str(dim).startswith(f"{name}_dim_")]
        for name, layout, _ in (one, other)
    ]
    if all(named):
        return named[0] == named[1]
    return all(whole_series(battery) is not None for _, _, battery in (one, other))


def _are_uncoupled(first: Battery, second: Battery, rows: list[np.ndarray]) -> bool:
    """Whether their predictions move apart from draw to draw, as without a shared latent value."""
    a, b = _movements(first), _movements(second)
    if a is None or b is None or len(a) != len(b):
        return not (first.residuals.overparameterised or second.residuals.overparameterised) and (
            first.residuals.pooled or second.residuals.pooled
        )
    coupling = np.vecdot(a[:, rows[0]], b[:, rows[1]]).mean() / np.sqrt(len(rows[0]))
    return bool(abs(coupling) < MAX_COUPLING)


def _movements(battery: Battery) -> np.ndarray | None:
    """Each draw's predictions about their mean, in standard deviations of the noise."""
    residuals = battery.residuals
    if residuals.pooled:
        return residuals.z[1:]
    if residuals.fitted is None:
        return None
    noise = np.maximum((residuals.replicates - residuals.fitted).std(axis=0), 1e-100)
    spread = np.maximum(noise, residuals.fitted.std(axis=0))
    return (residuals.fitted - residuals.fitted.mean(axis=0)) / spread


def _shown(
    test: Test, a: np.ndarray, b: np.ndarray, names: Callable[[str], tuple[str, str]]
) -> Test:
    """The test with its evidence, and with the skewness of a sum of products allowed for."""
    first, second = stat.unit(a), stat.unit(b)
    correlation = float(first @ second)
    skewness = np.sum(first**3) * np.sum(second**3) * np.sqrt(len(a))

    def words(name: str, _: object) -> str:
        return (
            f"Correlated outcomes: the residuals of {' and '.join(names(name))} have a correlation "
            f"of {correlation:.2f} over {len(a):,} rows, which the model does not predict."
        )

    evidence = Shown(
        abs(correlation),
        "correlated_outcomes",
        words,
        lambda name: pair_chart(f"Residuals of {' and '.join(names(name))}", *names(name), a, b),
    )
    return replace(test, z=without_skew(test.z, float(skewness)), evidence=evidence)
