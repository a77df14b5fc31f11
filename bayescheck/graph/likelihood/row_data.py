"""The arrays of data inside a term's graph, and points at which to compare two graphs."""

from collections.abc import Mapping, Sequence

import numpy as np
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorType

from bayescheck.graph.draws import Draws
from bayescheck.graph.expressions import Expression, Expressions, stabilised
from bayescheck.graph.operations import constant_values, op_name
from bayescheck.graph.space import UnconstrainedSpace

# Two formulas that agree at this many arbitrary points are the same formula.
PROBES = 4
# Of the unconstrained values: small, so that a covariate in large units does not overflow.
PROBE_SPREAD = 0.05
# Loose enough for constants in single precision, and far too tight for another formula.
SAME = 1e-5


def data_in(expressions: Expressions, graphs: Sequence[Variable]) -> dict[Variable, np.ndarray]:
    """The largest parts of closed graphs that depend on data alone, with their values."""
    found: list[Variable] = []
    stack, seen = list(graphs), set()
    while stack:
        var = stack.pop()
        if var in seen or not isinstance(var.type, TensorType) or op_name(var).startswith("Shape"):
            continue
        seen.add(var)
        if not expressions.depends_on(var):
            found.append(var)
        elif var.owner:
            stack.extend(var.owner.inputs)
    return dict(zip(found, map(np.asarray, constant_values(found)), strict=True))


def named_arrays(graphs: Sequence[Variable]) -> list[tuple[str, np.ndarray]]:
    """The arrays that closed graphs are computed from. One that has no name gets an empty one."""
    roots = [v for v in ancestors(graphs) if isinstance(getattr(v, "data", None), np.ndarray)]
    return [(root.name or "", root.data) for root in roots if root.data.size > 1]


def replaced(graphs: Sequence[Variable], parts: Mapping[Variable, Variable]) -> list[Variable]:
    """The graphs with other parts, which may have other lengths.

    Each node is made afresh: a clone would keep its old shape when one mask replaces another.
    """
    new = dict(parts)
    for node in toposort(graphs, blockers=parts):
        if any(var in new for var in node.inputs):
            made = node.op.make_node(*(new.get(var, var) for var in node.inputs))
            new |= dict(zip(node.outputs, made.outputs, strict=True))
    return [new.get(graph, graph) for graph in graphs]


def probes(expressions: Expressions) -> Draws:
    """A few arbitrary values of the free variables, each within its range."""
    space = UnconstrainedSpace(expressions)
    vectors = np.random.default_rng(0).normal(0, PROBE_SPREAD, (PROBES, space.size))
    return space.constrain(vectors)[0]


def values_at(expressions: Expressions, graph: Variable, draws: Draws) -> np.ndarray:
    """A closed graph's value at each draw."""
    with np.errstate(all="ignore"):
        return Expression(expressions, stabilised([graph]))(draws)[0]


def agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two graphs gave the same finite values."""
    return bool(np.isfinite(first).all() and np.allclose(first, second, SAME, SAME**2))
