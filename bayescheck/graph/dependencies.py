"""Which of a model's variables and data each term is computed from."""

from collections import defaultdict

from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import ancestors

from bayescheck.graph.operations import op_name
from bayescheck.graph.variables import Variables


class Dependencies:
    """The model's own graph, read forwards and backwards."""

    def __init__(self, variables: Variables) -> None:
        self.variables, self._model = variables, variables.pymc_model
        self._random = set(self._model.basic_RVs)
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
