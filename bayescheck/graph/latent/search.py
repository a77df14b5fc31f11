"""Finds the latent values that a new row or group would have to draw afresh."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayescheck.graph.draws import Draws
from bayescheck.graph.expressions import Expression
from bayescheck.graph.latent.blocks import Blocks, Codes, factor_units, linked, own_slices
from bayescheck.graph.latent.factors import (
    NONE,
    Factors,
    Slices,
    is_cut_off,
    is_movable,
    slices,
    typical_reach,
)
from bayescheck.graph.latent.marginal import Marginal, not_integrable
from bayescheck.graph.latent.states import SummedStates
from bayescheck.graph.model import ModelGraph

# A step of a random walk bears on half of the rows; a coefficient on all but a few zeros.
NEARLY_ALL = 0.9


def latent_names(model: ModelGraph) -> list[str]:
    """Group effects, imputed values, and discrete states with more than one element."""
    named = [*model.roles.named("group", "offset", "imputed"), *state_names(model)]
    return [name for name in model.variables.free if name in named]


def state_names(model: ModelGraph) -> list[str]:
    """The discrete variables with more than one element."""
    variables = model.variables
    return [n for n in variables.free if variables.is_discrete(n) and variables.size(n) > 1]


def marginal(
    model: ModelGraph,
    draws: Draws,
    codes: Codes,
    names: Sequence[str] | None = None,
    likelihood: Mapping[str, Expression] | None = None,
) -> Marginal | None:
    """The units' likelihood, without the elements of `names` that bear on one unit alone.

    `names` are the latent variables by default. Returns None if no unit has such an element, and
    raises `Unavailable` if some have, but they cannot be integrated out. `likelihood` is as for
    `Factors`.
    """
    names = latent_names(model) if names is None else names
    if not names or not _factorises(model):
        return None
    factors = Factors(model, names, draws, likelihood)
    cuts, blocks = _own_blocks(factors, names, codes)
    return Marginal(factors, cuts, blocks, codes, draws) if blocks.n else None


def owners(model: ModelGraph, draws: Draws, codes: Codes, names: Sequence[str]) -> np.ndarray:
    """The units that have an element of `names` to themselves."""
    if not names or not _factorises(model):
        return np.empty(0, dtype=int)
    factors = Factors(model, names, draws)
    units = factor_units(factors, codes)[_own_blocks(factors, names, codes)[1].of_factor != NONE]
    return np.unique(units[units != NONE])


def summed_states(model: ModelGraph, draws: Draws, codes: Codes) -> SummedStates | None:
    """Each unit's density given the other data, without the discrete states that can be cut up.

    Raises `Unavailable` if too many of them belong together.
    """
    names = state_names(model)
    if not names or not _factorises(model):
        return None
    factors = Factors(model, names, draws)
    cuts = [cut for cut in _cuts(factors, names).values() if cut]
    blocks = linked(factors, cuts, {cut.coordinates.name: np.ones(cut.n, bool) for cut in cuts})
    return SummedStates(factors, cuts, blocks, codes, draws) if blocks.n else None


def _factorises(model: ModelGraph) -> bool:
    return all(model.likelihood(name).factorises for name in model.roles.likelihood)


def _own_blocks(
    factors: Factors, names: Sequence[str], codes: Codes
) -> tuple[list[Slices], Blocks]:
    cuts = [cut for cut in _cuts(factors, names).values() if cut]
    return cuts, linked(factors, cuts, own_slices(factors, cuts, codes))


def independent_units(model: ModelGraph, draws: Draws) -> dict[str, np.ndarray]:
    """The smallest sets of observations that are independent once latent values are integrated out.

    Raises `Unavailable` if those values tie the observations together, as a random walk does.
    """
    names = latent_names(model)
    factors = Factors(model, names, draws)
    cuts = _cuts(factors, names)
    if tied := [name for name, cut in cuts.items() if cut is None]:
        raise not_integrable(tied, "they do not split into independent groups")
    found = [cut for cut in cuts.values() if cut]
    every = {cut.coordinates.name: np.ones(cut.n, dtype=bool) for cut in found}
    blocks, n_rows = linked(factors, found, every), factors.parts[factors.likelihood[-1]].stop
    of_row = blocks.of_factor[:n_rows]
    keys = np.where(of_row == NONE, blocks.n + np.arange(n_rows), of_row)
    units = np.unique(keys, return_inverse=True)[1]
    if not units.any():
        raise not_integrable(names, "together they link all the observations")
    return {name: units[factors.parts[name]] for name in factors.likelihood}


def _cuts(factors: Factors, names: Sequence[str]) -> dict[str, Slices | None]:
    model = factors.model
    ordered = [name for name in model.variables.free if name in names]
    usable = [n for n in ordered if is_movable(model, n) and not is_cut_off(factors, n)]
    return {name: slices(factors, name) if name in usable else None for name in ordered}


def shrunken_coefficients(model: ModelGraph, draws: Draws) -> list[str]:
    """The latent variables whose elements bear on nearly every row, and so belong to none."""
    names = [n for n in model.roles.effects if is_movable(model, n)]
    if not names:
        return []
    factors = Factors(model, names, draws)
    return [name for name in names if typical_reach(factors, name) >= NEARLY_ALL]
