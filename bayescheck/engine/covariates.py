"""Finds what else is known about each observation: in the model, the fit or the labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescheck.common.errors import InputError
from bayescheck.common.text import listing
from bayescheck.engine.case import Case
from bayescheck.fit.labels import aligned
from bayescheck.fit.outcomes import Outcome

TIME_NAMES = {"t", "time", "date", "day", "week", "month", "year", "timestamp", "datetime"}


@dataclass(frozen=True, eq=False)
class Covariate:
    """One value for each element of a variable. Categories are numbered; `levels` names them."""

    name: str
    values: np.ndarray
    used: bool = False
    levels: pd.Index | None = None
    is_time: bool = False

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.values, return_inverse=True)

    @property
    def is_grouping(self) -> bool:
        n_levels = len(self.distinct[0])
        whole = self.levels is not None or bool(np.all(self.values % 1 == 0))
        counter = whole and np.ptp(self.values) < 2 * n_levels
        return 2 < n_levels <= len(self.values) / 2 and (counter or n_levels <= 12)

    def level(self, position: int) -> str:
        value = self.distinct[0][position]
        return f"{value:g}" if self.levels is None else str(self.levels[int(value)])

    def at(self, rows: Any) -> "Covariate":
        return Covariate(self.name, self.values[rows], self.used, self.levels, self.is_time)


def covariates(case: Case, name: str, layout: xr.DataArray) -> list[Covariate]:
    """Every array with a value for each element of `layout`, once each."""
    mask = case.model.observed_mask(name) if case.model else None
    shape = layout.shape if mask is None else mask.shape
    found: dict[bytes, Covariate] = {}
    unnamed = 0
    for title, array, used in _candidates(case, name, layout):
        for suffix, column in _columns(array, shape):
            column = column if mask is None else column[mask.ravel()]
            covariate = _numbered(f"{title}{suffix}", column, used)
            if covariate is None or (key := _fingerprint(covariate.values)) in found:
                continue
            if not title:
                unnamed += 1
                covariate = Covariate(
                    _named(case, key) or f"covariate {unnamed}", covariate.values, used
                )
            found[key] = covariate
    return list(found.values())


def _candidates(case: Case, name: str, layout: xr.DataArray) -> Iterator[tuple[str, Any, bool]]:
    if case.model:
        for title, values, used in case.model.constants(name):
            dims = case.model.layout(title, np.shape(values)) if title else None
            yield title, values if dims is None else dims.copy(data=values), used
    known = {v.name for v in case.model.model.data_vars} if case.model else set()
    for title, array in case.fit.group("constant_data").items():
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
    values = np.asarray(array)
    if values.size < 2 or not shape:
        return
    if values.ndim == len(shape) + 1 and shape in (values.shape[:-1], values.shape[1:]):
        axis = -1 if values.shape[:-1] == shape else 0
        labelled = isinstance(array, xr.DataArray)
        labels = array.get_index(array.dims[axis]) if labelled else range(values.shape[axis])
        # A wide matrix is a basis or a covariance, not a table of covariates.
        if len(labels) <= max(20, min(500, int(np.prod(shape)) // 3)):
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


def _numbered(name: str, column: np.ndarray, used: bool) -> Covariate | None:
    levels, is_time = None, name.lower() in TIME_NAMES or column.dtype.kind in "Mm"
    if column.dtype.kind in "Mm":
        column = (column - column.min()) / np.timedelta64(1, "D")
    elif column.dtype.kind not in "fiub":
        column, levels = pd.factorize(column, use_na_sentinel=False)
    values = column.astype(float)
    finite = np.isfinite(values)
    if finite.mean() < 0.5 or np.ptp(values[finite]) == 0:
        return None
    values[~finite] = np.median(values[finite])
    return Covariate(name, values, used, None if levels is None else pd.Index(levels), is_time)


def _fingerprint(values: np.ndarray) -> bytes:
    """The same for a column and any shifted or rescaled copy of it."""
    scores = (values - values.mean()) / values.std()
    probes = np.cos(np.outer([1.0, 2.0, 3.0], np.sqrt(np.arange(len(values))) * 1e3)) @ scores
    return np.round(np.abs(probes), 5).tobytes()


def _named(case: Case, fingerprint: bytes) -> str:
    """Bambi's design matrices have no names, but its data frame does."""
    frame = case.model.bambi.data if case.model and case.model.bambi else pd.DataFrame()
    for name, column in frame.items():
        coded = column if column.dtype.kind in "fiub" else column.astype("category").cat.codes
        covariate = _numbered(str(name), coded.to_numpy(), True)
        if covariate and _fingerprint(covariate.values) == fingerprint:
            return str(name)
    return ""


def predictors(case: Case, outcome: Outcome) -> list[Covariate]:
    """The covariates of an outcome, without those that were made from the outcome itself."""
    assert outcome.data is not None
    y = outcome.data.to_numpy().ravel()
    present = ~np.isnan(y)
    found = [c.at(present) for c in covariates(case, outcome.name, outcome.data)]
    copies = [Covariate("", y[present].astype(float))]
    if case.model and (response := case.model.response(outcome.name)).is_censored:
        low, high = (
            b[0].ravel() for b in response.bounds({n: v[:1] for n, v in case.point.items()})
        )
        copies += [Covariate("", (y <= low) - (y >= high).astype(float))]
    return [
        c
        for c in found
        if np.ptp(c.values) and (c.used or not any(_follows(c, copy) for copy in copies))
    ]


def _follows(covariate: Covariate, source: Covariate) -> bool:
    """Whether the covariate is a monotone function of the source."""
    order = np.argsort(source.values)
    steps, tied = np.diff(covariate.values[order]), np.diff(source.values[order]) == 0
    return not steps[tied].any() and bool((steps >= 0).all() or (steps <= 0).all())


def group_labels(case: Case, name: str, layout: xr.DataArray, groups: Any) -> np.ndarray:
    """A user's groups, as one label for each element: given as an array or by name."""
    if isinstance(groups, str):
        known = {title: array for title, array, _ in _candidates(case, name, layout) if title}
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
    mask = case.model.observed_mask(name) if case.model else None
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
