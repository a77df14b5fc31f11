"""Splits the data into two halves that are independent under every hypothesis."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayescheck.refit.maximum_likelihood import Maximiser

type Hypotheses = Sequence[tuple[Maximiser, Mapping[str, str]]]
"""The null first. Each has its own name for each of the null's observed variables."""


def halves(hypotheses: Hypotheses, rng: np.random.Generator) -> dict[str, np.ndarray] | None:
    """Each observation's half, 0 or 1, by the null's names; None if there are no such halves."""
    null = hypotheses[0][0].model
    shapes = {name: null.likelihood(name).shape for name in null.roles.likelihood}
    for maximiser, names in hypotheses:
        model = maximiser.model
        if set(model.roles.likelihood) != set(model.variables.observed):
            return None
        terms = {name: model.likelihood(own) for name, own in names.items()}
        if not all(t.is_exchangeable and t.factorises for t in terms.values()):
            return None
        if any(np.prod(term.shape) != np.prod(shapes[name]) for name, term in terms.items()):
            return None
    partitions = [
        np.concatenate([maximiser.integrated.codes[names[name]] for name in shapes])
        for maximiser, names in hypotheses
        if maximiser.integrated
    ]
    sizes = {name: int(np.prod(shape)) for name, shape in shapes.items()}
    if not partitions:
        return {name: rng.permutation(sizes[name]).reshape(s) % 2 for name, s in shapes.items()}
    units = _common_units(partitions)
    if not units.any():
        return None
    sides = np.split(rng.permutation(units.max() + 1)[units] % 2, np.cumsum([*sizes.values()]))
    return {name: side.reshape(shapes[name]) for name, side in zip(shapes, sides, strict=False)}


def _common_units(partitions: Sequence[np.ndarray]) -> np.ndarray:
    """The smallest sets of observations that cut no unit of any partition."""
    n = len(partitions[0])
    firsts = np.concatenate([np.unique(p, return_index=True)[1][p] for p in partitions])
    rows = np.tile(np.arange(n), len(partitions))
    links = sparse.coo_array((np.ones(len(rows)), (rows, firsts)), shape=(n, n))
    return connected_components(links, directed=False)[1]
