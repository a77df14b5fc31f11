"""The names of PyTensor's operations, and the values of its constant graphs."""

from collections.abc import Sequence
from typing import Any

from pytensor.graph import Variable
from pytensor.tensor.elemwise import Elemwise

from bayescheck.graph.evaluation.evaluator import Evaluator

FLAT = ("FlatRV", "HalfFlatRV")


def op_name(variable: Variable) -> str:
    """The name of the operation that makes a variable; of its scalar form if it is elementwise."""
    if variable.owner is None:
        return ""
    op = variable.owner.op
    return type(op.scalar_op if isinstance(op, Elemwise) else getattr(op, "core_op", op)).__name__


def constant_values(graphs: Sequence[Variable]) -> list[Any]:
    """The values of graphs that depend on data alone."""
    return Evaluator(graphs, [], [])()
