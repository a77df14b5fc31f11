"""Which densities are known to integrate to one, and one variable's density on its own."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.random.op import RandomVariable

from bayescheck.graph.draws import Draws
from bayescheck.graph.expressions import Expression, stabilised
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.operations import op_name

# PyMC leaves a constant out of these densities.
UNNORMALISED = ("CARRV", "ICARRV")
# These have a constant that PyMC gets right only for some sizes, or a density from the user.
UNSURE = ("LKJ", "Custom", "Wishart")
LIBRARIES = ("pymc.", "pytensor.")


def lacks_constant(model: ModelGraph, name: str) -> bool:
    """Whether PyMC's density of this variable is known not to integrate to one."""
    return op_name(model.variables.pymc_model[name]) in UNNORMALISED


def is_normalised(model: ModelGraph, name: str) -> bool:
    """Whether a free variable's density and Jacobian are PyMC's own, and integrate to one."""
    pymc_model = model.variables.pymc_model
    rv = pymc_model[name]
    transform = pymc_model.rvs_to_transforms[rv]
    steps = [] if transform is None else getattr(transform, "transform_list", [transform])
    parts = set(model.dependencies.upstream(rv.owner.inputs)).difference(pymc_model.basic_RVs)
    return all(map(_is_built_in, steps)) and not any(map(_is_unsure, {rv, *parts}))


def _is_built_in(thing: object) -> bool:
    return type(thing).__module__.startswith(LIBRARIES)


def _is_unsure(variable: Variable) -> bool:
    if variable.owner is None:
        return False
    op, name = variable.owner.op, op_name(variable)
    is_users = isinstance(op, RandomVariable) and not _is_built_in(op)
    return is_users or name in UNNORMALISED or any(part in name for part in UNSURE)


def own_density(model: ModelGraph, name: str, parents: Draws) -> Callable[[np.ndarray], np.ndarray]:
    """The log density of a variable's part of the vector, given one draw of the others."""
    space, expressions = model.space, model.expressions
    piece = pt.tensor(shape=space.shapes[name], dtype="float64")
    graphs = [space.transformed(method, name, piece) for method in ("backward", "log_jac_det")]
    backward = Expression(expressions, stabilised([graphs[0], graphs[1].sum()]), {"": piece})
    given = {other: values[0] for other, values in parents.items() if other != name}

    def log_density(vectors: np.ndarray) -> np.ndarray:
        pieces = {"": vectors.reshape(-1, *space.shapes[name])}
        values, jacobian = backward.over(pieces, given=given)
        terms = expressions.term(name).over({name: values}, given=given)[0]
        total = terms.reshape(len(vectors), -1).sum(axis=1) + jacobian
        return np.where(np.isnan(total), -np.inf, total)

    return log_density
