"""Recognises the non-centred form: a standardised variable times an unknown scale."""

import numpy as np
from pytensor.graph import Variable

from bayescheck.graph.dependencies import MOVES, Dependencies, factors
from bayescheck.graph.operations import constant_values, op_name
from bayescheck.graph.variables import Variables

ELEMENTWISE, MATRIX_PRODUCTS = {"Mul", "TrueDiv", "Neg"}, {"Dot", "Matmul"}
# Operations that move or rescale a variable without adding another to it.
CARRIERS = MOVES | ELEMENTWISE | MATRIX_PRODUCTS | {"Join", "CumOp"}
LOCATION_FAMILIES = ("NormalRV", "StudentTRV", "LaplaceRV", "CauchyRV", "LogisticRV")
# Parameters are tried at these sizes, so that in any units a decay shows before it underflows.
MAGNITUDES = (1.0, 1e-4, 1e4)


def scaled_product(dependencies: Dependencies, name: str) -> Variable | None:
    """Where a standardised effect is multiplied by an unknown scale, if it is."""
    rv = dependencies.variables.pymc_model[name]
    # A flat variable that a Potential shapes is how an intrinsic field is written by hand.
    potentials = dependencies.variables.potentials
    is_field = op_name(rv) == "FlatRV" and any(name in dependencies.parents(p) for p in potentials)
    if dependencies.variables.size(name) < 2 or not (is_field or _is_centred(rv)):
        return None
    # Each carrier's layout says which element of the effect is at each place, unless they mix.
    frontier: list[tuple[Variable, Variable | None]] = [(rv, rv)]
    seen = {rv}
    for var, layout in frontier:
        for node in dependencies.clients[var]:
            output = node.outputs[0]
            if (operation := op_name(output)) not in CARRIERS or output in seen:
                continue
            seen.add(output)
            if operation in ELEMENTWISE | MATRIX_PRODUCTS and any(
                _is_shared(dependencies, name, layout, scale, operation)
                for scale in _scales(dependencies, name, [v for v in node.inputs if v is not var])
            ):
                return output
            moved = output if operation in MOVES and layout is var else None
            frontier.append((output, layout if operation in ELEMENTWISE else moved))
    return None


def _is_centred(rv: Variable) -> bool:
    if op_name(rv) in ("ZeroSumNormalRV", "RandomWalkRV", "ICARRV"):
        return True
    if not op_name(rv).endswith(LOCATION_FAMILIES):
        return False
    location = rv.owner.op.dist_params(rv.owner)[op_name(rv).endswith("StudentTRV")]
    return not np.any(constant_values([location])[0])


def _scales(dependencies: Dependencies, effect: str, others: list[Variable]) -> list[Variable]:
    """The positive unknown factors, but for the noise scale that a conjugate prior leans on."""
    found = []
    for factor in (factor for other in others for factor in factors(other)):
        sources, steps = dependencies.sources([factor]), dependencies.upstream([factor])
        made_positive = {"Exp", "Softplus", "Sqrt", "Abs"}.intersection(map(op_name, steps))
        bounded = any(map(dependencies.variables.transform, sources))
        if sources and effect not in sources and (bounded or made_positive):
            is_noise = len(sources) == 1 and sources[0] in dependencies.noise_scales(effect)
            found += [] if is_noise else [factor]
    return found


def _is_shared(
    dependencies: Dependencies,
    effect: str,
    layout: Variable | None,
    scale: Variable,
    operation: str,
) -> bool:
    """Whether a factor belongs to the effect's elements, and does not vary along their data."""
    if all(array.size == 1 for array in dependencies.fixed_values(scale)):
        return True
    variables = dependencies.variables
    if operation in MATRIX_PRODUCTS:
        if {"Cholesky", "Eigh"}.intersection(map(op_name, dependencies.upstream([scale]))):
            return True
        return dependencies.evaluate([scale], _trial(variables, 1))[0].size <= variables.size(
            effect
        )
    if layout is None:
        return False
    numbered = {effect: np.arange(variables.size(effect)).reshape(variables.shapes[effect])}
    for magnitude in MAGNITUDES:
        found = dependencies.evaluate([layout, scale], _trial(variables, magnitude) | numbered)
        elements, values = (array.ravel() for array in np.broadcast_arrays(*found))
        _, first, element = np.unique(elements, return_index=True, return_inverse=True)
        if not np.allclose(values, values[first][element], 1e-12, 0, equal_nan=True):
            return False
    return True


def _trial(variables: Variables, magnitude: float) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    return variables.observed | {
        name: rng.uniform(0.5, 1, variables.shapes[name])
        * (0 if variables.is_discrete(name) else magnitude)
        for name in variables.free
    }
