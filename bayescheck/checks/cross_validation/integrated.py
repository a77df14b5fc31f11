"""Each unit's log-likelihood, with the latent values that a new unit would draw integrated out."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import TYPE_CHECKING

import numpy as np

from bayescheck.checks.shared.units import Units
from bayescheck.common.errors import Unavailable
from bayescheck.common.parallel import spans
from bayescheck.graph.draws import take
from bayescheck.numerics.pointwise import summarise
from bayescheck.numerics.psis import FINITE_VARIANCE_K, k_limit

if TYPE_CHECKING:
    from bayescheck.graph.latent.marginal import Marginal
    from bayescheck.graph.latent.unseen import Unseen

# Integrated values held at a time: 32 MB.
TILE_CELLS = 2**22
# A judgement: with effects of their own in this share of the units, small errors add up.
MANY_UNITS = 0.1
# A judgement: quadrature costs about 20 passes over the data, which for more values than this is
# too slow to spend on a few units unless a repair is asked for.
MAX_CHEAP_CELLS = 10**7


class Integrated:
    """Starts with the discrete states summed out, which reweighting cannot be trusted to do.

    `sums` has PSIS-LOO and the moments for each unit. `units_done` marks the units for which
    something is integrated out, and `elements` those values, by variable.
    """

    def __init__(self, units: Units, r_eff: float | None = None) -> None:
        self._units, self._fitted, self._r_eff = units, units.fitted, r_eff
        self._codes = {o.name: own for o, own in zip(units.outcomes, units.codes, strict=True)}
        self.sums = units.summary(r_eff)
        self.units_done, self._shares = np.zeros((2, units.n), dtype=bool)
        self.elements: dict[str, np.ndarray] = {}
        if self._fitted.model is None:
            return
        from bayescheck.graph.latent.search import summed_states

        with suppress(Unavailable):  # The states then stay as drawn, and `unseen` probes them.
            if states := summed_states(self._fitted.model, self._fitted.draws, self._codes):
                self._take(states, states.has_own)
                self._shares = states.shares

    def without_imputed(self) -> None:
        """Integrate out each unit's imputed values too."""
        model = self._fitted.model
        if model and (imputed := model.roles.named("imputed")):
            from bayescheck.graph.latent.search import state_names

            if found := self._first([[*imputed, *state_names(model)]]):
                self._take(found, found.has_own)

    def without_effects(self, at_any_cost: bool) -> None:
        """Integrate out all that is a unit's own: for groups, or where plain PSIS is doubtful."""
        model, is_groups = self._fitted.model, self._units.task == "groups"
        if model is None or not (is_groups or (self.sums.k > FINITE_VARIANCE_K).any()):
            return
        from bayescheck.graph.latent.search import latent_names, owners

        latent, variables = latent_names(model), model.variables
        every = [n for n in variables.free if n in latent or variables.size(n) > 1]
        own = owners(model, self._fitted.draws, self._codes, every)
        if not own.size or not (is_groups or self._is_doubtful(own, at_any_cost)):
            return
        if found := self._first([every] if every == latent else [every, latent]):
            self._take(found, found.has_own)

    def unseen(self) -> "Unseen":
        """The errors from regions that the draws do not reach."""
        from bayescheck.graph.latent.unseen import unseen_mass

        model = self._fitted.need_model("Looking beyond the draws")
        return unseen_mass(model, self._fitted.draws, self._codes, self.elements)

    def _is_doubtful(self, own: np.ndarray, at_any_cost: bool) -> bool:
        n, n_draws, highest = self._units.n, self._fitted.fit.n_draws, self.sums.k[own].max()
        if len(own) >= MANY_UNITS * n:
            return bool(highest > FINITE_VARIANCE_K)
        return bool(highest > k_limit(n_draws)) and (at_any_cost or n * n_draws <= MAX_CHEAP_CELLS)

    def _first(self, choices: Sequence[Sequence[str]]) -> "Marginal | None":
        """For the first set of variables that can be integrated out."""
        from bayescheck.graph.latent.search import marginal

        model = self._fitted.need_model("Integration")
        for names in choices:
            with suppress(Unavailable):
                return marginal(model, self._fitted.draws, self._codes, names)
        return None

    def _take(self, likelihood: "Marginal", wanted: np.ndarray) -> None:
        fit, n = self._fitted.fit, self._units.n
        if not (wanted := wanted & ~self._shares).any():
            return
        tiles = (
            (rows, slice(0, n), likelihood(take(self._fitted.draws, rows)))
            for rows in spans(fit.n_draws, max(1, TILE_CELLS // n))
        )
        found = summarise(tiles, fit.n_draws, n, self._r_eff or fit.r_eff)
        taken = wanted & (found.invalid == 0)
        names = [field.name for field in fields(found) if field.name != "total"]
        merged = {f: np.where(taken, getattr(found, f), getattr(self.sums, f)) for f in names}
        self.sums, self.units_done = replace(self.sums, **merged), self.units_done | taken
        if (taken == wanted).all():
            for name, marked in likelihood.integrated.items():
                self.elements[name] = self.elements.get(name, False) | marked
