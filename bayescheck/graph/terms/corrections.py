"""Potentials that are part of other rows' densities, as a Jacobian is, and hold no rows."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import rankdata

from bayescheck.graph.dependencies import Dependencies
from bayescheck.graph.likelihood.weights import is_density, unsummed
from bayescheck.graph.terms.potentials import DATA_DENSITY, OBSERVED_TAIL, Role, role_by_form


def corrections(dependencies: Dependencies, terms: Mapping[str, Role]) -> dict[str, str | None]:
    """For each such Potential, the term whose rows it belongs to, or None if that is not sure."""
    variables = dependencies.variables
    likelihood = [name for name, role in terms.items() if role.role == "likelihood"]
    if len(likelihood) < 2:
        return {}
    formulas = [
        name
        for name in likelihood
        if name in variables.potentials and not _is_of_data(dependencies, name)
    ]
    found: dict[str, str | None] = {}
    for name in formulas:
        own, shape = set(dependencies.parents(name)), term_shape(dependencies, name)
        peers = [
            other
            for other in likelihood
            if other != name
            and other not in found
            and own <= set(dependencies.parents(other))
            and term_shape(dependencies, other) == shape
        ]
        if not own:
            hosts = (
                peers
                if len(peers) == 1
                else [p for p in peers if _adds_no_data(dependencies, name, p)]
            )
            found[name] = hosts[0] if len(hosts) == 1 else None
        elif hosts := [peer for peer in peers if _adds_no_data(dependencies, name, peer)]:
            # Beside an observed variable, it could also be censored rows that are as many.
            is_sure = len(hosts) == 1 and hosts[0] in variables.potentials
            found[name] = hosts[0] if is_sure else None
        elif any(own < set(dependencies.parents(peer)) for peer in peers):
            found[name] = None
    return {name: None if host in found else host for name, host in found.items()}


def constant_part(dependencies: Dependencies, terms: Mapping[str, Role]) -> float:
    """The sum of the likelihood's Potentials that no parameter changes."""
    variables = dependencies.variables
    names = [name for name in variables.potentials if terms[name].role == "likelihood"]
    graphs = filter(dependencies.is_fixed, (variables.pymc_model[name] for name in names))
    return float(sum(dependencies.fixed_values(graph)[0].sum() for graph in graphs))


def term_shape(dependencies: Dependencies, name: str) -> tuple[int, ...]:
    """Of an observed variable, or of a Potential before any sum."""
    variables = dependencies.variables
    if name in variables.observed:
        return variables.shapes[name]
    anywhere = {other: np.zeros(shape) for other, shape in variables.shapes.items()}
    return dependencies.evaluate([unsummed(variables.pymc_model[name])], anywhere)[0].shape


def _is_of_data(dependencies: Dependencies, name: str) -> bool:
    graph = dependencies.variables.pymc_model[name]
    if dependencies.is_fixed(graph):
        return False
    return is_density(graph) or role_by_form(dependencies, name) in (DATA_DENSITY, OBSERVED_TAIL)


def _adds_no_data(dependencies: Dependencies, name: str, host: str) -> bool:
    """Whether each of the Potential's arrays is a monotone function of one of the host's."""
    known = [rankdata(sign * array) for array in _arrays(dependencies, host) for sign in (1, -1)]
    return all(
        any(np.array_equal(rankdata(array), ranks) for ranks in known)
        for array in _arrays(dependencies, name)
    )


def _arrays(dependencies: Dependencies, name: str) -> list[np.ndarray]:
    variables = dependencies.variables
    if name in variables.observed:
        arrays = [variables.observed[name]]
    else:
        arrays = dependencies.fixed_values(unsummed(variables.pymc_model[name]), indices=True)
    return [array.astype(float) for array in arrays if len(np.unique(array)) > 1]
