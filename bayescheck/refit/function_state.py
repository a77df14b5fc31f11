"""Identifies a user's function by its bytecode and by everything that it can reach."""

import copyreg
import dis
import importlib
import inspect
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescheck.graph.opening import is_model, open_model
from bayescheck.refit.fingerprint import Unidentified, fingerprint, hashed

INSTALLED: tuple[str | Path, ...] = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    Path(__file__).parents[1],
)
"""Code in these folders is known by its name and version."""
OPAQUE_BUILTINS = {"open", "input", "eval", "exec", "globals", "__import__"}
OPAQUE_NAMES = re.compile(r"environ|getenv|load|loadtxt|genfromtxt|fromfile|import_module|read_\w+")
"""These reach files, the environment or names chosen at run time, which no digest covers."""
CACHED = type(cache(len))
BOOKKEEPING = re.compile(
    r"_abc_impl|__(module|doc|dict|weakref|firstlineno|annotat\w+|dataclass_\w+|slotnames"
    r"|orig_bases|parameters|warningregistry|builtins|loader|spec|cached|file|path)__"
)
"""What Python itself stores in a class or module. It varies between processes."""


def described(function: Any, key: str = "") -> str:
    """A digest of a callable's code and state. Raises `Unidentified` if it has none."""
    try:
        return _Walk().digest(function)
    except Unidentified:
        raise
    except Exception as error:  # Users' objects raise whatever they like when asked for state.
        raise Unidentified(f"holds a value that cannot be read ({type(error).__name__})") from error


def is_installed(value: Any) -> bool:
    """Whether this is a module of an installed package, or something importable from one."""
    if isinstance(value, ModuleType):
        file = getattr(value, "__file__", None)
        return _in_library(file) if file else value.__name__ in sys.stdlib_module_names
    if isinstance(value, np.ufunc):
        return "(vectorized)" not in value.__name__
    home = sys.modules.get(getattr(value, "__module__", None) or "")
    if home is None or not is_installed(home):
        return False
    found: Any = home
    for name in str(getattr(value, "__qualname__", "")).split("."):
        found = getattr(found, name, None)
    return found is value or (isinstance(value, type) and home.__name__ == "builtins")


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """This code, and that of every function, lambda and generator inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def globals_read(function: FunctionType) -> dict[str, Any]:
    """The global values that a function names, and the modules that it imports."""
    found = {}
    steps = [s for code in nested_code(function.__code__) for s in dis.get_instructions(code)]
    for at, step in enumerate(steps):
        name = step.argval
        if step.opname == "IMPORT_NAME":
            found[f"import {name}"] = importlib.import_module(name)
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            if name in function.__globals__:
                path, value = _member(name, function.__globals__[name], steps[at + 1 :])
                found[path] = value
                name = getattr(value, "__name__", "") if is_installed(value) else ""
            if name in OPAQUE_BUILTINS or OPAQUE_NAMES.fullmatch(name):
                raise Unidentified(f"uses {name}")
        elif step.opname in ("LOAD_ATTR", "IMPORT_FROM") and OPAQUE_NAMES.fullmatch(name):
            raise Unidentified(f"uses {name}")
    return found


def _member(path: str, value: Any, following: list[dis.Instruction]) -> tuple[str, Any]:
    """Of a user's module only the member that is read counts, as in `config.cut`."""
    for step in following:
        if step.opname != "LOAD_ATTR" or not isinstance(value, ModuleType) or is_installed(value):
            break
        path, value = f"{path}.{step.argval}", getattr(value, step.argval)
    return path, value


def _in_library(file: str) -> bool:
    return file.startswith("<frozen") or any(Path(file).is_relative_to(p) for p in INSTALLED)


