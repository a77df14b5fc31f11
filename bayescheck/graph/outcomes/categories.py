"""The categories of a categorical variable: their names, and the data that vary by them."""

from collections.abc import Iterator

import numpy as np
from pytensor.graph import Variable
from pytensor.tensor import TensorType
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from bayescheck.graph.model import ModelGraph
from bayescheck.graph.operations import constant_values, op_name

SAME_AXES = ("Softmax", "LogSoftmax", "ViewOp", "SpecifyShape", "CheckParameterValue", "Assert")


def _category_axes(model: ModelGraph, name: str) -> dict[Variable, int]:
    """The arrays behind the probabilities that have an axis of categories, from the right."""
    rv = model.variables.pymc_model[name]
    found, pending = {}, [(rv.owner.inputs[-1], -1)]
    while pending:
        variable, axis = pending.pop()
        if variable in found or variable.ndim < -axis or variable.type.broadcastable[axis]:
            continue
        found[variable] = axis
        pending += _sources(variable, axis) if variable.owner else []
    return found


def _sources(variable: Variable, axis: int) -> list[tuple[Variable, int]]:
    """The inputs that this axis comes from, and its place in each."""
    op, inputs, kind = variable.owner.op, variable.owner.inputs, op_name(variable)
    if isinstance(op, Elemwise):
        return [(source, axis) for source in inputs]
    if isinstance(op, DimShuffle):
        return [(inputs[0], int(op.new_order[axis]) - inputs[0].ndim)]
    if kind == "Dot":
        return [(inputs[axis == -1], axis)]
    if kind == "Sum":
        kept = [a for a in range(inputs[0].ndim) if a not in op.axis]
        return [(inputs[0], kept[axis] - inputs[0].ndim)]
    picks_rows = kind.startswith("AdvancedSubtensor") and len(inputs) == 2 and inputs[0].ndim > 1
    return [(inputs[0], axis)] if kind in SAME_AXES or (picks_rows and axis == -1) else []


def _dims(model: ModelGraph, variable: Variable) -> tuple:
    dims = model.variables.pymc_model.named_vars_to_dims.get(variable.name, ())
    return tuple(dims) if len(dims) == variable.ndim else (None,) * variable.ndim


def _category_dims(model: ModelGraph, axes: dict[Variable, int]) -> list[str]:
    return [dim for variable, axis in axes.items() if (dim := _dims(model, variable)[axis])]


def category_labels(model: ModelGraph, name: str, size: int) -> list[str] | None:
    """The model's own name for each category, if it has any."""
    if model.bambi:
        known = [model.bambi.response_term.levels]
    else:
        dims = _category_dims(model, _category_axes(model, name))
        known = [model.variables.pymc_model.coords[dim] for dim in dims]
    fitting = (labels for labels in known if labels is not None and len(labels) == size)
    return next(([str(label) for label in labels] for labels in fitting), None)


def attributes(model: ModelGraph, name: str, size: int) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Data that vary by alternative: the name, values as (row, category), and whether used."""
    pymc_model, shape = model.variables.pymc_model, model.variables.shapes[name]
    axes = _category_axes(model, name)
    dims, used = (
        _category_dims(model, axes),
        model.dependencies.upstream(pymc_model[name].owner.inputs),
    )
    arrays = [
        v
        for v in dict.fromkeys([*pymc_model.data_vars, *used])
        if v.owner is None and isinstance(v.type, TensorType) and 0 < v.ndim - len(shape) <= 2
    ]
    unnamed = 0
    for array, values in zip(arrays, constant_values(arrays), strict=True):
        own = _dims(model, array)
        places = [axes[array]] if array in axes else []
        places += [axis - array.ndim for axis, dim in enumerate(own) if dim in dims]
        # A matrix may have as many columns as there are categories by chance; a third axis hardly.
        places += [-2, -1] if array.ndim == len(shape) + 2 else []
        axis = next((a for a in places if values.shape[a] == size), None)
        if axis is None or (moved := np.moveaxis(values, axis, -1)).shape[: len(shape)] != shape:
            continue
        unnamed += array not in pymc_model.data_vars
        title = array.name if array in pymc_model.data_vars else f"design {unnamed}"
        columns = moved.reshape(int(np.prod(shape)), -1, size).astype(float)
        if array.ndim == len(shape) + 1:
            yield title, columns[:, 0], array in used
            continue
        labels = pymc_model.coords.get(own[-2 if axis == -1 else -1]) or range(columns.shape[1])
        for position, label in enumerate(labels):
            yield f"{title}[{label}]", columns[:, position], array in used
