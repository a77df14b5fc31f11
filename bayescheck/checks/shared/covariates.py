"""Finds what else is known about each observation: in the model, the fit or the labels."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.errors import InputError
from bayescheck.common.text import listing
from bayescheck.data.covariates import TIME_NAMES, Covariate, fingerprint, follows, numbered
from bayescheck.fit.labels import aligned
from bayescheck.fit.outcomes import Outcome

if TYPE_CHECKING:
    from bayescheck.graph.likelihood.restated import Restated

# Judgements: a matrix of up to FEW_COLUMNS is always a table of covariates. So is one of up to
# MAX_COLUMNS, if it has ROWS_PER_COLUMN.
FEW_COLUMNS, MAX_COLUMNS, ROWS_PER_COLUMN = 20, 500, 3


def covariates(fitted: FittedModel, name: str, layout: xr.DataArray) -> list[Covariate]:
    """Every array with a value for each element of `layout`, once each."""
    if (source := _source(fitted, name)) is not None:
        layout = _unrepeated(fitted, name)
    mask = _mask(fitted, name)
    found = _distinct(fitted, _candidates(fitted, name, layout), layout.shape, mask)
    return found if source is None else [covariate.at(source) for covariate in found]


def _source(fitted: FittedModel, name: str) -> np.ndarray | None:
    """The row of the data that each observation repeats, under frequency weights."""
    sampled = fitted.sampled(name)
    return sampled.source if sampled else None


def _unrepeated(fitted: FittedModel, name: str) -> xr.DataArray:
    """The layout of a weighted term's own rows."""
    sampled = fitted.sampled(name)
    assert sampled is not None
    return fitted.need_model("This check").variables.layout(name, sampled.elements)


def _distinct(
    fitted: FittedModel,
    candidates: Iterable[tuple[str, Any, bool]],
    shape: tuple[int, ...],
    mask: np.ndarray | None = None,
) -> list[Covariate]:
    shape = shape if mask is None else mask.shape
    found: dict[bytes, Covariate] = {}
    unnamed = 0
    for title, array, used in candidates:
        for suffix, column in _columns(array, shape):
            column = column if mask is None else column[mask.ravel()]
            covariate = numbered(f"{title}{suffix}", column, used)
            if covariate is None or (key := fingerprint(covariate.values)) in found:
                continue
            if not title:
                unnamed += 1
                covariate = Covariate(
                    _column_name(fitted, key) or f"covariate {unnamed}", covariate.values, used
                )
            found[key] = covariate
    return list(found.values())


def _mask(fitted: FittedModel, name: str) -> np.ndarray | None:
    if fitted.model is None:
        return None
    from bayescheck.graph.data_arrays import observed_mask

    return observed_mask(fitted.model, name)


def _candidates(
    fitted: FittedModel, name: str, layout: xr.DataArray
) -> Iterator[tuple[str, Any, bool]]:
    """Each array that might be a covariate: its name, its values, and whether the model uses it."""
    if fitted.model:
        from bayescheck.graph.data_arrays import data_arrays

        for title, values, used in data_arrays(fitted.model, name):
            dims = fitted.model.variables.layout(title, np.shape(values)) if title else None
            yield title, values if dims is None else dims.copy(data=values), used
    known = fitted.model.variables.container_values if fitted.model else {}
    for title, array in fitted.fit.group("constant_data").items():
        if title not in known:
            same = set(array.dims) == set(layout.dims)
            yield title, aligned(array, layout, f"{title} and {name}") if same else array, False
    for dim in layout.dims if layout.ndim > 1 else ():
        along = xr.DataArray(layout.get_index(dim).astype(str), dims=[dim])
        yield str(dim), along.broadcast_like(layout.drop_vars(layout.coords)).to_numpy(), False
    for key, coord in layout.coords.items():
        # Other unique labels only name the rows.
        if (
            coord.dtype.kind in "Mf"
            or str(key).lower() in TIME_NAMES
            or (coord.ndim == 1 and (not pd.Index(coord.to_numpy()).is_unique))
        ):
            yield str(key), coord.broadcast_like(layout).transpose(*layout.dims).to_numpy(), False


