"""Shows that a Potential holds censored rows of an observed variable, and recovers those rows.

The variable's parameters are recomputed from the Potential's own arrays, and one of those is taken
as the bound. A reading counts only if its log survival, or log CDF, equals the Potential.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayescheck.graph.distribution import UNDEFINED, Distribution
from bayescheck.graph.draws import Draws
from bayescheck.graph.expressions import Expression, Expressions, stabilised
from bayescheck.graph.likelihood.restated import parameters_of, rebuilt
from bayescheck.graph.likelihood.row_data import agree, data_in, replaced, values_at
from bayescheck.graph.operations import constant_values, op_name

# A judgement of speed: the most ways of pairing two terms' arrays that are tried.
MAX_PAIRINGS = 24
# A log survival that is made from a CDF has lost most of its digits below this.
FAR_TAIL = -20
Data = dict[Variable, np.ndarray]


@dataclass(frozen=True, eq=False)
class CensoredRows:
    """For each of a Potential's elements, the variable's `parameters` and the `bound`."""

    parameters: list[Variable]
    bound: np.ndarray
    is_upper: bool
    kept: np.ndarray
    """The elements that are rows. The others are switched off, and always zero."""
    arrays: Data
    """For each of the variable's own arrays, the one that these rows have in its place."""


def censored_rows(distribution: Distribution, term: Variable, draws: Draws) -> CensoredRows | None:
    """The rows whose log survival or log CDF is the closed graph `term`; None if not shown."""
    expressions, own = distribution.expressions, parameters_of(distribution.rv)
    if own is None or len(distribution.shape) > 1 or term.ndim > 1:
        return None
    target = values_at(expressions, term, draws)
    target = target.reshape(len(target), -1)
    kept, size = np.flatnonzero(target.any(axis=0)), target.shape[1]
    if not len(kept) or not (target <= 0).all():
        return None
    theirs = data_in(expressions, [term])
    for pairing in itertools.islice(_pairings(distribution, term, size, draws), MAX_PAIRINGS):
        try:
            parameters = replaced(own, pairing)
            tails = _tails(expressions, rebuilt(distribution.rv, parameters, size), size)
            for bound in _bounds(theirs, size):
                with np.errstate(all="ignore"):
                    found = tails(draws, given={"": bound})
                for is_upper, values in zip((True, False), found, strict=True):
                    if _same_tail(values[:, kept], target[:, kept]):
                        arrays = dict(
                            zip(pairing, constant_values([*pairing.values()]), strict=True)
                        )
                        # The survival function leaves out the bound itself.
                        bound = bound + (is_upper and distribution.is_discrete)
                        return CensoredRows(parameters, bound, is_upper, kept, arrays)
        except (*UNDEFINED, IndexError, AssertionError):
            continue  # The arrays do not fit together this way, or the family has no CDF.
    return None


def _same_tail(found: np.ndarray, target: np.ndarray) -> bool:
    """Whether two log probabilities agree. Rows far in the tail need only both be there."""
    is_telling = bool(np.mean(target > FAR_TAIL) > 0.5)
    return is_telling and agree(np.maximum(found, FAR_TAIL), np.maximum(target, FAR_TAIL))


def _tails(expressions: Expressions, rv: Variable, size: int) -> Expression:
    """The log survival and log CDF at a bound, whose name is the empty string."""
    bound = pt.tensor(dtype="float64", shape=(size,))
    graphs = [tail(rv, bound, warn_rvs=False) for tail in (pm.logccdf, pm.logcdf)]
    return Expression(expressions, stabilised(graphs), {"": bound})


def _bounds(data: Data, size: int) -> Iterator[np.ndarray]:
    """Each array that may be the bound, which a formula can hold negated or as a logarithm."""
    for values in data.values():
        if values.size in (1, size) and values.dtype.kind != "b":
            bound = np.broadcast_to(values.ravel(), size).astype(float)
            with np.errstate(over="ignore"):
                forms = (bound, -bound, np.exp(bound))
            yield from forms


def as_rows(values: np.ndarray) -> np.ndarray:
    """An array with its rows first. A mask becomes the positions that it selects."""
    return np.flatnonzero(values) if values.dtype.kind == "b" and values.ndim == 1 else values


class _Use(NamedTuple):
    """The shape of an array's row, whether it indexes, and the values that it is combined with."""

    shape: tuple[int, ...]
    is_index: bool
    partners: set[bytes]


def _pairings(
    distribution: Distribution, term: Variable, size: int, draws: Draws
) -> Iterator[dict[Variable, Variable]]:
    """Ways to give each of the variable's arrays of rows a counterpart in the term."""
    expressions, parameters = distribution.expressions, distribution.parameters()
    theirs = _row_arrays(expressions, [term], size, draws)
    choices = {}
    own = _row_arrays(expressions, parameters, int(np.prod(distribution.shape)), draws)
    for var, use in own.items():
        alike = [v for v, u in theirs.items() if (u.shape, u.is_index) == (use.shape, use.is_index)]
        matched = [other for other in alike if use.partners & theirs[other].partners]
        # A term over all the rows needs no selection of them; and an array may be no data at all.
        spare = [pt.arange(size)] if use.is_index else []
        choices[var] = matched or [*alike, *spare, var]
    for chosen in itertools.product(*choices.values()):
        yield dict(zip(choices, chosen, strict=True))


def _row_arrays(
    expressions: Expressions, graphs: list[Variable], size: int, draws: Draws
) -> dict[Variable, _Use]:
    """Each array with `size` rows, and how the graphs use it."""
    nodes = {var.owner for var in ancestors(graphs) if var.owner}
    found = {}
    for var, values in data_in(expressions, graphs).items():
        clients = [node for node in nodes if var in node.inputs]
        is_index = any("Subtensor" in op_name(node.outputs[0]) for node in clients)
        rows = as_rows(values) if is_index else values
        if size > 1 and rows.shape[:1] == (size,):
            partners = [v for node in clients for v in node.inputs if expressions.depends_on(v)]
            marks = {values_at(expressions, v, draws).tobytes() for v in partners}
            found[var] = _Use(rows.shape[1:], is_index, marks)
    return found
