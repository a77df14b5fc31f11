"""Tells a caller who swapped the fit and the model what the right order is."""

import inspect
import os
from collections.abc import Callable
from functools import wraps

import xarray as xr

from bayescheck.common.errors import InputError
from bayescheck.graph.opening import is_model

TAKE_MODELS = ("model", "simulator", "null", "alternative")
TAKE_FITS = ("fit", "fit_a", "fit_b", "blinded")


def checks_order[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Refuse a model or a fit that is given by position where something else belongs."""
    parameters = inspect.signature(function).parameters
    names = [name for name, p in parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    shown = names + [f"{n}={n}" for n in ("fit", "model") if n in parameters and n not in names]

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        for position, value in enumerate(args):
            name = names[position] if position < len(names) else ""
            if found := _misplaced(name, value):
                raise InputError(
                    f"Argument {position + 1} is {found}, which does not belong there. The order "
                    f"is {function.__name__}({', '.join(shown)})."
                )
        return function(*args, **kwargs)

    return checked


def _misplaced(name: str, value: object) -> str:
    if is_model(value):
        return "" if name in TAKE_MODELS else "a model"
    is_fit = isinstance(value, xr.DataTree | os.PathLike)
    if is_fit or (name in TAKE_MODELS and isinstance(value, str)):
        return "" if name in TAKE_FITS else "a fit" if is_fit else "text"
    return ""
