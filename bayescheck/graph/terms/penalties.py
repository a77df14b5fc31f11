"""Recognises terms that hold no data: constraints, and penalties that shrink towards zero."""

import numpy as np
from pytensor.graph import Variable

from bayescheck.graph.dependencies import MOVES, Dependencies, factors, unwrapped
from bayescheck.graph.operations import op_name

BOUNDED = ("log", "logodds", "interval", "simplex")


def is_constraint(dependencies: Dependencies, graph: Variable) -> bool:
    """Whether a graph is only ever 0 or minus infinity."""
    if dependencies.is_fixed(graph):
        return _is_among(dependencies, graph, 0, -np.inf)
    operation, inputs = op_name(graph), graph.owner.inputs
    if operation == "Log":
        return _is_indicator(dependencies, inputs[0])
    if operation in MOVES or operation == "Sum":
        return is_constraint(dependencies, inputs[0])
    branches = {"Switch": inputs[1:], "IfElse": inputs[1:], "Add": inputs}.get(operation, [])
    return bool(branches) and all(is_constraint(dependencies, branch) for branch in branches)


def _is_indicator(dependencies: Dependencies, graph: Variable) -> bool:
    graph = unwrapped(graph)
    if graph.type.dtype == "bool" or dependencies.is_fixed(graph):
        return graph.type.dtype == "bool" or _is_among(dependencies, graph, 0, 1)
    inputs = graph.owner.inputs
    parts = {"Switch": inputs[1:], "Mul": inputs}.get(op_name(graph), [])
    return bool(parts) and all(_is_indicator(dependencies, part) for part in parts)


def _is_among(dependencies: Dependencies, graph: Variable, *values: float) -> bool:
    return dependencies.is_fixed(graph) and all(
        np.isin(array, values).all() for array in dependencies.fixed_values(graph)
    )


def magnitude_of(dependencies: Dependencies, graph: Variable) -> Variable | None:
    """What a graph is the square or the absolute value of, if it is either."""
    operation = op_name(graph)
    is_square = operation == "Pow" and _is_among(dependencies, graph.owner.inputs[1], 2)
    return graph.owner.inputs[0] if is_square or operation in ("Sqr", "Abs") else None


def is_shrinkage(dependencies: Dependencies, graph: Variable) -> bool:
    """Whether a graph is a norm of parameters or of their contrasts, perhaps times a scale.

    No number is subtracted from the parameters, so there is no place for a measurement.
    """
    varying = [unwrapped(f) for f in factors(graph) if not dependencies.is_fixed(f)]
    norms = [factor for factor in varying if _is_norm(dependencies, factor)]
    rest = [factor for factor in varying if factor not in norms]
    if norms:
        return all(_is_plain(dependencies, factor) for factor in rest)
    return _is_quadratic(dependencies, varying)


def _is_norm(dependencies: Dependencies, graph: Variable) -> bool:
    operation, inputs = op_name(graph), graph.owner.inputs
    varying = [var for var in inputs if not dependencies.is_fixed(var)]
    if (inner := magnitude_of(dependencies, graph)) is not None:
        return _is_linear(dependencies, inner) or is_shrinkage(dependencies, inner)
    if operation in ("Maximum", "Minimum"):
        return all(_is_linear(dependencies, var) for var in inputs)
    if operation in ("Dot", "Matmul") and len(varying) == 2:
        return _is_quadratic(dependencies, varying)
    passes_on = operation in MOVES or operation in ("Sum", "Sqrt", "Log1p", "Dot", "Matmul")
    return passes_on and is_shrinkage(dependencies, varying[0])


def _is_quadratic(dependencies: Dependencies, parts: list[Variable]) -> bool:
    """Whether the product of these is x' Q x."""
    sources = {frozenset(dependencies.sources([part])) for part in parts}
    return len(parts) == 2 and len(sources) == 1 and all(_is_linear(dependencies, p) for p in parts)


def _is_linear(dependencies: Dependencies, graph: Variable, in_contrast: bool = False) -> bool:
    """A positive variable counts only in a contrast: alone, its square may be a hazard."""
    if dependencies.is_fixed(graph):
        return _is_among(dependencies, graph, 0)
    variables, operation, inputs = dependencies.variables, op_name(graph), graph.owner.inputs
    if graph in variables.pymc_model.free_RVs:
        return in_contrast or variables.transform(graph.name) not in BOUNDED
    if operation in MOVES or operation in ("Sum", "Neg", "CumOp"):
        return _is_linear(dependencies, inputs[0], in_contrast)
    varying = [var for var in inputs if not dependencies.is_fixed(var)]
    if operation in ("Add", "Sub"):
        in_contrast = in_contrast or (operation == "Sub" and len(varying) == 2)
        return all(_is_linear(dependencies, var, in_contrast) for var in inputs)
    if operation not in ("Mul", "TrueDiv", "Dot", "Matmul"):
        return False
    return any(
        _is_linear(dependencies, var, in_contrast)
        and all(_is_plain(dependencies, other) for other in varying if other is not var)
        for var in varying
        if operation != "TrueDiv" or var is inputs[0]
    )


def _is_plain(dependencies: Dependencies, graph: Variable) -> bool:
    return all(array.size == 1 for array in dependencies.fixed_values(graph))
