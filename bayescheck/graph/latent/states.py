"""The density of each unit given the other data, with discrete states summed out."""

from collections.abc import Sequence

import numpy as np

from bayescheck.graph.draws import Draws
from bayescheck.graph.latent.blocks import Blocks, Codes, factor_units
from bayescheck.graph.latent.factors import NONE, Factors, Slices
from bayescheck.graph.latent.marginal import Marginal
from bayescheck.graph.latent.overlaps import Overlaps, summing
from bayescheck.numerics.quadrature import Rule


class SummedStates(Marginal):
    """Units may share a state: each gets p(its block's data) / p(the block's other data).

    `has_own` marks the units that read a state, and `shares` those that do so beside other data.
    """

    def __init__(
        self, factors: Factors, cuts: Sequence[Slices], blocks: Blocks, codes: Codes, draws: Draws
    ) -> None:
        units = factor_units(factors, codes)
        self._overlaps = overlaps = Overlaps(blocks.of_factor, blocks.n, units)
        super().__init__(factors, cuts, blocks, codes, draws)
        outside = np.where(blocks.of_factor == NONE, units, NONE)
        self._to_units = summing(np.r_[outside, overlaps.units], self.n_units)
        is_data = np.arange(factors.size) < factors.parts[factors.likelihood[-1]].stop
        others = overlaps(is_data[None].astype(float))[1][0] > 0
        self.has_own = np.isin(np.arange(self.n_units), overlaps.units)
        self.shares = np.isin(np.arange(self.n_units), overlaps.units[others])

    def _integrals(self, draws: Draws, rule: Rule) -> np.ndarray:
        wholes = rests = np.array(-np.inf)
        for state in self._states:
            whole, rest = self._overlaps(self._factors(self._at_state(draws, state)))
            repeats = self._repeats(state)
            whole[:, repeats], rest[:, repeats[self._overlaps.blocks]] = -np.inf, -np.inf
            wholes, rests = np.logaddexp(wholes, whole), np.logaddexp(rests, rest)
        return wholes[:, self._overlaps.blocks] - rests

    def _summands(self, draws: Draws, blocks: np.ndarray) -> np.ndarray:
        whole, rest = self._overlaps(self._factors(draws))
        return np.hstack([whole[:, blocks], rest[:, np.isin(self._overlaps.blocks, blocks)]])
