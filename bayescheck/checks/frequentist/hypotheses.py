"""Makes the likelihoods of nested models comparable."""

from collections.abc import Sequence

import numpy as np

from bayescheck.common.errors import InputError, Unavailable
from bayescheck.graph.draws import Draws
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.terms.corrections import constant_part
from bayescheck.graph.terms.questions import latent_or_fixed
from bayescheck.graph.terms.roles import LATENT

type Opened = tuple[ModelGraph, Draws | None]


def read_alike(hypotheses: Sequence[Opened]) -> list[Opened]:
    """Values for each row that one model shows to be latent are so in all.

    A null that drops their loading no longer shows it.
    """
    models = [model for model, _ in hypotheses]
    latent = {n for model in models for n, role in model.roles.terms.items() if role == LATENT}
    models = [_with_latent(model, latent) for model in models]
    for model in models:
        model.roles.check_fixed_or_latent()
    groups = {name for model in models for name in model.roles.named("group")}
    for model in models:
        for name in sorted(groups.intersection(model.roles.row_parameters) - {*model.overrides}):
            raise Unavailable(
                f"{name} is read as latent values in one model, and as fixed effects in another.",
                latent_or_fixed(name),
            )
    constants = [constant_part(model.dependencies, model.roles.terms) for model in models]
    if not np.allclose(constants, constants[0]):
        raise InputError("The models have different constant Potentials. Give all the same.")
    return [(model, draws) for model, (_, draws) in zip(models, hypotheses, strict=True)]


def _with_latent(model: ModelGraph, latent: set[str]) -> ModelGraph:
    names = latent.intersection(model.roles.named("prior")).difference(model.overrides)
    roles = {name: "group" for name in names if model.variables.size(name) > 1}
    if not roles:
        return model
    return ModelGraph(model.source, model.overrides | roles, model.variables.containers)
