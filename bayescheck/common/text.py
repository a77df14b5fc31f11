"""Numbers and names as people read them. Rounding happens here and nowhere else."""

import math
import re
from collections.abc import Iterable
from numbers import Integral, Real
from typing import SupportsInt

CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def number(value: float) -> str:
    """Three significant digits, but never coarser than one decimal place."""
    if math.isnan(value):
        return "undefined"
    if math.isinf(value) or value == 0 or abs(value) < 100 or abs(value) >= 1e9:
        return f"{value:.3g}"
    return f"{value:.1f}".removesuffix(".0")


def p_is(value: float) -> str:
    return "p < 1e-6" if value < 1e-6 else f"p = {value:.2g}"


def cell(value: object) -> str:
    if value is None:
        return "undefined"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return str(value)
    return number(float(value)) if isinstance(value, Real) else printable(str(value))


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.1 else f"{100 * share:.3g}%"


def plural(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}" + ("" if count == 1 else "s")


def listing(names: Iterable[object], most: int = 5) -> str:
    names = list(names)
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def printable(text: str) -> str:
    """Spell out control characters, which would otherwise act on a terminal or a page."""
    return CONTROL.sub(lambda match: match.group().encode("unicode_escape").decode(), text)
