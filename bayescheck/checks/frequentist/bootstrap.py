"""Frequentist errors of an estimate, by resampling."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from bayescheck.checks.frequentist import bootstrap_intervals as intervals
from bayescheck.checks.frequentist.estimators import Estimator, OfData
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.independent import parameter_names, resampling_units
from bayescheck.checks.shared.quantities import Quantities
from bayescheck.checks.shared.types import Labels, Workers
from bayescheck.checks.shared.units import Units
from bayescheck.common import grading
from bayescheck.common.charts import Chart, histogram, mark
from bayescheck.common.errors import InputError, check_between, check_choice, check_count
from bayescheck.common.findings import Finding
from bayescheck.common.parallel import spans
from bayescheck.common.progress import track
from bayescheck.common.result import Result
from bayescheck.common.text import listing, number, percent
from bayescheck.common.thresholds import DEFAULT, Thresholds, check_thresholds
from bayescheck.data.reading import TableLike
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.opening import ModelLike

CODE = "calibration.bootstrap"
METHODS = ("nonparametric", "parametric", "jackknife")
# A jackknife over this many bundles gives a standard error to about 4%.
MAX_LEFT_OUT = 300
# A judgement: enough for a 2.5% quantile. Each pivot needs a standard error, which is costly.
MAX_PIVOTS = 2000
# A judgement: the bias, in standard errors, at which a percentile interval clearly under-covers.
MAX_BIAS = 0.5
# A judgement: losing more resamples than this could remove nearly a whole tail of a 95% interval.
MAX_LOST = 0.02
# With fewer defined, the resamples describe the exceptions.
MIN_DEFINED = 0.5


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Bootstrap(Result):
    """The result of `bootstrap`.

    Attributes
    ----------
    table : pandas.DataFrame
        Each estimate, its standard error and bias, and the ends of each interval.
    replicates : pandas.DataFrame
        The estimates in each resample.
    n_failed : int
        The resamples in which an estimate is undefined.
    """

    title = "Resampling errors"

    replicates: pd.DataFrame
    n_failed: int


@checks_order
def bootstrap(
    fit: FitLike | FittedModel | pd.DataFrame | ArrayLike,
    model: "ModelLike | Callable[..., ArrayLike] | None" = None,
    *,
    method: str = "nonparametric",
    n_boot: int | None = None,
    level: float = 0.95,
    studentise: bool = True,
    estimate: str | None = None,
    groups: Labels | None = None,
    var_names: Names = None,
    quantities: Quantities | None = None,
    seed: int = SEED,
    executor: Workers | None = None,
    data: TableLike | None = None,
    thresholds: Thresholds = DEFAULT,
) -> Bootstrap:
    """Standard errors, with percentile, studentised and BCa intervals.

    Parameters
    ----------
    fit : DataTree, path, DataFrame, array or tuple of arrays
        A fit; or data, whose rows are resampled.
    model : pymc.Model, bambi.Model or callable
        The model that made the fit; or a statistic of the data.
    method : {"nonparametric", "parametric", "jackknife"}, default "nonparametric"
        How to resample.
    n_boot : int, optional
        The number of resamples: by default 1,000 for a model and 10,000 for a statistic.
    level : float, default 0.95
        The intervals' level.
    studentise : bool, default True
        Whether to give the interval that needs a standard error in every resample.
    estimate : {"mle", "mean"}, optional
        A model's estimate. The default is the maximum of the likelihood, or the posterior mean if
        it has group effects or discrete variables.
    groups : str or array-like, optional
        A label for each observation, or the name of such data. Whole groups are then resampled.
        A model's own groups are the default, with their effects integrated out.
    var_names : str or list of str, optional
        The default is the leading parameters.
    quantities : dict of callable, optional
        Further quantities, each a function of a dict of the parameters' draws.
    seed : int, default 0
        Seeds the random numbers.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Where the refits run. The default is this machine's threads.
    data : DataFrame or path, optional
        A table, or a CSV or Parquet file, with a row for each observation in the model's order.
        Labels can then be given as the name of one of its columns.
    thresholds : Thresholds, optional
        Accepted as by every check. The bootstrap runs no test, so none of its limits applies.

    Returns
    -------
    Bootstrap
        With `table`, `replicates` and `n_failed`.

    References
    ----------
    Efron (1987). Better bootstrap confidence intervals. JASA 82, 171-185.

    Efron and Tibshirani (1993). An Introduction to the Bootstrap. Chapman and Hall.

    Examples
    --------
    >>> bc.bootstrap(np.arange(10.0), np.mean, method="jackknife").table["se"].round(3).item()
    0.957
    """
    check_thresholds(thresholds)
    check_choice("method", method, METHODS)
    check_choice("estimate", estimate or "mle", ("mle", "mean"))
    check_between("level", level, 0, 1)
    estimator: Estimator
    if not callable(model):
        # It loads PyMC, which a plain statistic does not need.
        from bayescheck.checks.frequentist.model_estimator import OfModel

        fitted = FittedModel.of(cast(FitLike, fit), model, thresholds, data)
        if method == "parametric":
            units, names = Units(fitted, groups=groups), fitted.leading(var_names)
        else:
            units = resampling_units(fitted, groups)
            names = parameter_names(fitted, var_names, quantities)
        estimator = OfModel(units, names, quantities or {}, estimate, seed, executor)
    elif method == "parametric" or groups is not None or estimate or quantities or var_names:
        raise InputError(
            "With data and a statistic, rows are resampled. The parametric method, groups, "
            "estimate, var_names and quantities need a fit and a model."
        )
    else:
        estimator = OfData(fit, model)
    n_boot = (10_000 if callable(model) else 1000) if n_boot is None else n_boot
    check_count("n_boot", n_boot, 50, 10**6)
    return _errors(estimator, method, n_boot, level, studentise, seed)


def _errors(
    estimator: Estimator, method: str, n_boot: int, level: float, studentise: bool, seed: int
) -> Bootstrap:
    own, rng = estimator([np.arange(estimator.n)], studentise)[0], np.random.default_rng(seed)
    if not np.isfinite(own[0]).all():
        raise InputError("The estimate is undefined on the data as they are. Check for NaN.")
    if method == "jackknife":
        return _jackknife(estimator, own[0], level, rng)
    found = np.vstack(
        [
            _resampled(
                estimator,
                method,
                part.stop - part.start,
                rng,
                studentise and part.start < MAX_PIVOTS,
            )
            for part in _parts(estimator, n_boot)
        ]
    )
    defined = _defined(found[:, 0])
    columns = intervals.percentile(own[0], found[defined, 0], level)
    if studentise:
        columns |= intervals.studentised(own, found[:MAX_PIVOTS][defined[:MAX_PIVOTS]], level)
    if method == "nonparametric":
        columns |= intervals.bca(own[0], found[defined, 0], _left_out(estimator, rng), level)
    return _result(estimator, columns, found[:, 0], level)


def _parts(estimator: Estimator, total: int) -> Any:
    parts = spans(total, min(250, 2 * 10**6 // estimator.n))
    return track(parts, "Resamples", len(parts), parts[0].stop)


def _resampled(
    estimator: Any, method: str, size: int, rng: np.random.Generator, errors: bool
) -> np.ndarray:
    if method == "parametric":
        return estimator.parametric(size, rng, errors)
    return estimator(rng.integers(estimator.n, size=(size, estimator.n)), errors)


def _defined(estimates: np.ndarray) -> np.ndarray:
    defined = np.isfinite(estimates).all(axis=1)
    if defined.mean() < MIN_DEFINED:
        raise InputError("The estimate is undefined for most resamples. Try the parametric method.")
    return defined


def _left_out(estimator: Estimator, rng: np.random.Generator) -> np.ndarray:
    """The estimate without each unit, or without each of a few hundred random bundles of them."""
    size = min(estimator.n, MAX_LEFT_OUT)
    bundles = rng.permutation(estimator.n) % size
    kept = (
        [np.flatnonzero(bundles != at) for at in range(size)[part]]
        for part in _parts(estimator, size)
    )
    return np.vstack([estimator(some, False)[:, 0] for some in kept])


def _jackknife(estimator: Estimator, own: np.ndarray, level: float, rng: Any) -> Bootstrap:
    found = _left_out(estimator, rng)
    kept = found[_defined(found)]
    n = len(kept)
    se, bias = kept.std(axis=0) * np.sqrt(n - 1), (n - 1) * (kept.mean(axis=0) - own)
    ends = intervals.end_columns("t", stats.t.interval(level, n - 1, own, se))
    return _result(estimator, {"estimate": own, "se": se, "bias": bias} | ends, found, level)


def _result(estimator: Estimator, columns: dict, found: np.ndarray, level: float) -> Bootstrap:
    table = pd.DataFrame(columns, pd.Index(estimator.labels, name="parameter"))
    lost = ~np.isfinite(found).all(axis=1)
    shown = zip(estimator.labels[:4], table["estimate"], found.T, strict=False)
    return Bootstrap(
        table=table,
        replicates=pd.DataFrame(found, columns=estimator.labels),
        n_failed=int(lost.sum()),
        findings=[_summary(table, level), *_bias_findings(table), *_lost_findings(lost.mean())],
        charts=[_chart(*each) for each in shown],
        samplers=dict(estimator.samplers),
    )


def _summary(table: pd.DataFrame, level: float) -> Finding:
    first = table.iloc[0].dropna()  # An estimate on a bound has no studentised interval.
    kind = first.index[-1].removesuffix("_high").replace("bca", "BCa")
    message = (
        f"{first.name} is {number(first['estimate'])}, with standard error {number(first['se'])} "
        f"and {percent(level)} {kind} interval {number(first.iloc[-2])} to "
        f"{number(first.iloc[-1])}."
    )
    return Finding(CODE, "note", message, value=first["se"], variable=str(first.name))


def _bias_findings(table: pd.DataFrame) -> list[Finding]:
    relative = table["bias"] / table["se"]
    biased = relative[relative.abs() > MAX_BIAS]
    if biased.empty:
        return []
    at = biased.abs().argmax()
    name, bias = str(biased.index[at]), biased.iloc[at]
    status = grading.above(abs(bias), warn=MAX_BIAS)
    message = (
        f"The estimate of {listing(biased.index)} is biased by over half its standard error, so "
        "its percentile interval misleads."
    )
    advice, sign = "Use the studentised interval.", np.sign(bias)
    return [Finding(CODE, status, message, advice, variable=name, direction=sign, size=abs(bias))]


def _lost_findings(share: float) -> list[Finding]:
    status = grading.above(share, note=0, warn=MAX_LOST)
    message = f"The estimate is undefined in {percent(share)} of the resamples, which are left out."
    return [Finding("calibration.failed", status, message, size=share)] if share else []


def _chart(label: str, estimate: float, replicates: np.ndarray) -> Chart:
    marks = [histogram(replicates), mark("vline", estimate, label="estimate", tone="alarm")]
    caption = "Healthy: one smooth heap around the estimate."
    return Chart(f"Resampled {label}", caption, label, "share of resamples", marks)
