"""The power of the likelihood at which intervals have their nominal frequentist coverage."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.independent import IntegratedUnits, parameter_names, resampling_units
from bayescheck.checks.shared.quantities import MAX_PLOTTED
from bayescheck.checks.shared.types import Labels, Workers
from bayescheck.checks.shared.units import Units
from bayescheck.common.charts import Chart, interval_chart, mark
from bayescheck.common.errors import Unavailable, check_between, check_choice, check_count
from bayescheck.common.findings import Finding
from bayescheck.common.remedies import Remedy
from bayescheck.common.result import Result
from bayescheck.common.text import number
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.data.reading import TableLike
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.opening import ModelLike
from bayescheck.refit.jobs import run_jobs
from bayescheck.refit.target import Target

# A judgement: a sandwich variance needs this many more units than there are parameters.
SPARE_UNITS = 5
# The fewest refits from which a 90% quantile can be read.
MIN_SIMS = 20
# The pilot round only finds roughly the right power, so it has this many times fewer refits.
PILOT_DIVISOR = 5
# A judgement: if more refits than this fail, those that remain are no fair sample.
MAX_FAILED = 0.1
# A judgement: under this power, intervals should be a fifth wider or more.
LOW_POWER = 0.7
# Each refit gives only three quantiles, so one short chain is enough.
TUNE, DRAWS, MIN_ESS = 200, 600, 60


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Power(Result):
    """The power of the likelihood that gives intervals their nominal coverage.

    Attributes
    ----------
    power : float
        The power that suits the parameters together.
    table : pandas.DataFrame
        The `power` that suits each alone.
    """

    title = "Recommended power of the likelihood"

    power: float


@checks_order
def choose_power(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    *,
    method: str = "sandwich",
    var_names: Names = None,
    groups: Labels | None = None,
    level: float = 0.9,
    n_sims: int = 500,
    seed: int = SEED,
    executor: Workers | None = None,
    data: TableLike | None = None,
    thresholds: Thresholds = DEFAULT,
) -> Power:
    """Recommend a power of the likelihood at which intervals have their nominal coverage.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model, optional
        The model that was fitted. The bootstrap needs it.
    method : {"sandwich", "bootstrap"}, default "sandwich"
        Match the sandwich variance, with no refit; or calibrate coverage on resampled data.
    var_names : str or list of str, optional
        The parameters to suit. By default the top-level ones.
    groups : str or array_like, optional
        A label for each observation, or the name of such data. Whole groups, not rows, are then
        the independent units. A model's own groups are the default, with their effects integrated
        out; the power is then that of the integrated likelihood.
    level : float, default 0.9
        The coverage that the bootstrap calibrates.
    n_sims : int, default 500
        Bootstrap refits, after a pilot round of a fifth as many.
    seed : int, default 0
        Seeds the refits.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the refits. By default they run on this machine.
    data : DataFrame or path, optional
        A table, or a CSV or Parquet file, with a row for each observation in the model's order.
        Labels can then be given as the name of one of its columns.
    thresholds : Thresholds, optional
        The limits to grade against, as in `audit`.

    Returns
    -------
    Power
        `power` suits the parameters together; `table` has the power for each.

    Raises
    ------
    Unavailable
        If the units are too few or dependent, or over a tenth of the refits fail.

    References
    ----------
    Syring and Martin (2019). Calibrating general posterior credible regions. Biometrika 106,
    479-486.

    Giordano and Broderick (2023). The Bayesian infinitesimal jackknife for variance.
    arXiv:2305.06466.

    Examples
    --------
    >>> 0.5 < bc.choose_power(fit, model).power < 2
    True
    """
    check_choice("method", method, ("sandwich", "bootstrap"))
    check_between("level", level, 0, 1)
    check_count("n_sims", n_sims, MIN_SIMS, 10**6)
    fitted = FittedModel.of(fit, model, thresholds, data)
    units, names = resampling_units(fitted, groups), parameter_names(fitted, var_names)
    labels, draws = fitted.varying(names)
    ratios = _sandwich_ratios(units, draws)
    powers, power = 1 / ratios, float(1 / ratios.mean())
    samplers: Counter[str] = Counter()
    if method == "bootstrap":
        means = dict(zip(labels, draws.mean(axis=1), strict=True))
        for stage, size in enumerate((max(MIN_SIMS, n_sims // PILOT_DIVISOR), n_sims)):
            jobs = _bootstrap_jobs(units, power, size, [seed, stage])
            inflation, used = _inflations(units, names, means, level, jobs, executor)
            powers = power / np.nanquantile(inflation, level, axis=0) ** 2
            power = float(power / np.nanquantile(inflation, level) ** 2)
            samplers.update(used)
    table = pd.DataFrame({"power": powers}, pd.Index(labels, name="parameter"))
    return Power(
        power=power,
        table=table,
        findings=[_finding(power, isinstance(units, IntegratedUnits))],
        charts=[_chart(table["power"].iloc[:MAX_PLOTTED])],
        samplers=dict(samplers),
    )


def _sandwich_ratios(units: Units, draws: np.ndarray) -> np.ndarray:
    """Each element's sandwich variance over its posterior variance."""
    if units.n < len(draws) + SPARE_UNITS:
        raise Unavailable(
            f"{units.n} {units.task} are too few to judge {len(draws)} parameters.",
            "Choose fewer with var_names.",
        )
    return units.influences(draws).var(axis=1) * units.n**2 / (units.n - len(draws))


