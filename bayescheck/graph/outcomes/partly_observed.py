"""Multivariate draws of which some entries are missing.

PyMC puts each draw's joint density on the observed part. Here it is split into the observed
entries' marginal density, which is the likelihood, and that of the others given those.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayescheck.graph.distribution import Distribution
from bayescheck.graph.expressions import Expressions
from bayescheck.graph.operations import constant_values, op_name
from bayescheck.graph.variables import Variables

# The families whose marginal distributions have a closed form.
ELLIPTICAL = ("MvNormalRV", "MvStudentTRV")


class ObservedPart(Distribution):
    """Its entries lie in one flat vector, but those of a draw depend on each other."""

    event_ndim = 1


def imputed_parts(variables: Variables) -> dict[str, str]:
    """For each observed part of a multivariate draw, the free variable that completes it."""
    model = variables.pymc_model
    return {
        name: model[name].owner.outputs[1].name
        for name in variables.observed
        if op_name(model[name]) == "PartialObservedRV" and model[name].owner.op.ndim_supp
    }


def has_marginal(rv: Variable) -> bool:
    """Whether the density of this observed part alone is known."""
    return op_name(rv.owner.inputs[0]) in ELLIPTICAL


def missing_rows(rv: Variable) -> np.ndarray:
    """The draw that each missing entry belongs to, counting only draws that have one."""
    mask = _mask(rv)
    return np.unique(np.nonzero(mask.reshape(-1, mask.shape[-1]))[0], return_inverse=True)[1]


def marginal_logp(expressions: Expressions, name: str, rv: Variable) -> Variable:
    """The log density of the observed entries of each draw that has any."""
    return _every_row(expressions, name, rv)[np.flatnonzero(~_mask(rv).all(axis=-1))]


def split_densities(expressions: Expressions) -> None:
    """Move the missing entries' density from the observed part's term to their own."""
    for name, imputed in imputed_parts(expressions.variables).items():
        if has_marginal(rv := expressions.variables.pymc_model[name]):
            logp, counts = expressions.logp, _mask(rv).sum(axis=-1).ravel()
            rows = np.repeat(np.arange(len(counts)), counts)
            # The missing entries of one draw take equal shares of their joint density.
            logp[imputed] = (logp[name] - _every_row(expressions, name, rv))[rows] / counts[rows]
            logp[name] = marginal_logp(expressions, name, rv)


def _mask(rv: Variable) -> np.ndarray:
    return np.asarray(constant_values(rv.owner.inputs[1:2])[0])


def _every_row(expressions: Expressions, name: str, rv: Variable) -> Variable:
    """A missing entry is made independent, with unit scale and no residual, and is not counted."""
    node, seen = rv.owner.inputs[0].owner, ~_mask(rv)
    *degrees, mean, scale = expressions.close(node.op.dist_params(node))
    places = np.maximum(np.cumsum(seen) - 1, 0).reshape(seen.shape)
    residual, size = (expressions.inputs[name][places] - mean) * seen, seen.sum(axis=-1)
    both = seen[..., None] & seen[..., None, :]
    lower = pt.linalg.cholesky(both * scale + np.eye(seen.shape[-1]) * ~both)
    distance = (pt.linalg.solve_triangular(lower, residual, lower=True, b_ndim=1) ** 2).sum(-1)
    volume = pt.log(pt.diagonal(lower, axis1=-2, axis2=-1)).sum(axis=-1)
    if not degrees:
        return (-0.5 * (distance + size * np.log(2 * np.pi)) - volume).ravel()
    nu = degrees[0].astype("float64")
    constant = pt.gammaln((nu + size) / 2) - pt.gammaln(nu / 2) - size / 2 * pt.log(nu * np.pi)
    return (constant - volume - (nu + size) / 2 * pt.log1p(distance / nu)).ravel()
