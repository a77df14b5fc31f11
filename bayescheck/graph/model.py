"""A PyMC or Bambi model opened for reading. Each of its parts has one job."""

from collections.abc import Mapping, Sequence
from typing import Any

import pymc as pm

from bayescheck.common.errors import InputError
from bayescheck.fit.inference_data import chosen
from bayescheck.graph import bambi_draws
from bayescheck.graph.density import Density
from bayescheck.graph.dependencies import Dependencies
from bayescheck.graph.distribution import Distribution
from bayescheck.graph.expressions import Expressions
from bayescheck.graph.likelihood.base import Likelihood
from bayescheck.graph.likelihood.reading import read_likelihood
from bayescheck.graph.locking import built_once, graph_lock
from bayescheck.graph.named_dims import lowered
from bayescheck.graph.outcomes.partly_observed import ObservedPart, imputed_parts, split_densities
from bayescheck.graph.reporting import Reporting
from bayescheck.graph.space import UnconstrainedSpace
from bayescheck.graph.surrogate import SmoothSurrogate, StepSurrogate, compile_surrogate
from bayescheck.graph.terms.roles import Roles
from bayescheck.graph.variables import Variables


class ModelGraph:
    """`source` is the user's model, which is never changed."""

    def __init__(
        self,
        source: Any,
        overrides: Mapping[str, str] | None = None,
        containers: Sequence[str] = (),
    ) -> None:
        self.bambi = bambi_draws.built(source) if bambi_draws.is_bambi(source) else None
        inner = self.bambi.backend.model if self.bambi else source
        if not isinstance(inner, pm.Model):
            kind = type(source).__name__
            raise InputError(f"model must be a pymc.Model or a Bambi model; got {kind}.")
        self.source, self.overrides = source, dict(overrides or {})
        self.variables = Variables(lowered(inner), containers)
        self.expressions = Expressions(self.variables)
        split_densities(self.expressions)
        self.dependencies = Dependencies(self.variables)
        self.roles = Roles(self.dependencies, self.overrides)
        self._distributions: dict[str, Distribution] = {}
        self._likelihoods: dict[str, Likelihood] = {}
        self._surrogates: dict[tuple[bool, bool], SmoothSurrogate | StepSurrogate] = {}
        self._wider: dict[tuple[str, ...], ModelGraph] = {}

    def __reduce__(self) -> tuple:
        return ModelGraph, (self.source, self.overrides, self.variables.containers)

    def accepting(self, names: Sequence[str]) -> "ModelGraph":
        """The same model, ready to take new values for these observed variables and `pm.Data`."""
        variables = self.variables
        known = [*variables.observed, *variables.container_values]
        more = sorted(set(chosen(names, known, "the model's data")) - set(variables.data))
        if more and (key := (*variables.containers, *more)) not in self._wider:
            self._wider[key] = ModelGraph(self.source, self.overrides, key)
        return self._wider[key] if more else self

    def distribution(self, name: str) -> Distribution:
        """A free or observed variable's distribution, given its parents."""
        if name not in self._distributions:
            kind = ObservedPart if name in imputed_parts(self.variables) else Distribution
            self._distributions[name] = kind(self.expressions, name)
        return self._distributions[name]

    def likelihood(self, name: str) -> Likelihood:
        """The structure of one term of the likelihood."""
        if name not in self._likelihoods:
            own = self.distribution(name) if name in self.variables.observed else None
            self._likelihoods[name] = read_likelihood(self.expressions, self.roles, name, own)
        return self._likelihoods[name]

    def surrogate(self, two_data_sets: bool, dense: bool) -> SmoothSurrogate | StepSurrogate:
        """The density in the form that samplers take, compiled on first use."""
        with graph_lock:
            if (key := (two_data_sets, dense)) not in self._surrogates:
                density = self.density.with_second_data_set() if two_data_sets else self.density
                self._surrogates[key] = compile_surrogate(density, dense)
            return self._surrogates[key]

    @built_once
    def space(self) -> UnconstrainedSpace:
        """The free variables as one unconstrained vector."""
        return UnconstrainedSpace(self.expressions)

    @built_once
    def density(self) -> Density:
        """The log posterior density of that vector, under any weights, powers and data."""
        return Density(self.space, self.roles, [*map(self.likelihood, self.roles.likelihood)])

    @built_once
    def reporting(self) -> Reporting:
        """Converts between the model's draws and a fit's."""
        return Reporting(self.space, self.dependencies, self.bambi)
