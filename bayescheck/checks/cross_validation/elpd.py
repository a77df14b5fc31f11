"""The result that LOO, WAIC, K-fold and leave-future-out share, and how it is labelled."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayescheck.checks.shared.types import LogJacobian
from bayescheck.checks.shared.units import Units
from bayescheck.common.errors import InputError
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import listing, number
from bayescheck.fit.labels import aligned, element_labels
from bayescheck.fit.outcomes import Outcome

# With fewer draws the limit on Pareto k falls under 0.5, and its tail has under 20 ratios.
MIN_DRAWS = 100


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Elpd(Result):
    """Expected log predictive density on new data; higher is better.

    Attributes
    ----------
    elpd : float
        The sum over the observations or groups.
    se, mcse : float
        Its errors from having only these data, and only these draws.
    p : float
        The effective number of parameters.
    reliable : bool
        Whether every pointwise value can be trusted.
    pointwise, pointwise_mcse : xarray.DataArray
        The terms of the sum, and their Monte Carlo errors.
    table : pandas.DataFrame
        The sums for each variable, and the total.
    task : str
        What is predicted. Only results for the same task can be compared.
    parts : dict of xarray.DataArray
        The pointwise values of each variable, in its own shape, with NaN where it is not scored.
    observed : dict of xarray.DataArray
        The data that were scored.
    has_jacobian : bool
        Whether the values were moved to another scale by a log Jacobian.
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
    parts: dict[str, xr.DataArray]
    observed: dict[str, xr.DataArray]
    has_jacobian: bool = False


class Layout:
    """Puts a value for each unit into the shape and labels of the data."""

    def __init__(self, units: Units) -> None:
        self.units = units

    def parts(self, values: np.ndarray) -> dict[str, xr.DataArray]:
        """By variable, in its own shape, with NaN where it is not scored."""
        if self.units.names is not None:
            return {self.units.task: xr.DataArray(values, {"group": self.units.names}, ["group"])}
        parts = {}
        for outcome, codes in zip(self.units.outcomes, self.units.codes, strict=True):
            full = np.full(outcome.points.size, np.nan)
            full[outcome.positions] = values[codes]
            parts[outcome.name] = outcome.points.copy(data=full.reshape(outcome.points.shape))
        return parts

    @cached_property
    def _template(self) -> xr.DataArray:
        parts = list(self.parts(np.zeros(self.units.n)).values())
        if len(parts) == 1 and parts[0].size == self.units.n and parts[0].ndim:
            return parts[0]
        labels = [
            np.array(element_labels(o.name, o.points))[o.positions] for o in self.units.outcomes
        ]
        return xr.DataArray(
            np.zeros(self.units.n), {"observation": np.concatenate(labels)}, ["observation"]
        )

    def labelled(self, values: np.ndarray) -> xr.DataArray:
        """In the variable's own shape if there is one variable, else as one labelled list."""
        return self._template.copy(data=values.reshape(self._template.shape)).rename(None)

    def fields(self, elpd: np.ndarray, p: np.ndarray, mcse: np.ndarray) -> dict[str, Any]:
        """The fields of an `Elpd`, from values for each unit."""
        table = self._table(elpd, p, mcse)
        totals = {name: float(table[name].iloc[-1]) for name in ("elpd", "se", "p", "mcse")}
        return totals | {
            "table": table,
            "pointwise": self.labelled(elpd),
            "pointwise_mcse": self.labelled(mcse),
            "task": self.units.prediction,
            "parts": self.parts(elpd),
            "observed": {o.name: o.data for o in self.units.outcomes if o.data is not None},
        }

    def _table(self, elpd: np.ndarray, p: np.ndarray, mcse: np.ndarray) -> pd.DataFrame:
        units, spans = self.units, {"total": slice(None)}
        if units.names is None and len(units.outcomes) > 1:
            pairs = zip(units.outcomes, units.codes, strict=True)
            spans = {outcome.name: slice(c[0], c[-1] + 1) for outcome, c in pairs} | spans

        def row(at: slice) -> tuple:
            terms = elpd[at]
            return (
                terms.sum(),
                standard_error(terms),
                p[at].sum(),
                np.linalg.norm(mcse[at]),
                len(terms),
            )

        rows = [row(at) for at in spans.values()]
        return pd.DataFrame(rows, list(spans), ["elpd", "se", "p", "mcse", "n"])


def unit_jacobians(units: Units, log_jacobian: LogJacobian | None) -> np.ndarray:
    """Each unit's log Jacobian, from one array or from one for each variable."""
    total = np.zeros(units.n)
    if log_jacobian is None:
        return total
    if not isinstance(log_jacobian, Mapping):
        if len(units.outcomes) > 1:
            raise InputError("With several variables, give log_jacobian as {name: values}.")
        log_jacobian = {units.outcomes[0].name: log_jacobian}
    scored = {o.name: (o, codes) for o, codes in zip(units.outcomes, units.codes, strict=True)}
    for name, given in log_jacobian.items():
        if name not in scored:
            raise InputError(f"log_jacobian names {name}, which is not among {listing(scored)}.")
        if (model := units.fitted.model) and model.likelihood(name).has_jacobian:
            raise InputError(
                f"A Potential already adds a term to each row of {name}, so log_jacobian could "
                "count it twice. Give only one of them."
            )
        outcome, codes = scored[name]
        total += np.bincount(codes, _observation_jacobians(outcome, given), units.n)
    return total


def _observation_jacobians(outcome: Outcome, given: ArrayLike) -> np.ndarray:
    name, shape = outcome.name, outcome.points.shape
    if isinstance(given, xr.DataArray) and given.ndim:
        given = aligned(given, outcome.points, f"log_jacobian and {name}")
    values = np.asarray(given, dtype=float)
    if values.shape not in ((), shape):
        raise InputError(
            f"log_jacobian has shape {values.shape}, but {name} has {shape}. "
            "Give one value for each observation."
        )
    values = np.broadcast_to(values, shape).ravel()[outcome.positions]
    if not np.isfinite(values).all():
        raise InputError(f"log_jacobian of {name} is NaN or infinite. Check the transform.")
    return values


def missing_values(units: Units) -> list[Finding]:
    """A note for each variable that has observations which are not scored."""
    counts = {o.name: o.points.size - o.n for o in units.outcomes if o.n < o.points.size}
    message = "{:,} missing values of {} are left out."
    return [
        Finding("input.missing", "note", message.format(n, name), value=n, variable=name)
        for name, n in counts.items()
    ]


def standard_error(pointwise: np.ndarray) -> float:
    """The standard error of the sum of these terms."""
    n = len(pointwise)
    return float(np.sqrt(n * np.var(pointwise, ddof=1))) if n > 1 else np.nan


def sentence(name: str, fields: Mapping[str, Any]) -> str:
    """The estimate in words."""
    return (
        f"{name} gives an elpd of {number(fields['elpd'])} (standard error "
        f"{number(fields['se'])}), with {number(fields['p'])} effective parameters."
    )
