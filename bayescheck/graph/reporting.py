"""Converts between draws as the model has them and as the user's sampler reports them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayescheck.common.errors import InputError
from bayescheck.common.text import listing
from bayescheck.fit.inference_data import Fit
from bayescheck.fit.labels import aligned, element_labels
from bayescheck.graph import bambi_draws
from bayescheck.graph.dependencies import Dependencies
from bayescheck.graph.draws import Draws
from bayescheck.graph.locking import built_once
from bayescheck.graph.space import UnconstrainedSpace


class Reporting:
    """`bambi` is the built Bambi model, or None."""

    def __init__(self, space: UnconstrainedSpace, dependencies: Dependencies, bambi: Any) -> None:
        self._space, self._dependencies, self._bambi = space, dependencies, bambi
        self._variables, self._derive = dependencies.variables, space.expressions.derive

    def read(self, fit: Fit) -> Draws:
        """The fit's draws of the free variables, laid out as the model has them."""
        free, shapes, space = self._variables.free, self._variables.shapes, self._space
        draws = {n: self._aligned(fit, n, shapes[n]) for n in free if n in fit.posterior}
        if fit.attribute("modeling_interface") == "bambi":
            draws = self.internal(draws)
        for name in free:
            if name not in draws:
                draws[name] = self._recovered(fit, name, draws)
        rounded = [name for name, values in draws.items() if values.dtype == np.float32]
        if any(space.shapes[name] != shapes[name] for name in rounded):
            # Single precision breaks a constraint such as a sum of zero; a round trip mends it.
            exact = space.constrain(space.flatten(draws))[0]
            draws |= {n: np.where(np.isfinite(exact[n]), exact[n], draws[n]) for n in rounded}
        return draws

    def _aligned(self, fit: Fit, name: str, shape: Sequence[int]) -> np.ndarray:
        what = f"{name} in the fit and in the model"
        return fit.read(aligned(fit.posterior[name], self._variables.layout(name, shape), what))

    def _recovered(self, fit: Fit, name: str, draws: Draws) -> np.ndarray:
        """A dropped offset, solved from a stored effect that is a straight line in it."""
        shape = (fit.n_draws, *self._variables.shapes[name])
        for effect in self._variables.derived:
            needs = set(self._dependencies.parents(effect))
            if effect not in fit.posterior or needs - set(draws) != {name}:
                continue
            zero, one, two = (
                self._derive([effect], draws | {name: np.full(shape, value)})[effect]
                for value in (0.0, 1.0, 2.0)
            )
            if zero.shape == shape and np.allclose(two - one, one - zero):
                found = (self._aligned(fit, effect, shape[1:]) - zero) / (one - zero)
                again = self._derive([effect], draws | {name: found})[effect]
                if np.allclose(again, zero + found * (one - zero)):
                    return found
        raise InputError(
            f"The fit has no draws of the model's variable {name} (it has "
            f"{listing(fit.posterior)}). Pass the model that was sampled, and keep all its free "
            "variables in the fit."
        )

    def reported(self, draws: Draws, names: Sequence[str]) -> Draws:
        """Free and derived variables as the user's own sampler would report them."""
        derived = [name for name in names if name in self._variables.derived]
        values = draws | (self._derive(derived, draws) if derived else {})
        if self._bambi:
            values = bambi_draws.shift_intercepts(self._bambi, values, -1)
        return {name: values[name] for name in names}

    def internal(self, values: Draws) -> Draws:
        """The inverse of `reported`."""
        return bambi_draws.shift_intercepts(self._bambi, values, +1) if self._bambi else values

    @built_once
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the free and the derived variables."""
        start = self._space.constrain(self._space.origin[None])[0]
        values = self.reported(start, self._variables.free + self._variables.derived)
        return {name: array.shape[1:] for name, array in values.items()}

    def labels(self, name: str) -> list[str]:
        """The label of each element of a free or derived variable."""
        return element_labels(name, self._variables.layout(name, self.shapes[name]))

    def series(self, values: Draws) -> dict[str, np.ndarray]:
        """The draws of every element, by label."""
        series: dict[str, np.ndarray] = {}
        for name, draws in values.items():
            labels = element_labels(name, self._variables.layout(name, draws.shape[1:]))
            series.update(zip(labels, draws.reshape(len(draws), -1).T, strict=True))
        return series

    def as_fit(self, values: Draws, n_chains: int, original: Fit) -> xr.DataTree:
        """New draws as InferenceData, with the original's data."""
        arrays = {}
        for name, draws in values.items():
            layout = self._variables.layout(name, draws.shape[1:])
            chains = np.array(draws).reshape(n_chains, -1, *layout.shape)
            arrays[name] = xr.DataArray(chains, layout.coords, ("chain", "draw", *layout.dims))
        posterior = xr.Dataset(arrays, attrs={"modeling_interface": "bambi"} if self._bambi else {})
        groups = {
            name: xr.Dataset(original.group(name)).copy(deep=True)
            for name in ("observed_data", "constant_data")
            if original.group(name)
        }
        labelled = posterior.assign_coords(
            {dim: posterior.get_index(dim) for dim in posterior.dims}
        )
        return xr.DataTree.from_dict({"posterior": labelled, **groups})
