"""Runs a PyTensor graph on many draws at once with NumPy, so that nothing has to be compiled.

A value is either plain, with the shape that the graph declares, or batched, with one more axis in
front for the draws. Whatever does not depend on the inputs is computed once, when building.
"""

import copy
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor
from pymc.distributions.truncated import TruncatedRV
from pytensor.compile import SharedVariable, ViewOp
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Constant, Variable, vectorize_graph
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor import TensorType
from pytensor.tensor.basic import ScalarFromTensor, TensorFromScalar
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.basic import CategoricalRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayescheck.graph.evaluation import kernels

Flags = Sequence[bool]
Rule = tuple[Callable[..., Sequence[Any]], Flags]
"""A function from a node's input values to its output values, and which outputs are batched."""

PASS_THROUGH = (ViewOp, SpecifyShape, CheckAndRaise, ScalarFromTensor, TensorFromScalar)


class Stream(NamedTuple):
    """Stands for every random generator in a graph."""

    rng: np.random.Generator
    size: int


class _Step(NamedTuple):
    run: Callable[..., Sequence[Any]]
    node: Apply
    spent: list[Variable]


class Evaluator:
    def __init__(
        self,
        outputs: Sequence[Variable],
        inputs: Sequence[Variable],
        batched: Flags,
        fixed: Mapping[Variable, Any] | None = None,
    ) -> None:
        self.inputs, self.outputs = list(inputs), list(outputs)
        known = dict(fixed or {})
        varying = dict(zip(inputs, batched, strict=True))
        given = [*inputs, *known]
        self.generators = []
        for root in ancestors(outputs, blockers=given):
            if root.owner is not None or root in varying or root in known:
                continue
            if isinstance(root.type, RandomType):
                self.generators.append(root)
                varying[root] = True
            else:
                known[root] = _value_of(root)
        self.steps = self._plan(list(toposort(outputs, blockers=given)), known, varying)
        used = {var for step in self.steps for var in step.node.inputs}.union(outputs)
        self.constants = {var: value for var, value in known.items() if var in used}
        self.batched = [varying.get(var, False) for var in outputs]

    def _plan(self, nodes: list[Apply], known: dict, varying: dict) -> list[_Step]:
        steps = []
        for node in nodes:
            run, flags = _rule(node, [varying.get(var, False) for var in node.inputs])
            if any(var in varying for var in node.inputs):
                varying.update(zip(node.outputs, flags, strict=True))
                steps.append(_Step(run, node, []))
            else:
                with np.errstate(all="ignore"):
                    results = run(*(known[var] for var in node.inputs))
                known.update(zip(node.outputs, results, strict=True))
        last_use = {var: step for step in steps for var in step.node.inputs}
        for var, step in last_use.items():
            if var not in self.outputs:
                step.spent.append(var)
        return steps

    def __call__(self, *values: Any, stream: Stream | None = None) -> list[Any]:
        held = self.constants | dict.fromkeys(self.generators, stream)
        held.update(zip(self.inputs, values, strict=True))
        with np.errstate(all="ignore"):
            for run, node, spent in self.steps:
                held.update(zip(node.outputs, run(*[held[v] for v in node.inputs]), strict=True))
                for var in spent:
                    del held[var]
        return [held[var] for var in self.outputs]

    def rows(self, part: slice | np.ndarray, total: int) -> "Evaluator":
        """The same graph with every constant cut down along its first axis of length `total`."""
        narrow = copy.copy(self)
        narrow.constants = {var: cut(value, part, total) for var, value in self.constants.items()}
        return narrow


def cut(value: Any, part: slice | np.ndarray, total: int, first_axis: int = 0) -> Any:
    shape = value.shape[first_axis:] if isinstance(value, np.ndarray) else ()
    if total not in shape:
        return value
    return value[(*[slice(None)] * (first_axis + shape.index(total)), part)]


def _value_of(root: Variable) -> Any:
    if isinstance(root, Constant):
        return root.data
    if isinstance(root, SharedVariable):
        return root.get_value(borrow=True)
    raise ValueError(f"The graph needs a value for {root}.")


