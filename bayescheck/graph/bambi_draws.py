"""Undoes what Bambi does to its draws after sampling, so that they fit its PyMC model again."""

import copy
from typing import Any

import numpy as np

from bayescheck.graph.draws import Draws


def is_bambi(model: Any) -> bool:
    return any(kind.__module__.startswith("bambi.") for kind in type(model).__mro__)


def built(model: Any) -> Any:
    if not model.built:
        model = copy.copy(model)
        model.build()
    return model


def shift_intercepts(model: Any, draws: Draws, sign: int) -> Draws:
    """Bambi samples the intercept at the predictors' means (+1), but reports it at zero (-1)."""
    draws = dict(draws)
    for backend in model.backend.distributional_components.values():
        part = backend.component
        if not (part.intercept_term and part.common_terms and model.center_predictors):
            continue
        name, *slopes = (
            t.alias or t.name for t in (part.intercept_term, *part.common_terms.values())
        )
        if not {name, *slopes} <= set(draws):
            continue
        size, *levels = draws[name].shape
        stacked = np.concatenate([draws[s].reshape(size, -1, *levels) for s in slopes], axis=1)
        means = backend.design_matrix_without_intercept.mean(axis=0)
        draws[name] = draws[name] + sign * np.tensordot(means, stacked, (0, 1))
    return draws
