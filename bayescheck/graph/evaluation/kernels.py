"""NumPy forms of PyTensor operations, which accept an extra leading axis of draws."""

import importlib
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from pytensor.graph import Apply, Op
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.linalg import SolveTriangular
from pytensor.tensor.math import Dot
from scipy import special

Kernel = Callable[..., Sequence[Any]]


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _log1mexp(x: np.ndarray) -> np.ndarray:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def _switch(condition: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    """Most switches guard a domain and go one way throughout."""
    taken = np.count_nonzero(condition)
    if taken not in (0, np.size(condition)):
        return np.where(condition, yes, no)
    return np.broadcast_to(yes if taken else no, np.broadcast(condition, yes, no).shape)


def _smallest_first(function: Callable) -> Callable:
    """Combining the small operands first saves passes over the large one."""
    return lambda *values: reduce(function, sorted(values, key=np.size))


SCALAR_OPS: dict[str, Callable] = {
    "Add": _smallest_first(np.add),
    "Mul": _smallest_first(np.multiply),
    "Switch": _switch,
    "Softplus": _softplus,
    "Log1mexp": _log1mexp,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Clip": lambda x, low, high: np.where(x < low, low, np.minimum(x, high)),
    "Second": lambda like, x: np.broadcast_to(x, np.broadcast(like, x).shape),
    "Identity": lambda x: x,
    "Cast": lambda x: x,
    "TriGamma": lambda x: special.polygamma(1, x),
}


def elementwise(node: Apply) -> Kernel:
    op = node.op.scalar_op
    name = type(op).__name__
    function = SCALAR_OPS.get(name) or _numpy_function(op)
    if function is None:
        dtypes = [var.type.dtype for var in node.outputs]
        slow = np.vectorize(op.impl, otypes=dtypes)
        return slow if len(dtypes) > 1 else lambda *values: [slow(*values)]
    # NumPy would take the logarithm of a small integer in half precision.
    dtype = {"f": float, "i": int, "u": int}.get(np.dtype(node.outputs[0].type.dtype).kind)
    if dtype is None:
        return lambda *values: [np.asarray(function(*values), dtype=node.outputs[0].type.dtype)]
    kept = int(name == "Switch")
    return lambda *values: [
        function(*values[:kept], *[np.asarray(v, dtype) for v in values[kept:]])
    ]


def _numpy_function(op: Any) -> Callable | None:
    spec = getattr(op, "nfunc_spec", None)
    if spec is None:
        return None
    module, _, name = spec[0].rpartition(".")
    function = getattr(importlib.import_module(module or "numpy"), name)
    return (lambda *values: reduce(function, values)) if spec[1] == 2 else function


def categorical(rng: np.random.Generator, probabilities: np.ndarray, shape: tuple) -> np.ndarray:
    """PyTensor's own sampler loops over the elements."""
    return np.sum(rng.random((*shape, 1)) > np.cumsum(probabilities[..., :-1], axis=-1), axis=-1)


def dimshuffle(op: Any, batched: bool) -> Kernel:
    kept = [axis for axis in op.new_order if axis != "x"]
    order = [0] * batched + [axis + batched for axis in (*kept, *op.drop)]
    index = [slice(None)] * batched + [None if a == "x" else slice(None) for a in op.new_order]
    key = (*index, *[0] * len(op.drop), ...)
    return lambda value: [np.asarray(value).transpose(order)[key]]


def take(node: Apply) -> Kernel | None:
    """Indexing a batched array by one array of integers, as group effects do."""
    *before, last = node.op.idx_list
    whole = all(entry == slice(None) for entry in before)
    if not whole or last != 0 or np.dtype(node.inputs[1].type.dtype).kind not in "iu":
        return None
    return lambda value, index: [np.take(value, index, axis=len(before) + 1)]


def linear(op: Op) -> Kernel | None:
    core = op.core_op if isinstance(op, Blockwise) else op
    if isinstance(core, Dot):
        return lambda a, b: [_matmul(np.asarray(a), np.asarray(b))]
    if isinstance(core, SolveTriangular):
        return lambda a, b: [substitute(a, b, core.lower, core.unit_diagonal, core.b_ndim)]
    return None


def _matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A design matrix times many coefficient vectors is one product, not one for each draw."""
    if a.ndim == 2 and b.ndim == 3 and b.shape[-1] == 1:
        return (b[..., 0] @ a.T)[..., None]
    if a.ndim == 3 and b.ndim == 2 and a.shape[1] == 1:
        return (a[:, 0] @ b)[:, None]
    return a @ b


def substitute(
    a: np.ndarray, b: np.ndarray, lower: bool = True, unit: bool = False, b_ndim: int = 1
) -> np.ndarray:
    """Solve triangular systems, a row at a time across the whole batch."""
    if b_ndim == 2:
        return substitute(a[..., None, :, :], b.mT, lower, unit).mT
    if not lower:
        return substitute(a[..., ::-1, ::-1], b[..., ::-1], True, unit)[..., ::-1]
    x = np.empty(np.broadcast_shapes(a.shape[:-1], b.shape))
    for row in range(x.shape[-1]):
        rest = b[..., row] - np.vecdot(a[..., row, :row], x[..., :row])
        x[..., row] = rest if unit else rest / a[..., row, row]
    return x
