"""When each observation happened, for cross-validation that respects time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayescheck.checks.shared.covariates import group_labels
from bayescheck.checks.shared.types import Labels
from bayescheck.checks.shared.units import Units
from bayescheck.common.errors import InputError
from bayescheck.common.text import listing
from bayescheck.fit.outcomes import Outcome
from bayescheck.graph.likelihood.base import ONE_STEP_AHEAD

if TYPE_CHECKING:
    from bayescheck.graph.model import ModelGraph

# Names that mark a dimension as time.
TIME_NAMES = {"t", "time", "times", "date", "step", "period", "day", "week", "month", "year"}
# Steps at which the order is checked against what each observation reads.
TRIAL_STEPS = 8


def default_times(model: "ModelGraph", outcome: Outcome) -> np.ndarray:
    """For each observation: its date; or its step in a series; or its place along an axis."""
    points = outcome.points
    if not points.ndim:
        return np.zeros((), dtype=int)
    places = np.indices(points.shape)
    for axis, dim in enumerate(points.dims):
        if (index := points.get_index(dim)).dtype.kind == "M":
            return np.asarray(index)[places[axis]]
    if (steps := model.likelihood(outcome.name).steps) is not None:
        return steps
    named = [axis for axis, dim in enumerate(points.dims) if str(dim).lower() in TIME_NAMES]
    return places[named[0] if named else 0]


def check_shared(
    model: "ModelGraph", outcomes: list[Outcome], times: Mapping[str, np.ndarray]
) -> None:
    """Refuse positions that may not be times, or may not be the same times in every outcome."""
    if all(own.dtype.kind == "M" for own in times.values()):
        return
    if len({(own.dtype.kind, own.max()) for own in times.values()}) > 1:
        raise _unplaced(listing(times))
    for outcome in outcomes:
        own, dims = times[outcome.name], outcome.points.dims
        is_named = any(str(dim).lower() in TIME_NAMES for dim in dims)
        is_known = is_named or model.likelihood(outcome.name).task == ONE_STEP_AHEAD
        if not is_known and len(own) < max(own.shape):
            raise InputError(
                f"It is not clear which axis of {outcome.name} is time. Name that dimension "
                '"time", or give time= a label for each observation.'
            )


def unscored_steps(units: Units, time: Labels | None) -> dict[str, np.ndarray]:
    """The step of each observation of the outcomes not scored, so as to hide their future."""
    fitted, scored = units.fitted, [outcome.name for outcome in units.outcomes]
    others = [outcome for outcome in fitted.scored() if outcome.name not in scored]
    model, names, steps = fitted.need_model("This check"), pd.Index(units.names), {}
    for outcome in others:
        if time is None:
            pair = [units.outcomes[0], outcome]
            times = {o.name: default_times(model, o) for o in pair}
            check_shared(model, pair, times)
            labels = times[outcome.name].ravel()
        else:
            given = time.get(outcome.name) if isinstance(time, Mapping) else time
            if given is None:
                raise _unplaced(outcome.name)
            labels = group_labels(fitted, outcome.name, outcome.points, given)
        # A value between two steps is known only once the earlier of them has been predicted.
        before = names.searchsorted(labels[outcome.positions], side="right") - 1
        steps[outcome.name] = np.asarray(before)
    # A value from before the first step belongs with it: that step is never scored.
    return {name: np.maximum(own, 0) for name, own in steps.items()}


def check_forward(model: "ModelGraph", codes: Mapping[str, np.ndarray], start: int, n: int) -> None:
    """Refuse an order of steps in which an observation reads a later one."""
    for name, own in codes.items():
        for step in np.unique(np.linspace(start, n - 1, TRIAL_STEPS, dtype=int)):
            if (model.likelihood(name).masked(own < step) != (own < step)).any():
                raise InputError(
                    f"In this order of time, {name} is predicted from its own later values. "
                    "Give time= the order in which the series ran."
                )


def _unplaced(names: str) -> InputError:
    return InputError(
        f"The times of {names} are not known on one scale, so the future cannot be hidden. Give "
        "time= a dict with labels for every observed variable. An early label marks data that "
        "were known from the start."
    )
