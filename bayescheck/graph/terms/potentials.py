"""Whether each Potential is prior or likelihood, where its form settles that."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from pytensor.graph import Variable

from bayescheck.graph.dependencies import Dependencies, factors, unwrapped
from bayescheck.graph.likelihood.weights import unsummed
from bayescheck.graph.operations import op_name
from bayescheck.graph.terms.penalties import is_constraint, is_shrinkage, magnitude_of
from bayescheck.graph.terms.written_densities import WrittenDensity, written_density

# Reference priors are small negative powers, such as 1 / sigma or (a + b)^(-5/2). A steeper power
# may be a count of rows.
STEEPEST_REFERENCE = -3


class Role(NamedTuple):
    """A role, and why the term has it."""

    role: str
    reason: str


OPEN = Role("unknown", "a Potential whose numbers could be data or settings of a prior")
MIXED = Role("unknown", "a Potential with a part that is a prior and a part that may hold data")
LATENT_BOUND = Role("unknown", "a bound on latent values, which may record a censored measurement")
CONSTRAINT = Role("prior", "a constraint, which is 0 or minus infinity")
SHRINKAGE = Role("prior", "a penalty that shrinks parameters or their contrasts")
PARAMETER_DENSITY = Role("prior", "a log density of parameters")
PARAMETERS_ALONE = Role("prior", "a function of parameters alone")
READS_OBSERVED = Role("likelihood", "a Potential that reads observed values")
DATA_DENSITY = Role("likelihood", "a log density or log probability of an array of data")
OBSERVED_TAIL = Role("likelihood", "a tail probability of an observed variable's distribution")
JACOBIAN = Role("likelihood", "a constant for each observation, such as a Jacobian")
CONSTANT = Role("unknown", "a constant, which may be a Jacobian of the data or normalise a prior")
ONLY_DATA = Role("likelihood", "the only term of the model that holds data")


def potential_roles(dependencies: Dependencies, given: Mapping[str, Role]) -> dict[str, Role]:
    """Each Potential's role, which is "unknown" unless its form settles it or it is given."""
    variables = dependencies.variables
    readers = {name: _Reader(dependencies, name) for name in variables.potentials}
    roles = {name: given.get(name) or reader.role() for name, reader in readers.items()}
    not_priors = [name for name, role in roles.items() if role.role != "prior"]
    if not variables.observed and len(not_priors) == 1:
        (name,) = not_priors
        if roles[name] == OPEN and readers[name].has_data():
            roles[name] = ONLY_DATA
    return roles


def role_by_form(dependencies: Dependencies, name: str) -> Role:
    """A Potential's role, whatever the user and the other Potentials say."""
    return _Reader(dependencies, name).role()


