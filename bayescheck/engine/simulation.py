"""Forward simulation of parameters and of data."""

from collections.abc import Sequence
from textwrap import shorten
from typing import TYPE_CHECKING

import numpy as np

from bayescheck.common.errors import Unavailable
from bayescheck.common.text import listing
from bayescheck.engine.points import Point, count, joined, summed, take

if TYPE_CHECKING:
    from bayescheck.engine.opened import Opened

SAMPLE_IT = "Draw from it with bc.temper(fit, model, likelihood=0)."
ABSURD = 1e15
ABSURD_COUNT = 1e10
"""Past this, rounding in a count's log density spoils sampling."""


def simulate(
    model: "Opened", names: Sequence[str], point: Point, rng: np.random.Generator
) -> Point:
    """Draw these variables afresh, given the point's values for the rest."""
    graph = model.graph(
        ("simulate", *names), lambda: model.close(model.variables(names), random=names), False
    )
    try:
        return dict(zip(names, graph.over(point, rng), strict=True))
    except RuntimeError as error:
        raise Unavailable(
            f"PyMC cannot simulate {listing(names)} ({shorten(str(error), 80)}).",
            "Give each of these distributions a random method.",
        ) from error


def forward_prior(model: "Opened", size: int, rng: np.random.Generator, fixed: Point) -> Point:
    """Draws of the free variables that `fixed` leaves out, straight from their distributions."""
    names = [name for name in model.free if name not in fixed]
    if flat := [name for name in model.improper if name in names]:
        raise Unavailable(
            f"The prior of {listing(flat)} is flat, so nothing can be drawn from it.",
            "Give it a proper prior.",
        )
    shaping = set(model.named("prior", "unknown")).intersection(model.potentials)
    if any(set(model.structure.parents(name)) & set(names) for name in shaping):
        raise Reshaped(f"The Potential {listing(sorted(shaping))} reshapes the prior.", SAMPLE_IT)
    point = fixed | (simulate(model, names, fixed | {"": np.empty(size)}, rng) if names else {})
    lost = np.isnan(model.space.flatten(point))
    for name in names:
        if lost[:, model.space.parts[name]].any(axis=1).mean() > 0.002:
            raise Reshaped(f"The transform of {name} restricts its prior.", SAMPLE_IT)
    return point


class Reshaped(Unavailable):
    """The prior is not what forward simulation draws from. It has to be sampled."""


def simulate_data(
    model: "Opened", point: Point, rng: np.random.Generator
) -> tuple[Point, np.ndarray]:
    """One data set for each draw, and which of them are usable: finite and not absurdly large."""
    if hidden := [name for name in model.likelihood if name in model.potentials]:
        raise Unavailable(
            f"The likelihood {listing(hidden)} is a Potential, which cannot simulate data.",
            "Write it as a distribution with observed=, or give a simulator.",
        )
    if not model.observed:
        raise Unavailable("The model has no observed variable.", "Give it data with observed=.")
    data, usable = _bisected(model, point, rng)
    with np.errstate(all="ignore"):
        for name, values in data.items():
            largest = ABSURD_COUNT if model.is_discrete(name) else ABSURD
            largest *= max(1.0, np.abs(model.observed[name]).max() / 1e6)
            usable = usable & (summed(~(np.abs(values) < largest)) == 0)
    return data, usable


def _bisected(model: "Opened", point: Point, rng: np.random.Generator) -> tuple[Point, np.ndarray]:
    """NumPy refuses a whole batch for one overflowing rate, so the culprits are isolated."""
    size = count(point)
    try:
        return simulate(model, list(model.observed), point, rng), np.ones(size, dtype=bool)
    except Unavailable:
        raise
    except (ValueError, OverflowError):
        if size == 1:
            return {name: values[None] for name, values in model.observed.items()}, np.zeros(
                1, bool
            )
    halves = [_bisected(model, take(point, at), rng) for at in np.array_split(np.arange(size), 2)]
    return joined([half[0] for half in halves]), np.concatenate([half[1] for half in halves])
