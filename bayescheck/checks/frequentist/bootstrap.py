"""Frequentist errors of an estimate, by resampling."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from bayescheck.checks.frequentist.estimators import Estimator, OfData, OfModel
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.quantities import Quantities
from bayescheck.checks.shared.units import Units
from bayescheck.common.charts import Chart, histogram, mark
from bayescheck.common.errors import InputError, check_between, check_choice, check_count
from bayescheck.common.findings import Finding
from bayescheck.common.parallel import spans
from bayescheck.common.progress import track
from bayescheck.common.result import Result
from bayescheck.common.text import listing, number, percent
from bayescheck.fit.inference_data import Names

CODE = "calibration.bootstrap"
METHODS = ("nonparametric", "parametric", "jackknife")
MAX_LEFT_OUT = 300
MAX_PIVOTS = 2000


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Bootstrap(Result):
    """`table` has each estimate, its standard error and bias, and the ends of each interval."""

    title = "Resampling errors"

    replicates: pd.DataFrame
    n_failed: int


def bootstrap(
    fit: Any,
    model: Any = None,
    method: str = "nonparametric",
    *,
    n_boot: int | None = None,
    level: float = 0.95,
    studentise: bool = True,
    estimate: str | None = None,
    groups: Any = None,
    var_names: Names = None,
    quantities: Quantities | None = None,
    seed: int = SEED,
    executor: Any = None,
) -> Bootstrap:
    """Standard errors, with percentile, studentised and BCa intervals.

    Call it as `bootstrap(fit, model)`, or as `bootstrap(data, statistic)` with a table, an array
    or a tuple of paired arrays. A model's `estimate` is the "mle" or, by default if it has group
    effects, the posterior "mean". `method` is "nonparametric", "parametric" or "jackknife".
    `studentise=False` leaves out the interval that needs a standard error for every resample.
    """
    check_choice("method", method, METHODS)
    check_choice("estimate", estimate or "mle", ("mle", "mean"))
    check_between("level", level, 0, 1)
    estimator: Estimator
    if not callable(model):
        units = Units(FittedModel.of(fit, model), groups=groups)
        if method != "parametric":
            units.check_independent()
        names = units.fitted.leading(var_names)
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
    sound = _sound(found[:, 0])
    columns = _percentile(own[0], found[sound, 0], level)
    if studentise:
        columns |= _studentised(own, found[:MAX_PIVOTS][sound[:MAX_PIVOTS]], level)
    if method == "nonparametric":
        columns |= _bca(own[0], found[sound, 0], _left_out(estimator, rng), level)
    return _result(estimator, columns, found[:, 0], level)


def _parts(estimator: Estimator, total: int) -> Any:
    parts = spans(total, min(250, 2 * 10**6 // estimator.n))
    return track(parts, "Resamples", len(parts), parts[0].stop)


def _resampled(
    estimator: Any, method: str, size: int, rng: np.random.Generator, errors: bool
) -> np.ndarray:
    if method == "parametric":
        return estimator.under(estimator.simulated(size, rng), errors)
    return estimator(rng.integers(estimator.n, size=(size, estimator.n)), errors)


def _sound(estimates: np.ndarray) -> np.ndarray:
    sound = np.isfinite(estimates).all(axis=1)
    if sound.mean() < 0.5:
        raise InputError("The estimate is undefined for most resamples. Try the parametric method.")
    return sound


def _left_out(estimator: Estimator, rng: np.random.Generator) -> np.ndarray:
    """The estimate without each unit, or without each of a few hundred random bundles of them."""
    size = min(estimator.n, MAX_LEFT_OUT)
    bundles = rng.permutation(estimator.n) % size
    kept = (
        [np.flatnonzero(bundles != at) for at in range(size)[part]]
        for part in _parts(estimator, size)
    )
    return np.vstack([estimator(some, False)[:, 0] for some in kept])


def _ends(name: str, ends: Any) -> dict[str, np.ndarray]:
    return {f"{name}_low": ends[0], f"{name}_high": ends[1]}


def _percentile(own: np.ndarray, estimates: np.ndarray, level: float) -> dict[str, np.ndarray]:
    return {
        "estimate": own,
        "se": estimates.std(axis=0, ddof=1),
        "bias": estimates.mean(axis=0) - own,
        **_ends("percentile", np.quantile(estimates, [(1 - level) / 2, (1 + level) / 2], axis=0)),
    }


def _studentised(own: np.ndarray, found: np.ndarray, level: float) -> dict[str, np.ndarray]:
    with np.errstate(all="ignore"):
        pivots = np.nan_to_num((found[:, 0] - own[0]) / found[:, 1], posinf=np.inf, neginf=-np.inf)
        pivots = np.quantile(pivots, [(1 + level) / 2, (1 - level) / 2], axis=0, method="nearest")
        return _ends("studentised", own[0] - pivots * own[1])


def _bca(own: np.ndarray, estimates: np.ndarray, left_out: np.ndarray, level: float) -> dict:
    """Efron (1987). The acceleration is a sixth of the skewness of the jackknife's total."""
    shift = special.ndtri(((estimates < own).mean(axis=0) + (estimates <= own).mean(axis=0)) / 2)
    z = shift + special.ndtri([[(1 - level) / 2], [(1 + level) / 2]])
    with np.errstate(all="ignore"):
        gaps = left_out.mean(axis=0) - left_out
        acceleration = (gaps**3).sum(axis=0) / (6 * (gaps**2).sum(axis=0) ** 1.5)
        levels = special.ndtr(shift + z / (1 - acceleration * z))
    return _ends("bca", stats.quantile(estimates, levels, axis=0))


