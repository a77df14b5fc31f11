"""A model written with `pymc.dims`, as the ordinary model that it stands for."""

from typing import Any

import pymc as pm
from pytensor.graph import Variable, clone_replace, rewrite_graph
from pytensor.tensor import TensorType

from bayescheck.common.errors import InputError


def lowered(model: pm.Model) -> pm.Model:
    """The model itself if it has no such variable."""
    if all(
        isinstance(v.type, TensorType)
        for v in (*model.basic_RVs, *model.deterministics, *model.data_vars)
    ):
        return model
    dims = model.named_vars_to_dims
    with pm.Model(coords=model.coords, model=None) as plain:
        data = {
            v: _like(v, pm.Data(v.name, v.get_value(), dims=dims.get(v.name)))
            for v in model.data_vars
        }
        terms = [*model.basic_RVs, *model.deterministics, *model.potentials]
        observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
        graphs = clone_replace(
            [getattr(v, "values", v) for v in (*terms, *observed)], data, rebuild_strict=False
        )
        graphs = rewrite_graph(graphs, include=("lower_xtensor",))
        values = dict(zip(model.observed_RVs, graphs[len(terms) :], strict=True))
        for old, new in zip(terms, graphs, strict=False):
            if old in model.basic_RVs:
                plain.register_rv(
                    new,
                    old.name,
                    observed=values.get(old),
                    dims=dims.get(old.name),
                    **_transform(model, old),
                )
                if old in model.free_RVs and _kind(model, old) != _kind(plain, new):
                    raise InputError(
                        f"The transform of {old.name} cannot be read. Write that variable without "
                        "pymc.dims."
                    )
            else:
                make = pm.Potential if old in model.potentials else pm.Deterministic
                make(old.name, new.copy(), dims=dims.get(old.name))
    return plain


def _like(old: Variable, new: Variable) -> Variable:
    from pytensor.xtensor import as_xtensor

    return new if isinstance(old.type, TensorType) else as_xtensor(new, old.type.dims)


def _transform(model: pm.Model, rv: Variable) -> dict[str, Any]:
    """A variable with named dimensions gets its distribution's usual transform."""
    own = model.rvs_to_transforms[rv]
    return {"default_transform": own} if own is None or isinstance(rv.type, TensorType) else {}


def _kind(model: pm.Model, rv: Variable) -> str | None:
    return getattr(model.rvs_to_transforms[rv], "name", None)
