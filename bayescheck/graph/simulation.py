"""Forward simulation of parameters and of data."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from textwrap import shorten

import numpy as np
from pytensor.graph.traversal import toposort

from bayescheck.common.errors import Unavailable
from bayescheck.common.text import listing
from bayescheck.graph.car import is_car, with_car_sampler
from bayescheck.graph.draws import Draws, count, joined, summed, take
from bayescheck.graph.expressions import Expression
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.outcomes.partly_observed import imputed_parts

SAMPLE_IT = "Draw from it with bc.temper(fit, model, likelihood=0)."
# Past these, rounding in the log density of a measurement, or of a count, spoils sampling.
ABSURD, ABSURD_COUNT = 1e15, 1e10
# Data larger than this are in small units, and the limits above grow with them.
LARGE_DATA = 1e6
# A larger share of forward draws outside a transform's range is more than underflow.
MAX_OUTSIDE = 0.002
# These map each element one to one, and give NaN outside their range.
ELEMENTWISE = (None, "log", "logodds", "interval", "log_exp_m1")
# A transform and its inverse give a value back to within this share, even in single precision.
ROUND_TRIP = 1e-4
# What PyMC and PyTensor raise for a distribution that has no random method.
NO_SAMPLER = (RuntimeError, TypeError, AttributeError)


def simulate(
    model: ModelGraph, names: Sequence[str], draws: Draws, rng: np.random.Generator
) -> Draws:
    """Draw these variables afresh, given the values of the rest."""
    with _sampling(names):
        return dict(zip(names, _random(model, names).over(draws, rng), strict=True))


def _random(model: ModelGraph, names: Sequence[str]) -> Expression:
    expressions = model.expressions
    return expressions.cached(
        ("simulate", *names), lambda: with_car_sampler(expressions.named(names, random=names))
    )


@contextmanager
def _sampling(names: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except Unavailable:
        raise
    except NO_SAMPLER as error:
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
    if shaping := _shaping(model, names):
        raise Reshaped(f"The Potential {listing(shaping)} reshapes the prior.", SAMPLE_IT)
    draws = fixed | (simulate(model, names, fixed | {"": np.empty(size)}, rng) if names else {})
    if restricted := _restricted(model, names, draws):
        raise Reshaped(f"The transform of {listing(restricted)} restricts its prior.", SAMPLE_IT)
    return draws


def _shaping(model: ModelGraph, names: Collection[str]) -> list[str]:
    """The Potentials that change the prior of any of these variables."""
    potentials = set(model.roles.named("prior", "unknown")).intersection(model.variables.potentials)
    return sorted(name for name in potentials if set(model.dependencies.parents(name)) & set(names))


def _restricted(model: ModelGraph, names: Sequence[str], draws: Draws) -> list[str]:
    """The variables whose transform cannot reach their forward draws.

    An ordering gives NaN there. A sum of zero, a simplex or a circle gives another value back.
    """
    space, vectors = model.space, model.space.flatten(draws)
    lost = {name: np.isnan(vectors[:, space.parts[name]]).any(axis=1) for name in names}
    if joint := [name for name in names if model.variables.transform(name) not in ELEMENTWISE]:
        data = {name: draws[name] for name in model.variables.data if name in draws}
        back, finite = space.constrain(vectors, draws=data)[0], np.isfinite(vectors).all(axis=1)
        for name in joint:
            error = summed(np.abs(back[name] - draws[name]))
            lost[name] |= finite & (error > ROUND_TRIP * summed(np.abs(draws[name])))
    return [name for name in names if lost[name].mean() > MAX_OUTSIDE]


class Reshaped(Unavailable):
    """The prior is not what forward simulation draws from. It has to be sampled."""


def drawn_given_data(model: ModelGraph, held: Collection[str] = ()) -> list[str]:
    """The free variables that descend from an observed one, by a path through none in `held`.

    The missing entries of a multivariate draw count too.
    """
    imputed = imputed_parts(model.variables).values()
    pymc_model, upstream = model.variables.pymc_model, model.dependencies.upstream
    reached, found = {pymc_model[name] for name in model.variables.observed}, []
    for name in _in_graph_order(model, model.variables.free):
        descends = reached.intersection(upstream(pymc_model[name].owner.inputs))
        if name not in held and (descends or name in imputed):
            reached.add(pymc_model[name])
            found.append(name)
    return found


def _in_graph_order(model: ModelGraph, names: Sequence[str]) -> list[str]:
    """Parents first. The order sets the random numbers that a checkpoint's results were made by."""
    pymc_model = model.variables.pymc_model
    wanted = {pymc_model[name]: name for name in names}
    nodes = toposort(list(wanted))
    return [wanted[var] for node in nodes for var in node.outputs if var in wanted]


