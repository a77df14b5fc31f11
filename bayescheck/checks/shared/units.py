"""What LOO, WAIC, K-fold and leave-future-out share: the units that they score, and the result."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescheck.checks.shared.covariates import group_labels
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.errors import InputError, Unavailable
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import listing, number
from bayescheck.fit.inference_data import Names
from bayescheck.fit.labels import aligned, element_labels
from bayescheck.graph.draws import evenly_spaced, take
from bayescheck.numerics.pointwise import Pointwise, summarise, unit_sums
from bayescheck.refit.target import Target


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Elpd(Result):
    """Expected log predictive density on new data; higher is better.

    `se` is the error that comes from having only these data, and `mcse` from having only these
    draws. `p` is the effective number of parameters. `table` has each variable and the total.
    """

    title = "Predictive accuracy"

    elpd: float
    se: float
    p: float
    mcse: float
    reliable: bool
    pointwise: xr.DataArray
    pointwise_mcse: xr.DataArray
    task: str
    """What is predicted. Only results for the same task can be compared."""
    parts: dict[str, xr.DataArray]
    """The pointwise values of each variable, in its own shape, with NaN where it is not scored."""
    observed: dict[str, xr.DataArray]
    has_jacobian: bool = False


class Units:
    """The things held out, one at a time: observations, rows across variables, or groups."""

    def __init__(
        self, fitted: FittedModel, var_names: Names = None, groups: Any = None, by_row: bool = False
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

    def labels_of(self, groups: Any) -> np.ndarray:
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

    def without(self, units: Any) -> Target:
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

    def check_independent(self) -> None:
        self.check_several()
        model = self.fitted.model
        if model and (
            joint := [o.name for o in self.outcomes if not model.likelihood(o.name).factorises]
        ):
            raise Unavailable(
                f"The elements of {listing(joint)} are not independent, so they cannot "
                "be reweighted one by one."
            )

    def influences(self, draws: np.ndarray, most: int = 10**9) -> np.ndarray:
        """About how far each unit pulls each row of draws, in posterior standard deviations.

        The derivative of a posterior mean by a unit's weight is its covariance with that unit's
        log-likelihood (Giordano and Broderick, 2023).
        """
        model, rows = self.fitted.model, evenly_spaced(draws.shape[1], most)
        draws = draws[:, rows] if model else draws
        scores = (draws - draws.mean(axis=1, keepdims=True)) / np.maximum(
            draws.std(axis=1, keepdims=True), 1e-300
        )
        pull = np.zeros((self.n, len(draws)))
        for outcome, codes in zip(self.outcomes, self.codes, strict=True):
            tiles = (
                model.likelihood(outcome.name).tiles(take(self.fitted.draws, rows))
                if model
                else self.fitted.tiles(outcome)
            )
            for at, points, values in tiles:
                np.add.at(pull, codes[points], (scores[:, at] @ values).T)
        return pull.T / draws.shape[1]

    def tail(self, first: int) -> "Units":
        """The steps from this one on, for labelling a result that does not score the rest."""
        assert self.names is not None
        later = copy.copy(self)
        later.names, later.n, later.task = self.names[first:], self.n - first, "steps"
        return later

    def label(self, unit: int) -> str:
        if self.names is not None:
            return f"{self.task.removesuffix('s').replace('observation', 'row')} {self.names[unit]}"
        outcome, codes = next(
            p for p in zip(self.outcomes, self.codes, strict=True) if unit <= p[1][-1]
        )
        return outcome.label(unit - codes[0])

    def parts(self, values: np.ndarray) -> dict[str, xr.DataArray]:
        if self.names is not None:
            return {self.task: xr.DataArray(values, {"group": self.names}, ["group"])}
        parts = {}
        for outcome, codes in zip(self.outcomes, self.codes, strict=True):
            full = np.full(outcome.points.size, np.nan)
            full[outcome.positions] = values[codes]
            parts[outcome.name] = outcome.points.copy(data=full.reshape(outcome.points.shape))
        return parts

    @cached_property
    def _layout(self) -> xr.DataArray:
        parts = list(self.parts(np.zeros(self.n)).values())
        if len(parts) == 1 and parts[0].size == self.n and parts[0].ndim:
            return parts[0]
        labels = [np.array(element_labels(o.name, o.points))[o.positions] for o in self.outcomes]
        return xr.DataArray(
            np.zeros(self.n), {"observation": np.concatenate(labels)}, ["observation"]
        )

    def labelled(self, values: np.ndarray) -> xr.DataArray:
        """In the variable's own shape if there is one variable, else as one labelled list."""
        return self._layout.copy(data=values.reshape(self._layout.shape)).rename(None)

    def jacobian(self, log_jacobian: Any) -> np.ndarray:
        """Each unit's log Jacobian, from one array or from one for each variable."""
        total = np.zeros(self.n)
        if log_jacobian is None:
            return total
        if not isinstance(log_jacobian, Mapping):
            if len(self.outcomes) > 1:
                raise InputError("With several variables, give log_jacobian as {name: values}.")
            log_jacobian = {self.outcomes[0].name: log_jacobian}
        codes = {o.name: (o, own) for o, own in zip(self.outcomes, self.codes, strict=True)}
        for name, given in log_jacobian.items():
            if name not in codes:
                raise InputError(f"log_jacobian names {name}, which is not among {listing(codes)}.")
            outcome, own = codes[name]
            if isinstance(given, xr.DataArray) and given.ndim:
                given = aligned(given, outcome.points, f"log_jacobian and {name}")
            values = np.asarray(given, dtype=float)
            if values.shape not in ((), outcome.points.shape):
                raise InputError(
                    f"log_jacobian has shape {values.shape}, but {name} has "
                    f"{outcome.points.shape}. Give one value for each observation."
                )
            values = np.broadcast_to(values, outcome.points.shape).ravel()[outcome.positions]
            if not np.isfinite(values).all():
                raise InputError(f"log_jacobian of {name} is NaN or infinite. Check the transform.")
            total += np.bincount(own, values, self.n)
        return total

    def fields(self, elpd: np.ndarray, p: np.ndarray, mcse: np.ndarray) -> dict[str, Any]:
        """The fields of an `Elpd`, from values for each unit."""
        rows = {"total": slice(None)}
        if self.names is None and len(self.outcomes) > 1:
            spans = zip(self.outcomes, self.codes, strict=True)
            rows = {outcome.name: slice(c[0], c[-1] + 1) for outcome, c in spans} | rows
        table = pd.DataFrame(
            [
                (
                    elpd[at].sum(),
                    standard_error(elpd[at]),
                    p[at].sum(),
                    np.linalg.norm(mcse[at]),
                    len(elpd[at]),
                )
                for at in rows.values()
            ],
            list(rows),
            ["elpd", "se", "p", "mcse", "n"],
        )
        totals = {name: float(table[name].iloc[-1]) for name in ("elpd", "se", "p", "mcse")}
        return totals | {
            "table": table,
            "pointwise": self.labelled(elpd),
            "pointwise_mcse": self.labelled(mcse),
            "task": self.task,
            "parts": self.parts(elpd),
            "observed": {o.name: o.data for o in self.outcomes if o.data is not None},
        }

    def check_several(self) -> None:
        if self.n < 2:
            raise Unavailable(
                f"The data form one {self.task.removesuffix('s')}, so nothing can be left out.",
                "Write the likelihood with one term for each observation.",
            )

    def check_defined(self, held_out: Iterable[Any] | None = None) -> None:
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
                np.bincount(codes, np.sum(basis[: len(codes)] ** 2, axis=1)) > 0.999
            )
        for units in held_out:
            if is_alone(basis, np.flatnonzero(np.isin(codes, units))):
                raise Unavailable(
                    f"The held-out prediction of {self.label(int(np.min(units)))} is undefined: "
                    "the other data say nothing about it, and the prior of "
                    f"{listing(model.roles.improper)} is flat.",
                    "Give the effects a proper prior, or pool them.",
                )

    def masked(self) -> list[Finding]:
        counts = {o.name: o.points.size - o.n for o in self.outcomes if o.n < o.points.size}
        return [
            Finding(
                "input.missing",
                "note",
                f"{lost:,} missing values of {name} are left out.",
                value=lost,
            )
            for name, lost in counts.items()
        ]


def standard_error(pointwise: np.ndarray) -> float:
    return (
        float(np.sqrt(len(pointwise) * np.var(pointwise, ddof=1))) if len(pointwise) > 1 else np.nan
    )


def sentence(name: str, fields: Mapping[str, Any]) -> str:
    return (
        f"{name} gives an elpd of {number(fields['elpd'])} (standard error "
        f"{number(fields['se'])}), with {number(fields['p'])} effective parameters."
    )
