"""The units that are independent given the parameters alone, and so can be resampled."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.quantities import Quantities, evaluated
from bayescheck.checks.shared.types import Labels
from bayescheck.checks.shared.units import Units
from bayescheck.common.errors import Unavailable
from bayescheck.common.text import listing
from bayescheck.fit.inference_data import Names
from bayescheck.graph.draws import Draws, count, evenly_spaced, take
from bayescheck.numerics.pointwise import Tile

if TYPE_CHECKING:
    from collections.abc import Iterator

    from bayescheck.refit.integrated import IntegratedLikelihood
    from bayescheck.refit.reweighter import Reweighter

PARAMETRIC = 'Use bc.bootstrap(fit, model, method="parametric").'
# Draws between which latent values are swapped, to see which quantities follow them.
PROBED_DRAWS = 50
# The most log-likelihood values that are held at once.
MAX_CELLS = 2**22


def resampling_units(fitted: FittedModel, groups: Labels | None = None) -> Units:
    """Rows or `groups`; with latent values, the sets of observations that share none."""
    units, model = Units(fitted, groups=groups), fitted.model
    units.check_independent()
    if model is None:
        return units
    model.roles.check_fixed_or_latent()
    if own := model.roles.row_parameters:
        raise Unavailable(
            f"Each row has its own parameter in {listing(own)}, which a resample would leave "
            "without data, or fit to copies of one row.",
            f'{PARAMETRIC} If a new row would draw its own, give them the role "group".',
        )
    from bayescheck.refit.integrated import IntegratedLikelihood, needs_integration

    if not needs_integration(model) or not _units_own(fitted):
        return units
    try:
        likelihood = IntegratedLikelihood(model, fitted.draws)
    except Unavailable as why:
        raise Unavailable(
            f"{why.reason} Resampling rows that share them would misstate the errors.",
            f"{PARAMETRIC} If new data would share these very values, as with a regression's "
            'coefficients, give them the role "prior" with bc.roles.',
        ) from why
    return IntegratedUnits(fitted, groups, likelihood)


def _units_own(fitted: FittedModel) -> list[str]:
    """The latent variables, unless all are coefficients that new rows would share."""
    from bayescheck.graph.latent.search import latent_names, shrunken_coefficients

    model = fitted.need_model("Resampling")
    latent = latent_names(model)
    return [] if latent == shrunken_coefficients(model, fitted.draws) else latent


class IntegratedUnits(Units):
    """Each has latent values of its own, which its likelihood is integrated over."""

    def __init__(
        self, fitted: FittedModel, groups: Labels | None, likelihood: "IntegratedLikelihood"
    ) -> None:
        super().__init__(fitted, groups=groups)
        self.likelihood = likelihood
        natural = {o.name: likelihood.codes[o.name] for o in self.outcomes}
        if groups is None and likelihood.n < self.n:
            self.codes, self.n, self.task = list(natural.values()), likelihood.n, "groups"
            self.names = pd.RangeIndex(self.n)
        own = dict(zip(natural, self.codes, strict=True))
        self._owners = likelihood.of_units(np.concatenate([own[n] for n in likelihood.codes]))
        if any((self._owners[natural[name]] != own[name]).any() for name in own):
            raise Unavailable(
                f"Observations in different groups share the latent values "
                f"{listing(likelihood.latent)}, so the groups are not independent.",
                f"Omit groups, or give groups that keep those observations together. {PARAMETRIC}",
            )
        self.check_several()

    @cached_property
    def refitter(self) -> "Reweighter":
        """Gives the parameters' posterior under the targets of `weighted` and `resampler`."""
        from bayescheck.refit.reweighter import Reweighter

        return Reweighter(self.likelihood, self.fitted.posterior.vectors)

    def _coded_tiles(self, rows: np.ndarray) -> "Iterator[tuple[np.ndarray, Tile]]":
        step = max(1, MAX_CELLS // self.likelihood.n)
        for at in (slice(start, start + step) for start in range(0, len(rows), step)):
            values = self.likelihood(take(self.fitted.draws, rows[at]))
            yield self._owners, (at, slice(None), values)


def parameter_names(
    fitted: FittedModel, var_names: Names, quantities: Quantities | None = None
) -> list[str]:
    """The variables to report. None may follow a latent value, which belongs to one unit."""
    names, model = fitted.leading(var_names), fitted.model
    if model is None:
        return names
    bound = following_latent(fitted, names, quantities or {})
    if var_names is None and (kept := [name for name in names if name not in bound]):
        names, bound = kept, [name for name in bound if name not in names]
    if bound:
        raise Unavailable(
            f"The values of {listing(bound)} belong to particular rows or groups, which a resample "
            "leaves out or repeats.",
            f"Choose top-level parameters. For the error of a group's own effect: {PARAMETRIC}",
        )
    return names


def following_latent(fitted: FittedModel, names: list[str], quantities: Quantities) -> list[str]:
    """Those of the variables and quantities that change with the latent values."""
    model = fitted.need_model("Resampling")
    if not (latent := _units_own(fitted)):
        return []
    known, found = fitted.variables(), []
    for name in names:
        reads = model.dependencies.parents(name) if name in model.variables.derived else [name]
        if set(reads).intersection(latent):
            found.append(name)
    if not quantities:
        return found

    def values(draws: Draws) -> Draws:
        return evaluated(quantities, model.reporting.reported(draws, known))

    draws = take(fitted.draws, evenly_spaced(count(fitted.draws), PROBED_DRAWS))
    before, after = values(draws), values(draws | {n: np.roll(draws[n], 1, 0) for n in latent})
    return found + [n for n in before if not np.array_equal(before[n], after[n], equal_nan=True)]