def simulate_data(
    model: ModelGraph, draws: Draws, rng: np.random.Generator
) -> tuple[Draws, np.ndarray]:
    """One data set for each draw, and which of them are usable: finite and not absurdly large."""
    values, usable = simulate_experiment(model, draws, rng)
    return {name: values[name] for name in model.variables.observed}, usable


def simulate_experiment(
    model: ModelGraph, draws: Draws, rng: np.random.Generator, held: Collection[str] = ()
) -> tuple[Draws, np.ndarray]:
    """Like `simulate_data`, with the values of the free variables that made each data set.

    A variable that is drawn given an observed one is drawn again, unless it is in `held`.
    """
    potentials = [name for name in model.roles.likelihood if name in model.variables.potentials]
    if hidden := [
        n for n in potentials if not model.dependencies.is_fixed(model.variables.pymc_model[n])
    ]:
        raise Unavailable(
            f"The likelihood {listing(hidden)} is a Potential, which cannot simulate data.",
            "Write it as a distribution with observed=, or give a simulator.",
        )
    if not model.variables.observed:
        raise Unavailable("The model has no observed variable.", "Give it data with observed=.")
    if kept := [name for name in imputed_parts(model.variables).values() if name in held]:
        raise Unavailable(
            f"New data are drawn jointly with {listing(kept)}, which cannot be held fixed.",
            "Fix only the parameters.",
        )
    latent = drawn_given_data(model, held)
    order = _in_graph_order(model, [*model.variables.observed, *latent])
    new, usable = _bisected(model, order, draws, rng)
    if latent:
        _check_unconstrained(model, latent, draws | new)
    with np.errstate(all="ignore"):
        for name in model.variables.observed:
            largest = ABSURD_COUNT if model.variables.is_discrete(name) else ABSURD
            largest *= max(1.0, np.abs(model.variables.observed[name]).max() / LARGE_DATA)
            usable = usable & (summed(~(np.abs(new[name]) < largest)) == 0)
    return draws | new, usable


def _check_unconstrained(model: ModelGraph, latent: Sequence[str], values: Draws) -> None:
    if constraints := _shaping(model, latent) or _restricted(model, latent, values):
        raise Unavailable(
            f"New data need new values of {listing(latent)}, which cannot be drawn under the "
            f"Potential or transform of {listing(constraints)}.",
            "Condition on the observed parent as plain data, or give a simulator.",
        )


def _in_turn(
    model: ModelGraph, order: Sequence[str], draws: Draws, rng: np.random.Generator
) -> Draws:
    new: Draws = {}
    imputed = imputed_parts(model.variables)
    for name in (name for name in order if name not in imputed.values()):
        with _sampling([name]):
            if name in imputed:
                both = [name, imputed[name]]
                new |= dict(zip(both, _random(model, both)(draws | new, rng), strict=True))
            elif name in model.variables.free or is_car(model.variables.pymc_model[name]):
                new[name] = _random(model, [name])(draws | new, rng)[0]
            else:
                new[name] = model.likelihood(name).simulate(draws | new, rng)
    return new


def _bisected(
    model: ModelGraph, order: Sequence[str], draws: Draws, rng: np.random.Generator
) -> tuple[Draws, np.ndarray]:
    """NumPy refuses a whole batch for one overflowing rate, so the culprits are isolated."""
    size = count(draws)
    try:
        blocks = model.expressions.blocks(partial(_in_turn, model, order), draws, rng)
        return joined(list(blocks)), np.ones(size, dtype=bool)
    except Unavailable:
        raise
    except (ValueError, OverflowError):
        if size == 1:
            known = draws | {name: y[None] for name, y in model.variables.observed.items()}
            return {name: known[name] for name in order}, np.zeros(1, bool)
    parts = np.array_split(np.arange(size), 2)
    halves = [_bisected(model, order, take(draws, at), rng) for at in parts]
    return joined([half[0] for half in halves]), np.concatenate([half[1] for half in halves])
