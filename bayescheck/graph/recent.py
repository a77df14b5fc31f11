"""Keeps the last few models open, so that the next call need not build or compile them again."""

import threading
import zlib
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors

from bayescheck.graph.model import ModelGraph

# Enough for a comparison of a few models; each holds its data and its built graphs.
KEPT = 4
_recent: OrderedDict[tuple, tuple[list, ModelGraph]] = OrderedDict()
_lock = threading.Lock()


def recent_graph(model: Any, overrides: Mapping[str, str]) -> ModelGraph:
    """The graph that was opened before, unless the model has changed since."""
    inner = getattr(getattr(model, "backend", None), "model", model)
    if not isinstance(inner, pm.Model):
        return ModelGraph(model, overrides)
    key, state = (id(model), repr(sorted(overrides.items(), key=str))), _state(inner)
    with _lock:
        before, found = _recent.pop(key, (None, None))
        if found is None or before != state:
            found = ModelGraph(model, overrides)
        _recent[key] = state, found
        if len(_recent) > KEPT:
            _recent.popitem(last=False)
    return found


def _state(model: pm.Model) -> list:
    """Changes when a variable is added, or any data, label, transform or starting value is set."""
    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    variables = list(ancestors([*model.named_vars.values(), *observed]))
    arrays = [
        var.get_value(borrow=True) if isinstance(var, SharedVariable) else var.data
        for var in variables
        if var.owner is None
        and hasattr(var.type, "dtype")
        and (isinstance(var, SharedVariable) or hasattr(var, "data"))
    ]
    settings = [*model.rvs_to_transforms.values(), *model.rvs_to_initial_values.values()]
    return [
        variables,
        [(array.shape, zlib.crc32(np.ascontiguousarray(array).data)) for array in arrays],
        dict(model.coords),
        list(map(id, settings)),
    ]
