"""Naming the elements of an array, and lining arrays up by their labels."""

import itertools
from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from bayescheck.common.errors import InputError

SAMPLE = ("chain", "draw")


def own_dims(array: xr.DataArray) -> list[Hashable]:
    return [dim for dim in array.dims if dim not in SAMPLE]


def element_labels(name: str, array: xr.DataArray) -> list[str]:
    """ArviZ's labels, such as `theta[Choate]`, in row-major order."""
    axes = [_texts(array.get_index(dim)) for dim in own_dims(array)]
    return [f"{name}[{', '.join(key)}]" for key in itertools.product(*axes)] if axes else [name]


def element_label(name: str, array: xr.DataArray, position: int) -> str:
    dims = own_dims(array)
    at = np.unravel_index(position, [array.sizes[dim] for dim in dims])
    one = [_texts(array.get_index(dim)[i : i + 1])[0] for dim, i in zip(dims, at, strict=True)]
    return f"{name}[{', '.join(one)}]" if dims else name


def _texts(index: pd.Index) -> list[str]:
    return list(map(str, index.astype(str) if isinstance(index, pd.DatetimeIndex) else index))


def aligned(array: xr.DataArray, like: xr.DataArray, what: str) -> xr.DataArray:
    """Put the array's own dimensions and labels in the order of `like`, without reading it."""
    dims, wanted = own_dims(array), own_dims(like)
    if set(dims) == set(wanted):
        dims = wanted
    shape, needed = ([a.sizes[dim] for dim in d] for a, d in ((array, dims), (like, wanted)))
    if shape != needed:
        raise InputError(
            f"{what}: the shapes differ, {tuple(shape)} and {tuple(needed)}. "
            "They must describe the same data."
        )
    for dim, other in zip(dims, wanted, strict=True):
        order = _order(array.get_index(dim), like.get_index(other), f"{what}, along {dim}")
        if order is not None:
            array = array.isel({dim: order})
    order_of_dims = (*(dim for dim in SAMPLE if dim in array.dims), *dims)
    return array if array.dims == order_of_dims else array.transpose(*order_of_dims)


def _order(have: pd.Index, want: pd.Index, what: str) -> np.ndarray | None:
    """Where each wanted label lies, or None to pair by position."""
    if have.equals(want):
        return None
    if have.dtype != want.dtype:
        have, want = pd.Index(_texts(have)), pd.Index(_texts(want))
    if have.equals(want):
        return None
    if have.is_unique and want.is_unique:
        order = have.get_indexer(want)
        if (order >= 0).all():
            return order
    if _is_counter(have) or _is_counter(want):
        return None
    cause = "differ" if have.is_unique and want.is_unique else "repeat and come in another order"
    raise InputError(
        f"{what}: the labels {cause}, so the values cannot be paired. Give both the same labels."
    )


def _is_counter(index: pd.Index) -> bool:
    """Whether the labels only count the rows, as they do when none were given."""
    first = str(index[0])
    return first in "01" and _texts(index) == [str(i + int(first)) for i in range(len(index))]
