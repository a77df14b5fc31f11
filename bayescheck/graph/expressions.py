"""A model's expressions as functions of its variables' values, evaluated on blocks of draws."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph import FunctionGraph, Variable, clone_replace, rewrite_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import ancestors
from pytensor.tensor.sharedvar import TensorSharedVariable

from bayescheck.common.parallel import plain_blas, spans, threaded
from bayescheck.graph.draws import Draws, count, gathered, summed, take
from bayescheck.graph.evaluation.evaluator import Evaluator, Stream, cut
from bayescheck.graph.locking import built_once, graph_lock
from bayescheck.graph.outcomes.lags import Lags, read_lags
from bayescheck.graph.variables import Variables, working_type

# A block of draws times the largest variable has this many cells, which stay in the CPU's cache.
BLOCK_CELLS = 2**16
# Up to this many blocks, threads lose more to the GIL than they gain: for light and heavy work.
SERIAL_LIGHT_BLOCKS, SERIAL_BLOCKS = 20, 2


class Expressions:
    """Graphs here take the variables' constrained values, and the replaceable data, as inputs."""

    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        self.inputs = {
            name: pt.tensor(dtype=working_type(variables.pymc_model[name]), shape=shape)
            for name, shape in variables.shapes.items()
        }
        self.block = max(1, BLOCK_CELLS // max(map(variables.size, variables.shapes)))
        self._built: dict[Any, Expression] = {}

    @built_once
    def lags(self) -> dict[str, Lags]:
        """Of each outcome whose data hold its earlier values. Closed graphs take them from it."""
        return read_lags(self.variables, self.inputs)

    def close(self, outputs: Sequence[Variable], random: Collection[str] = ()) -> list[Variable]:
        """The model's expressions in terms of the inputs. Those in `random` stay random."""
        model = self.variables.pymc_model
        known = {model[n]: value for n, value in self.inputs.items() if n not in random}
        for lags in self.lags.values():
            known |= lags.graphs
        data = {
            var: pt.constant(var.get_value(borrow=True), dtype=var.type.dtype, name=var.name)
            for var in ancestors(outputs, blockers=known)
            if isinstance(var, TensorSharedVariable)
        }
        return clone_replace(list(outputs), data | known, rebuild_strict=False)

    def named(self, names: Sequence[str], random: Collection[str] = ()) -> list[Variable]:
        """`close`, for the model's variables of these names."""
        return self.close([self.variables.pymc_model[name] for name in names], random)

    @built_once
    def logp(self) -> dict[str, Variable]:
        """The log density of every variable and Potential, element by element."""
        variables, model = self.variables, self.variables.pymc_model
        random = [*variables.free, *variables.observed]
        values = {model[name]: self.inputs[name] for name in random}
        terms = conditional_logp(values, warn_rvs=False)
        graphs = [*(terms[value] for value in values.values()), *model.potentials]
        logp = dict(zip([*random, *variables.potentials], self.close(graphs), strict=True))
        for name in self.lags:  # PyMC rewrites the graph, so the lags must be in place before.
            logp[name] = pm.logp(self.named([name], [name])[0], self.inputs[name], warn_rvs=False)
        return logp

    def depends_on(self, graph: Variable) -> set[str]:
        """The variables whose values a closed graph reads."""
        reached = set(ancestors([graph]))
        return {name for name, value in self.inputs.items() if value in reached}

    def cached(self, key: Any, build: Callable[[], Sequence[Variable]]) -> "Expression":
        """The expression with this key, built on first use."""
        with graph_lock:
            if key not in self._built:
                self._built[key] = Expression(self, build())
            return self._built[key]

    def blocks[T](
        self, work: Callable[[Draws, Any], T], draws: Draws, seed: Any, is_light: bool = False
    ) -> Iterator[T]:
        """`work(draws, rng)` on blocks of draws, in order. The number of cores has no effect."""
        parts = spans(count(draws), self.block)
        streams = None if seed is None else np.random.default_rng(seed).spawn(len(parts))

        def run(block: int) -> T:
            with np.errstate(all="ignore"):
                return work(take(draws, parts[block]), streams and streams[block])

        yield run(0)  # Alone, because it builds the graphs.
        if len(parts) <= (SERIAL_LIGHT_BLOCKS if is_light else SERIAL_BLOCKS):
            yield from map(run, range(1, len(parts)))
        else:
            with plain_blas():
                yield from threaded(run, range(1, len(parts)))

    def zero(self) -> "Expression":
        """The log density of a term that adds nothing."""
        return Expression(self, [pt.as_tensor(np.zeros(1))])

    def term(self, name: str) -> "Expression":
        """One variable's or Potential's log density, element by element."""
        return self.cached(("logp", name), lambda: stabilised([self.logp[name]]))

    def log_density(self, names: Sequence[str], draws: Draws) -> np.ndarray:
        """The sum of these terms at each draw."""
        terms = map(self.term, names)
        return sum((term.over(draws, reduce=summed)[0] for term in terms), np.zeros(count(draws)))

    def derive(self, names: Sequence[str], draws: Draws) -> Draws:
        """The values of Deterministics."""
        expression = self.cached(("derive", *names), lambda: self.named(names))
        return dict(zip(names, expression.over(draws), strict=True))


def stabilised(outputs: Sequence[Variable]) -> list[Variable]:
    """Rewritten as PyMC would: an invalid parameter gives minus infinity, log(sigmoid) is exact."""
    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    with graph_lock:  # The rewrites for C would call the compiler, only to look for BLAS.
        rewrite_graph(graph, ("canonicalize", "stabilize", "specialize"), exclude=("cxx_only",))
    return graph.outputs


class Expression:
    """Outputs that can be evaluated at draws, which may replace the observed values too."""

    def __init__(
        self,
        expressions: Expressions,
        outputs: Sequence[Variable],
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        self.expressions, self.outputs = expressions, list(outputs)
        reached = set(ancestors(outputs))
        self.inputs = {
            n: v for n, v in {**expressions.inputs, **(extra or {})}.items() if v in reached
        }
        self._evaluators: dict[tuple, Evaluator] = {}

    def _evaluator(self, names: tuple[str, ...], batched: tuple[bool, ...]) -> Evaluator:
        if (names, batched) not in self._evaluators:
            fixed = {
                v: self.expressions.variables.data[n]
                for n, v in self.inputs.items()
                if n not in names
            }
            inputs = [self.inputs[name] for name in names]
            self._evaluators[names, batched] = Evaluator(self.outputs, inputs, batched, fixed)
        return self._evaluators[names, batched]

    def __call__(
        self,
        draws: Draws,
        rng: np.random.Generator | None = None,
        given: Mapping[str, Any] | None = None,
        rows: tuple[slice | np.ndarray, int] | None = None,
    ) -> list[np.ndarray]:
        """All draws at once.

        `given` holds values that all draws share. `rows` is (part, total), to evaluate only some
        of the observations.
        """
        known = {**(given or {}), **draws}
        names = tuple(name for name in self.inputs if name in known)
        evaluator = self._evaluator(names, tuple(name in draws for name in names))
        values = [np.asarray(known[name], self.inputs[name].type.dtype) for name in names]
        if rows:
            evaluator, values = evaluator.rows(*rows), [cut(value, *rows, 1) for value in values]
        size = count(draws)
        results = evaluator(*values, stream=Stream(rng, size) if rng else None)
        return [
            np.broadcast_to(result, (size, *np.shape(result)[batched:]))
            for result, batched in zip(results, evaluator.batched, strict=True)
        ]

    def over(
        self,
        draws: Draws,
        rng: np.random.Generator | None = None,
        given: Mapping[str, Any] | None = None,
        reduce: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> list[np.ndarray]:
        """Any number of draws. `reduce` shrinks each block before it is kept."""

        def work(some: Draws, stream: np.random.Generator | None) -> list[np.ndarray]:
            return [reduce(result) for result in self(some, stream, given)]

        return gathered(self.expressions.blocks(work, draws, rng, is_light=rng is None))
