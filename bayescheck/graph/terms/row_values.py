"""Vectors with a fixed prior and an element for each row: latent values, or fixed effects."""

from typing import NamedTuple

import numpy as np
from pytensor.graph import Variable

from bayescheck.graph.dependencies import MOVES, Dependencies
from bayescheck.graph.draws import evenly_spaced
from bayescheck.graph.likelihood.weights import unsummed
from bayescheck.graph.operations import FLAT, constant_values, op_name

# Enough rows of a variable to tell whether each has observations to itself.
PROBED = 5
# A judgement: fewer values than this, each with several observations, are a factor's levels.
MANY = 10
# A judgement: a prior this many times as wide as the data is not the distribution of their means.
VAGUE = 1.5
PRODUCTS, SUMS = {"Mul", "Dot", "Matmul"}, {"Add", "Sub", "Neg"}


class RowValues(NamedTuple):
    """What is known of a variable whose rows bear on separate observations."""

    is_own: bool
    """Each row bears on at most one observation of each term."""
    is_latent: bool
    """It is standard normal and has unknown loadings, so its prior sets the scale of those."""
    is_open: bool
    """It has a proper prior and is read beside shared parameters, so it could be latent."""


def row_values(dependencies: Dependencies, name: str, likelihood: list[str]) -> RowValues | None:
    """None unless the variable has a value, or a row of them, for each row of the data."""
    variables, parents = dependencies.variables, dependencies.parents
    terms = [term for term in likelihood if name in parents(term)]
    if not terms or variables.size(name) < 2 or variables.is_discrete(name):
        return None
    rv, n = variables.pymc_model[name], max(variables.shapes[name])
    reached = _reached(dependencies, name, terms)
    if any((each.reshape(len(each), -1).sum(axis=0) > 1).any() for each in reached):
        return None
    most = max(np.median(each.reshape(len(each), -1).sum(axis=1)) for each in reached)
    is_own, is_standard = bool(most == 1), _is_standard(rv)
    is_rows = all(n == each.shape[1] for each in reached if each.ndim > 1)
    is_many = n >= MANY and 0 < most <= n
    if not (is_own or (is_many and (is_rows or is_standard))):
        return None
    shared = {p for term in terms for p in parents(term) if max((1, *variables.shapes[p])) < n}
    is_open = bool(shared) and op_name(rv) not in FLAT and not _is_vague(dependencies, rv, terms)
    is_latent = is_many and is_standard and _has_loading(dependencies, rv, shared)
    return RowValues(is_own, is_latent, is_open)


def _reached(dependencies: Dependencies, name: str, terms: list[str]) -> list[np.ndarray]:
    """For each term, as (row, ...), which observations change with each of a few rows."""
    variables, rng = dependencies.variables, np.random.default_rng(0)
    shape = variables.shapes[name]
    start = variables.observed | {
        other: rng.uniform(0.3, 0.5, variables.shapes[other]) * (1 - variables.is_discrete(other))
        for other in variables.free
    }
    row_of = np.indices(shape)[np.argmax(shape)]
    moved = [start[name] + 0.1 * (row_of == row) for row in evenly_spaced(max(shape), PROBED)]
    found = []
    for term in terms:
        graphs = [g for g in _slots(dependencies, term) if name in dependencies.sources([g])]
        base, *others = (
            dependencies.evaluate(graphs, start | {name: values})
            for values in (start[name], *moved)
        )
        layout = variables.shapes[term] if term in variables.observed else base[0].shape
        changed = np.zeros((len(others), *layout), dtype=bool)
        for row, values in enumerate(others):
            for before, after in zip(base, values, strict=True):
                changed[row] |= _spread(~np.isclose(before, after, 1e-12, 0, True), layout)
        found.append(changed)
    return found


def _slots(dependencies: Dependencies, term: str) -> list[Variable]:
    graph = dependencies.variables.pymc_model[term]
    is_observed = term in dependencies.variables.observed
    return dependencies.parameters(graph) if is_observed else [unsummed(graph)]


def _spread(changed: np.ndarray, layout: tuple[int, ...]) -> np.ndarray:
    """From a parameter's elements to the observations; to all of them if that is not plain."""
    while changed.ndim > len(layout):
        changed = changed.any(axis=-1)
    fits = all(a in (1, b) for a, b in zip(changed.shape[::-1], layout[::-1], strict=False))
    return np.broadcast_to(changed if fits else changed.any(), layout)


def _is_standard(rv: Variable) -> bool:
    if op_name(rv) != "NormalRV":
        return False
    mean, scale = constant_values(rv.owner.op.dist_params(rv.owner))
    return bool(np.all(mean == 0) and np.all(scale == 1))


def _is_vague(dependencies: Dependencies, rv: Variable, terms: list[str]) -> bool:
    """Whether it is only the mean of data that spread less than its prior does."""
    variables = dependencies.variables
    if op_name(rv) != "NormalRV":
        return False
    scale = np.min(constant_values(rv.owner.op.dist_params(rv.owner))[1])
    return all(
        name in variables.observed
        and op_name(term := variables.pymc_model[name]) == "NormalRV"
        and _unmoved(term.owner.op.dist_params(term.owner)[0]) is rv
        and scale > VAGUE * variables.observed[name].std()
        for name in terms
    )


def _has_loading(dependencies: Dependencies, rv: Variable, shared: set[str]) -> bool:
    """Whether it is multiplied, perhaps after a shift, by a shared parameter as that stands."""
    frontier = [rv]
    for var in frontier:
        for node in dependencies.clients[var]:
            output = node.outputs[0]
            if op_name(output) in PRODUCTS:
                others = [_unmoved(other) for other in node.inputs if other is not var]
                if any(other.name in shared for other in others):
                    return True
            elif op_name(output) in MOVES | SUMS and output not in frontier:
                frontier.append(output)
    return False


def _unmoved(graph: Variable) -> Variable:
    while op_name(graph) in MOVES:
        graph = graph.owner.inputs[0]
    return graph
