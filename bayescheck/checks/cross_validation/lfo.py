"""Leave-future-out cross-validation."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayescheck.checks.cross_validation.scores import CrossValidation, Scores
from bayescheck.checks.cross_validation.timing import (
    check_forward,
    check_shared,
    default_times,
    unscored_steps,
)
from bayescheck.checks.cross_validation.trainer import PRECISE_ERROR, Predictions, Trainer
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.types import Labels
from bayescheck.checks.shared.units import Units
from bayescheck.common.errors import check_count
from bayescheck.common.progress import track
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.data.reading import TableLike
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.opening import ModelLike
from bayescheck.numerics.bridge import FAILED, GOOD_ERROR, Estimate, importance, is_sound
from bayescheck.numerics.psis import FINITE_VARIANCE_K, smooth
from bayescheck.refit.ratios import BridgeReference
from bayescheck.refit.target import Target

if TYPE_CHECKING:
    from bayescheck.refit.refitter import Posterior

# The model is refitted above this k: stricter than the paper's 0.7, because errors add up.
REFIT_K = FINITE_VARIANCE_K
# A judgement: it is also refitted when a step's Monte Carlo error is above this.
REFIT_ERROR = GOOD_ERROR / 2
# Steps whose log-likelihood is computed at once, which bounds the memory used.
LOOK_AHEAD = 200


@checks_order
def lfo(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    *,
    start: int | None = None,
    time: Labels | None = None,
    var_names: Names = None,
    draws: int = 1000,
    data: TableLike | None = None,
    thresholds: Thresholds = DEFAULT,
    seed: int = SEED,
) -> CrossValidation:
    """Score each step of a series given only the steps before it.

    The model is refitted when reweighting becomes inaccurate. Each refit decides where the next
    is needed, so they run in turn and there is no `executor`.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model
        The model that was fitted. This check needs it.
    start : int, optional
        How many steps are only trained on; by default a quarter.
    time : str, array_like or dict, optional
        A sortable label for each observation, or the name of such data. By default the steps are
        the dates along any axis, or else a series' own steps, or else the rows.
    var_names : str or list of str, optional
        The observed variables to score; by default all. The future of the others is hidden too.
    draws : int, default 1000
        The length of each of a refit's four chains.
    data : DataFrame or path, optional
        A table, or a CSV or Parquet file, with a row for each observation in the model's order.
        Labels can then be given as the name of one of its columns.
    thresholds : Thresholds, optional
        The cut-offs to grade against.
    seed : int, default 0
        Seeds any refits and simulations.

    Returns
    -------
    CrossValidation
        The elpd with its errors, and each step's value and method.

    Raises
    ------
    Unavailable
        If there is no model, or a held-out prediction is undefined.

    References
    ----------
    Bürkner, Gabry and Vehtari (2020). Approximate leave-future-out cross-validation for Bayesian
    time series models. Journal of Statistical Computation and Simulation.

    Examples
    --------
    >>> bc.lfo(fit, model, start=90).pointwise.size
    10
    """
    fitted = FittedModel.of(fit, model, thresholds, data)
    graph = fitted.need_model("Leave-future-out cross-validation")
    Units(fitted, var_names).check_several()
    times = {o.name: default_times(graph, o) for o in fitted.scored(var_names)}
    if time is None:
        check_shared(graph, fitted.scored(var_names), times)
    units = Units(fitted, var_names, groups=times if time is None else time)
    units.check_several()
    start = max(1, units.n // 4) if start is None else start
    check_count("start", start, 1, units.n - 1)
    units.check_defined([np.arange(start, units.n)])
    trainer = replace(Trainer.of(units, draws), unscored=unscored_steps(units, time))
    check_forward(graph, trainer.codes, start, units.n)
    predictions = _forward(trainer, units.n, start, seed)
    scores = Scores(units.tail(start), "failed")
    predictions.add_to(scores, start)
    scores.n_failed = units.n - start - len(predictions.estimates)
    return scores.result("Leave-future-out", "loo.lfo", units.summary().lppd[start:])


class _ReweightedFit:
    """One refit, carried forward by reweighting."""

    def __init__(self, trainer: Trainer, n: int, first: int, seed: int) -> None:
        self.trainer, self.steps, self.first = trainer, np.arange(n), first
        self.posterior: Posterior = trainer.fit(self.steps < first, [seed, first])
        self.log_ratios = np.zeros(len(self.posterior.vectors))
        self.ahead: np.ndarray | None = None

    def _log_likelihood(self, step: int) -> np.ndarray:
        trainer, model = self.trainer, self.trainer.refitter.model
        if not all(model.likelihood(name).factorises for name in trainer.codes):
            return self._gain(trainer.target(self.steps < step, step), step)
        offset = (step - self.first) % LOOK_AHEAD
        if self.ahead is None or not offset:
            wanted = self.steps[step : step + LOOK_AHEAD]
            self.ahead = trainer.log_likelihood(self.posterior, self.steps < step, wanted)
        return self.ahead[:, offset]

    def _gain(self, target: Target, step: int) -> np.ndarray:
        """The log density under a target, less that given the steps before this one."""
        density = partial(self.trainer.refitter.model.density, self.posterior.vectors)
        return density(target) - density(self.trainer.target(self.steps < step))

    def advance(self, step: int) -> Estimate:
        """The mean likelihood of this step, under draws reweighted by the steps between."""
        if self.posterior.problem:
            return FAILED
        before, self.log_ratios = self.log_ratios, self.log_ratios + self._log_likelihood(step)
        scored = self.log_ratios
        if self.trainer.unscored:  # Later steps are predicted from this step of every outcome.
            self.log_ratios = before + self._gain(self.trainer.target(self.steps <= step), step)
        numerator = importance(scored)
        if numerator is FAILED:
            return FAILED
        change = special.softmax(scored) - special.softmax(before)
        error = float(np.linalg.norm(change)) * np.sqrt(max(1.0, len(change) / self.posterior.ess))
        k = max(smooth(before).k, numerator.k if error > PRECISE_ERROR else 0.0)
        return Estimate(numerator.value - importance(before).value, error, k)


def _forward(trainer: Trainer, n: int, start: int, seed: int) -> Predictions:
    refit = _ReweightedFit(trainer, n, start, seed)
    found = Predictions(samplers=Counter([refit.posterior.sampler]))
    for step in track(range(start, n), "Steps", n - start):
        estimate = refit.advance(step)
        if step > refit.first and (estimate.k > REFIT_K or estimate.mcse > REFIT_ERROR):
            refit = _ReweightedFit(trainer, n, step, seed)
            found.samplers[refit.posterior.sampler] += 1
            estimate = refit.advance(step)
        if is_sound(estimate, len(refit.log_ratios), GOOD_ERROR):
            found.estimates[step] = estimate, "psis" if step > refit.first else "average"
        elif not refit.posterior.problem:
            reference = BridgeReference(trainer.refitter, refit.posterior)
            trainer.repair(reference, refit.steps < step, step, [seed, step, 1], found)
    return found
