"""A test for prior-data conflict where the prior is far more precise than the data.

The posterior then stays inside the prior however far away the data are. Their pull on it, the
score, still shows: the estimate lies score / sd(score) standard errors from the posterior.
"""

from typing import TYPE_CHECKING

import numpy as np

from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.common.errors import Unavailable
from bayescheck.graph.draws import Draws, take
from bayescheck.numerics.discrepancy import against_replicates

if TYPE_CHECKING:
    from bayescheck.graph.model import ModelGraph

# Replicated values for one test. Small data get the most replicates, as their scores are skewed.
CELLS, FEWEST_REPLICATES = 5 * 10**5, 100
# The step of the finite difference, in posterior standard deviations.
STEP = 1e-4


def score_z(fitted: FittedModel, name: str, element: int) -> float:
    """The z-score of the data's pull on one element, among the pulls of replicated data.

    It is 0 if the terms that read the variable cannot be replicated.
    """
    model, rng = fitted.need_model("This check"), np.random.default_rng(SEED)
    children = [term for term in model.roles.terms if name in model.dependencies.parents(term)]
    if not children or not all(_is_replicable(model, term) for term in children):
        return 0.0
    wanted = max(FEWEST_REPLICATES, CELLS // sum(map(model.variables.size, children)))
    draws = take(fitted.draws, rng.permutation(fitted.fit.n_draws)[:wanted])
    moved, step = _stepped(draws, name, element)

    def score(term: str, values: Draws) -> np.ndarray:
        before, after = (model.expressions.log_density([term], d | values) for d in (draws, moved))
        return (after - before) / step

    with np.errstate(all="ignore"):
        try:
            replicated = sum(score(t, {t: _replicate(model, t, draws, rng)}) for t in children)
        except Unavailable:
            return 0.0
        pulls = np.append(np.nanmedian(sum(score(term, {}) for term in children)), replicated)
    usable = np.isfinite(pulls)
    if not usable[0] or usable.sum() <= FEWEST_REPLICATES / 2 or not np.ptp(pulls[usable][1:]):
        return 0.0
    return against_replicates(pulls[usable] / pulls[usable][1:].std())[0]


def _is_replicable(model: "ModelGraph", term: str) -> bool:
    if term in model.variables.observed:
        return model.likelihood(term).is_exchangeable
    return term in model.variables.free and model.roles.has_plain_prior(term)


def _replicate(
    model: "ModelGraph", term: str, draws: Draws, rng: np.random.Generator
) -> np.ndarray:
    is_observed = term in model.variables.observed
    return (model.likelihood(term) if is_observed else model.distribution(term)).simulate(
        draws, rng
    )


def _stepped(draws: Draws, name: str, element: int) -> tuple[Draws, np.ndarray]:
    """The draws with one element moved towards its median, which keeps it in its support."""
    values = draws[name].reshape(len(draws[name]), -1).astype(float)
    own = values[:, element]
    step = STEP * own.std() * np.where(own < np.median(own), 1, -1)
    own += step
    return draws | {name: values.reshape(draws[name].shape)}, step
