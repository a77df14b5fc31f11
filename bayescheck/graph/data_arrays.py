"""The arrays of data that a model holds, from which covariates are found."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorType

from bayescheck.common.text import listing
from bayescheck.graph.dependencies import MOVES, WRAPPERS
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.operations import constant_values, op_name

PICKS = ("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1")
PRODUCTS = ("Mul", "Dot")


class DataArray(NamedTuple):
    """`name` is empty if it has none. `use` then says what the model does with it."""

    name: str
    values: np.ndarray
    used: bool
    is_index: bool = False
    use: str = ""
    is_sliced: bool = False


def observed_mask(model: ModelGraph, name: str) -> np.ndarray | None:
    """Which entries of a partly imputed variable were observed; None for any other variable."""
    whole = name.removesuffix("_observed")
    if f"{whole}_unobserved" not in model.roles.named("imputed") or whole == name:
        return None
    marks = {n: np.full((1, *s), int(n == name)) for n, s in model.variables.shapes.items()}
    return model.expressions.derive([whole], marks)[whole][0] == 1


def data_arrays(model: ModelGraph, name: str) -> list[DataArray]:
    """Each array of data, and each slice of one that this variable is built on."""
    pymc_model, upstream = model.variables.pymc_model, model.dependencies.upstream
    rv = pymc_model[name]
    censored = op_name(rv) == "CensoredRV"
    used = upstream(rv.owner.inputs[: 1 if censored else None])
    # Censoring bounds are often made from the outcome, so they are no covariates.
    barred = set(upstream(rv.owner.inputs[1:]) if censored else ()).difference(used)
    barred.update(upstream([pymc_model.rvs_to_values[v] for v in pymc_model.observed_RVs]))
    roots = dict.fromkeys([*pymc_model.data_vars, *reversed(used)])
    arrays = [
        v
        for v in roots
        if v.owner is None
        and isinstance(v.type, TensorType)
        and v.type.ndim
        and (v in used or v not in barred)
    ]
    read = set(used)
    found = {
        v: DataArray(v.name if v in pymc_model.data_vars else "", values, v in read)
        for v, values in zip(arrays, constant_values(arrays), strict=True)
    }
    for v in read.intersection(found):
        is_index, use = _use(model, v, read)
        found[v] = found[v]._replace(is_index=is_index, use=use or f"a column that {name} reads")
    for other in pymc_model.observed_RVs:
        if other in read and other is not rv:
            found[other] = DataArray(other.name, model.variables.observed[other.name], True)
    return [*found.values(), *_slices(model, used, found)]


def _use(model: ModelGraph, array: Variable, read: set[Variable]) -> tuple[bool, str]:
    """Whether the array picks among parameters, and a description of its use."""
    dependencies, stack, use = model.dependencies, [array], ""
    while stack:
        var = stack.pop()
        for node in dependencies.clients[var]:
            out, kind = node.outputs[0], op_name(node.outputs[0])
            if out not in read:
                continue
            if dependencies.is_fixed(out):
                stack += [out] * (kind in (*MOVES, "Add", "Sub") and out.type.ndim > 0)
            elif kind in PICKS and var is not node.inputs[0]:
                return True, f"the index of {_called(model, node.inputs[0])}"
            elif kind in PRODUCTS and not use:
                factor = next(v for v in node.inputs if not dependencies.is_fixed(v))
                use = f"the column multiplied by {_called(model, factor)}"
    return False, use


def _called(model: ModelGraph, graph: Variable) -> str:
    while graph.name not in model.variables.pymc_model.named_vars and op_name(graph) in WRAPPERS:
        graph = graph.owner.inputs[0]
    if graph.name in model.variables.pymc_model.named_vars:
        return str(graph.name)
    if op_name(graph) == "Subtensor" and not graph.type.ndim:
        whole, *places = graph.owner.inputs
        if all(map(model.dependencies.is_fixed, places)):
            return f"{_called(model, whole)}[{listing(constant_values(places))}]"
    return listing(sorted(model.dependencies.sources([graph]))) or "a parameter"


def _slices(
    model: ModelGraph, used: list[Variable], found: dict[Variable, DataArray]
) -> Iterator[DataArray]:
    """Slicing a function of an array slices the array: f(t)[1:] reads t[1:]."""
    dependencies, read = model.dependencies, set(used)
    known = {v: [array] for v, array in found.items() if array.values.size > 1}
    anywhere = {name: np.zeros(shape) for name, shape in model.variables.shapes.items()}
    picks = [v for v in used if op_name(v) in PICKS and v.type.ndim]
    made: list[tuple[int, DataArray]] = []
    for node in toposort(picks):
        out = node.outputs[0]
        if out not in read or op_name(out) not in PICKS or not out.type.ndim:
            continue
        whole, *places = node.inputs
        arrays = [a for v in dependencies.upstream([whole]) for a in known.get(v, ())]
        if not arrays or not all(map(dependencies.is_fixed, places)):
            continue
        shape = dependencies.evaluate([whole], anywhere)[0].shape
        first_axis = pt.constant(np.indices(shape)[0])
        rows = constant_values([node.op(first_axis, *places)])[0]
        rows = rows.reshape(len(rows), -1)
        if rows.size and np.all(rows == rows[:, :1]):
            known[out] = [
                a._replace(values=a.values[rows[:, 0]], used=True, is_sliced=True)
                for a in arrays
                if len(a.values) == shape[0]
            ]
            made += [(int(rows[0, 0]), array) for array in known[out]]
    # The latest slice comes first, and so keeps the array's name from its lags.
    yield from (array for _, array in sorted(made, key=lambda pair: -pair[0]))


def own_table(model: ModelGraph) -> tuple[pd.DataFrame, pd.Series, set[str], set[str]] | None:
    """The table that a formula was given: which rows it kept, and its inputs and outcomes."""
    if model.bambi is None:
        design = getattr(model.source, "design", None)
        if not isinstance(frame := getattr(design, "table", None), pd.DataFrame):
            return None
        assert design is not None
        inputs = set(map(str, design.spec.formula.required_variables))
        return frame, pd.Series(True, frame.index), inputs, {design.name}
    from formulae import model_description

    frame = model.bambi.data
    parts = [model_description(text) for text in model.bambi.formula.get_all_formulas()]
    names = {name for part in parts for name in part.var_names if name in frame}
    responses = parts[0].response.var_names & names
    return frame, frame[list(names)].notna().all(axis=1), names - responses, responses
