"""Works out from the graph what part each term of the density plays."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import Elemwise

from bayescheck.engine.program import Program, constant_values

IMPROPER = ("FlatRV", "HalfFlatRV")
# Operations that move or rescale a variable without mixing it with another.
CARRIERS = {
    *("DimShuffle", "Subtensor", "AdvancedSubtensor", "Reshape", "Alloc", "Join", "CumOp"),
    *("SpecifyShape", "ViewOp", "Identity", "Neg", "Mul", "Dot", "Matmul", "TrueDiv"),
}
PRODUCTS = {"Mul", "Dot", "Matmul", "TrueDiv"}
CENTRED_FAMILIES = ("NormalRV", "StudentTRV", "LaplaceRV", "CauchyRV", "LogisticRV")


class Role(NamedTuple):
    role: str
    reason: str


def op_name(variable: Variable) -> str:
    if variable.owner is None:
        return ""
    op = variable.owner.op
    return type(op.scalar_op if isinstance(op, Elemwise) else getattr(op, "core_op", op)).__name__


class Structure:
    """The model's own graph, read forwards and backwards."""

    def __init__(self, program: Program) -> None:
        self.program, self.model = program, program.model
        self.random = set(self.model.basic_RVs)
        self.clients: dict[Variable, list[Apply]] = defaultdict(list)
        reached = ancestors([*self.model.basic_RVs, *self.model.potentials])
        for node in dict.fromkeys(var.owner for var in reached if var.owner):
            for var in node.inputs:
                self.clients[var].append(node)

    def upstream(self, variables: list[Variable]) -> list[Variable]:
        """What the variables are computed from, back to random variables. Shapes do not count."""
        seen: dict[Variable, None] = {}
        stack = list(variables)
        while stack:
            var = stack.pop()
            if var not in seen:
                seen[var] = None
                if var.owner and var not in self.random and not op_name(var).startswith("Shape"):
                    stack.extend(var.owner.inputs)
        return list(seen)

    def sources(self, variables: list[Variable]) -> list[str]:
        return [
            v.name
            for v in self.upstream(variables)
            if v.name in self.program.free and v in self.random
        ]

    def parents(self, name: str) -> list[str]:
        variable = self.model[name]
        return self.sources(variable.owner.inputs if variable in self.random else [variable])

    def scaled_product(self, name: str) -> Variable | None:
        """Where a standardised effect is multiplied by an unknown scale, if it is."""
        rv = self.model[name]
        if self.program.size(name) < 2 or not self._is_centred(rv):
            return None
        frontier = [rv]
        for var in frontier:
            for node in self.clients[var]:
                output = node.outputs[0]
                others = [other for other in node.inputs if other is not var]
                if op_name(output) not in CARRIERS or output in frontier:
                    continue
                if op_name(output) not in PRODUCTS or not self.sources(others):
                    frontier.append(output)
                elif self._is_scale(others, name):
                    return output
        return None

    def _is_centred(self, rv: Variable) -> bool:
        if op_name(rv) in ("ZeroSumNormalRV", "RandomWalkRV", "ICARRV"):
            return True
        if not op_name(rv).endswith(CENTRED_FAMILIES):
            return False
        location = rv.owner.op.dist_params(rv.owner)[op_name(rv).endswith("StudentTRV")]
        return not np.any(constant_values([location])[0])

    def _is_scale(self, factors: list[Variable], effect: str) -> bool:
        sources = self.sources(factors)
        made_positive = {"Exp", "Softplus", "Sqrt", "Abs"} & set(
            map(op_name, self.upstream(factors))
        )
        bounded = any(self.model.rvs_to_transforms[self.model[name]] for name in sources)
        return effect not in sources and (bounded or bool(made_positive))


def infer_roles(structure: Structure) -> dict[str, Role]:
    program = structure.program
    roles = dict.fromkeys(program.observed, Role("likelihood", "observed"))
    roles |= {name: _potential_role(structure, name) for name in program.potentials}
    data_terms = [name for name, role in roles.items() if role.role == "likelihood"]
    direct = {parent for name in data_terms for parent in structure.parents(name)}
    return {name: _variable_role(structure, name, direct) for name in program.free} | roles


def _variable_role(structure: Structure, name: str, direct: set[str]) -> Role:
    if name.removesuffix("_unobserved") + "_observed" in structure.program.observed:
        return Role("imputed", "the missing entries of an observed variable")
    parents = structure.parents(name)
    # A prior that leans on the noise scale, as conjugate ones do, is still a top-level prior.
    if set(parents) - direct:
        return Role("group", f"drawn given {', '.join(parents)}")
    if not parents and structure.scaled_product(name) is not None:
        return Role("offset", "centred on zero, then multiplied by an unknown scale")
    return Role("prior", "no hyperparameter of its own")


def _potential_role(structure: Structure, name: str) -> Role:
    program = structure.program
    upstream = structure.upstream([program.model[name]])
    if any(var in program.model.observed_RVs for var in upstream):
        return Role("likelihood", "a Potential that reads observed values")
    arrays = [
        v.data if isinstance(v, Constant) else v.get_value(borrow=True)
        for v in upstream
        if v.owner is None and hasattr(v.type, "ndim")
    ]
    longest = max((max(np.shape(array), default=1) for array in arrays), default=1)
    parents = structure.parents(name)
    if longest == 1:
        return Role("prior", "a Potential without arrays of data")
    if longest > sum(map(program.size, parents)):
        return Role("likelihood", "a Potential with more data than parameters")
    if program.observed and all(op_name(program.model[p]) in IMPROPER for p in parents):
        return Role("prior", "a Potential on variables that have no other prior")
    return Role("unknown", "a Potential whose arrays could be data or settings of a prior")
