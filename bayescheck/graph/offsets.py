"""Recognises the non-centred form: a standardised variable times an unknown scale."""

import numpy as np
from pytensor.graph import Variable

from bayescheck.graph.dependencies import Dependencies
from bayescheck.graph.operations import constant_values, op_name

# Operations that move or rescale a variable without mixing it with another.
CARRIERS = {
    *("DimShuffle", "Subtensor", "AdvancedSubtensor", "Reshape", "Alloc", "Join", "CumOp"),
    *("SpecifyShape", "ViewOp", "Identity", "Neg", "Mul", "Dot", "Matmul", "TrueDiv"),
}
PRODUCTS = {"Mul", "Dot", "Matmul", "TrueDiv"}
LOCATION_FAMILIES = ("NormalRV", "StudentTRV", "LaplaceRV", "CauchyRV", "LogisticRV")


def scaled_product(dependencies: Dependencies, name: str) -> Variable | None:
    """Where a standardised effect is multiplied by an unknown scale, if it is."""
    rv = dependencies.variables.pymc_model[name]
    if dependencies.variables.size(name) < 2 or not _is_centred(rv):
        return None
    frontier = [rv]
    for var in frontier:
        for node in dependencies.clients[var]:
            output = node.outputs[0]
            others = [other for other in node.inputs if other is not var]
            if op_name(output) not in CARRIERS or output in frontier:
                continue
            if op_name(output) not in PRODUCTS or not dependencies.sources(others):
                frontier.append(output)
            elif _is_scale(dependencies, others, name):
                return output
    return None


def _is_centred(rv: Variable) -> bool:
    if op_name(rv) in ("ZeroSumNormalRV", "RandomWalkRV", "ICARRV"):
        return True
    if not op_name(rv).endswith(LOCATION_FAMILIES):
        return False
    location = rv.owner.op.dist_params(rv.owner)[op_name(rv).endswith("StudentTRV")]
    return not np.any(constant_values([location])[0])


def _is_scale(dependencies: Dependencies, factors: list[Variable], effect: str) -> bool:
    sources, steps = dependencies.sources(factors), map(op_name, dependencies.upstream(factors))
    made_positive = {"Exp", "Softplus", "Sqrt", "Abs"}.intersection(steps)
    bounded = any(map(dependencies.variables.transform, sources))
    return effect not in sources and (bounded or bool(made_positive))
