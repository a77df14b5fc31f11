"""Finds the latent values that a new row or group would have to draw afresh."""

from collections.abc import Sequence

import numpy as np

from bayescheck.graph.draws import Draws
from bayescheck.graph.latent.blocks import Codes, linked, own_slices
from bayescheck.graph.latent.factors import NONE, Factors, Slices, is_movable, slices
from bayescheck.graph.latent.marginal import Marginal, not_integrable
from bayescheck.graph.model import ModelGraph


def latent_names(model: ModelGraph) -> list[str]:
    """Group effects, imputed values, and discrete states with more than one element."""
    variables, named = model.variables, model.roles.named("group", "offset", "imputed")
    return [
        name
        for name in variables.free
        if name in named or (variables.is_discrete(name) and variables.size(name) > 1)
    ]


def marginal(
    model: ModelGraph, draws: Draws, codes: Codes, names: Sequence[str] | None = None
) -> Marginal | None:
    """The units' likelihood, without the elements of `names` that bear on one unit alone.

    `names` are the latent variables by default. Returns None if no unit has such an element, and
    raises `Unavailable` if some have, but they cannot be integrated out.
    """
    names = latent_names(model) if names is None else names
    if not names or not all(model.likelihood(n).factorises for n in model.roles.likelihood):
        return None
    factors = Factors(model, names, draws)
    cuts = [cut for cut in _cuts(factors, names).values() if cut]
    blocks = linked(factors, cuts, own_slices(factors, cuts, codes))
    return Marginal(factors, cuts, blocks, codes, draws) if blocks.n else None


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
    return {name: slices(factors, name) if is_movable(model, name) else None for name in ordered}
