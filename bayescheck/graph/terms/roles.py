"""The part that each term of the density plays: read from the graph, or set by the user."""

from collections.abc import Mapping

from bayescheck.common.errors import Unavailable, check_choice
from bayescheck.fit.inference_data import chosen
from bayescheck.graph.dependencies import Dependencies
from bayescheck.graph.operations import FLAT, op_name
from bayescheck.graph.terms.corrections import corrections
from bayescheck.graph.terms.offsets import scaled_product
from bayescheck.graph.terms.penalties import is_constraint
from bayescheck.graph.terms.potentials import Role, potential_roles
from bayescheck.graph.terms.questions import how_to_answer, latent_or_fixed
from bayescheck.graph.terms.row_values import RowValues, row_values

VARIABLE_ROLES = ("prior", "group", "offset", "imputed")
TERM_ROLES = ("prior", "likelihood")
LATENT = Role("group", "a standard normal value for each row, with unknown loadings")


class Roles:
    """`terms` has the role of every variable and Potential.

    `corrections` has the Potentials that are part of other rows' densities, each with the term
    that it is joined to, if any. A joined one is no term of the likelihood by itself.
    """

    def __init__(self, dependencies: Dependencies, overrides: Mapping[str, str]) -> None:
        self._dependencies, self._variables = dependencies, dependencies.variables
        variables = self._variables
        names = [*variables.free, *variables.observed, *variables.potentials]
        chosen(list(overrides) or None, names, "the model's terms")
        for name, role in overrides.items():
            allowed = VARIABLE_ROLES if name in variables.free else TERM_ROLES
            check_choice(f"The role of {name}", role, allowed)
        given = {name: Role(role, "set by you") for name, role in overrides.items()}
        terms = dict.fromkeys(variables.observed, Role("likelihood", "observed"))
        terms |= potential_roles(dependencies, given)
        data_terms = [name for name, role in terms.items() if role.role == "likelihood"]
        direct = {parent for name in data_terms for parent in dependencies.parents(name)}
        free = {name: _variable_role(dependencies, name, direct) for name in variables.free}
        for name in variables.potentials:
            if terms[name].role == "prior" and name not in self.constraints:
                free |= _pooled_by(dependencies, name, direct)
        self.terms, self._given = free | terms | given, set(given)
        self.corrections = corrections(dependencies, self.terms)
        self._row_values: dict[str, RowValues] = {
            name: found
            for name in variables.free
            if self.terms[name].role == "prior"
            and not dependencies.parents(name)
            and (found := row_values(dependencies, name, data_terms))
        }
        for name, found in self._row_values.items():
            if found.is_latent and name not in given and self.has_plain_prior(name):
                self.terms[name] = LATENT

    def named(self, *roles: str) -> list[str]:
        """The terms that have one of these roles."""
        found = [name for name, role in self.terms.items() if role.role in roles]
        return [name for name in found if not self.corrections.get(name)]

    def joined_to(self, name: str) -> list[str]:
        """The Potentials that are added to the rows of this term."""
        return [potential for potential, host in self.corrections.items() if host == name]

    @property
    def row_parameters(self) -> list[str]:
        """The top-level variables that have an element for each observation."""
        return [
            n for n in self.named("prior") if n in self._row_values and self._row_values[n].is_own
        ]

    def check_fixed_or_latent(self) -> None:
        """Ask, rather than guess, about values for each row that could be either."""
        for name, found in self._row_values.items():
            if found.is_open and self.terms[name].role == "prior" and name not in self._given:
                raise Unavailable(
                    f"{name} has a value for each row or subject, under a fixed prior. The graph "
                    "does not settle whether these are latent values or fixed effects.",
                    latent_or_fixed(name),
                )

    @property
    def effects(self) -> list[str]:
        """The group effects, centred or not."""
        return self.named("group", "offset")

    @property
    def top_level(self) -> list[str]:
        """The priors, without any Potential that is the distribution of group effects."""
        effects, potentials = set(self.effects), self._variables.potentials
        return [
            name
            for name in self.named("prior")
            if name not in potentials or effects.isdisjoint(self._dependencies.parents(name))
        ]

    @property
    def constraints(self) -> list[str]:
        """The Potentials that are only ever 0 or minus infinity, whatever their role."""
        model, potentials = self._variables.pymc_model, self._variables.potentials
        return [name for name in potentials if is_constraint(self._dependencies, model[name])]

    def check_settled(self) -> None:
        """Ask, rather than guess, about a Potential that could be prior or likelihood."""
        for name in self.named("unknown"):
            raise Unavailable(
                f"The graph does not settle whether the Potential {name} is prior or likelihood.",
                how_to_answer(name),
            )

    @property
    def likelihood(self) -> list[str]:
        """The terms that hold the data. Asks if a Potential's role is open."""
        self.check_settled()
        return self.named("likelihood")

    @property
    def improper(self) -> list[str]:
        """Variables with a flat prior that no Potential makes up for. Asks like `likelihood`."""
        self.check_settled()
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
        shaping = set(variables.potentials).difference(self.named("likelihood"), self.corrections)
        shaped = any(name in self._dependencies.parents(term) for term in shaping)
        ordered = variables.transform(name) in ("ordered", "chain")
        return not (shaped or ordered or variables.is_discrete(name))


def _variable_role(dependencies: Dependencies, name: str, direct: set[str]) -> Role:
    variables = dependencies.variables
    if name.removesuffix("_unobserved") + "_observed" in variables.observed:
        return Role("imputed", "the missing entries of an observed variable")
    parents = dependencies.parents(name)
    # A prior that leans on the noise scale, as conjugate ones do, is still a top-level prior.
    is_conjugate = len(parents) == 1 and parents[0] in dependencies.noise_scales(name)
    # So is that of one parameter of the likelihood, given others.
    is_joint = variables.size(name) == 1 and direct.issuperset(parents)
    if parents and not (is_conjugate or is_joint):
        return Role("group", f"drawn given {', '.join(parents)}")
    if not parents and scaled_product(dependencies, name) is not None:
        return Role("offset", "centred on zero, then multiplied by an unknown scale")
    return Role("prior", "no hyperparameter of its own")


def _pooled_by(dependencies: Dependencies, potential: str, direct: set[str]) -> dict[str, Role]:
    """The group effects whose distribution, given hyperparameters, a prior Potential is."""
    parents, size = dependencies.parents(potential), dependencies.variables.size
    above = [name for name in parents if name not in direct]
    role = Role("group", f"drawn given {', '.join(above)}, by the Potential {potential}")
    return {name: role for name in parents if above and name in direct and size(name) > 1}