class _Reader:
    """One Potential, read summand by summand."""

    def __init__(self, dependencies: Dependencies, name: str) -> None:
        self._dependencies, self._variables = dependencies, dependencies.variables
        self._name, self._model = name, self._variables.pymc_model
        self._graph, self._parents = self._model[name], dependencies.parents(name)

    def role(self) -> Role:
        dependencies = self._dependencies
        if set(self._model.observed_RVs).intersection(dependencies.upstream([self._graph])):
            return READS_OBSERVED
        if dependencies.is_fixed(self._graph):
            return self._constant_role()
        if is_constraint(dependencies, self._graph):
            return LATENT_BOUND if any(map(self._is_unmeasured, self._parents)) else CONSTRAINT
        parts = [(part, self._part_role(part, c)) for part, c in self._summands(self._graph, 1.0)]
        data = [role for _, role in parts if role.role == "likelihood"]
        priors = {part: role for part, role in parts if role in (SHRINKAGE, PARAMETER_DENSITY)}
        if data:
            return MIXED if priors else data[0]
        if any(role == OPEN and not self._normalises(part, list(priors)) for part, role in parts):
            return MIXED if priors else OPEN
        return next(iter(priors.values()), PARAMETERS_ALONE)

    def _constant_role(self) -> Role:
        (values,) = self._dependencies.fixed_values(unsummed(self._graph))
        if not values.any():
            return CONSTRAINT
        shapes = [data.shape for data in self._variables.observed.values()]
        return JACOBIAN if values.size > 1 and values.shape in shapes else CONSTANT

    def has_data(self) -> bool:
        """Whether it has a density of fixed values, or arrays too long to be a prior's settings."""
        arrays = self._dependencies.fixed_values(self._graph, indices=True)
        is_scored = any(self._dependencies.is_fixed(d.value) for d in self._densities(self._graph))
        return is_scored or any(map(self._outnumbers, arrays))

    def _summands(self, graph: Variable, coefficient: float) -> Iterator[tuple[Variable, float]]:
        """The parts that vary with the parameters, each with the number that multiplies it."""
        dependencies, graph = self._dependencies, unwrapped(graph)
        if dependencies.is_fixed(graph):
            return
        operation, inputs = op_name(graph), graph.owner.inputs
        signs = {"Add": [1] * len(inputs), "Sub": [1, -1], "Neg": [-1], "Sum": [1]}.get(operation)
        varying = [var for var in inputs if not dependencies.is_fixed(var)]
        is_multiple = len(varying) == 1 and (
            operation == "Mul" or (operation == "TrueDiv" and varying[0] is inputs[0])
        )
        fixed = [var for var in inputs if is_multiple and var not in varying]
        numbers = [array for var in fixed for array in dependencies.fixed_values(var)]
        if signs:
            for var, sign in zip(inputs, signs, strict=True):
                yield from self._summands(var, coefficient * sign)
        elif is_multiple and all(number.size == 1 for number in numbers):
            product = np.prod([float(number.item()) for number in numbers])
            scaled = coefficient * product if operation == "Mul" else coefficient / product
            yield from self._summands(varying[0], scaled)
        else:
            yield graph, coefficient

    def _part_role(self, part: Variable, coefficient: float) -> Role:
        dependencies, densities = self._dependencies, self._densities(part)
        scored = [density for density in densities if dependencies.is_fixed(density.value)]
        if any(self._arrays(density.value) for density in scored):
            return DATA_DENSITY
        if any(map(self._is_observed_tail, scored)):
            return OBSERVED_TAIL
        if self._has_residuals(part) or self._is_hazard(part):
            return DATA_DENSITY
        if (own := written_density(part)) and not (own.is_tail or scored):
            if not self._arrays(own.value):
                return PARAMETER_DENSITY
        elif scored:
            return OPEN
        if op_name(part) == "CheckParameterValue":
            inner = [self._part_role(*pair) for pair in self._summands(part.owner.inputs[0], 1.0)]
            is_prior = SHRINKAGE in inner and all(role.role == "prior" for role in inner)
            return SHRINKAGE if is_prior else OPEN
        if is_shrinkage(dependencies, part):
            return SHRINKAGE
        return PARAMETERS_ALONE if self._holds_no_number(part, coefficient) else OPEN

    def _densities(self, graph: Variable) -> list[WrittenDensity]:
        varying = [v for v in self._dependencies.upstream([graph]) if self._varies(v)]
        return [density for var in varying if (density := written_density(var))]

    def _varies(self, graph: Variable) -> bool:
        return not self._dependencies.is_fixed(graph)

    def _arrays(self, graph: Variable) -> list[np.ndarray]:
        return [array for array in self._dependencies.fixed_values(graph) if array.size > 1]

    def _outnumbers(self, array: np.ndarray) -> bool:
        """A prior's settings come at most one to a parameter."""
        return max(array.shape, default=1) > sum(map(self._variables.size, self._parents))

    def _sharing_parameters(self) -> list[str]:
        """The observed variables that read every parameter that the Potential does."""
        parents = self._dependencies.parents
        return [n for n in self._variables.observed if set(self._parents) <= set(parents(n))]

    def _is_observed_tail(self, density: WrittenDensity) -> bool:
        operations = [self._model[name].owner.op for name in self._sharing_parameters()]
        return density.is_tail and any(isinstance(op, density.family) for op in operations)

    def _has_residuals(self, part: Variable) -> bool:
        """Whether it takes the size of a difference between data and a prediction of them."""
        dependencies = self._dependencies
        sizes = [magnitude_of(dependencies, var) for var in dependencies.upstream([part])]
        inner = [unwrapped(f) for size in sizes if size is not None for f in factors(size)]
        return any(
            self._outnumbers(array) and np.ptp(array.astype(float)) > 0
            for difference in inner
            if self._varies(difference)
            for operand in self._added(difference)
            for array in self._arrays(operand)
        )

    def _added(self, graph: Variable) -> list[Variable]:
        """The fixed terms of a sum or difference."""
        if not self._varies(graph):
            return [graph]
        graph = unwrapped(graph)
        is_sum = op_name(graph) in ("Add", "Sub")
        return [term for var in graph.owner.inputs for term in self._added(var)] if is_sum else []

    def _is_hazard(self, part: Variable) -> bool:
        """Whether it is a multiple of observed Weibull lifetimes' cumulative hazard."""
        families = {op_name(self._model[name]) for name in self._sharing_parameters()}
        if not families & {"WeibullBetaRV", "ExponentialRV"}:
            return False
        bases = [unwrapped(factor) for factor in factors(part)]
        bases = [base.owner.inputs[0] if op_name(base) == "Pow" else base for base in bases]
        fixed = [factor for base in bases for factor in factors(base) if not self._varies(factor)]
        times = [array for factor in fixed for array in self._arrays(factor)]
        return any(self._outnumbers(array) and array.min() * array.max() >= 0 for array in times)

    def _holds_no_number(self, part: Variable, coefficient: float) -> bool:
        dependencies = self._dependencies
        numbers = dependencies.fixed_values(part, indices=True)
        if any(number.size > 1 for number in numbers):
            return False
        if op_name(part) == "Switch" and not any(map(self._varies, part.owner.inputs[1:])):
            return True
        is_reference = op_name(part) == "Log" and STEEPEST_REFERENCE <= coefficient < 0
        is_bare = all(number.item() in (0, 1) for number in dependencies.fixed_values(part))
        return is_bare and (is_reference or abs(coefficient) == 1)

    def _normalises(self, part: Variable, priors: list[Variable]) -> bool:
        """Whether it is the logarithm of a penalty's own scale."""
        sources = self._dependencies.sources
        is_scale = set(sources([part])) <= set(sources(priors))
        return op_name(part) == "Log" and is_scale and not self._arrays(part)

    def _is_unmeasured(self, name: str) -> bool:
        """Whether a variable is drawn given others, and only Potentials read it."""
        parents, variables = self._dependencies.parents, self._variables
        others = [*variables.free, *variables.observed]
        return bool(parents(name)) and not any(name in parents(other) for other in others)
