"""Groups the slices of latent variables into blocks that can be integrated out one by one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayescheck.graph.latent.factors import NONE, Factors, Slices

Codes = Mapping[str, np.ndarray]
"""For each term of the likelihood, the unit of each of its observations, from 0."""


@dataclass(frozen=True, eq=False)
class Blocks:
    """`of_element` has each variable's blocks and `of_factor` each factor's, or `NONE`."""

    n: int
    of_element: dict[str, np.ndarray]
    of_factor: np.ndarray


def own_slices(factors: Factors, cuts: Sequence[Slices], codes: Codes) -> dict[str, np.ndarray]:
    """For each variable, which slices bear on one unit alone, directly or through other slices.

    `cuts` has parents before children. A term without codes belongs to no unit.
    """
    units = factor_units(factors, codes)
    own = {}
    for cut in reversed(cuts):
        name, reads = cut.coordinates.name, cut.of_factor != NONE
        prior = np.zeros(factors.size, dtype=bool)
        prior[factors.parts[name]] = True
        readers = reads & ~prior
        low, high = np.full(cut.n, np.iinfo(int).max), np.full(cut.n, NONE)
        np.minimum.at(low, cut.of_factor[readers], units[readers])
        np.maximum.at(high, cut.of_factor[readers], units[readers])
        own[name] = (low == high) & (low != NONE)
        units[reads & prior] = np.where(own[name], low, NONE)[cut.of_factor[reads & prior]]
    return own


def factor_units(factors: Factors, codes: Codes) -> np.ndarray:
    """The unit of each factor that is an observation in one, and `NONE` for the others."""
    units = np.full(factors.size, NONE)
    for name, own in codes.items():
        units[factors.parts[name]] = own
    return units


def linked(factors: Factors, cuts: Sequence[Slices], chosen: Mapping[str, np.ndarray]) -> Blocks:
    """The chosen slices, with those that share a factor in one block."""
    starts = factors.size + np.cumsum([0, *(cut.n for cut in cuts)])
    sources, targets = [np.empty(0, int)], [np.empty(0, int)]
    for cut, start in zip(cuts, starts, strict=False):
        readers = np.flatnonzero(cut.of_factor != NONE)
        readers = readers[chosen[cut.coordinates.name][cut.of_factor[readers]]]
        sources.append(readers)
        targets.append(start + cut.of_factor[readers])
    rows, columns = np.concatenate(sources), np.concatenate(targets)
    links = sparse.coo_array((np.ones(len(rows)), (rows, columns)), shape=(starts[-1],) * 2)
    components = connected_components(links, directed=False)[1]
    used = np.unique(components[columns])
    numbers = np.full(starts[-1], NONE)
    numbers[used] = np.arange(len(used))
    of_node = numbers[components]
    of_element = {
        cut.coordinates.name: of_node[start + cut.of_element]
        for cut, start in zip(cuts, starts, strict=False)
    }
    return Blocks(len(used), of_element, of_node[: factors.size])
