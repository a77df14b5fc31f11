"""The units of data that are held out, reweighted or resampled."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayescheck.checks.shared.covariates import group_labels
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.types import Labels
from bayescheck.common.errors import InputError, Unavailable
from bayescheck.common.text import listing
from bayescheck.fit.inference_data import Names
from bayescheck.fit.labels import aligned
from bayescheck.graph.draws import evenly_spaced, take
from bayescheck.numerics.pointwise import Pointwise, Tile, summarise, unit_sums
from bayescheck.refit.target import Target

if TYPE_CHECKING:
    from bayescheck.refit.refitter import Refitter
    from bayescheck.refit.reweighter import Reweighter

# A unit whose leverages sum to 1, up to rounding, may alone determine a parameter.
FULL_LEVERAGE = 0.999


class Units:
    """Observations, rows across variables, or groups.

    `codes` gives, for each of the `outcomes`, the unit of each of its scored observations. `names`
    labels the `n` units, unless each is one observation. `task` says what they are.
    """

    def __init__(
        self,
        fitted: FittedModel,
        var_names: Names = None,
        groups: Labels | None = None,
        by_row: bool = False,
    ) -> None:
        fitted.check_plain()
        self.fitted, self.outcomes = fitted, fitted.scored(var_names)
        for outcome in self.outcomes:
            if not outcome.n:
                raise InputError(f"Every observed value of {outcome.name} is missing.")
        self.task = "observations" if groups is None else "groups"
        self.names: pd.Index | None = None
        ends = np.cumsum([outcome.n for outcome in self.outcomes])
        self.codes = np.split(np.arange(ends[-1]), ends[:-1])
        if groups is not None or (by_row and len(self.outcomes) > 1):
            labels = self._rows() if groups is None else self.labels_of(groups)
            codes, names = pd.factorize(labels, sort=True)
            self.codes, self.names = np.split(codes, ends[:-1]), pd.Index(names)
        self.n = int(ends[-1]) if self.names is None else len(self.names)

    @property
    def prediction(self) -> str:
        """What a held-out density predicts: `task`, and what each structure conditions on."""
        model = self.fitted.model
        own = {model.likelihood(o.name).task for o in self.outcomes} if model else set()
        return ", ".join([self.task, *sorted(own - {"observations"})])

    @property
    def has_jacobian(self) -> bool:
        """Whether the model itself moves some outcome's density to another scale."""
        model = self.fitted.model
        return model is not None and any(
            model.likelihood(o.name).has_jacobian for o in self.outcomes
        )

    def labels_of(self, groups: Labels) -> np.ndarray:
        """A label for each scored observation, over all the variables."""
        each = groups if isinstance(groups, Mapping) else {o.name: groups for o in self.outcomes}
        if missing := [outcome.name for outcome in self.outcomes if outcome.name not in each]:
            raise InputError(f"groups has no labels for {listing(missing)}.")
        return np.concatenate(
            [
                group_labels(self.fitted, o.name, o.points, each[o.name])[o.positions]
                for o in self.outcomes
            ]
        )

    def _rows(self) -> np.ndarray:
        first = self.outcomes[0].points
        order = xr.DataArray(np.arange(first.size).reshape(first.shape), first.coords, first.dims)
        return np.concatenate(
            [
                aligned(order, o.points, f"Pairing {self.outcomes[0].name} with {o.name} by row")
                .to_numpy()
                .ravel()[o.positions]
                for o in self.outcomes
            ]
        )

    def summary(self, r_eff: float | None = None) -> Pointwise:
        """PSIS-LOO and the moments of each unit's log-likelihood."""
        each = [self.fitted.summary(outcome, r_eff) for outcome in self.outcomes]
        if self.names is None:
            return Pointwise.joined(each)
        n_draws = self.fitted.fit.n_draws
        tile = (slice(0, n_draws), slice(0, self.n), self.columns(np.arange(self.n)))
        return summarise([tile], n_draws, self.n, r_eff or self.fitted.fit.r_eff)

    def columns(self, units: np.ndarray) -> np.ndarray:
        """The joint log-likelihood of each of these units, as (draw, unit)."""
        model = self.fitted.model
        if (
            model
            and self.names is not None
            and any(not model.likelihood(o.name).factorises for o in self.outcomes)
        ):
            # Conditional densities do not add up to the density of a group.
            density = partial(model.density, self.fitted.posterior.vectors)
            whole = density(Target())
            return np.column_stack([whole - density(self.without(unit)) for unit in units])
        sources = zip(map(self.fitted.tiles, self.outcomes), self.codes, strict=True)
        return unit_sums(sources, units, self.fitted.fit.n_draws)

    def weighted(self, weights: np.ndarray) -> Target:
        """The posterior in which each unit has this weight."""
        pairs = zip(self.outcomes, self.codes, strict=True)
        return Target(weights={outcome.name: weights[codes] for outcome, codes in pairs})

    def without(self, units: int | np.ndarray) -> Target:
        """The posterior that leaves these units out."""
        weights = np.ones(self.n)
        weights[units] = 0
        return self.weighted(weights)

    def resampler(self) -> Callable[[np.random.Generator], Target]:
        """Draws bootstrap weights. It holds no fit, so it is light to send to a worker."""
        n, codes = self.n, dict(zip([o.name for o in self.outcomes], self.codes, strict=True))

        def resampled(rng: np.random.Generator) -> Target:
            counts = np.bincount(rng.integers(n, size=n), minlength=n)
            return Target(weights={name: counts[own] for name, own in codes.items()})

        return resampled

    @property
    def refitter(self) -> "Refitter | Reweighter":
        """Gives the posterior under the targets of `weighted` and `resampler`."""
        return self.fitted.refitter

    def check_counted(self) -> None:
        """Refuse unless the likelihood splits into a known number of units, and several."""
        for outcome in self.outcomes:
            if sampled := self.fitted.sampled(outcome.name):
                sampled.check_counted()
        self.check_several()

    def check_independent(self) -> None:
        """Refuse unless there are several units, each with a likelihood of its own."""
        self.check_counted()
        model = self.fitted.model
        if model and (
            joint := [o.name for o in self.outcomes if not model.likelihood(o.name).is_exchangeable]
        ):
            raise Unavailable(
                f"The elements of {listing(joint)} are not independent, so they cannot "
                "be reweighted one by one.",
                'Use bc.bootstrap(fit, model, method="parametric").',
            )

    def influences(self, draws: np.ndarray, max_draws: int = 10**9) -> np.ndarray:
        """About how far each unit shifts the mean of each row, in posterior standard deviations.

        The derivative of a posterior mean by a unit's weight is its covariance with that unit's
        log-likelihood (Giordano and Broderick, 2023).
        """
        model, rows = self.fitted.model, evenly_spaced(draws.shape[1], max_draws)
        draws = draws[:, rows] if model else draws
        standardised = (draws - draws.mean(axis=1, keepdims=True)) / np.maximum(
            draws.std(axis=1, keepdims=True), 1e-300
        )
        covariance = np.zeros((self.n, len(draws)))
        for codes, (at, points, values) in self._coded_tiles(rows):
            np.add.at(covariance, codes[points], (standardised[:, at] @ values).T)
        return covariance.T / draws.shape[1]

    def _coded_tiles(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Tile]]:
        """The log-likelihood at these draws in pieces, each with the units of its term."""
        model = self.fitted.model
        for outcome, codes in zip(self.outcomes, self.codes, strict=True):
            tiles = (
                model.likelihood(outcome.name).tiles(take(self.fitted.draws, rows))
                if model
                else self.fitted.tiles(outcome)
            )
            yield from ((codes, tile) for tile in tiles)

    def tail(self, first: int) -> "Units":
        """The steps from this one on, for labelling a result that does not score the rest."""
        assert self.names is not None
        later = copy.copy(self)
        later.names, later.n, later.task = self.names[first:], self.n - first, "steps"
        return later

    def label(self, unit: int) -> str:
        """The unit's name in a message."""
        if self.names is not None:
            return f"{self.task.removesuffix('s').replace('observation', 'row')} {self.names[unit]}"
        outcome, codes = next(
            p for p in zip(self.outcomes, self.codes, strict=True) if unit <= p[1][-1]
        )
        return outcome.label(unit - codes[0])

    def check_several(self) -> None:
        """Refuse data that form one unit."""
        if self.n < 2:
            raise Unavailable(
                f"The data form one {self.task.removesuffix('s')}, so nothing can be left out.",
                "Write the likelihood with one term for each observation.",
            )

    def check_defined(self, held_out: Iterable[int | np.ndarray] | None = None) -> None:
        """Refuse if flat priors leave nothing to predict some units with; by default, each one."""
        model = self.fitted.model
        if model is None or not model.roles.improper:
            return
        from bayescheck.graph.identification import is_alone, leverages

        basis = leverages(model, self.fitted.draws, [outcome.name for outcome in self.outcomes])
        if basis is None:
            return
        codes = np.concatenate(self.codes)
        if held_out is None:
            held_out = np.flatnonzero(
                np.bincount(codes, np.sum(basis[: len(codes)] ** 2, axis=1)) > FULL_LEVERAGE
            )
        for units in held_out:
            if is_alone(basis, np.flatnonzero(np.isin(codes, units))):
                raise Unavailable(
                    f"The held-out prediction of {self.label(int(np.min(units)))} is undefined: "
                    "the other data say nothing about it, and the prior of "
                    f"{listing(model.roles.improper)} is flat.",
                    "Give the effects a proper prior, or pool them.",
                )