def _columns(array: Any, shape: tuple[int, ...]) -> Iterator[tuple[str, np.ndarray]]:
    """The array's columns, each with a suffix for its name, if it lines up with `shape`."""
    values = np.asarray(array)
    if values.size < 2 or not shape:
        return
    if values.ndim == len(shape) + 1 and shape in (values.shape[:-1], values.shape[1:]):
        axis = -1 if values.shape[:-1] == shape else 0
        labelled = isinstance(array, xr.DataArray)
        labels = array.get_index(array.dims[axis]) if labelled else range(values.shape[axis])
        # A wide matrix is a basis or a covariance, not a table of covariates.
        if len(labels) <= max(
            FEW_COLUMNS, min(MAX_COLUMNS, int(np.prod(shape)) // ROWS_PER_COLUMN)
        ):
            for label, column in zip(labels, np.moveaxis(values, axis, 0), strict=True):
                yield f"[{label}]", column.ravel()
        return
    for padded in (values, np.expand_dims(values, tuple(range(values.ndim, len(shape))))):
        tail = shape[-padded.ndim :]
        if padded.ndim <= len(shape) and all(
            a in (1, b) for a, b in zip(padded.shape, tail, strict=True)
        ):
            yield "", np.broadcast_to(padded, shape).ravel()
            return


def _column_name(fitted: FittedModel, key: bytes) -> str:
    """Bambi's design matrices have no names, but its data frame does."""
    if fitted.model is None:
        return ""
    from bayescheck.graph.data_arrays import data_frame

    for name, column in data_frame(fitted.model).items():
        coded = column if column.dtype.kind in "fiub" else column.astype("category").cat.codes
        covariate = numbered(str(name), coded.to_numpy(), True)
        if covariate and fingerprint(covariate.values) == key:
            return str(name)
    return ""


def predictors(fitted: FittedModel, outcome: Outcome) -> list[Covariate]:
    """The covariates of an outcome, without those that were made from the outcome itself."""
    assert outcome.data is not None
    rows = fitted.restated(outcome.name)
    if rows and not rows.distribution.event_ndim:
        return _restated_predictors(fitted, outcome.name, outcome.data, rows)
    y = outcome.data.to_numpy().ravel()
    present = ~np.isnan(y)
    found = [c.at(present) for c in covariates(fitted, outcome.name, outcome.data)]
    copies = [Covariate("", y[present].astype(float))]
    if fitted.model and (distribution := fitted.model.distribution(outcome.name)).is_censored:
        low, high = (
            b[0].ravel() for b in distribution.bounds({n: v[:1] for n, v in fitted.draws.items()})
        )
        copies += [Covariate("", (y <= low) - (y >= high).astype(float))]
    return [
        c
        for c in found
        if np.ptp(c.values) and (c.used or not any(follows(c, copy) for copy in copies))
    ]


def _restated_predictors(
    fitted: FittedModel, name: str, layout: xr.DataArray, rows: "Restated"
) -> list[Covariate]:
    if rows.columns is None:
        found = [c.at(rows.positions) for c in covariates(fitted, name, layout)]
    else:
        columns = [(title, values, True) for title, values in rows.columns]
        found = _distinct(fitted, columns, rows.positions.shape)
    y = Covariate("", rows.values.astype(float))
    copies = [Covariate("", values.astype(float)) for values in rows.by_outcome]

    def is_free_of_outcome(covariate: Covariate) -> bool:
        if any(follows(covariate, copy) for copy in copies + [y] * (not covariate.used)):
            return False
        if rows.events is None or not covariate.is_grouping:
            return True
        # The number of a patient's spells depends on the outcome, which biases their mean.
        return bool(np.bincount(covariate.distinct[1], rows.events).max() > 1)

    return [c.at(rows.order) for c in found if np.ptp(c.values) and is_free_of_outcome(c)]


def group_labels(fitted: FittedModel, name: str, layout: xr.DataArray, groups: Any) -> np.ndarray:
    """A user's groups, as one label for each element: given as an array or by name."""
    source = _source(fitted, name)
    if source is None:
        return _group_labels(fitted, name, layout, groups)
    rows = _unrepeated(fitted, name)
    if np.shape(groups) == source.shape != rows.shape:
        return _group_labels(fitted, name, layout, groups)
    return _group_labels(fitted, name, rows, groups)[source]


def _group_labels(fitted: FittedModel, name: str, layout: xr.DataArray, groups: Any) -> np.ndarray:
    if isinstance(groups, str):
        known = {title: array for title, array, _ in _candidates(fitted, name, layout) if title}
        known |= {
            str(key): coord.to_numpy() for key, coord in layout.coords.items() if key not in known
        }
        if groups not in known:
            raise InputError(
                f"groups={groups!r} is not among the data ({listing(known) or 'none'}). "
                "Pass one label for each observation."
            )
        groups = known[groups]
    if isinstance(groups, xr.DataArray) and set(groups.dims) == set(layout.dims):
        groups = aligned(groups, layout, f"groups and {name}")
    labels = np.asarray(groups)
    mask = _mask(fitted, name)
    if mask is not None and labels.shape == mask.shape:
        labels = labels[mask]
    if labels.shape != layout.shape[: labels.ndim] or not labels.ndim:
        raise InputError(
            f"groups has shape {labels.shape}, but {name} has {layout.shape}. "
            "Give one label for each observation."
        )
    if pd.isna(labels).any():
        raise InputError("groups has missing labels. Give every observation a group.")
    return np.repeat(labels.ravel(), layout.size // labels.size)
