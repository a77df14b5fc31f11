"""The likelihood of each unit, with the latent values that are its own integrated out."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayescheck.common.errors import Unavailable
from bayescheck.common.text import listing
from bayescheck.graph.draws import Draws, count, evenly_spaced, take
from bayescheck.graph.latent.blocks import Blocks, Codes, factor_units
from bayescheck.graph.latent.factors import NONE, Coordinates, Factors, Slices
from bayescheck.graph.latent.overlaps import summing
from bayescheck.numerics import quadrature
from bayescheck.numerics.quadrature import Rule

# Nodes in each dimension, by the number of dimensions. The last rule only checks the others.
ORDERS = {1: (3, 7, 15, 31, 63, 127), 2: (3, 5, 9, 15, 25), 3: (3, 5, 7, 11), 4: (2, 3, 5, 7)}
# For one dimension, where those fail. Again the last only checks the others.
TRAPEZOID_ORDERS = (61, 121, 241, 721)
# A judgement: errors of one sign add up, so their sum is kept well under an elpd's usual error.
MAX_TOTAL_ERROR, MAX_ERROR_PER_BLOCK = 0.01, 1e-4
# Each joint state of a block's discrete values costs one pass over the likelihood.
MAX_STATES = 1024
# A state whose log density is this far below the drawn one's adds under 1e-9 to the sum.
NEGLIGIBLE = 21.0
# The rule is chosen at this many draws.
TRIAL_DRAWS = 8
INSTEAD = "Integrate them out in the model, as pm.Mixture or pm.BetaBinomial does; or use bc.kfold."


class _Slots(NamedTuple):
    """Where one variable's integrated elements lie: in which block, and at which place in it."""

    coordinates: Coordinates
    elements: np.ndarray
    blocks: np.ndarray
    places: np.ndarray


