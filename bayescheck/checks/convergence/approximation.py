"""Draws that no Markov chain vouches for are judged against the model's own density."""

from typing import TYPE_CHECKING

import numpy as np

from bayescheck.checks.shared.fitted import ALTERED, GIVE_MODEL, SEED, FittedModel
from bayescheck.common import grading
from bayescheck.common.findings import Finding, graded
from bayescheck.common.grading import Consequence
from bayescheck.common.text import number, p_is
from bayescheck.graph.draws import evenly_spaced
from bayescheck.numerics import psis
from bayescheck.numerics.exchange import Normal, imbalance

if TYPE_CHECKING:
    from bayescheck.graph.model import ModelGraph

CODE = "convergence.approximation"
# Judgements of speed: about CELLS terms of the density are computed, for this range of pairs.
CELLS, MIN_PAIRS, MAX_PAIRS = 3 * 10**6, 200, 2000
# Judgements: the imbalance of a normal whose mean is off by 0.25 standard deviations, and by 0.5.
IMBALANCE_WARN, IMBALANCE_FAIL = 0.07, 0.135
ADVICE = "Sample with pm.sample(). If these draws are meant to be exact, check how they were made."


def approximation(fitted: FittedModel) -> list[Finding]:
    """One finding for a declared approximation; for draws of unknown origin, only an alarm."""
    fit, model = fitted.fit, fitted.model
    if fit.is_from_chains or fit.attribute(ALTERED):
        return []
    if model is None or not (columns := _continuous(model)).any():
        message = (
            "These draws come from an approximation, not from Markov chains, so R-hat says "
            "nothing. Only a model with continuous parameters can judge them."
        )
        return [Finding(CODE, "skipped", message, f"{GIVE_MODEL}.")] * fit.is_approximation
    vectors = fitted.posterior.vectors.reshape(fit.n_draws, -1)
    rng = np.random.default_rng([SEED, fit.n_draws])  # Not the stream that made the draws.
    size = sum(map(model.variables.size, model.variables.observed)) + model.space.size
    pairs = int(np.clip(CELLS // size, MIN_PAIRS, MAX_PAIRS))
    p_value, excess = imbalance(_gaps(model, vectors, columns, pairs, rng))
    worst = grading.above(excess, warn=IMBALANCE_WARN, fail=IMBALANCE_FAIL)
    status = grading.of_test(p_value, fitted.thresholds.budget("convergence"), size=worst)
    if status == "pass" and not fit.is_approximation:
        return []
    k = _pareto_k(model, vectors, columns, rng)
    return [_finding(status, p_value, excess, k)]


def _finding(status: grading.Status, p_value: float, excess: float, k: float) -> Finding:
    is_rejected = status != "pass"
    # The normal only stands in for the approximation, so its k does not fail the draws alone.
    consequence = Consequence.INVALID if is_rejected else Consequence.DOUBTFUL
    status = grading.worst(status, grading.of_fact(consequence, k > psis.MAX_K))
    if is_rejected:
        opening = f"The draws do not follow the model's posterior ({p_is(p_value)})."
    elif status == "pass":
        opening = "The draws are an approximation, close to the posterior where they lie."
    else:
        opening = "The draws are an approximation, which may miss the posterior's tails."
    message = (
        f"{opening} The Pareto k of the posterior over a normal fitted to them is {number(k)}; "
        f"above {psis.MAX_K}, not even reweighting can mend an approximation."
    )
    return graded(CODE, status, message, ADVICE, k, size=excess)


def _continuous(model: "ModelGraph") -> np.ndarray:
    columns = np.ones(model.space.size, dtype=bool)
    for name, part in model.space.parts.items():
        columns[part] = not model.variables.is_discrete(name)
    return columns


def _gaps(
    model: "ModelGraph",
    vectors: np.ndarray,
    columns: np.ndarray,
    pairs: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each half of the draws meets rivals from a normal that was fitted to the other half."""
    halves, gaps = np.array_split(vectors, 2), []
    for own, other in (halves, halves[::-1]):
        normal = Normal.fitted(other[:, columns])
        own = own[evenly_spaced(len(own), pairs // 2)]
        both = np.vstack([own, _rivals(normal, own, columns, rng)])
        gaps.append(np.subtract(*np.split(_log_ratios(model, normal, both, columns), 2)))
    return np.concatenate(gaps)


def _pareto_k(
    model: "ModelGraph", vectors: np.ndarray, columns: np.ndarray, rng: np.random.Generator
) -> float:
    """The diagnostic of Yao, Vehtari, Simpson and Gelman (2018)."""
    normal = Normal.fitted(vectors[:, columns])
    rivals = _rivals(normal, vectors[rng.integers(len(vectors), size=MAX_PAIRS)], columns, rng)
    return psis.smooth(_log_ratios(model, normal, rivals, columns)).k


def _rivals(
    normal: Normal, vectors: np.ndarray, columns: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Discrete values stay as they are."""
    rivals = vectors.copy()
    rivals[:, columns] = normal.sample(len(vectors), rng)
    return rivals


def _log_ratios(
    model: "ModelGraph", normal: Normal, vectors: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    with np.errstate(all="ignore"):
        draws, jacobian = model.space.constrain(vectors)
        density = model.expressions.log_density(list(model.roles.terms), draws) + jacobian
        # A periodic transform reaches each value many times, and only one of them counts.
        is_principal = np.isclose(model.space.flatten(draws), vectors, atol=1e-3).all(axis=1)
        ratios = density - normal.log_density(vectors[:, columns])
    return np.where(is_principal & np.isfinite(ratios), ratios, -1e300)
