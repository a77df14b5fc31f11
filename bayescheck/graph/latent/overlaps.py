"""Sums of factors over each block, with and without each unit that has observations in it."""

import numpy as np
from scipy import sparse

from bayescheck.graph.latent.factors import NONE

# A lower log density counts as impossible: subtracting it from a sum would leave only rounding.
IMPOSSIBLE = -1e9


class Overlaps:
    """Each overlap is the observations that one of the `units` has in one of the `blocks`."""

    def __init__(self, block_of_factor: np.ndarray, n: int, unit_of_factor: np.ndarray) -> None:
        inside = (block_of_factor != NONE) & (unit_of_factor != NONE)
        keys = unit_of_factor[inside] * n + block_of_factor[inside]
        keys, found = np.unique(keys, return_inverse=True)
        self.units, self.blocks = np.divmod(keys, n)
        of_factor = np.full(len(inside), NONE)
        of_factor[inside] = found
        self._to_blocks = summing(block_of_factor, n)
        self._to_overlaps = summing(of_factor, len(keys))

    def __call__(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From (draw, factor): the sum over each block, and that sum without each overlap."""
        impossible = factors.T < IMPOSSIBLE
        whole, rest = self._sums(np.where(impossible, 0.0, factors.T))
        if impossible.any():
            in_whole, in_rest = self._sums(impossible.astype(float))
            whole[in_whole > 0], rest[in_rest > 0] = -np.inf, -np.inf
        return whole.T, rest.T

    def _sums(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        whole = self._to_blocks @ values
        return whole, whole[self.blocks] - self._to_overlaps @ values


def summing(owners: np.ndarray, size: int) -> sparse.csr_array:
    """The matrix that adds up the entries of each owner."""
    at = np.flatnonzero(owners != NONE)
    return sparse.csr_array((np.ones(len(at)), (owners[at], at)), shape=(size, len(owners)))
