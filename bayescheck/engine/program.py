"""A PyMC model opened for reading: its variables, its data and the terms of its density."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pymc.pytensorf import get_symbolic_rv_shapes
from pytensor.graph import FunctionGraph, Variable, clone_replace, rewrite_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import ancestors
from pytensor.tensor.sharedvar import TensorSharedVariable

from bayescheck.common.errors import InputError
from bayescheck.common.limits import check_limit
from bayescheck.common.parallel import plain_blas, spans, threaded
from bayescheck.engine.evaluator import Evaluator, Stream, cut
from bayescheck.engine.points import Point, count, gathered, take

BLOCK_CELLS = 2**16
# PyTensor's rewriter and compiler are not safe to enter from two threads.
graph_lock = threading.RLock()


class Program:
    """Graphs here take the variables' own constrained values, and the observed values, as inputs.

    The user's model is only read. Its data are taken as they stand when it is opened, and are
    constants, except the `pm.Data` named in `containers`, which are inputs too.
    """

    def __init__(self, model: pm.Model, containers: Sequence[str] = ()) -> None:
        if not model.free_RVs:
            raise InputError("The model has no free variables, so it has no posterior to check.")
        remedy = "Write it with vectors or scan in place of a Python loop."
        check_limit("variables", len(model.named_vars), "The model", remedy)
        operations = sum(1 for _ in ancestors(list(model.named_vars.values())))
        check_limit("operations", operations, "The model", remedy)
        self.model = model
        self.free = [rv.name for rv in model.free_RVs]
        self.potentials = [potential.name for potential in model.potentials]
        self.derived = [variable.name for variable in model.deterministics]
        self.observed = {rv.name: self._observed(rv) for rv in model.observed_RVs}
        free_shapes = constant_values(get_symbolic_rv_shapes(model.free_RVs))
        self.shapes = {n: tuple(map(int, s)) for n, s in zip(self.free, free_shapes, strict=True)}
        self.containers = tuple(containers)
        self.data = self.observed | {
            name: np.array(model[name].get_value(), _working_type(model[name]))
            for name in containers
        }
        self.shapes |= {name: values.shape for name, values in self.data.items()}
        self.inputs = {
            name: pt.tensor(dtype=_working_type(model[name]), shape=shape)
            for name, shape in self.shapes.items()
        }
        self.block = max(1, BLOCK_CELLS // max(map(self.size, self.shapes)))
        self._graphs: dict[Any, Graph] = {}

    def _observed(self, rv: Variable) -> np.ndarray:
        try:
            return np.asarray(constant_values([self.model.rvs_to_values[rv]])[0], _working_type(rv))
        except (AttributeError, ValueError) as error:
            raise InputError(
                f"The observed values of {rv.name} are not fixed, as with a "
                "Minibatch. Pass the model with its whole data."
            ) from error

    def size(self, name: str) -> int:
        return int(np.prod(self.shapes[name]))

    def is_discrete(self, name: str) -> bool:
        return self.inputs[name].type.dtype == "int64"

    def close(self, outputs: Sequence[Variable], random: Collection[str] = ()) -> list[Variable]:
        """The model's expressions in terms of the inputs. Those in `random` stay random."""
        known = {self.model[n]: value for n, value in self.inputs.items() if n not in random}
        data = {
            var: pt.constant(var.get_value(borrow=True), dtype=var.type.dtype, name=var.name)
            for var in ancestors(outputs, blockers=known)
            if isinstance(var, TensorSharedVariable)
        }
        return clone_replace(list(outputs), data | known, rebuild_strict=False)

    @cached_property
    def logp(self) -> dict[str, Variable]:
        """The log density of every variable and Potential, element by element."""
        random = [*self.free, *self.observed]
        values = {self.model[name]: self.inputs[name] for name in random}
        terms = conditional_logp(values, warn_rvs=False)
        graphs = [*(terms[value] for value in values.values()), *self.model.potentials]
        return dict(zip([*random, *self.potentials], self.close(graphs), strict=True))

    def depends_on(self, graph: Variable) -> set[str]:
        """The variables whose values a closed graph reads."""
        reached = set(ancestors([graph]))
        return {name for name, value in self.inputs.items() if value in reached}

    def graph(self, key: Any, build: Callable[[], Sequence[Variable]], stable: bool) -> "Graph":
        """The graph with this key, built on first use."""
        with graph_lock:
            if key not in self._graphs:
                self._graphs[key] = Graph(self, stabilised(build()) if stable else build())
            return self._graphs[key]

    def blocks[T](
        self, work: Callable[[Point, Any], T], point: Point, seed: Any, is_light: bool = False
    ) -> Iterator[T]:
        """`work(point, rng)` on blocks of draws, in order. The number of cores has no effect."""
        parts = spans(count(point), self.block)
        streams = None if seed is None else np.random.default_rng(seed).spawn(len(parts))

        def run(block: int) -> T:
            with np.errstate(all="ignore"):
                return work(take(point, parts[block]), streams and streams[block])

        yield run(0)  # Alone, because it builds the graphs.
        # On a few blocks of light work, threads lose more to the GIL than they gain.
        if len(parts) <= (20 if is_light else 2):
            yield from map(run, range(1, len(parts)))
        else:
            with plain_blas():
                yield from threaded(run, range(1, len(parts)))

    def term(self, name: str) -> "Graph":
        return self.graph(("logp", name), lambda: [self.logp[name]], True)

    def derive(self, names: Sequence[str], point: Point) -> Point:
        """The values of Deterministics."""
        graph = self.graph(("derive", *names), lambda: self.close(self.variables(names)), False)
        return dict(zip(names, graph.over(point), strict=True))

    def variables(self, names: Iterable[str]) -> list[Variable]:
        return [self.model[name] for name in names]

    def layout(self, name: str, shape: Sequence[int]) -> xr.DataArray:
        """An empty array with the dimensions and labels that PyMC would give this variable."""
        named = self.model.named_vars_to_dims.get(name) or [None] * len(shape)
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named)][: len(shape)]
        if len(set(dims)) < len(shape):
            dims = [f"{name}_dim_{axis}" for axis in range(len(shape))]
        coords = {
            dim: _labels(labels)
            for dim, size in zip(dims, shape, strict=True)
            if (labels := self.model.coords.get(dim)) is not None and len(labels) == size
        }
        return xr.DataArray(np.broadcast_to(0.0, shape), coords, dims)


