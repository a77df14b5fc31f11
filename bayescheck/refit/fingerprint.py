"""Digests that identify a run's models, draws, settings and functions in any process."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from bayescheck.graph.model import ModelGraph

MANTISSA_BITS = 30
"""Floats count to nine digits, because machines differ in the last few."""
DIGEST_LENGTH = 16
"""Hexadecimal digits: enough that two runs never agree by chance."""
PROBE_STEPS = (0.0, 0.01, 1.0, 2.0)
"""Distances from the initial point. The short ones stay inside a narrow support."""

Describe = Callable[[Any, str], Any]
"""Turns a function, and the key that it is held under, into strings, numbers and lists."""


class Unidentified(Exception):
    """What a function computes cannot be established. The message says why."""


def fingerprint(value: Any, describe: Describe) -> str:
    """A digest of nested lists and mappings of numbers, strings, models and functions."""
    return hashed(_pieces(value, describe))[:DIGEST_LENGTH]


def hashed(pieces: Iterable[bytes]) -> str:
    """The SHA-256 of a sequence of byte strings."""
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece + b"\0")
    return digest.hexdigest()


def _pieces(value: Any, describe: Describe, key: str = "") -> Iterator[bytes]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield str(name).encode()
            yield from _pieces(item, describe, str(name))
    elif hasattr(value, "reporting"):  # A model graph, whose class would import PyMC.
        yield from _pieces(_probed(value), describe)
    elif callable(value):
        yield from _pieces(describe(value, key), describe)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _pieces(item, describe)
    elif isinstance(value, np.ndarray | float | int):
        mantissa, exponent = np.frexp(np.nan_to_num(np.asarray(value, dtype=float)))
        rounded = np.rint(mantissa * 2**MANTISSA_BITS)
        yield rounded.astype("<i8").tobytes() + exponent.astype("<i4").tobytes()
    else:
        yield str(value).encode()


def _probed(model: "ModelGraph") -> list[Any]:
    """A model is known by its variables, its data and the values of its terms at fixed points."""
    steps = np.sin(np.outer(PROBE_STEPS, np.arange(1, model.space.size + 1)))
    draws = model.space.constrain(model.space.origin + steps)[0]
    terms = {name: model.expressions.log_density([name], draws) for name in model.roles.terms}
    return [
        model.variables.data,
        terms,
        model.reporting.reported(draws, model.variables.free + model.variables.derived),
    ]
