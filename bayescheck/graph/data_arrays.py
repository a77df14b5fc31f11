"""The arrays of data that a model holds, from which covariates are found."""

import numpy as np
import pandas as pd
from pytensor.tensor import TensorType

from bayescheck.graph.model import ModelGraph
from bayescheck.graph.operations import constant_values, op_name


def observed_mask(model: ModelGraph, name: str) -> np.ndarray | None:
    """Which entries of a partly imputed variable were observed; None for any other variable."""
    whole = name.removesuffix("_observed")
    if f"{whole}_unobserved" not in model.roles.named("imputed") or whole == name:
        return None
    marks = {n: np.full((1, *s), int(n == name)) for n, s in model.variables.shapes.items()}
    return model.expressions.derive([whole], marks)[whole][0] == 1


def data_arrays(model: ModelGraph, name: str) -> list[tuple[str, np.ndarray, bool]]:
    """Each array of data: its name if it has one, and whether this variable is built on it."""
    pymc_model, upstream = model.variables.pymc_model, model.dependencies.upstream
    rv = pymc_model[name]
    censored = op_name(rv) == "CensoredRV"
    used = upstream(rv.owner.inputs[: 1 if censored else None])
    # Censoring bounds are often made from the outcome, so they are no covariates.
    barred = set(upstream(rv.owner.inputs[1:]) if censored else ()).difference(used)
    barred.update(upstream([pymc_model.rvs_to_values[v] for v in pymc_model.observed_RVs]))
    roots = dict.fromkeys([*pymc_model.data_vars, *reversed(used)])
    arrays = [
        v
        for v in roots
        if v.owner is None
        and isinstance(v.type, TensorType)
        and v.type.ndim
        and (v in used or v not in barred)
    ]
    names = [v.name if v in pymc_model.data_vars else "" for v in arrays]
    return list(zip(names, constant_values(arrays), [v in used for v in arrays], strict=True))


def data_frame(model: ModelGraph) -> pd.DataFrame:
    """The table that the model was built from; empty if it keeps none."""
    return model.bambi.data if model.bambi else pd.DataFrame()
