"""Reads a Bambi model's formula as its user wrote it."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from bayescheck.graph.regression.description import Formula

QUOTED = r"`[^`]*`|'[^']*'|\"[^\"]*\""
NAME = re.compile(rf"{QUOTED}|[^\W\d][\w.]*(?![\w.]|\s*(?:\(|=[^=]))")


def read_formula(bambi: Any, other_columns: Iterable[str]) -> Formula:
    """The formulas and the family of a Bambi model."""
    columns = frozenset([*map(str, bambi.data.columns), *other_columns])
    response, right = _split(bambi.formula.main, "~")
    terms = {term: columns_in(term) & columns for term in _split(right, "+") if term}
    is_built_in = type(bambi.family).__module__.startswith("bambi.") and (
        type(bambi.family).__name__ != "Family"
    )
    family = bambi.family.name if is_built_in else ""
    index = frozenset(bambi.data.index.names) - {None, *bambi.data.columns}
    return Formula(response, terms, tuple(bambi.formula.additionals), family, columns, index)


def columns_in(term: str) -> frozenset[str]:
    """The names in a term, apart from those of functions and their keywords."""
    return frozenset(name.strip("`") for name in NAME.findall(term))


def groupings(formula: Formula) -> frozenset[str]:
    """The columns whose levels have intercepts of their own."""
    sides = [_split(term[1:-1], "|") for term in formula.terms if term.startswith("(")]
    pairs = [pair for pair in sides if len(pair) == 2 and not pair[0].startswith("0")]
    factors = [factor for _, factor in pairs if ":" not in factor]
    return frozenset(name for factor in factors for name in columns_in(factor.split("/")[0]))


def _split(text: str, operator: str) -> list[str]:
    cuts = [-1, *_top_level(text, operator), len(text)]
    return [text[start + 1 : end].strip() for start, end in pairwise(cuts)]


def _top_level(text: str, operator: str) -> Iterator[int]:
    """Where the operator stands outside all brackets and quotes."""
    depth = 0
    for token in re.finditer(f"{QUOTED}|.", text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == operator and not depth:
            yield token.start()
