"""K-fold cross-validation, on one compiled model."""

import numpy as np
import pandas as pd

from bayescheck.checks.cross_validation.elpd import unit_jacobians
from bayescheck.checks.cross_validation.scores import CrossValidation, Scores
from bayescheck.checks.cross_validation.timing import default_times
from bayescheck.checks.cross_validation.trainer import Trainer
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.types import Labels, LogJacobian, Workers
from bayescheck.checks.shared.units import Units
from bayescheck.common.errors import InputError, check_count
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.data.reading import TableLike
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.likelihood.base import ONE_STEP_AHEAD
from bayescheck.graph.opening import ModelLike
from bayescheck.refit.jobs import run_jobs


@checks_order
def kfold(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    k: int = 10,
    *,
    groups: Labels | None = None,
    stratify: Labels | None = None,
    folds: Labels | None = None,
    var_names: Names = None,
    log_jacobian: LogJacobian | None = None,
    by_row: bool = False,
    draws: int = 1000,
    data: TableLike | None = None,
    thresholds: Thresholds = DEFAULT,
    seed: int = SEED,
    executor: Workers | None = None,
) -> CrossValidation:
    """Score each observation by a refit to the folds that it is not in.

    Folds are random unless one of `groups`, `stratify` and `folds` is given. Each of those is a
    label for each observation, or the name of such data. A series is cut into contiguous blocks
    instead and scored one step ahead; no refit sees a value whose lag is held out.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model
        The model that was fitted. This check needs it.
    k : int, default 10
        The number of folds.
    groups : str, array_like or dict, optional
        Keeps each group in one fold.
    stratify : str, array_like or dict, optional
        Spreads each label over the folds.
    folds : str, array_like or dict, optional
        The folds themselves.
    var_names : str or list of str, optional
        The observed variables to score; by default all.
    log_jacobian : array_like or dict of array_like, optional
        For a model of transformed data, log |d transformed / d original| at each observation.
        With several variables, give it by name.
    by_row : bool, default False
        Whether the same row of every variable counts as one observation.
    draws : int, default 1000
        The length of each of a refit's four chains.
    data : DataFrame or path, optional
        A table, or a CSV or Parquet file, with a row for each observation in the model's order.
        Labels can then be given as the name of one of its columns.
    thresholds : Thresholds, optional
        The cut-offs to grade against.
    seed : int, default 0
        Seeds the folds and the refits.
    executor : concurrent.futures.Executor or Dask client, optional
        Runs the refits; by default, threads do.

    Returns
    -------
    CrossValidation
        The elpd with its errors, and each observation's value and method.

    Raises
    ------
    Unavailable
        If there is no model, or a held-out prediction is undefined.

    References
    ----------
    Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
    cross-validation and WAIC. Statistics and Computing.

    Examples
    --------
    >>> found = bc.kfold(fit, model, 5)
    >>> found.reliable, found.pointwise.size
    (True, 100)
    """
    fitted = FittedModel.of(fit, model, thresholds, data)
    fitted.need_model("K-fold cross-validation")
    units = Units(fitted, var_names, by_row=by_row)
    jacobians = None if log_jacobian is None else unit_jacobians(units, log_jacobian)
    units.check_several()
    assigned = _assign(units, k, groups, stratify, folds, np.random.default_rng(seed))
    members = [np.flatnonzero(assigned == fold) for fold in range(assigned.max() + 1)]
    units.check_defined(members)
    units.task = "observations" if groups is None else "observations in new groups"
    scores, trainer = Scores(units, "failed"), Trainer.of(units, draws)
    jobs = [(assigned != fold, [seed, fold]) for fold in range(len(members))]
    for predictions in run_jobs(trainer.fold, jobs, "Folds", executor):
        scores.n_failed += not predictions.estimates
        predictions.add_to(scores)
    name = f"{len(members)}-fold cross-validation"
    return scores.result(name, "loo.kfold", units.summary().lppd, jacobians)


def _unit_codes(units: Units, labels: Labels) -> np.ndarray:
    codes = np.zeros(units.n, dtype=int)
    codes[np.concatenate(units.codes)] = pd.factorize(units.labels_of(labels), sort=True)[0]
    return codes


def _time_order(units: Units) -> np.ndarray | None:
    """Each unit's rank in time, if any outcome is a series."""
    model = units.fitted.need_model("K-fold cross-validation")
    if all(model.likelihood(o.name).task != ONE_STEP_AHEAD for o in units.outcomes):
        return None
    when = np.zeros(units.n)
    for outcome, codes in zip(units.outcomes, units.codes, strict=True):
        times = default_times(model, outcome).ravel()[outcome.positions]
        ranks = pd.factorize(times, sort=True)[0]
        when[codes] = ranks / (ranks.max() + 1)
    return pd.factorize(when, sort=True)[0]


def _assign(
    units: Units,
    k: int,
    groups: Labels | None,
    stratify: Labels | None,
    folds: Labels | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """The fold of each unit."""
    if sum(option is not None for option in (groups, stratify, folds)) > 1:
        raise InputError("Give only one of groups, stratify and folds.")
    check_count("k", k, 2)
    labels = groups if folds is None else folds
    blocks = np.arange(units.n) if labels is None else _unit_codes(units, labels)
    if blocks.max() < 1:
        raise InputError("All the observations have one label, so nothing is left to train on.")
    if folds is not None:
        return blocks
    if labels is None and stratify is None and (order := _time_order(units)) is not None:
        return order * min(k, order.max() + 1) // (order.max() + 1)
    order = rng.permutation(blocks.max() + 1)
    if stratify is not None:
        order = order[np.argsort(_unit_codes(units, stratify)[order], kind="stable")]
    return (np.argsort(order) % k)[blocks]