class Marginal:
    """`integrated` marks the elements of each variable that are integrated out.

    Continuous values are integrated by adaptive quadrature, and discrete ones are summed over.
    The given draws of them only say where to start.
    """

    def __init__(
        self, factors: Factors, cuts: Sequence[Slices], blocks: Blocks, codes: Codes, draws: Draws
    ) -> None:
        self.model, self._factors, self._n = factors.model, factors, blocks.n
        self.integrated = {n: of != NONE for n, of in blocks.of_element.items() if of.max() != NONE}
        kept = [cut.coordinates for cut in cuts if cut.coordinates.name in self.integrated]
        self._smooth, self._size = _slots([c for c in kept if not c.is_discrete], blocks)
        self._discrete, self._n_discrete = _slots([c for c in kept if c.is_discrete], blocks)
        if self._size > max(ORDERS):
            raise self._refusal(f"{self._size} of them belong together")
        units = factor_units(factors, codes)
        inside = (units != NONE) & (blocks.of_factor != NONE)
        of_block = np.full(blocks.n, NONE)
        of_block[blocks.of_factor[inside]] = units[inside]
        self.n_units = int(units.max()) + 1
        self.has_own = np.isin(np.arange(self.n_units), of_block)
        self._to_blocks = summing(blocks.of_factor, blocks.n)
        self._to_units = summing(np.r_[np.where(inside, NONE, units), of_block], self.n_units)
        self._scale = self._rough_scale(draws)
        trial = take(draws, evenly_spaced(count(draws), TRIAL_DRAWS))
        with np.errstate(all="ignore"):
            self._states = self._support(trial)
            self._rule = self._chosen_rule(trial)

    def __call__(self, draws: Draws) -> np.ndarray:
        """The log-likelihood as (draw, unit). The draws may hold other observed values too."""

        def work(block: Draws, _: None) -> np.ndarray:
            terms = np.hstack([self._factors(block), self._integrals(block, self._rule)])
            return (self._to_units @ terms.T).T

        return np.vstack(list(self.model.expressions.blocks(work, draws, None)))

    def _integrals(self, draws: Draws, rule: Rule) -> np.ndarray:
        total = np.full((count(draws), self._n), -np.inf)
        for state in self._states:
            terms = self._given(self._at_state(draws, state), rule)
            total = np.logaddexp(total, np.where(self._repeats(state), -np.inf, terms))
        return total

    def _repeats(self, state: np.ndarray) -> np.ndarray:
        """A block with fewer discrete values takes only the first state of its empty places."""
        return (self._empty(self._discrete, self._n_discrete) & (state != self._states[0])).any(1)

    def _given(self, draws: Draws, rule: Rule) -> np.ndarray:
        """The integral over the continuous values, at these discrete ones."""
        if not self._size:
            return self._block_sums(draws)
        own = {slots.coordinates.name: slots.coordinates.of(draws) for slots in self._smooth}
        start, empty = self._packed(own, 0.0), self._empty(self._smooth, self._size)

        def integrand(points: np.ndarray) -> np.ndarray:
            # An empty place holds a standard normal, whose integral is one.
            total = -0.5 * np.sum(empty * (points**2 + np.log(2 * np.pi)), axis=-1)
            moved = dict(draws)
            for coordinates, elements, blocks, places in self._smooth:
                values = own[coordinates.name].astype(float)
                values[:, elements] = points[:, blocks, places]
                moved[coordinates.name], jacobian = coordinates.value(values, moved)
                if jacobian is not None:
                    np.add.at(total.T, blocks, jacobian[:, elements].T)
            return total + self._block_sums(moved)

        around = quadrature.laplace(integrand, start, self._scale)
        return quadrature.log_integral(integrand, around, rule)

    def _block_sums(self, draws: Draws) -> np.ndarray:
        return (self._to_blocks @ self._factors(draws).T).T

    def _summands(self, draws: Draws, blocks: np.ndarray) -> np.ndarray:
        """What is summed over the states of these blocks."""
        return self._block_sums(draws)[:, blocks]

    def _packed(self, values: Draws, fill: float) -> np.ndarray:
        """From (draw, element) by variable to (draw, block, place)."""
        packed = np.full((count(values), self._n, self._size), fill)
        for coordinates, elements, blocks, places in self._smooth:
            packed[:, blocks, places] = values[coordinates.name][:, elements]
        return packed

    def _empty(self, each: Sequence[_Slots], size: int) -> np.ndarray:
        empty = np.ones((self._n, size), dtype=bool)
        for slots in each:
            empty[slots.blocks, slots.places] = False
        return empty

    def _rough_scale(self, draws: Draws) -> np.ndarray:
        spreads = {
            slots.coordinates.name: slots.coordinates.of(draws).std(axis=0, keepdims=True)
            for slots in self._smooth
        }
        scale = self._packed(spreads, 1.0) if spreads else np.empty(0)
        return np.where(scale > 0, scale, 1.0)

    def _at_state(self, draws: Draws, state: np.ndarray) -> Draws:
        changed = dict(draws)
        for coordinates, elements, _, places in self._discrete:
            values = coordinates.of(draws).copy()
            values[:, elements] = state[places]
            changed[coordinates.name] = coordinates.value(values, draws)[0]
        return changed

    def _support(self, trial: Draws) -> np.ndarray:
        """The joint states to sum over, as (state, place)."""
        if 2.0 ** min(self._n_discrete, 64) > MAX_STATES:
            raise self._refusal(f"{self._n_discrete} of them belong together")
        ranges: list[set[int]] = [set() for _ in range(self._n_discrete)]
        for slots in self._discrete:
            values = self._range(slots, trial)
            for place in np.unique(slots.places).tolist():
                ranges[place].update(values)
        if np.prod([len(values) for values in ranges], dtype=float) > MAX_STATES:
            raise self._refusal(f"they have over {MAX_STATES:,} joint states")
        return np.array(list(itertools.product(*map(sorted, ranges))), dtype=int)

    def _range(self, slots: _Slots, trial: Draws) -> range:
        """From the drawn values outwards, until no block gives a value any weight."""
        name, drawn = slots.coordinates.name, slots.coordinates.of(trial)
        floor = self._summands(trial, slots.blocks) - NEGLIGIBLE

        def matters(value: int) -> bool:
            values = drawn.copy()
            values[:, slots.elements] = value
            moved = trial | {name: slots.coordinates.value(values, trial)[0]}
            prior = self.model.expressions.term(name)(moved)[0].reshape(len(values), -1)
            own = prior[:, slots.elements] if prior.shape == values.shape else prior
            if not np.isfinite(own).any():
                return False  # The likelihood may not even be defined, as when it is an index.
            # A bounded range is taken whole: another state may suit other continuous values.
            return is_bounded or bool((self._summands(moved, slots.blocks) > floor).any())

        is_bounded = self.model.distribution(name).is_categorical
        low, high = int(drawn[:, slots.elements].min()), int(drawn[:, slots.elements].max())
        while high - low <= MAX_STATES and matters(low - 1):
            low -= 1
        while high - low <= MAX_STATES and matters(high + 1):
            high += 1
        return range(low, high + 1)

    def _chosen_rule(self, trial: Draws) -> Rule:
        if not self._size:
            return quadrature.hermite(1)
        families = [map(quadrature.hermite, ORDERS[self._size])]
        if self._size == 1:
            families.append(map(quadrature.trapezoid, TRAPEZOID_ORDERS))
        for *rules, finest in families:
            reference = self._integrals(trial, finest)
            for rule in rules:
                errors = np.abs(self._integrals(trial, rule) - reference).sum(axis=1)
                if errors.max() <= max(MAX_TOTAL_ERROR, MAX_ERROR_PER_BLOCK * self._n):
                    return rule
        raise self._refusal("quadrature does not converge")

    def _refusal(self, cause: str) -> Unavailable:
        return not_integrable(list(self.integrated), cause)


def not_integrable(names: Sequence[str], cause: str) -> Unavailable:
    """The reason to give when latent values have to be integrated out, and cannot be."""
    reason = f"The latent values {listing(names)} cannot be integrated out: {cause}."
    return Unavailable(reason, INSTEAD)


def _slots(variables: Sequence[Coordinates], blocks: Blocks) -> tuple[list[_Slots], int]:
    """Each variable's slots, and the most places that a block needs."""
    found, filled = [], np.zeros(blocks.n, dtype=int)
    for coordinates in variables:
        of_element = blocks.of_element[coordinates.name]
        elements = np.flatnonzero(of_element != NONE)
        elements = elements[np.argsort(of_element[elements], kind="stable")]
        own = of_element[elements]
        places = filled[own] + np.arange(len(own)) - np.searchsorted(own, own)
        filled += np.bincount(own, minlength=blocks.n)
        found.append(_Slots(coordinates, elements, own, places))
    return found, int(filled.max())