class _Walk:
    """Digests a graph of objects. Values count exactly, and addresses and hash seeds do not."""

    def __init__(self) -> None:
        self.path: list[int] = []
        self.finished: dict[int, tuple[Any, str]] = {}
        """Holding each value keeps its id from being reused."""
        self.cycles = 0

    def digest(self, value: Any) -> str:
        if value is None or value is ... or type(value) in (bool, int, float, complex, str):
            return repr(value)
        if type(value) is bytes:
            return hashed([value])
        if id(value) in self.path:
            self.cycles += 1
            return f"cycle {self.path[::-1].index(id(value))}"
        if id(value) in self.finished:
            return self.finished[id(value)][1]
        cycles = self.cycles
        self.path.append(id(value))
        parts = [type(value).__name__, *self._parts(value)]
        digest = hashed(self.digest(part).encode() for part in parts)
        self.path.pop()
        if cycles == self.cycles:  # Inside a cycle, a digest depends on the way in.
            self.finished[id(value)] = value, digest
        return digest

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if type(value) in (set, frozenset):
            return sorted(map(self.digest, value))
        if type(value) in (dict, MappingProxyType):
            return [part for item in value.items() for part in item]
        if is_installed(value):
            return _name_and_version(value)
        return _code_parts(value) or _data_parts(value) or _pickled_parts(value)


def _name_and_version(value: Any) -> list[Any]:
    home = getattr(value, "__module__", value.__name__)
    package = sys.modules.get(home.partition(".")[0])
    name = getattr(value, "__qualname__", value.__name__)
    return [home, name, str(getattr(package, "__version__", ""))]


def _code_parts(value: Any) -> list[Any]:
    """Bytecode needs no source, and tells apart lambdas that share a line."""
    match value:
        case CodeType():
            signature = [value.co_argcount, value.co_kwonlyargcount, value.co_varnames]
            return [
                value.co_code,
                value.co_exceptiontable,
                value.co_consts,
                value.co_names,
                signature,
            ]
        case FunctionType():
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            state = [cells, value.__defaults__, value.__kwdefaults__, vars(value)]
            if _in_library(value.__code__.co_filename):
                return [value.__code__, state]
            return [value.__code__, state, globals_read(value)]
        case MethodType():
            return [value.__func__, value.__self__]
        case ModuleType():
            return [value.__name__, _members(value)]
        case type():
            return [value.__name__, value.__bases__, _members(value)]
        case property():
            return [value.fget, value.fset]
        case staticmethod() | classmethod():
            return [value.__func__]
        case cached_property():
            return [value.func]
    if inspect.ismemberdescriptor(value) or inspect.isgetsetdescriptor(value):
        return [value.__name__]
    # These caches and compilers compute what the function inside them does.
    if type(value).__module__.partition(".")[0] == "numba" or isinstance(value, CACHED):
        return [value.__wrapped__]
    return []


def _members(owner: Any) -> Mapping[str, Any]:
    return {name: v for name, v in sorted(vars(owner).items()) if not BOOKKEEPING.fullmatch(name)}


def _data_parts(value: Any) -> list[Any]:
    """Containers whose pickles hold caches, memory layout or counters."""
    if type(value) is np.ndarray:
        content = value.tolist() if value.dtype.kind in "OT" else value.tobytes()
        return [str(value.dtype), value.shape, content]
    if isinstance(value, pd.DataFrame):
        return [value.columns, value.index, value.attrs, *(column for _, column in value.items())]
    if isinstance(value, pd.Series):
        levels = value.dtype if isinstance(value.dtype, pd.CategoricalDtype) else str(value.dtype)
        return [value.name, value.index, levels, value.to_numpy()]
    if isinstance(value, pd.Index):
        return [list(value.names), value.to_numpy()]
    if isinstance(value, xr.DataArray | xr.Dataset):
        return [value.to_dict(data="array")]
    if isinstance(value, xr.DataTree):
        return [value.to_dict()]
    if is_model(value):
        return [fingerprint(open_model(value), described)]
    # Each of SciPy's distributions holds NumPy's global generator, which is seeded afresh.
    if isinstance(value, np.random.RandomState) and value is np.random.random.__self__:  # type: ignore[attr-defined]
        return ["global"]
    return []


def _pickled_parts(value: Any) -> list[Any]:
    """Any other object is its class and the state that pickle would save."""
    reducer = copyreg.dispatch_table.get(type(value))
    recipe = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(recipe, str):
        return [type(value), recipe, getattr(value, "__dict__", None)]
    return [type(value), *(list(p) if isinstance(p, Iterator) else p for p in recipe)]
