"""A model's variables and data: their names, shapes and labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.pytensorf import get_symbolic_rv_shapes
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayescheck.common.errors import InputError
from bayescheck.common.limits import check_limit
from bayescheck.graph.operations import constant_values, op_name


class Variables:
    """The user's model is only read, with its data as they stand when it is opened.

    `data` holds what a refit can replace: the observed values, and the `pm.Data` named in
    `containers`. Only the graph layer may touch `pymc_model`.
    """

    def __init__(self, model: pm.Model, containers: Sequence[str] = ()) -> None:
        _check_size(model)
        self.pymc_model = model
        self.free: list[str] = [rv.name for rv in model.free_RVs]
        self.potentials: list[str] = [potential.name for potential in model.potentials]
        self.derived: list[str] = [variable.name for variable in model.deterministics]
        self.observed: dict[str, np.ndarray] = {
            rv.name: _observed(model, rv) for rv in model.observed_RVs
        }
        self.containers = tuple(containers)
        self.data = self.observed | {
            name: np.array(model[name].get_value(), working_type(model[name]))
            for name in containers
        }
        free_shapes = constant_values(get_symbolic_rv_shapes(model.free_RVs))
        self.shapes = {n: tuple(map(int, s)) for n, s in zip(self.free, free_shapes, strict=True)}
        self.shapes |= {name: values.shape for name, values in self.data.items()}

    @property
    def container_values(self) -> dict[str, np.ndarray]:
        """The value of every `pm.Data`, by name."""
        found = self.pymc_model.data_vars
        return dict(zip([v.name for v in found], constant_values(found), strict=True))

    def size(self, name: str) -> int:
        """The number of elements."""
        return int(np.prod(self.shapes[name]))

    def is_discrete(self, name: str) -> bool:
        """Whether the values are whole numbers."""
        return working_type(self.pymc_model[name]) == "int64"

    def transform(self, name: str) -> str | None:
        """The name of the transform that a free variable is sampled under, if it has one."""
        found = self.pymc_model.rvs_to_transforms[self.pymc_model[name]]
        return None if found is None else getattr(found, "name", None) or type(found).__name__

    def describe(self, name: str) -> str:
        """The distribution or formula, as PyMC prints it."""
        variable = self.pymc_model[name]
        try:
            text = variable.str_repr()
        except AttributeError:
            return op_name(variable).removesuffix("RV")
        return text.removeprefix(name).strip(" ~=")

    def layout(self, name: str, shape: Sequence[int]) -> xr.DataArray:
        """An empty array with the dimensions and labels that PyMC would give this variable."""
        model = self.pymc_model
        named = model.named_vars_to_dims.get(name) or [None] * len(shape)
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named)][: len(shape)]
        if len(set(dims)) < len(shape):
            dims = [f"{name}_dim_{axis}" for axis in range(len(shape))]
        coords = {
            dim: _labels(labels)
            for dim, size in zip(dims, shape, strict=True)
            if (labels := model.coords.get(dim)) is not None and len(labels) == size
        }
        return xr.DataArray(np.broadcast_to(0.0, shape), coords, dims)


def working_type(variable: Variable) -> str:
    """The dtype that a variable's values are computed in."""
    return "float64" if variable.type.dtype.startswith("float") else "int64"


def _check_size(model: pm.Model) -> None:
    if not model.free_RVs:
        raise InputError("The model has no free variables, so it has no posterior to check.")
    remedy = "Write it with vectors or scan in place of a Python loop."
    check_limit("variables", len(model.named_vars), "The model", remedy)
    operations = sum(1 for _ in ancestors(list(model.named_vars.values())))
    check_limit("operations", operations, "The model", remedy)


def _observed(model: pm.Model, rv: Variable) -> np.ndarray:
    try:
        return np.asarray(constant_values([model.rvs_to_values[rv]])[0], working_type(rv))
    except (AttributeError, ValueError) as error:
        raise InputError(
            f"The observed values of {rv.name} are not fixed, as with a "
            "Minibatch. Pass the model with its whole data."
        ) from error


def _labels(labels: Sequence[Any]) -> Any:
    return np.asarray(pd.Index(list(labels), tupleize_cols=False))
