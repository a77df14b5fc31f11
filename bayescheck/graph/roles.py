"""The part that each term of the density plays: read from the graph, or set by the user."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from pytensor.graph import Constant

from bayescheck.common.errors import Unavailable, check_choice
from bayescheck.fit.inference_data import chosen
from bayescheck.graph.dependencies import Dependencies
from bayescheck.graph.offsets import scaled_product
from bayescheck.graph.operations import FLAT, op_name

VARIABLE_ROLES = ("prior", "group", "offset", "imputed")
TERM_ROLES = ("prior", "likelihood")


class Role(NamedTuple):
    """A role, and why the term has it."""

    role: str
    reason: str


class Roles:
    """`terms` has the role of every variable and Potential."""

    def __init__(self, dependencies: Dependencies, overrides: Mapping[str, str]) -> None:
        self._dependencies, self._variables = dependencies, dependencies.variables
        self.terms = _inferred(dependencies)
        chosen(list(overrides) or None, list(self.terms), "the model's terms")
        for name, role in overrides.items():
            allowed = VARIABLE_ROLES if name in self._variables.free else TERM_ROLES
            check_choice(f"The role of {name}", role, allowed)
            self.terms[name] = Role(role, "set by you")

    def named(self, *roles: str) -> list[str]:
        """The terms that have one of these roles."""
        return [name for name, role in self.terms.items() if role.role in roles]

    @property
    def effects(self) -> list[str]:
        """The group effects, centred or not."""
        return self.named("group", "offset")

    @property
    def likelihood(self) -> list[str]:
        """The terms that hold the data. Asks rather than guess about a Potential."""
        for name in self.named("unknown"):
            raise Unavailable(
                f"The graph does not settle whether the Potential {name} is prior or likelihood.",
                f'Pass bc.roles(model, {{"{name}": "prior"}}) as the model, or "likelihood".',
            )
        return self.named("likelihood")

    @property
    def improper(self) -> list[str]:
        """Variables with a flat prior that no Potential makes up for."""
        priors = set(self.named("prior")).intersection(self._variables.potentials)
        covered = {parent for name in priors for parent in self._dependencies.parents(name)}
        model, free = self._variables.pymc_model, self._variables.free
        return [name for name in free if op_name(model[name]) in FLAT and name not in covered]

    @property
    def leading(self) -> list[str]:
        """The variables that a paper would report: the top level, or what the model names."""
        named = getattr(self._variables.pymc_model, "reported_names", None)
        return list(named or (n for n in self.named("prior") if n in self._variables.free))

    def has_plain_prior(self, name: str) -> bool:
        """Whether a continuous variable's prior is just its distribution, with no constraint."""
        variables = self._variables
        shaped = any(name in self._dependencies.parents(term) for term in variables.potentials)
        ordered = variables.transform(name) in ("ordered", "chain")
        return not (shaped or ordered or variables.is_discrete(name))


def _inferred(dependencies: Dependencies) -> dict[str, Role]:
    variables = dependencies.variables
    roles = dict.fromkeys(variables.observed, Role("likelihood", "observed"))
    roles |= {name: _potential_role(dependencies, name) for name in variables.potentials}
    data_terms = [name for name, role in roles.items() if role.role == "likelihood"]
    direct = {parent for name in data_terms for parent in dependencies.parents(name)}
    return {name: _variable_role(dependencies, name, direct) for name in variables.free} | roles


def _variable_role(dependencies: Dependencies, name: str, direct: set[str]) -> Role:
    if name.removesuffix("_unobserved") + "_observed" in dependencies.variables.observed:
        return Role("imputed", "the missing entries of an observed variable")
    parents = dependencies.parents(name)
    # A prior that leans on the noise scale, as conjugate ones do, is still a top-level prior.
    if set(parents) - direct:
        return Role("group", f"drawn given {', '.join(parents)}")
    if not parents and scaled_product(dependencies, name) is not None:
        return Role("offset", "centred on zero, then multiplied by an unknown scale")
    return Role("prior", "no hyperparameter of its own")


def _potential_role(dependencies: Dependencies, name: str) -> Role:
    variables = dependencies.variables
    upstream = dependencies.upstream([variables.pymc_model[name]])
    if any(var in variables.pymc_model.observed_RVs for var in upstream):
        return Role("likelihood", "a Potential that reads observed values")
    arrays = [
        v.data if isinstance(v, Constant) else v.get_value(borrow=True)
        for v in upstream
        if v.owner is None and hasattr(v.type, "ndim")
    ]
    longest = max((max(np.shape(array), default=1) for array in arrays), default=1)
    parents = dependencies.parents(name)
    if longest == 1:
        return Role("prior", "a Potential without arrays of data")
    if longest > sum(map(variables.size, parents)):
        return Role("likelihood", "a Potential with more data than parameters")
    if variables.observed and all(op_name(variables.pymc_model[p]) in FLAT for p in parents):
        return Role("prior", "a Potential on variables that have no other prior")
    return Role("unknown", "a Potential whose arrays could be data or settings of a prior")