def _rule(node: Apply, flags: Flags) -> Rule:
    op, batched = node.op, any(flags)
    if isinstance(op, PASS_THROUGH) and (flags[0] or not isinstance(op, ScalarFromTensor)):
        return (lambda value, *_: [np.asarray(value)]), flags[:1]
    if isinstance(op, Shape | Shape_i):
        pick = getattr(op, "i", slice(None))
        return (lambda x: [np.array(np.shape(x)[batched:], dtype=int)[pick]]), [False]
    if isinstance(op, DimShuffle):
        return kernels.dimshuffle(op, batched), flags
    if isinstance(op, RandomVariable):
        return _random(node, flags), [True, True]
    if isinstance(op, TruncatedRV) and any(isinstance(n.op, Scan) for n in op.fgraph.apply_nodes):
        return _rejection(node, flags), [True] * len(node.outputs)
    if isinstance(op, OpFromGraph):
        inner = Evaluator(op.inner_outputs, op.inner_inputs, flags)
        return inner, inner.batched
    if isinstance(op, AdvancedSubtensor) and flags[0] and not any(flags[1:]):
        take = kernels.take(node)
        if take:
            return take, [True]
    direct = kernels.elementwise(node) if isinstance(op, Elemwise) else kernels.linear(op)
    if direct:
        return direct, [batched] * len(node.outputs)
    if isinstance(op, Blockwise):
        return _blockwise(node, flags), [batched] * len(node.outputs)
    return (batched and _vectorised(node, flags)) or _looped(node, flags)


def _random(node: Apply, flags: Flags) -> Callable[..., Sequence[Any]]:
    op = node.op
    draw: Callable = kernels.categorical if isinstance(op, CategoricalRV) else op.rng_fn

    def run(stream: Stream, size: Any, *params: Any) -> Sequence[Any]:
        if size is None:
            shapes = zip(params, flags[2:], op.ndims_params, strict=True)
            size = np.broadcast_shapes(*(p.shape[f : p.ndim - core] for p, f, core in shapes))
        shape = (stream.size, *map(int, size[0] if flags[1] else size))
        # Some samplers want every parameter to have as many axes as the batch.
        full = [
            np.expand_dims(p, tuple(range(f, f + len(shape) + core - np.ndim(p))))
            for p, f, core in zip(params, flags[2:], op.ndims_params, strict=True)
        ]

        full = [np.array(p) for p in full]  # SciPy fails on a view of a frozen constant.
        return stream, np.asarray(draw(stream.rng, *full, shape), dtype=op.dtype)

    return run


def _rejection(node: Apply, flags: Flags) -> Callable[..., Sequence[Any]]:
    """PyMC's loop for a truncated variable without a quantile function, on all draws at once."""
    inputs = [var.type() for var in node.inputs[:-2]]
    base = Evaluator([node.op.base_rv_op.make_node(*inputs).default_output()], inputs, flags[:-2])

    def run(*values: Any) -> Sequence[Any]:
        (draws,), pairs = base(*values[:-2]), zip(values[-2:], flags[-2:], strict=True)
        low, high = (
            np.expand_dims(b, tuple(range(f, f + draws.ndim - np.ndim(b)))) for b, f in pairs
        )
        for _ in range(node.op.max_n_steps):
            if not (outside := (draws < low) | (draws > high)).any():
                return [draws, *(value for value in values if isinstance(value, Stream))]
            rows = np.flatnonzero(outside.reshape(len(draws), -1).any(axis=1))
            (fresh,) = base(
                *(_some(v, rows) if f else v for v, f in zip(values[:-2], flags, strict=False))
            )
            draws[rows] = np.where(outside[rows], fresh, draws[rows])
        raise ValueError("too few draws fall inside the truncation")

    return run


def _some(value: Any, rows: np.ndarray) -> Any:
    return value._replace(size=len(rows)) if isinstance(value, Stream) else value[rows]


