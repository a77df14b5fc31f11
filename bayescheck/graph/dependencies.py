"""Which of a model's variables and data each term is computed from."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from pytensor.graph import Apply, Variable, clone_replace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable

from bayescheck.graph.evaluation.evaluator import Evaluator
from bayescheck.graph.operations import op_name
from bayescheck.graph.variables import Variables

# Operations that keep every element of their first input once...
WRAPPERS = {"DimShuffle", "Cast", "ViewOp", "Identity", "SpecifyShape"}
# ...and those that may also pick or repeat them. Their other inputs are indices and shapes.
MOVES = WRAPPERS | {"Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1", "Reshape", "Alloc"}


class Dependencies:
    """The model's own graph, read forwards and backwards."""

    def __init__(self, variables: Variables) -> None:
        self.variables, self._model = variables, variables.pymc_model
        self._random = set(self._model.basic_RVs)
        self._fixed = dict.fromkeys(self._random, False)
        self.clients: dict[Variable, list[Apply]] = defaultdict(list)
        reached = ancestors([*self._model.basic_RVs, *self._model.potentials])
        for node in dict.fromkeys(var.owner for var in reached if var.owner):
            for var in node.inputs:
                self.clients[var].append(node)

    def upstream(self, graphs: list[Variable]) -> list[Variable]:
        """What the graphs are computed from, back to random variables. Shapes do not count."""
        seen: dict[Variable, None] = {}
        stack = list(graphs)
        while stack:
            var = stack.pop()
            if var not in seen:
                seen[var] = None
                if var.owner and var not in self._random and not op_name(var).startswith("Shape"):
                    stack.extend(var.owner.inputs)
        return list(seen)

    def sources(self, graphs: list[Variable]) -> list[str]:
        """The free variables among `upstream`."""
        free = self.variables.free
        return [v.name for v in self.upstream(graphs) if v.name in free and v in self._random]

    def parents(self, name: str) -> list[str]:
        """The free variables that a variable, Deterministic or Potential reads directly."""
        variable = self._model[name]
        return self.sources(variable.owner.inputs if variable in self._random else [variable])

    def is_fixed(self, graph: Variable) -> bool:
        """Whether a graph is computed from data and constants alone."""
        if graph not in self._fixed:
            for node in toposort([graph], blockers=self._fixed):
                reads_shape = op_name(node.outputs[0]).startswith("Shape")
                is_fixed = reads_shape or all(self._fixed.get(var, True) for var in node.inputs)
                self._fixed |= dict.fromkeys(node.outputs, is_fixed)
        return self._fixed.get(graph, True)

    def fixed_values(self, graph: Variable, indices: bool = False) -> list[np.ndarray]:
        """The numbers that a graph combines with its variables; optionally also its indices."""
        if self.is_fixed(graph):
            return self._values([graph])
        varying = [var for var in self.upstream([graph]) if not self.is_fixed(var)]
        operands = [
            operand
            for var in varying
            if var not in self._random
            for operand in var.owner.inputs[: 1 if op_name(var) in MOVES and not indices else None]
        ]
        return self._values([var for var in dict.fromkeys(operands) if self.is_fixed(var)])

    def _values(self, graphs: list[Variable]) -> list[np.ndarray]:
        tensors = [graph for graph in graphs if isinstance(graph, TensorVariable)]
        anywhere = {name: np.zeros(shape) for name, shape in self.variables.shapes.items()}
        return self.evaluate(tensors, anywhere)

    def evaluate(self, graphs: list[Variable], values: Mapping[str, Any]) -> list[np.ndarray]:
        """The graphs at one value of each random variable."""
        read = [var for var in ancestors(graphs, blockers=self._random) if var in self._random]
        inputs = [rv.type() for rv in read]
        closed = clone_replace(graphs, dict(zip(read, inputs, strict=True)))
        given = [np.asarray(values[rv.name], rv.type.dtype) for rv in read]
        with np.errstate(all="ignore"):
            return list(map(np.asarray, Evaluator(closed, inputs, [False] * len(read))(*given)))

    def noise_scales(self, name: str) -> set[str]:
        """Variables that alone set a parameter, such as the spread, of data that read `name`."""
        found = set()
        for term in self.variables.observed:
            if name in self.parents(term):
                slots = [self.sources([slot]) for slot in self.parameters(self._model[term])]
                found |= {slot[0] for slot in slots if len(slot) == 1}
        for term in self.variables.potentials:
            if name in self.parents(term):
                logged = [v for v in self.upstream([self._model[term]]) if op_name(v) == "Log"]
                slots = [self.sources([var]) for var in logged]
                found |= {s[0] for s in slots if len(s) == 1 and self._divides(s[0], term)}
        return found - {name}

    def _divides(self, scale: str, term: str) -> bool:
        """Whether a Potential divides the difference of data and a prediction by this variable."""
        return any(
            op_name(var) == "TrueDiv"
            and self.sources(var.owner.inputs[1:]) == [scale]
            and any(array.size > 1 for array in self.fixed_values(var.owner.inputs[0]))
            for var in self.upstream([self._model[term]])
        )

    def parameters(self, rv: Variable) -> list[Variable]:
        """A distribution's parameters, with those of any that it censors or mixes."""
        found = []
        for var in rv.owner.inputs:
            is_component = op_name(var).endswith("RV") and var not in self._random
            found += self.parameters(var) if is_component else [var]
        return found


def unwrapped(graph: Variable) -> Variable:
    """A graph without the casts, copies and added axes around it."""
    while op_name(graph) in WRAPPERS:
        graph = graph.owner.inputs[0]
    return graph


def factors(graph: Variable) -> list[Variable]:
    """What is multiplied or divided to make a graph, whatever the order and the sign."""
    inner = unwrapped(graph)
    if op_name(inner) not in ("Mul", "TrueDiv", "Neg"):
        return [graph]
    return [factor for operand in inner.owner.inputs for factor in factors(operand)]
