"""Chains that agree for the wrong reason: they are copies, or they never moved."""

import numpy as np
import pandas as pd

from bayescheck.checks.convergence.plots import element_draws
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.findings import Finding
from bayescheck.common.grading import Consequence, of_fact
from bayescheck.common.text import listing
from bayescheck.fit.inference_data import Fit
from bayescheck.graph.draws import evenly_spaced
from bayescheck.numerics.copies import copied_chains

# A judgement of speed: a copied chain repeats every parameter, so a few show it.
COMPARED = 8


def copies(fit: Fit, table: pd.DataFrame) -> list[Finding]:
    """A failure if some chains repeat each other, given the table of diagnostics."""
    if fit.n_chains == 1 or table.empty:
        return []
    rows = table.iloc[evenly_spaced(len(table), COMPARED)].iterrows()
    draws = np.array([element_draws(fit, row) for _, row in rows], dtype=float)
    pairs = copied_chains(draws.reshape(-1, fit.n_chains, fit.n_each))
    if not pairs:
        return []
    named = listing(f"{fit.chains[a]} and {fit.chains[b]}" for a, b in pairs)
    message = f"Some chains are copies of each other ({named}), so R-hat and ESS mean nothing."
    advice = "Give each chain its own seed, and check how the runs were joined."
    return [
        Finding("convergence.copies", of_fact(Consequence.INVALID), message, advice, len(pairs))
    ]


def halts(draws: np.ndarray) -> np.ndarray:
    """For (element, chain, draw): whether one chain is constant and another continuous."""
    found = (draws == draws[..., :1]).all(axis=2).any(axis=1)
    distinct = np.count_nonzero(np.diff(np.sort(draws[found])), axis=2)
    found[found] = (distinct > draws.shape[2] / 2).any(axis=1)
    return found


def frozen(fitted: FittedModel, constants: dict[str, list[str]]) -> list[str]:
    """Those constant elements, given by variable, that the model has as continuous and free."""
    model = fitted.model
    if model is None:
        return []
    free = [
        n for n in constants if n in model.variables.free and not model.variables.is_discrete(n)
    ]
    if not free:
        return []
    # A constraint can fix an element, as on a correlation's diagonal, but never a coordinate.
    vectors = model.space.flatten(fitted.draws)
    is_still = (vectors == vectors[0]).all(axis=0)
    return [label for n in free if is_still[model.space.parts[n]].any() for label in constants[n]]
