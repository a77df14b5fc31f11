"""Leave-one-out cross-validation that repairs its own unreliable points."""

from typing import Literal

import numpy as np

from bayescheck.checks.cross_validation.elpd import MIN_DRAWS, unit_jacobians
from bayescheck.checks.cross_validation.integrated import Integrated
from bayescheck.checks.cross_validation.scores import (
    INTEGRATED,
    MATCHED,
    REFITTED,
    CrossValidation,
    Scores,
)
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.types import Labels, LogJacobian, Workers
from bayescheck.checks.shared.units import Units
from bayescheck.common.charts import Chart, mark, scatter
from bayescheck.common.errors import InputError, check_between, check_count
from bayescheck.common.progress import track
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.data.reading import TableLike
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.opening import ModelLike
from bayescheck.numerics.bridge import Estimate
from bayescheck.numerics.psis import FINITE_VARIANCE_K, k_limit
from bayescheck.refit.jobs import run_jobs
from bayescheck.refit.ratios import BridgeReference
from bayescheck.refit.target import Target

# A judgement: more unreliable observations than this call for K-fold. Groups nearly all need a
# refit if their own effects cannot be integrated out.
MAX_REFITS = {"observations": 20, "groups": 200}
# A judgement: moment matching is about ten times cheaper than a refit.
MAX_MATCHES = 200
# A judgement: after this many failures in a row it is given up. It seldom works in many dimensions.
MAX_MISSES = 5
# A judgement: a median k above this means that most observations have an effect of their own.
OWN_EFFECTS_K = 0.4
# A judgement: an error in one log density that is worth a refit.
MAX_UNSEEN = 0.05
# Pareto k is drawn no higher, so that an infinite one stays on the plot.
MAX_SHOWN_K = 5

type Repair = bool | Literal["match", "refit"]


@checks_order
def loo(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    *,
    var_names: Names = None,
    groups: Labels | None = None,
    log_jacobian: LogJacobian | None = None,
    r_eff: float | None = None,
    repair: Repair = True,
    by_row: bool = False,
    max_refits: int | None = None,
    data: TableLike | None = None,
    thresholds: Thresholds = DEFAULT,
    seed: int = SEED,
    executor: Workers | None = None,
) -> CrossValidation:
    """Estimate predictive accuracy by PSIS leave-one-out cross-validation.

    With the model, discrete states are summed out, and a unit's own effects and imputed values are
    integrated out where plain PSIS is doubtful. Points that are still unreliable get moment
    matching and then a refit. So does one that rules out values which the other data favour. Any
    that remain make `reliable` False. They warn if a Pareto k is above 1.1, much is ruled out or a
    repair failed, else they are a note.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model, optional
        The model that was fitted.
    var_names : str or list of str, optional
        The observed variables to score; by default all.
    groups : str, array_like or dict, optional
        A label for each observation, or the name of such data. A whole group is then left out at
        a time, with its own effects integrated out.
    log_jacobian : array_like or dict of array_like, optional
        For a model of transformed data, log |d transformed / d original| at each observation.
        With several variables, give it by name.
    r_eff : float, optional
        The draws' relative efficiency; by default it is estimated from the chains.
    repair : bool or {"match", "refit"}, default True
        Whether to repair unreliable points, or the one method to use. Integration needs no
        sampler, and is done in any case.
    by_row : bool, default False
        Whether the same row of every variable counts as one observation.
    max_refits : int, optional
        The most points to refit: by default 20, or 200 for groups.
    data : DataFrame or path, optional
        A table, or a CSV or Parquet file, with a row for each observation in the model's order.
        Labels can then be given as the name of one of its columns.
    thresholds : Thresholds, optional
        The cut-offs to grade against.
    seed : int, default 0
        Seeds any refits and simulations.
    executor : concurrent.futures.Executor or Dask client, optional
        Runs the refits; by default, threads do.

    Returns
    -------
    CrossValidation
        The elpd with its errors, and each point's value, method and Pareto k.

    Raises
    ------
    Unavailable
        If there is no log-likelihood, or a held-out prediction is undefined.

    References
    ----------
    Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
    cross-validation and WAIC. Statistics and Computing.

    Paananen, Piironen, Bürkner and Vehtari (2021). Implicitly adaptive importance sampling.
    Statistics and Computing.

    Examples
    --------
    >>> found = bc.loo(fit, model)
    >>> found.reliable, round(found.p)
    (True, 3)
    """
    if r_eff is not None:
        check_between("r_eff", r_eff, 0)
    if repair not in (True, False, "match", "refit"):
        raise InputError(f'repair must be True, False, "match" or "refit"; got {repair!r}.')
    fitted = FittedModel.of(fit, model, thresholds, data)
    units, n_draws = Units(fitted, var_names, groups, by_row), fitted.fit.n_draws
    max_refits = MAX_REFITS[units.task] if max_refits is None else max_refits
    check_count("max_refits", max_refits, 0)
    jacobians = None if log_jacobian is None else unit_jacobians(units, log_jacobian)
    units.check_several()
    units.check_defined()
    likelihood, limit = Integrated(units, r_eff), k_limit(n_draws)
    lppd = likelihood.sums.lppd  # Given the effects, so that p counts them by any method.
    likelihood.without_effects(at_any_cost=bool(repair))
    psis, scores = likelihood.sums, Scores(units, "psis")
    scores.elpd, scores.mcse, scores.k = psis.elpd.copy(), psis.mcse.copy(), psis.k.copy()
    scores.method[likelihood.units_done] = INTEGRATED
    scores.unreliable = (psis.k > limit) | (n_draws < MIN_DRAWS)
    if fitted.model and n_draws >= MIN_DRAWS:
        _mark_unseen(scores, likelihood)
        if repair:
            _repair(scores, repair, max_refits, seed, executor)
    return scores.result("LOO", "loo.elpd", lppd, jacobians, [_k_chart(psis.k, limit, units.task)])


