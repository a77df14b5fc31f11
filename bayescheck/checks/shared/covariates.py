"""Finds what else is known about each observation: in the model, the fit or the labels."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.table_columns import (
    censored_rows,
    table_columns,
    table_labels,
    table_rows,
)
from bayescheck.common.errors import InputError
from bayescheck.common.text import listing
from bayescheck.data.covariates import TIME_NAMES, Covariate, follows, numbered
from bayescheck.data.kinds import CENSORING, DURATIONS, words
from bayescheck.data.matching import is_banding, is_linear
from bayescheck.data.merging import Column, merged, read_kinds
from bayescheck.fit.labels import aligned
from bayescheck.fit.outcomes import Outcome

if TYPE_CHECKING:
    from bayescheck.graph.likelihood.restated import Restated

# Judgements: a matrix of up to FEW_COLUMNS is always a table of covariates. So is one of up to
# MAX_COLUMNS, if it has ROWS_PER_COLUMN.
FEW_COLUMNS, MAX_COLUMNS, ROWS_PER_COLUMN = 20, 500, 3


class Candidate(NamedTuple):
    """An array that might be a covariate. One without a name has a `use` to describe it."""

    name: str
    values: Any
    used: bool = False
    is_index: bool = False
    use: str = ""
    is_label: bool = False


def covariates(fitted: FittedModel, name: str, layout: xr.DataArray) -> list[Covariate]:
    """Every array or column with a value for each element of `layout`, once each."""
    if (source := _source(fitted, name)) is not None:
        layout = _unrepeated(fitted, name)
    candidates, rows = _candidates(fitted, name, layout), table_rows(fitted, name)
    found = _distinct(fitted, candidates, rows, layout.shape, _mask(fitted, name))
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
    candidates: Iterable[Candidate],
    rows: np.ndarray | None,
    shape: tuple[int, ...],
    mask: np.ndarray | None = None,
) -> list[Covariate]:
    """The candidates, and the table's columns at these `rows`."""
    arrays: list[Column] = []
    labels: list[Column] = []
    for one in candidates:
        for suffix, values in _columns(one.values, shape if mask is None else mask.shape):
            values = values if mask is None else values[mask.ravel()]
            if covariate := numbered(f"{one.name or one.use}{suffix}", values, one.used):
                is_number = one.used and not one.is_index
                column = Column(covariate, one.is_index, is_number, bool(one.name))
                (labels if one.is_label else arrays).append(column)
    columns = [] if rows is None else table_columns(fitted, rows)
    has_formula = bool(columns and fitted.table and fitted.table.inputs)
    found = merged(merged(columns, labels, False), arrays, has_formula)
    return _named_apart(read_kinds(found, fitted.kinds))


def _named_apart(found: list[Covariate]) -> list[Covariate]:
    seen: Counter[str] = Counter()
    named = []
    for covariate in found:
        seen[name := covariate.name] += 1
        named.append(
            covariate if seen[name] == 1 else replace(covariate, name=f"{name} ({seen[name]})")
        )
    return named


def _mask(fitted: FittedModel, name: str) -> np.ndarray | None:
    if fitted.model is None:
        return None
    from bayescheck.graph.data_arrays import observed_mask

    return observed_mask(fitted.model, name)


def _candidates(fitted: FittedModel, name: str, layout: xr.DataArray) -> Iterator[Candidate]:
    """The arrays of the model and the fit, and the labels of the variable's dimensions."""
    if fitted.model:
        from bayescheck.graph.data_arrays import data_arrays

        for title, values, used, is_index, use, is_sliced in data_arrays(fitted.model, name):
            is_labelled = title and not is_sliced
            dims = fitted.model.variables.layout(title, values.shape) if is_labelled else None
            yield Candidate(
                title, values if dims is None else dims.copy(data=values), used, is_index, use
            )
    known = fitted.model.variables.container_values if fitted.model else {}
    for title, array in fitted.fit.group("constant_data").items():
        if title not in known:
            same = set(array.dims) == set(layout.dims)
            yield Candidate(title, aligned(array, layout, f"{title} and {name}") if same else array)
    for dim in layout.dims if layout.ndim > 1 else ():
        index = layout.get_index(dim)
        is_time = index.dtype.kind == "M" or (
            index.dtype.kind in "fiu" and str(dim).lower() in TIME_NAMES
        )
        along = xr.DataArray(index if is_time else index.astype(str), dims=[dim])
        values = along.broadcast_like(layout.drop_vars(layout.coords)).to_numpy()
        yield Candidate(str(dim), values, is_label=True)
    for key, coord in layout.coords.items():
        # Other unique labels only name the rows.
        if (
            coord.dtype.kind in "Mf"
            or str(key).lower() in TIME_NAMES
            or (coord.ndim == 1 and (not pd.Index(coord.to_numpy()).is_unique))
        ):
            values = coord.broadcast_like(layout).transpose(*layout.dims).to_numpy()
            yield Candidate(str(key), values, is_label=True)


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


def predictors(fitted: FittedModel, outcome: Outcome) -> list[Covariate]:
    """The covariates of an outcome, without row labels and those made from the outcome itself."""
    return [c for c in readings(fitted, outcome) if c.kind not in ("outcome", "label")]


