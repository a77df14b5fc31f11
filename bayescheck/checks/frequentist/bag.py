"""The bagged posterior (Huggins and Miller, 2023): the average over bootstrapped data."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayescheck.checks.calibration.simulations import TOLERATED, lost_findings, short_chain
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import ALTERED, SEED, FittedModel
from bayescheck.checks.shared.independent import IntegratedUnits, parameter_names, resampling_units
from bayescheck.checks.shared.quantities import interval_table
from bayescheck.checks.shared.types import Labels, Workers
from bayescheck.common import grading
from bayescheck.common.charts import Chart, interval_chart, mark
from bayescheck.common.errors import check_count
from bayescheck.common.findings import Finding, graded
from bayescheck.common.result import Result
from bayescheck.common.text import listing, number
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.data.reading import TableLike
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.draws import evenly_spaced
from bayescheck.graph.opening import ModelLike
from bayescheck.refit.jobs import run_jobs
from bayescheck.refit.latent_draws import with_latent_values
from bayescheck.refit.study import account

CODE = "calibration.bag"
# Each refit's draws, and those kept: thinned tenfold, so that they are nearly independent.
DRAWS, KEPT = 400, 40
# The pooled draws are shuffled into PyMC's usual number of chains.
CHAINS = 4
# A judgement: each unit's squared score counts for a quarter of a degree of freedom, which allows
# for scores with heavier tails than a normal's.
UNITS_PER_FREEDOM = 4


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Bagged(Result):
    """The result of `bag`.

    Attributes
    ----------
    table : pandas.DataFrame
        The bagged estimates. Their `variance_ratio` is about 2 for a sound model.
    fit : xarray.DataTree
        The pooled draws. Latent values are drawn given each draw's parameters and the real data.
    n_failed : int
        The refits that failed.
    reliable : bool
        Whether few enough failed.
    """

    title = "Bagged posterior"

    fit: xr.DataTree
    n_failed: int
    reliable: bool


@checks_order
def bag(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    *,
    n_boot: int = 100,
    groups: Labels | None = None,
    var_names: Names = None,
    seed: int = SEED,
    executor: Workers | None = None,
    data: TableLike | None = None,
    thresholds: Thresholds = DEFAULT,
) -> Bagged:
    """Refit under bootstrap weights, and pool the posteriors.

    Parameters
    ----------
    fit : DataTree or path
        The fit.
    model : pymc.Model or bambi.Model
        The model that made it.
    n_boot : int, default 100
        The number of refits.
    groups : str or array-like, optional
        A label for each observation, or the name of such data. Whole groups are then resampled.
        A model's own groups are the default, with their effects integrated out.
    var_names : str or list of str, optional
        The default is the leading parameters.
    seed : int, default 0
        Seeds the random numbers.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Where the refits run. The default is this machine's threads.
    data : DataFrame or path, optional
        A table, or a CSV or Parquet file, with a row for each observation in the model's order.
        Labels can then be given as the name of one of its columns.
    thresholds : Thresholds, optional
        Its `false_alarm` sets the level of the test.

    Returns
    -------
    Bagged
        With `fit`, `table` and `reliable`.

    References
    ----------
    Huggins and Miller (2023). Reproducible model selection using bagged posteriors. Bayesian
    Analysis 18, 79-104.

    Examples
    --------
    >>> bool(1 < bc.bag(fit, model, n_boot=20).table.loc["b", "variance_ratio"] < 4)
    True
    """
    check_count("n_boot", n_boot, 10, 10**5)
    fitted = FittedModel.of(fit, model, thresholds, data)
    opened, names = fitted.need_model("Bagging"), parameter_names(fitted, var_names)
    units = resampling_units(fitted, groups)
    refitter, resampler = units.refitter, units.resampler()

    def refit(job: list[int]) -> tuple[np.ndarray | str, str]:
        found = refitter(resampler(np.random.default_rng(job)), job, short_chain(DRAWS))
        kept = found.vectors[evenly_spaced(len(found.vectors), KEPT)]
        return found.problem or kept, found.sampler

    jobs = [[seed, at] for at in range(n_boot)]
    rows, samplers = zip(*run_jobs(refit, jobs, "Bagging", executor), strict=True)
    measured = account(rows, Counter(samplers))
    rng = np.random.default_rng(seed)
    draws = opened.space.constrain(rng.permutation(np.vstack(list(measured.values))))[0]
    if isinstance(units, IntegratedUnits):
        draws = with_latent_values(opened, draws, rng)
    values = opened.reporting.reported(draws, fitted.variables())
    pooled = opened.reporting.as_fit(values, CHAINS, fitted.fit)
    pooled.attrs[ALTERED] = "bagged"
    pooled.attrs["sampler"] = ", ".join(sorted(measured.samplers))
    labels, plain = fitted.varying(names)
    series = opened.reporting.series({name: values[name] for name in names})
    table = interval_table(series).loc[labels]
    table = table.assign(
        plain_sd=plain.std(axis=1), variance_ratio=table["sd"] ** 2 / plain.var(axis=1)
    )
    findings = [_finding(fitted, table, units.n, len(measured.kept))]
    return Bagged(
        fit=pooled,
        n_failed=measured.problems.total(),
        reliable=measured.problems.total() <= TOLERATED * n_boot,
        table=table,
        samplers=dict(measured.samplers),
        findings=findings + lost_findings(measured.problems, n_boot),
        charts=[_chart(table["variance_ratio"].nlargest(20))],
    )


def _chart(ratios: pd.Series) -> Chart:
    caption = "Healthy: near 2, or lower where the prior matters. Far above, the model is too sure."
    title, guide = "Bagged variance over plain variance", mark("vline", 2, tone="guide")
    return interval_chart(title, caption, "ratio", ratios.index, [ratios] * 3, [guide])


def _finding(fitted: FittedModel, table: pd.DataFrame, n_units: int, n_boot: int) -> Finding:
    """The excess is a variance, estimated from the resamples and from the units' scores."""
    freedom = 1 / (1 / n_boot + UNITS_PER_FREEDOM / n_units)
    limit = 1 + special.chdtri(freedom, fitted.thresholds.false_alarm / len(table)) / freedom
    ratios = table["variance_ratio"].sort_values(ascending=False)
    name, ratio = str(ratios.index[0]), ratios.iloc[0]
    status = grading.above(ratio, warn=limit)
    message = _message(ratio, list(ratios.index[ratios > limit]))
    advice = "Mend the noise model, or report the bagged intervals."
    direction = int(ratio > limit)
    return graded(
        CODE, status, message, advice, ratio, variable=name, direction=direction, size=ratio
    )


def _message(ratio: float, overconfident: list[str]) -> str:
    size = f"{number(ratio)} times the plain posterior's, where a sound model gives about 2"
    if not overconfident:
        return f"The bagged variance is at most {size}."
    return (
        f"The model is too sure of {listing(overconfident)}: the bagged variance is up to {size}."
    )
