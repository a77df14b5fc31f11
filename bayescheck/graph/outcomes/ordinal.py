"""Tells an ordinal model from one of unordered categories. PyMC makes both a Categorical."""

from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayescheck.graph.operations import op_name

# These treat all the elements of an axis alike, so what goes into them gives no order.
SYMMETRIC = ("Softmax", "LogSoftmax", "Sum", "Max", "Dot")


def is_ordered(probabilities: Variable) -> bool:
    """Whether each category's chance is built from its neighbours', by slices along their axis."""
    upstream = set(ancestors([probabilities]))
    pooled = ancestors([v for v in upstream if op_name(v) in SYMMETRIC])
    return any(map(_is_shifted, upstream.difference(pooled)))


def _is_shifted(variable: Variable) -> bool:
    if op_name(variable) != "Subtensor":
        return False
    whole, indices = variable.owner.inputs[0], variable.owner.op.idx_list
    is_sliced = isinstance(indices[-1], slice) and indices[-1] != slice(None)
    is_computed = whole.owner is not None and op_name(whole) != "Shape"
    return is_computed and len(indices) == whole.ndim and is_sliced