def _labels(labels: Sequence[Any]) -> Any:
    return np.asarray(pd.Index(list(labels), tupleize_cols=False))


def _working_type(variable: Variable) -> str:
    return "float64" if variable.type.dtype.startswith("float") else "int64"


def constant_values(graphs: Sequence[Variable]) -> list[Any]:
    return Evaluator(graphs, [], [])()


def stabilised(outputs: Sequence[Variable]) -> list[Variable]:
    """Rewritten as PyMC would: an invalid parameter gives minus infinity, log(sigmoid) is exact."""
    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    with graph_lock:  # The rewrites for C would call the compiler, only to look for BLAS.
        rewrite_graph(graph, ("canonicalize", "stabilize", "specialize"), exclude=("cxx_only",))
    return graph.outputs


class Graph:
    """Outputs that can be evaluated at a point. The point may replace the observed values too."""

    def __init__(
        self, program: Program, outputs: Sequence[Variable], extra: Mapping[str, Any] | None = None
    ) -> None:
        self.program, self.outputs = program, list(outputs)
        reached = set(ancestors(outputs))
        self.inputs = {n: v for n, v in {**program.inputs, **(extra or {})}.items() if v in reached}
        self._evaluators: dict[tuple, Evaluator] = {}

    def _evaluator(self, names: tuple[str, ...], batched: tuple[bool, ...]) -> Evaluator:
        if (names, batched) not in self._evaluators:
            fixed = {v: self.program.data[n] for n, v in self.inputs.items() if n not in names}
            inputs = [self.inputs[name] for name in names]
            self._evaluators[names, batched] = Evaluator(self.outputs, inputs, batched, fixed)
        return self._evaluators[names, batched]

    def __call__(
        self,
        point: Point,
        rng: np.random.Generator | None = None,
        given: Mapping[str, Any] | None = None,
        rows: tuple[slice, int] | None = None,
    ) -> list[np.ndarray]:
        """All draws at once.

        `given` holds values that all draws share. `rows` is (part, total), to evaluate only some
        of the observations.
        """
        known = {**(given or {}), **point}
        names = tuple(name for name in self.inputs if name in known)
        evaluator = self._evaluator(names, tuple(name in point for name in names))
        values = [np.asarray(known[name], self.inputs[name].type.dtype) for name in names]
        if rows:
            evaluator, values = evaluator.rows(*rows), [cut(value, *rows, 1) for value in values]
        size = count(point)
        results = evaluator(*values, stream=Stream(rng, size) if rng else None)
        return [
            np.broadcast_to(result, (size, *np.shape(result)[batched:]))
            for result, batched in zip(results, evaluator.batched, strict=True)
        ]

    def over(
        self,
        point: Point,
        rng: np.random.Generator | None = None,
        given: Mapping[str, Any] | None = None,
        reduce: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> list[np.ndarray]:
        """Any number of draws. `reduce` shrinks each block before it is kept."""

        def work(some: Point, stream: np.random.Generator | None) -> list[np.ndarray]:
            return [reduce(result) for result in self(some, stream, given)]

        return gathered(self.program.blocks(work, point, rng, is_light=rng is None))
