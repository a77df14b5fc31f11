"""Saves finished jobs as lines of JSON, so that a long run can resume."""

import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayescheck.common.errors import InputError
from bayescheck.common.files import PathLike, check_output, write_whole

if TYPE_CHECKING:
    from bayescheck.engine.opened import Opened

FORMAT = "bayescheck checkpoint"
VERSION = 1


class Checkpoint:
    """The first line identifies the run. Each later line holds one job's key and result."""

    def __init__(self, path: PathLike, run: Mapping[str, Any]) -> None:
        self.path = check_output(path)
        self.done: dict[str, Any] = {}
        identity = {name: _digest(value) for name, value in run.items()}
        if self.path.exists() and self.path.stat().st_size:
            self._resume(identity)
        else:
            write_whole(self.path, _line({"format": FORMAT, "version": VERSION, "run": identity}))

    @classmethod
    def of(cls, path: "PathLike | Checkpoint | None", **run: Any) -> "Checkpoint | None":
        return path if path is None or isinstance(path, Checkpoint) else cls(path, run)

    def _resume(self, identity: dict[str, str]) -> None:
        remedy = "Choose another file, or delete this one to start again."
        with self.path.open("rb") as file:
            try:
                head = json.loads(file.readline(10**5))
                if (head["format"], head["version"]) != (FORMAT, VERSION):
                    raise ValueError
                others = [name for name in identity if head["run"].get(name) != identity[name]]
                whole = [line for line in file if line.endswith(b"\n")]
                self.done = dict(map(json.loads, whole))
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                cause = "it is not a checkpoint that this version of bayescheck can read"
                raise InputError(f"Cannot resume from {self.path}: {cause}. {remedy}") from error
        if others:
            cause = f"it comes from a run with another {' and '.join(others)}"
            raise InputError(f"Cannot resume from {self.path}: {cause}. {remedy}")
        # A kill can leave half a line at the end.
        write_whole(self.path, _line(head) + b"".join(whole))

    def save(self, key: str, result: Any) -> None:
        with self.path.open("ab") as file:
            file.write(_line([key, result]))
        self.done[key] = result


def _line(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(piece + b"\0")
    return digest.hexdigest()[:16]


def _pieces(value: Any) -> Iterator[bytes]:
    """Bytes that are the same in any process. Floats are rounded, as machines round differently."""
    if isinstance(value, Mapping):
        value = [[str(key), value[key]] for key in value]
    elif hasattr(value, "reported_shapes"):
        value = _probed(value)
    elif callable(value):
        value = _described(value)
    if isinstance(value, list | tuple):
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, np.ndarray | float | int):
        mantissa, exponent = np.frexp(np.nan_to_num(np.asarray(value, dtype=float)))
        yield np.rint(mantissa * 2**30).astype("<i8").tobytes() + exponent.astype("<i4").tobytes()
    else:
        yield str(value).encode()


def _probed(model: "Opened") -> list[Any]:
    """A model is known by its variables, its data and the values of its terms at fixed points."""
    steps = np.sin(np.outer([0.0, 0.01, 1.0, 2.0], np.arange(1, model.space.size + 1)))
    point = model.space.constrain(model.origin + steps)[0]
    terms = {name: model.log_density([name], point) for name in model.roles}
    return [model.data, terms, model.reported(point, model.free + model.derived)]


def _described(function: Any) -> list[Any]:
    """A function is known by its source and the plain values that it reads."""
    try:
        source, seen = inspect.getsource(function), inspect.getclosurevars(function)
    except (OSError, TypeError):
        return [getattr(function, "__qualname__", type(function).__name__)]
    values: dict = {
        **seen.globals,
        **seen.nonlocals,
        **dict(enumerate(function.__defaults__ or ())),
    }
    plain = (int, float, str, np.ndarray)
    return [
        source,
        *(values[key] for key in sorted(values, key=str) if isinstance(values[key], plain)),
    ]
