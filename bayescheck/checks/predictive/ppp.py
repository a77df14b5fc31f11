"""Predictive p-values for a statistic of the user's choice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayescheck.checks.predictive.ppp_findings import MAX_UNDEFINED, ppp_charts, ppp_findings
from bayescheck.checks.predictive.replication import Comparison
from bayescheck.checks.predictive.statistics import Statistic
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.covariates import group_labels
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.replicates import replicate, unpaired
from bayescheck.checks.shared.types import Workers
from bayescheck.common.errors import InputError, check_choice, check_count
from bayescheck.common.files import PathLike
from bayescheck.common.result import Result
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.data.reading import TableLike
from bayescheck.fit.inference_data import FitLike
from bayescheck.fit.outcomes import Outcome
from bayescheck.graph.draws import Draws, evenly_spaced, take
from bayescheck.graph.opening import ModelLike
from bayescheck.numerics import mixing

KINDS = ("posterior", "prior", "plugin")
# Judgements of memory: about 400 MB of stored replicates are read, but at least MIN_STORED draws.
STORED_CELLS, MIN_STORED = 5 * 10**7, 200
# A judgement: starting points for the plug-in estimate, against local optima.
STARTS = 4


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PValue(Result):
    """The result of `ppp`.

    Attributes
    ----------
    p_value : float
        The p-value for all the data.
    mcse : float
        Its Monte Carlo standard error.
    observed, replicated : numpy.ndarray
        The statistic at each draw, of the data and of that draw's replicate.
    table : pandas.DataFrame
        A row for all the data and one for each group.

    Examples
    --------
    >>> bc.ppp(fit, "max", model, draws=500).replicated.shape
    (500,)
    """

    title = "Predictive p-value"

    p_value: float
    mcse: float
    observed: np.ndarray
    replicated: np.ndarray


@checks_order
def ppp(
    fit: FitLike | FittedModel,
    statistic: str | Callable[..., Any],
    model: ModelLike | None = None,
    calibrate: bool | str = False,
    *,
    var_name: str | None = None,
    groups: str | ArrayLike | None = None,
    kind: str = "posterior",
    draws: int = 4000,
    n_sims: int = 200,
    seed: int = SEED,
    executor: Workers | None = None,
    checkpoint: PathLike | None = None,
    data: TableLike | None = None,
    thresholds: Thresholds = DEFAULT,
) -> PValue:
    """Give the chance that replicated data have a larger statistic than the real data.

    Ties count half.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    statistic : str or callable
        `T(y)`, `T(y, params)` with one draw's values by name, or one of "mean", "median", "sd",
        "var", "min", "max", "range", "iqr", "skew", "kurtosis", "zeros", "dispersion",
        "autocorrelation", "chi2" and "deviance".
    model : pymc.Model or bambi.Model, optional
        The fitted model. Without it, the fit must store its data and replicates.
    calibrate : bool or {"posterior", "prior"}, default False
        Refer the p-value to its own distribution over refitted data sets, which come from the
        posterior (as with True) or the prior.
    var_name : str, optional
        The observed variable, if there are several.
    groups : str or array_like, optional
        A label for each value, or the name of such data. Each group gets a p-value too.
    kind : {"posterior", "prior", "plugin"}, default "posterior"
        Where the parameters come from; "plugin" is the maximum-likelihood estimate.
    draws : int, default 4000
        The most replicates to use.
    n_sims : int, default 200
        The number of data sets to refit, with `calibrate`.
    seed : int, default 0
        Seeds the replicates and the refits.
    executor : Executor or dask Client, optional
        Runs the refits.
    checkpoint : path, optional
        A file that saves the refits, so that an interrupted run resumes.
    data : DataFrame or path, optional
        A table, or a CSV or Parquet file, with a row for each observation in the model's order.
        Labels can then be given as the name of one of its columns.
    thresholds : Thresholds, optional
        Its false-alarm rate is the level of the two-sided test.

    Returns
    -------
    PValue
        The p-value and its Monte Carlo error.

    Raises
    ------
    Unavailable
        If the statistic or the options need a model, and there is none.

    References
    ----------
    Gelman, A., Meng, X.-L. and Stern, H. (1996). Posterior predictive assessment of model fitness
    via realized discrepancies. Statistica Sinica 6, 733-807.

    Hjort, N. L., Dahl, F. A. and Steinbakk, G. H. (2006). Post-processing posterior predictive p
    values. Journal of the American Statistical Association 101, 1157-1174.

    Examples
    --------
    >>> round(bc.ppp(fit, "mean", model).p_value, 1)
    0.5
    """
    _check_options(kind, draws, calibrate, checkpoint)
    fitted = FittedModel.of(fit, model, thresholds, data)
    outcome = fitted.with_data(var_name)
    comparison = Comparison(
        fitted.model, outcome.name, Statistic.of(statistic), _subsets(fitted, outcome, groups)
    )
    values = _simulated(fitted, comparison, kind, draws, seed)
    table = pd.DataFrame(
        [_summary(values[:, column]) for column in range(values.shape[1])],
        pd.Index(list(comparison.subsets), name="group"),
    )
    charts = ppp_charts(comparison, table, values)
    findings = ppp_findings(comparison, kind, table, values, fitted.thresholds)
    samplers: dict[str, int] = {}
    if calibrate and table["p_value"].notna().any():
        from bayescheck.checks.calibration.calibrated_ppp import calibrated

        source = "posterior" if calibrate is True else calibrate
        found = calibrated(
            fitted,
            [comparison],
            source,
            n_sims,
            seed=seed,
            executor=executor,
            checkpoint=checkpoint,
        )
        table = table.assign(
            raw_p_value=table["p_value"], **found.table[["p_value", "mcse"]].droplevel(0)
        )
        findings = found.findings + [finding for finding in findings if finding.status == "skipped"]
        charts, samplers = found.charts + charts, found.samplers
    return PValue(
        p_value=float(table["p_value"].iloc[0]),
        mcse=float(table["mcse"].iloc[0]),
        observed=values[:, 0, 0],
        replicated=values[:, 0, 1],
        table=table,
        findings=findings,
        charts=charts,
        samplers=samplers,
    )


def _check_options(kind: str, draws: int, calibrate: bool | str, checkpoint: object) -> None:
    check_choice("kind", kind, KINDS)
    check_count("draws", draws, 20, 10**6)
    if calibrate and kind != "posterior":
        raise InputError("Only a posterior predictive p-value can be calibrated.")
    if checkpoint is not None and not calibrate:
        raise InputError(
            "A checkpoint saves the refits of a calibrated p-value. Pass calibrate=True, or leave "
            "out the checkpoint."
        )


def _subsets(
    fitted: FittedModel, outcome: Outcome, groups: str | ArrayLike | None
) -> dict[str, np.ndarray | None]:
    assert outcome.data is not None
    present = ~np.isnan(outcome.data.to_numpy().ravel())
    if not present.any():
        raise InputError(f"Every observed value of {outcome.name} is missing.")
    subsets = {"all": None if present.all() else np.flatnonzero(present)}
    if groups is not None:
        labels = group_labels(fitted, outcome.name, outcome.data, groups)
        for label, rows in pd.Series(np.arange(len(labels)))[present].groupby(labels[present]):
            subsets[f"{label} (group)" if label == "all" else label] = rows.to_numpy()
    return subsets


def _simulated(
    fitted: FittedModel, comparison: Comparison, kind: str, draws: int, seed: int
) -> np.ndarray:
    outcome, statistic = fitted.outcomes[comparison.name], comparison.statistic
    if fitted.model or kind == "plugin" or statistic.is_discrepancy:
        fitted.need_model("A plug-in p-value" if kind == "plugin" else f"The {statistic.name}")
        parameters = _parameters(fitted, kind, draws, seed)
        if sampled := fitted.sampled(outcome.name):  # Its rows need not be the variable's own.
            parameters = parameters | {outcome.name: sampled.conditional.values(parameters)}
        return comparison.over(parameters, seed)
    assert outcome.data is not None
    max_draws = min(draws, max(MIN_STORED, STORED_CELLS // outcome.data.size))
    stored = replicate(fitted, outcome, max_draws, seed, f"{kind}_predictive")
    if statistic.takes_params and stored.rows is None:
        raise unpaired()
    names = fitted.fit.posterior if statistic.takes_params else ()
    params = {name: fitted.fit.values(name)[stored.rows] for name in names}
    data = np.broadcast_to(outcome.data.to_numpy(), stored.values.shape)
    return comparison.values(data, stored.values, params)


def _parameters(fitted: FittedModel, kind: str, draws: int, seed: int) -> Draws:
    from bayescheck.graph.simulation import forward_prior
    from bayescheck.refit.maximum_likelihood import Maximiser

    model = fitted.need_model("This check")
    if kind == "prior":
        return forward_prior(model, draws, np.random.default_rng([seed, 1]), {})
    if kind == "posterior":
        return take(fitted.draws, evenly_spaced(fitted.fit.n_draws, draws))
    maximiser = Maximiser(model, fitted.draws)
    return maximiser.draws(maximiser(starts=STARTS).vectors.repeat(draws, axis=0), seed)


def _summary(values: np.ndarray) -> dict[str, float]:
    defined = values[~np.isnan(values[:, 2])]
    row = dict.fromkeys(["observed", "low", "replicated", "high", "p_value", "mcse"], np.nan)
    if len(defined) <= len(values) * (1 - MAX_UNDEFINED):
        return row
    observed, replicated, probability = defined.T
    low, middle, high = np.quantile(replicated, [0.05, 0.5, 0.95], method="nearest")
    row.update(observed=np.median(observed), low=low, replicated=middle, high=high)
    if np.all(probability == 0.5):
        return row
    # When no replicate is more extreme, the error is that of seeing none.
    floor = (
        1 / len(probability)
        if np.all(probability == probability[0]) and probability[0] in (0, 1)
        else 0
    )
    return row | {"p_value": probability.mean(), "mcse": max(mixing.mcse(probability), floor)}
