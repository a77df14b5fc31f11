"""Identifies a function by its source and its plain values, as the first release's files do.

That covers only some functions. A saved digest is trusted where it leaves nothing out.
"""

import ast
import inspect
import re
import textwrap
from types import FunctionType
from typing import Any

import numpy as np

from bayescheck.refit.fingerprint import MANTISSA_BITS, Unidentified
from bayescheck.refit.function_state import globals_read, is_installed, nested_code

PLAIN = (int, float, str, np.ndarray)
LABELLED_LAMBDA = re.compile(r"""(?:["']([^"']+)["']\s*:|[(,]\s*(\w+)\s*=)\s*lambda\b""")


def described_by_source(function: Any, key: str) -> list[Any]:
    """The source and the plain values. Raises `Unidentified` if anything else matters."""
    try:
        source, seen = inspect.getsource(function), inspect.getclosurevars(function)
    except (OSError, TypeError, ValueError) as error:
        if is_installed(function):
            return [getattr(function, "__qualname__", type(function).__name__)]
        raise Unidentified("has no source") from error
    defaults = dict(enumerate(function.__defaults__ or ()))
    values: dict = {**seen.globals, **seen.nonlocals, **defaults}
    plain = {name: value for name, value in values.items() if isinstance(value, PLAIN)}
    if not is_installed(function):
        if not isinstance(function, FunctionType) or vars(function):
            raise Unidentified("has attributes")
        if function.__name__ == "<lambda>" and not _is_singled_out(function, source, key):
            raise Unidentified("shares its line with another")
        read = values | globals_read(function) | _keyword_defaults(function)
        literal = _literal_defaults(function, source)
        for name, value in read.items():
            if not (_is_kept(value) if name in plain else name in literal or is_installed(value)):
                raise Unidentified(f"reads {name}")
    return [source, *(plain[name] for name in sorted(plain, key=str))]


def _keyword_defaults(function: FunctionType) -> dict[str, Any]:
    return {f"{name}=": value for name, value in (function.__kwdefaults__ or {}).items()}


def _is_kept(value: Any) -> bool:
    """Whether the digest, which rounds and takes NaN for zero, tells this value from others."""
    if isinstance(value, str):
        return True
    if isinstance(value, int):
        return abs(value) < 2**MANTISSA_BITS
    array = np.asarray(value)
    return array.dtype.kind in "biuf" and not np.isnan(array).any() and not np.ma.isMA(value)


def _is_singled_out(function: FunctionType, source: str, key: str) -> bool:
    """A lambda's source is its whole line, so each lambda there needs a label of its own."""
    own = sum(code.co_name == "<lambda>" for code in nested_code(function.__code__))
    present = len(re.findall(r"\blambda\b", source))
    labels = [entry or keyword for entry, keyword in LABELLED_LAMBDA.findall(source)]
    # `select` is the one function that is not held under a key and can be beside others.
    return present == own or (len(set(labels)) == present and (key or "select") in labels)


def _literal_defaults(function: FunctionType, source: str) -> set[int | str]:
    """The defaults that the source spells out, by position or as "keyword="."""
    text = textwrap.dedent(source)
    if function.__name__ == "<lambda>":
        heads = re.findall(r"\blambda\b[^:]*:", source)
        text = f"{heads[0]} 0" if len(heads) == 1 else ""
    try:
        arguments = next(n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.arguments))
    except (SyntaxError, StopIteration):
        return set()
    keywords = [f"{argument.arg}=" for argument in arguments.kwonlyargs]
    written: dict = dict(enumerate(arguments.defaults))
    written |= dict(zip(keywords, arguments.kw_defaults, strict=True))
    return {
        name
        for name, node in written.items()
        if node and not any(isinstance(part, ast.Name) for part in ast.walk(node))
    }
