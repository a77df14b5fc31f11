"""A sampler for the conditional autoregression, which PyMC gives only a density."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pymc.distributions.multivariate import CARRV
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.sparse import SparseTensorType, dense_from_sparse


class _SampledCAR(CARRV):
    """A normal with the precision tau (D - alpha W), where D counts each site's neighbours."""

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, *inputs: Any) -> np.ndarray:  # type: ignore[override]
        mu, adjacency, alpha, tau, _, size = inputs
        matrices = adjacency.reshape(-1, *adjacency.shape[-2:])
        scale = matrices.sum(axis=1) ** -0.5
        if not np.isfinite(scale).all():
            raise NotImplementedError("a site of the CAR has no neighbour, so it is improper")
        # One decomposition serves every alpha and tau.
        values, vectors = np.linalg.eigh(scale[:, :, None] * matrices * scale[:, None])
        values, scale = (a.reshape(adjacency.shape[:-1]) for a in (values, scale))
        precision = tau[..., None] * (1 - alpha[..., None] * values)
        scores = rng.standard_normal((*size, values.shape[-1])) / np.sqrt(precision)
        return mu + scale * np.matvec(vectors.reshape(adjacency.shape), scores)


@node_rewriter([CARRV])
def _sampled(_: FunctionGraph, node: Apply) -> list[Variable] | None:
    if isinstance(node.op, _SampledCAR):
        return None
    op = _SampledCAR(dtype=node.outputs[1].type.dtype)
    rng, size, mu, adjacency, *rest = node.inputs
    if isinstance(adjacency.type, SparseTensorType):
        adjacency = dense_from_sparse(adjacency)
    return Apply(
        op, [rng, size, mu, adjacency, *rest], [var.type() for var in node.outputs]
    ).outputs


def is_car(variable: Variable) -> bool:
    """Whether a variable is a conditional autoregression."""
    return variable.owner is not None and isinstance(variable.owner.op, CARRV)


def with_car_sampler(outputs: Sequence[Variable]) -> list[Variable]:
    """The same graphs, in which a conditional autoregression can be drawn from."""
    if not any(map(is_car, ancestors(outputs))):
        return list(outputs)
    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    in2out(_sampled).rewrite(graph)
    return graph.outputs