def _jackknife(estimator: Estimator, own: np.ndarray, level: float, rng: Any) -> Bootstrap:
    found = _left_out(estimator, rng)
    kept = found[_sound(found)]
    n = len(kept)
    se, bias = kept.std(axis=0) * np.sqrt(n - 1), (n - 1) * (kept.mean(axis=0) - own)
    ends = _ends("t", stats.t.interval(level, n - 1, own, se))
    return _result(estimator, {"estimate": own, "se": se, "bias": bias} | ends, found, level)


def _result(estimator: Estimator, columns: dict, found: np.ndarray, level: float) -> Bootstrap:
    table = pd.DataFrame(columns, pd.Index(estimator.labels, name="parameter"))
    first, lost = table.iloc[0], ~np.isfinite(found).all(axis=1)
    kind = table.columns[-1].removesuffix("_high").replace("bca", "BCa")
    message = (
        f"{first.name} is {number(first['estimate'])}, with standard error {number(first['se'])} "
        f"and {percent(level)} {kind} interval {number(first.iloc[-2])} to "
        f"{number(first.iloc[-1])}."
    )
    findings = [Finding(CODE, "note", message, value=first["se"])]
    if len(biased := table.index[table["bias"].abs() > table["se"] / 2]):
        message = (
            f"The estimate of {listing(biased)} is biased by over half its standard error, so its "
            "percentile interval misleads."
        )
        findings.append(Finding(CODE, "warn", message, "Use the studentised interval."))
    if lost.any():
        message = (
            f"The estimate is undefined in {percent(lost.mean())} of the resamples, which are "
            "left out."
        )
        findings.append(
            Finding("calibration.failed", "warn" if lost.mean() > 0.02 else "note", message)
        )
    caption = "Healthy: one smooth heap around the estimate."
    charts = [
        Chart(
            f"Resampled {label}",
            caption,
            label,
            "share of resamples",
            [histogram(values), mark("vline", own, label="estimate", tone="alarm")],
        )
        for label, own, values in zip(
            estimator.labels[:4], table["estimate"], found.T, strict=False
        )
    ]
    replicates = pd.DataFrame(found, columns=estimator.labels)
    return Bootstrap(
        table=table,
        replicates=replicates,
        n_failed=int(lost.sum()),
        findings=findings,
        charts=charts,
    )
