"""Observed variables, each tied to its log-likelihood by label."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from bayescheck.fit.inference_data import Fit
from bayescheck.fit.labels import SAMPLE, aligned, element_label, own_dims
from bayescheck.numerics.pointwise import Tile


@dataclass(frozen=True, eq=False)
class Outcome:
    """`points` has one entry for each term of the log-likelihood; a vector may make up one term."""

    name: str
    data: xr.DataArray | None
    points: xr.DataArray
    stored: xr.DataArray | None = None

    @cached_property
    def present(self) -> np.ndarray:
        """For each point, in row-major order, whether its observed value is not missing."""
        size = self.points.size
        if self.data is None or self.data.dtype.kind != "f" or self.data.size % size:
            return np.ones(size, dtype=bool)
        return ~np.isnan(self.data.to_numpy().reshape(size, -1)).any(axis=1)

    @cached_property
    def positions(self) -> np.ndarray:
        return np.flatnonzero(self.present)

    @property
    def n(self) -> int:
        """The number of scored observations."""
        return len(self.positions)

    def label(self, scored: int) -> str:
        return element_label(self.name, self.points, int(self.positions[scored]))

    def masked(self, tile: Tile) -> Tile:
        draws, points, values = tile
        if self.n == self.points.size:
            return tile
        start, stop = np.searchsorted(self.positions, [points.start, points.stop])
        return draws, slice(int(start), int(stop)), values[:, self.present[points]]


def repeated(name: str, observed: np.ndarray | None, source: np.ndarray, ndim: int) -> Outcome:
    """An outcome whose observations repeat the elements `source` of its first `ndim` axes."""
    dims = [f"{name}_observation"]
    points = xr.DataArray(np.broadcast_to(0.0, source.shape), dims=dims)
    if observed is None:
        return Outcome(name, None, points)
    rows = observed.reshape(-1, *observed.shape[ndim:])[source]
    dims += [f"{name}_dim_{axis}" for axis in range(ndim, observed.ndim)]
    return Outcome(name, xr.DataArray(rows, dims=dims), points)


def counterpart(
    group: Mapping[str, xr.DataArray], name: str, like: xr.DataArray, rivals: int
) -> xr.DataArray | None:
    """The array of this name, or the only candidate: Stan calls y's replicates `y_rep`."""
    if name in group:
        return group[name]
    sizes = sorted(like.sizes[dim] for dim in own_dims(like))
    fitting = [a for a in group.values() if sorted(a.sizes[d] for d in own_dims(a)) == sizes]
    return fitting[0] if len(fitting) == 1 and rivals == 1 else None


def stored_outcomes(fit: Fit) -> dict[str, Outcome]:
    observed = {n: a for n, a in fit.group("observed_data").items() if a.dtype.kind in "fiub"}
    terms = fit.sampled("log_likelihood")
    outcomes = {}
    for name, term in terms.items():
        data = counterpart(observed, name, term, len(terms))
        points = xr.DataArray(
            np.broadcast_to(0.0, term.shape[2:]),
            {dim: term[dim] for dim in own_dims(term) if dim in term.coords},
            own_dims(term),
        )
        if data is not None and data.size == points.size and data.ndim == points.ndim:
            term = aligned(term, data, f"The log-likelihood of {name} and its data")
            points = data
        key = name if data is None else str(data.name)
        outcomes[key] = Outcome(key, data, points, term)
    replicated = fit.group("posterior_predictive")
    for name, data in observed.items():
        if name not in outcomes and (name in replicated or not outcomes or not terms):
            outcomes[name] = Outcome(name, data.drop_vars(SAMPLE, errors="ignore"), data)
    return outcomes