def readings(fitted: FittedModel, outcome: Outcome) -> list[Covariate]:
    """Every column beside an outcome's tested rows, with its kind."""
    assert outcome.data is not None
    if outcome.name not in fitted.readings:
        rows = fitted.restated(outcome.name)
        if rows and not rows.distribution.event_ndim:
            found = _restated_readings(fitted, outcome.name, outcome.data, rows)
        else:
            found = _plain_readings(fitted, outcome.name, outcome.data)
        fitted.readings[outcome.name] = found
    return fitted.readings[outcome.name]


def _plain_readings(fitted: FittedModel, name: str, data: xr.DataArray) -> list[Covariate]:
    y = data.to_numpy().ravel()
    present = ~np.isnan(y)
    found = [c.at(present) for c in covariates(fitted, name, data)]
    copies = [Covariate("", y[present].astype(float))]
    if fitted.model and (distribution := fitted.model.distribution(name)).is_censored:
        low, high = (
            b[0].ravel() for b in distribution.bounds({n: v[:1] for n, v in fitted.draws.items()})
        )
        copies += [Covariate("", ((y <= low) - (y >= high).astype(float))[present])]

    def is_tied(c: Covariate) -> bool:
        is_status = len(copies) > 1 and bool(words(c.name) & CENSORING)
        return not c.used and (is_status or any(_made_from(c, copy) for copy in copies))

    return [_marked(fitted, c, is_tied(c)) for c in found if np.ptp(c.values)]


def _made_from(covariate: Covariate, source: Covariate) -> bool:
    """A rising series follows its dates or steps, which are not made from it."""
    if not follows(covariate, source):
        return is_banding(covariate, source)
    is_clock = covariate.origin is not None or not np.diff(covariate.distinct[0], 2).any()
    return not (covariate.is_time and is_clock) or is_linear(covariate.values, source.values)


def _marked(fitted: FittedModel, covariate: Covariate, is_tied: bool) -> Covariate:
    is_tied = is_tied and covariate.name not in fitted.kinds
    return replace(covariate, kind="outcome") if is_tied else covariate


def _restated_readings(
    fitted: FittedModel, name: str, layout: xr.DataArray, rows: "Restated"
) -> list[Covariate]:
    if rows.columns is None:
        found = [c.at(rows.positions) for c in covariates(fitted, name, layout)]
    else:
        use = f"a column that {name} reads"
        columns = [Candidate(title, values, True, use=use) for title, values in rows.columns]
        placed = censored_rows(fitted, layout.to_numpy().ravel(), len(rows.positions))
        found = _distinct(fitted, columns, placed, rows.positions.shape)
    y = Covariate("", rows.values.astype(float))
    copies = [Covariate("", values.astype(float)) for values in rows.by_outcome]
    is_survival = bool(rows.borrowed) or rows.events is not None

    def is_tied(covariate: Covariate) -> bool:
        if any(follows(covariate, copy) for copy in copies + [y] * (not covariate.used)):
            return True
        if is_survival and not covariate.used:
            is_duration = covariate.only_in_table and covariate.is_time and covariate.origin is None
            if words(covariate.name) & CENSORING or (
                is_duration and words(covariate.name) & DURATIONS
            ):
                return True
        if rows.events is None or not covariate.is_grouping:
            return False
        # The number of a patient's spells depends on the outcome, which biases their mean.
        return bool(np.bincount(covariate.distinct[1], rows.events).max() <= 1)

    return [_marked(fitted, c, is_tied(c)).at(rows.order) for c in found if np.ptp(c.values)]


def check_kind_names(fitted: FittedModel) -> None:
    """Refuse a kind for a column that does not exist."""
    known = [] if fitted.data is None else list(fitted.data.columns)
    for outcome in fitted.outcomes.values() if set(fitted.kinds) - set(known) else ():
        for one in _candidates(fitted, outcome.name, outcome.points):
            known += [
                f"{one.name or one.use}{s}" for s, _ in _columns(one.values, outcome.points.shape)
            ]
    if unknown := [name for name in fitted.kinds if name not in known]:
        raise InputError(
            f"kinds names {listing(unknown)}, which is not among the columns "
            f"({listing(dict.fromkeys(known), 12) or 'none'})."
        )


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
        if (labels := table_labels(fitted, name, groups)) is not None:
            # A vector that is one term of the likelihood has one label.
            return _complete(labels[:: max(1, len(labels) // layout.size)])
        known: dict[str, Any] = {}
        for one in _candidates(fitted, name, layout):
            fits = np.shape(known.get(one.name, ())) == layout.shape
            known |= {one.name: one.values} if one.name and not fits else {}
        known |= {
            str(key): coord.to_numpy() for key, coord in layout.coords.items() if key not in known
        }
        if groups not in known:
            names = dict.fromkeys([*(() if fitted.data is None else fitted.data.columns), *known])
            raise InputError(
                f"groups={groups!r} is not among the data of {name} "
                f"({listing(names, 12) or 'none'}). "
                "Pass the table as data=, or one label for each observation."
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
    return np.repeat(_complete(labels).ravel(), layout.size // labels.size)


def _complete(labels: np.ndarray) -> np.ndarray:
    if pd.isna(labels).any():
        raise InputError("groups has missing labels. Give every observation a group.")
    return labels
