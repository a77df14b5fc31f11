"""Forward simulation of parameters and of data."""

from collections.abc import Sequence
from textwrap import shorten

import numpy as np

from bayescheck.common.errors import Unavailable
from bayescheck.common.text import listing
from bayescheck.graph.draws import Draws, count, joined, summed, take
from bayescheck.graph.model import ModelGraph

SAMPLE_IT = "Draw from it with bc.temper(fit, model, likelihood=0)."
# Past these, rounding in the log density of a measurement, or of a count, spoils sampling.
ABSURD, ABSURD_COUNT = 1e15, 1e10
# Data larger than this are in small units, and the limits above grow with them.
LARGE_DATA = 1e6
# A larger share of forward draws outside a transform's range is more than underflow.
MAX_OUTSIDE = 0.002


def simulate(
    model: ModelGraph, names: Sequence[str], draws: Draws, rng: np.random.Generator
) -> Draws:
    """Draw these variables afresh, given the values of the rest."""
    expressions = model.expressions
    graph = expressions.cached(("simulate", *names), lambda: expressions.named(names, random=names))
    try:
        return dict(zip(names, graph.over(draws, rng), strict=True))
    except RuntimeError as error:
        raise Unavailable(
            f"PyMC cannot simulate {listing(names)} ({shorten(str(error), 80)}).",
            "Give each of these distributions a random method.",
        ) from error


def forward_prior(model: ModelGraph, size: int, rng: np.random.Generator, fixed: Draws) -> Draws:
    """Draws of the free variables that `fixed` leaves out, straight from their distributions."""
    names = [name for name in model.variables.free if name not in fixed]
    if flat := [name for name in model.roles.improper if name in names]:
        raise Unavailable(
            f"The prior of {listing(flat)} is flat, so nothing can be drawn from it.",
            "Give it a proper prior.",
        )
    shaping = set(model.roles.named("prior", "unknown")).intersection(model.variables.potentials)
    if any(set(model.dependencies.parents(name)) & set(names) for name in shaping):
        raise Reshaped(f"The Potential {listing(sorted(shaping))} reshapes the prior.", SAMPLE_IT)
    draws = fixed | (simulate(model, names, fixed | {"": np.empty(size)}, rng) if names else {})
    lost = np.isnan(model.space.flatten(draws))
    for name in names:
        if lost[:, model.space.parts[name]].any(axis=1).mean() > MAX_OUTSIDE:
            raise Reshaped(f"The transform of {name} restricts its prior.", SAMPLE_IT)
    return draws


class Reshaped(Unavailable):
    """The prior is not what forward simulation draws from. It has to be sampled."""


def simulate_data(
    model: ModelGraph, draws: Draws, rng: np.random.Generator
) -> tuple[Draws, np.ndarray]:
    """One data set for each draw, and which of them are usable: finite and not absurdly large."""
    if hidden := [name for name in model.roles.likelihood if name in model.variables.potentials]:
        raise Unavailable(
            f"The likelihood {listing(hidden)} is a Potential, which cannot simulate data.",
            "Write it as a distribution with observed=, or give a simulator.",
        )
    if not model.variables.observed:
        raise Unavailable("The model has no observed variable.", "Give it data with observed=.")
    data, usable = _bisected(model, draws, rng)
    with np.errstate(all="ignore"):
        for name, values in data.items():
            largest = ABSURD_COUNT if model.variables.is_discrete(name) else ABSURD
            largest *= max(1.0, np.abs(model.variables.observed[name]).max() / LARGE_DATA)
            usable = usable & (summed(~(np.abs(values) < largest)) == 0)
    return data, usable


def _bisected(
    model: ModelGraph, draws: Draws, rng: np.random.Generator
) -> tuple[Draws, np.ndarray]:
    """NumPy refuses a whole batch for one overflowing rate, so the culprits are isolated."""
    size = count(draws)
    try:
        return simulate(model, list(model.variables.observed), draws, rng), np.ones(
            size, dtype=bool
        )
    except Unavailable:
        raise
    except (ValueError, OverflowError):
        if size == 1:
            return {
                name: values[None] for name, values in model.variables.observed.items()
            }, np.zeros(1, bool)
    halves = [_bisected(model, take(draws, at), rng) for at in np.array_split(np.arange(size), 2)]
    return joined([half[0] for half in halves]), np.concatenate([half[1] for half in halves])
