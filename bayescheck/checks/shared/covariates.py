"""Finds what else is known about each observation: in the model, the fit or the labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.errors import InputError
from bayescheck.common.text import listing
from bayescheck.data.covariates import TIME_NAMES, Covariate, fingerprint, follows, numbered
from bayescheck.fit.labels import aligned
from bayescheck.fit.outcomes import Outcome

# Judgements: a matrix of up to FEW_COLUMNS is always a table of covariates. So is one of up to
# MAX_COLUMNS, if it has ROWS_PER_COLUMN.
FEW_COLUMNS, MAX_COLUMNS, ROWS_PER_COLUMN = 20, 500, 3


def covariates(fitted: FittedModel, name: str, layout: xr.DataArray) -> list[Covariate]:
    """Every array with a value for each element of `layout`, once each."""
    mask = _mask(fitted, name)
    shape = layout.shape if mask is None else mask.shape
    found: dict[bytes, Covariate] = {}
    unnamed = 0
    for title, array, used in _candidates(fitted, name, layout):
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


def group_labels(fitted: FittedModel, name: str, layout: xr.DataArray, groups: Any) -> np.ndarray:
    """A user's groups, as one label for each element: given as an array or by name."""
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