def _blockwise(node: Apply, flags: Flags) -> Callable[..., Sequence[Any]]:
    """Fold the node's own batch axes into the axis of draws, and run its core on that."""
    depth = node.op.batch_ndim(node)
    core = node.op.core_op.make_node(
        *(TensorType(var.type.dtype, var.type.shape[depth:])() for var in node.inputs)
    )
    moving = [
        f or not all(v.type.broadcastable[:depth]) for v, f in zip(node.inputs, flags, strict=True)
    ]
    if not any(moving):
        moving[0] = True
    inner = isinstance(core.op, OpFromGraph)
    run_core, batched = _rule(core, moving) if inner else _looped(core, moving)

    def run(*values: Any) -> Sequence[Any]:
        full = [v if flag else np.asarray(v)[None] for v, flag in zip(values, flags, strict=True)]
        batch = np.broadcast_shapes(*(value.shape[: depth + 1] for value in full))
        flat = [
            np.broadcast_to(v, batch + v.shape[depth + 1 :]).reshape(-1, *v.shape[depth + 1 :])
            if moves
            else v[(0,) * (depth + 1)]
            for v, moves in zip(full, moving, strict=True)
        ]
        results = [
            r.reshape(batch + r.shape[1:]) if flag else np.broadcast_to(r, batch + np.shape(r))
            for r, flag in zip(run_core(*flat), batched, strict=True)
        ]
        return results if any(flags) else [result[0] for result in results]

    return run


def _vectorised(node: Apply, flags: Flags) -> Rule | None:
    """PyTensor's own batched form of the node, if it has one."""
    tensors = [var for var, flag in zip(node.inputs, flags, strict=True) if flag]
    if isinstance(node.op, HasInnerGraph) or not all(
        type(var.type) is TensorType for var in (*tensors, *node.outputs)
    ):
        return None
    plain = [var if isinstance(var, Constant) else var.type() for var in node.inputs]
    wide = {
        var: TensorType(var.type.dtype, (None, *var.type.shape))()
        for var, flag in zip(plain, flags, strict=True)
        if flag
    }
    try:
        outputs = vectorize_graph(_applied(node, plain), wide)
    except (ValueError, TypeError, RuntimeError):
        return None
    inner = Evaluator(outputs, [wide.get(var, var) for var in plain], [False] * len(flags))
    return inner, [new.ndim > old.ndim for new, old in zip(outputs, node.outputs, strict=True)]


def _applied(node: Apply, inputs: list[Variable]) -> list[Variable]:
    return Apply(node.op, inputs, [var.type() for var in node.outputs]).outputs


def _looped(node: Apply, flags: Flags) -> Rule:
    """The last resort: one draw at a time."""
    once = _compiled(node) if isinstance(node.op, HasInnerGraph) else _performed(node)
    if not any(flags):
        return once, [False] * len(node.outputs)

    def run(*values: Any) -> Sequence[Any]:
        stream = next((value for value in values if isinstance(value, Stream)), None)
        size = stream.size if stream else len(values[list(flags).index(True)])
        pairs = list(zip(values, flags, strict=True))
        rows = [
            once(
                *(
                    v.rng.spawn(1)[0] if isinstance(v, Stream) else v[i, ...] if flag else v
                    for v, flag in pairs
                )
            )
            for i in range(size)
        ]
        return [
            stream if isinstance(var.type, RandomType) else np.stack(column)
            for var, column in zip(node.outputs, zip(*rows, strict=True), strict=True)
        ]

    return run, [True] * len(node.outputs)


def _performed(node: Apply) -> Callable[..., Sequence[Any]]:
    def once(*values: Any) -> Sequence[Any]:
        cells: list[list[Any]] = [[None] for _ in node.outputs]
        try:
            node.op.perform(node, list(values), cells)
        except np.linalg.LinAlgError:
            # A singular matrix at one draw leaves that draw undefined. The identity gives shapes.
            node.op.perform(node, [np.eye(*np.shape(values[0])), *values[1:]], cells)
            return [cell[0] * np.nan for cell in cells]
        return [cell[0] for cell in cells]

    return once


def _compiled(node: Apply) -> Callable[..., Sequence[Any]]:
    """Loops such as `scan` are too slow to interpret, so they alone are compiled."""
    inputs = [var.type() for var in node.inputs]
    outputs = _applied(node, inputs)
    function = pytensor.function(
        inputs, outputs, on_unused_input="ignore", allow_input_downcast=True
    )
    lock = threading.Lock()

    def once(*values: Any) -> Sequence[Any]:
        with lock:
            return function(*values)

    return once