def _bootstrap_jobs(
    units: Units, power: float, n_sims: int, seed: list[int]
) -> list[tuple[Target, list[int]]]:
    resampled, rng = units.resampler(), np.random.default_rng(seed)
    return [(replace(resampled(rng), likelihood=power), [*seed, sim]) for sim in range(n_sims)]


def _inflations(
    units: Units,
    names: list[str],
    means: dict[str, float],
    level: float,
    jobs: list[tuple[Target, list[int]]],
    executor: Workers | None,
) -> tuple[np.ndarray, tuple[str, ...]]:
    """How much wider each refit's intervals must be to hold the fit's means, and its sampler."""
    from bayescheck.refit.config import SamplerConfig

    refitter, config = units.refitter, SamplerConfig(1, TUNE, DRAWS, min_ess=MIN_ESS)
    truth, shares = np.array(list(means.values())), [(1 - level) / 2, 0.5, (1 + level) / 2]

    def inflation(job: tuple[Target, list[int]]) -> tuple[np.ndarray, str]:
        refit, reporting = refitter(*job, config), refitter.model.reporting
        if refit.problem:
            return np.full(len(means), np.nan), refit.sampler
        series = reporting.series(reporting.reported(refitter.draws(refit), names))
        low, median, high = np.quantile([series[label] for label in means], shares, axis=1)
        half_width = np.where(truth > median, high - median, median - low)
        return np.abs(truth - median) / half_width, refit.sampler

    rows, samplers = zip(*run_jobs(inflation, jobs, "Bootstrap refits", executor), strict=True)
    if np.isnan(rows).any(axis=1).mean() > MAX_FAILED:
        raise Unavailable(
            "More than a tenth of the bootstrap refits failed.", 'Use method="sandwich".'
        )
    return np.array(rows), samplers


def _finding(power: float, is_integrated: bool) -> Finding:
    widening, is_low = power**-0.5, power < LOW_POWER
    # Tempering powers the likelihood given the latent values, which is another posterior.
    remedy = Remedy("temper") if is_low and not is_integrated else None
    message = (
        f"A power of {number(power)} on the {'integrated ' * is_integrated}likelihood gives "
        f"intervals the width that the data support ({number(widening)} times their present width)."
    )
    advice = f"Refit with bc.temper(fit, model, likelihood={power:.3g}), or mend the noise model."
    if is_integrated:
        advice = "Report the intervals of bc.bag(fit, model), or mend the model."
    return Finding(
        "sensitivity.power",
        "note",
        message,
        advice if is_low else "",
        power,
        size=widening,
        remedy=remedy,
    )


def _chart(powers: pd.Series) -> Chart:
    title, guide = "The power that suits each parameter", mark("vline", 1, tone="guide")
    chart = interval_chart(
        title, "Healthy: all are near 1.", "power", powers.index, (powers, powers, powers), [guide]
    )
    return replace(chart, log_x=True)
