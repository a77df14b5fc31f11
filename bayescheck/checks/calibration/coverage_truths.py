"""Reads the `truth` of a coverage study: given values, a grid, or draws."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayescheck.checks.calibration import simulations
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.errors import (
    InputError,
    Unavailable,
    check_choice,
)
from bayescheck.graph.draws import Draws, evenly_spaced, take
from bayescheck.graph.simulation import drawn_given_data
from bayescheck.numerics.discrepancy import midranks
from bayescheck.refit.refitter import Refitter
from bayescheck.refit.study import SimulationStudy
from bayescheck.refit.truths import at_values, from_prior

# Enough draws that one is near the median of each of a few parameters at once.
CENTRAL_CANDIDATES = 1000

type Truth = str | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def central_truth(fitted: FittedModel) -> dict[str, np.ndarray]:
    """The top-level parameters at the draw whose most extreme rank is nearest the middle."""
    model = fitted.need_model("Coverage")
    top = set(model.variables.free).difference(drawn_given_data(model))
    fixed = [name for name in model.roles.named("prior") if name in top]
    if not fixed:
        raise Unavailable(
            "The model has no top-level parameter to fix.", "Call bc.coverage with another truth."
        )
    rows = evenly_spaced(fitted.fit.n_draws, CENTRAL_CANDIDATES)
    values = model.reporting.reported(take(fitted.draws, rows), fixed)
    ranks = midranks(np.vstack([draws.reshape(len(rows), -1).T for draws in values.values()]))
    central = np.abs(ranks - len(rows) / 2).max(axis=0).argmin()
    return {name: draws[central] for name, draws in values.items()}


def simulation_truths(
    study: SimulationStudy, truth: Truth, fitted: FittedModel | None, size: int, seed: int
) -> tuple[list[Draws], list[list[str]]]:
    """For each truth, the draws to simulate at, and the variables that it left to their priors."""
    own = study.source is study.refitter.model
    if isinstance(truth, str):
        check_choice("truth, unless it gives values,", truth, ("prior", "posterior", "central"))
        if truth == "prior":
            return [
                from_prior(study.refitter if own else Refitter.cold(study.source), size, seed)
            ], [[]]
        if fitted is None or not own:
            raise InputError('truth="posterior" needs fit=, and no simulator.')
        return [simulations.posterior_truths(fitted, size)], [[]]
    rng, grid = np.random.default_rng([seed, 1]), _grid(truth, study.source.reporting.shapes)
    points, drawn = zip(
        *(at_values(study.source, values, size, rng) for values in grid), strict=True
    )
    return list(points), list(drawn)


def _grid(truth: object, shapes: Mapping[str, tuple]) -> list[Mapping[str, Any]]:
    if isinstance(truth, Mapping):
        axes = [
            list(value) if shapes.get(name) == () and np.ndim(value) == 1 else [value]
            for name, value in truth.items()
        ]
        truth = [dict(zip(truth, values, strict=True)) for values in itertools.product(*axes)]
    if (
        not isinstance(truth, Sequence)
        or not truth
        or not all(isinstance(t, Mapping) for t in truth)
    ):
        raise InputError(
            'truth must be {name: value}, a list of those, "prior", "posterior" or "central".'
        )
    return list(truth)