def _mark_unseen(scores: Scores, likelihood: Integrated) -> None:
    """A smooth shift counts only where k missed it, and not if it may be the latent values' own."""
    found = likelihood.unseen()
    errors = np.where(scores.unreliable | likelihood.units_done, found.ruled_out, found.unreached)
    scores.unseen = np.where(errors > MAX_UNSEEN, errors, 0.0)
    scores.unreliable |= scores.unseen > 0


def _repair(
    scores: Scores, repair: Repair, max_refits: int, seed: int, executor: Workers | None
) -> None:
    doubtful, repair = _to_repair(scores, repair, max_refits)
    queue = scores.ranked(doubtful).tolist()
    if not queue:
        return
    fitted = scores.units.fitted
    reference = BridgeReference(fitted.refitter, fitted.posterior)
    if repair != "refit" and reference.can_match:
        # Moved draws would miss an unseen region just as the draws do.
        _match(scores, reference, [unit for unit in queue if not scores.unseen[unit]][:MAX_MATCHES])
        queue = [unit for unit in queue if scores.unreliable[unit]]
    if repair != "match":
        _refit(scores, reference, queue[:max_refits], seed, executor)


def _to_repair(scores: Scores, repair: Repair, max_refits: int) -> tuple[np.ndarray, Repair]:
    """Which units need repair, and by which method."""
    units, plain = scores.units, scores.method != INTEGRATED
    if units.task == "groups":  # With its own effects, a group's PSIS is biased from this k on.
        return scores.unreliable | (plain & (scores.k > FINITE_VARIANCE_K)), "refit"
    is_small = repair != "match" and units.n <= max_refits
    if is_small and plain.all() and _have_own_effects(units.fitted, scores.k):
        return np.ones(units.n, dtype=bool), "refit"
    return scores.unreliable, repair


def _without(units: Units, unit: int) -> Target:
    """Only the unit's own terms are dropped, as in PSIS, even if later ones read it as a lag."""
    return units.weighted((np.arange(units.n) != unit).astype(float))


def _have_own_effects(fitted: FittedModel, k: np.ndarray) -> bool:
    """With an effect for each observation, every point's PSIS errs upward, and that adds up."""
    effects = fitted.need_model("Repair").roles.effects
    return bool(effects) and np.median(k) > OWN_EFFECTS_K and k.max() > FINITE_VARIANCE_K


def _match(scores: Scores, reference: BridgeReference, queue: list[int]) -> None:
    misses = 0
    for unit in track(queue, "Moment matching", len(queue)):
        ratio = reference.matched(_without(scores.units, unit))
        misses = 0 if scores.offer(unit, _held_out(ratio), MATCHED) else misses + 1
        if misses == MAX_MISSES:
            break


def _refit(
    scores: Scores,
    reference: BridgeReference,
    queue: list[int],
    seed: int,
    executor: Workers | None,
) -> None:
    jobs = [(_without(scores.units, unit), [seed, unit]) for unit in queue]
    results = run_jobs(lambda job: reference.refitted(*job), jobs, "Refits", executor)
    for (ratio, sampler), unit in zip(results, queue, strict=True):
        scores.samplers[sampler] += 1
        scores.n_failed += not scores.offer(unit, _held_out(ratio), REFITTED)


def _held_out(ratio: Estimate) -> Estimate:
    """The evidence without a unit, over that with it, is the reciprocal of its held-out density."""
    return ratio._replace(value=-ratio.value)


def _k_chart(k: np.ndarray, limit: float, task: str) -> Chart:
    marks = [
        *scatter(np.arange(len(k)), np.minimum(k, MAX_SHOWN_K), k > limit, "too high"),
        mark("hline", y=limit, tone="guide"),
    ]
    caption = (
        "Healthy: every point lies below the line. One above it moves the posterior so much "
        f"that reweighting fails. Shown before repair, and capped at {MAX_SHOWN_K}."
    )
    return Chart("Influence on the posterior", caption, task, "Pareto k", marks)
