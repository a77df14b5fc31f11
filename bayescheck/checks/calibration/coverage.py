"""How often do the intervals hold the truth, over repeated data?"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayescheck.checks.calibration import simulations
from bayescheck.checks.calibration.coverage_charts import coverage_charts
from bayescheck.checks.calibration.coverage_findings import (
    central_ceiling,
    coverage_findings,
    design_notes,
)
from bayescheck.checks.calibration.coverage_truths import Truth, central_truth, simulation_truths
from bayescheck.checks.calibration.simulations import MAX_SIMS, TestQuantities, lost_findings
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.quantities import Quantities
from bayescheck.checks.shared.types import Workers
from bayescheck.common.errors import InputError, check_between, check_choice, check_count
from bayescheck.common.files import PathLike
from bayescheck.common.result import Result
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.draws import take
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.opening import ModelLike
from bayescheck.graph.outcomes.hidden_bounds import check_repeatable
from bayescheck.numerics import intervals
from bayescheck.refit.checkpoint import Checkpoint
from bayescheck.refit.study import UNREPORTED, Measured, Replication
from bayescheck.refit.target import Target

# A judgement: each tail of the widest interval needs two draws, or its ends are mere extremes.
MIN_DRAWS_OUTSIDE = 4


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Coverage(Result):
    """The result of `coverage`.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each parameter, level and truth: `coverage`, `width` and the posterior mean's
        `bias`, with Monte Carlo errors. `n` counts the simulations that reported the parameter.
    drawn : list of str
        The variables that the truth left to be drawn from their priors.
    n_failed : int
        The simulations that could not be fitted.
    least_levels : list of pandas.DataFrame
        For each truth and simulation, the lowest level whose interval held each parameter.
    """

    title = "Coverage"

    drawn: list[str]
    n_failed: int
    least_levels: list[pd.DataFrame]

    def nominal_level(self, wanted: float = 0.9) -> pd.Series:
        """The level to ask for, so as to cover this often at every truth.

        Parameters
        ----------
        wanted : float, default 0.9
            The coverage to reach.

        Returns
        -------
        pandas.Series
            A level for each parameter; NaN if none reaches it.
        """
        check_between("wanted", wanted, 0, 1)
        each = [frame.quantile(wanted, interpolation="higher") for frame in self.least_levels]
        level = pd.concat(each, axis=1).max(axis=1)
        return level.where(level < 1).rename("level")


@checks_order
def coverage(
    model: ModelLike | ModelGraph,
    truth: Truth = "prior",
    level: float | Sequence[float] = 0.9,
    n_sims: int = 200,
    *,
    interval: str = "eti",
    simulator: ModelLike | None = None,
    likelihood: float = 1.0,
    select: Callable[..., Any] | None = None,
    fit: FitLike | FittedModel | None = None,
    var_names: Names = None,
    quantities: Quantities | None = None,
    draws: int = 1000,
    seed: int = SEED,
    executor: Workers | None = None,
    checkpoint: PathLike | Checkpoint | None = None,
    thresholds: Thresholds = DEFAULT,
) -> Coverage:
    """Frequentist coverage, width and bias, from `n_sims` simulated data sets at each truth.

    Parameters
    ----------
    model : pymc.Model or bambi.Model
        The model to fit.
    truth : dict, list of dict, "prior", "posterior" or "central", default "prior"
        Values by name; a grid, as a list of those or ``{name: [values]}`` for a scalar; or a fresh
        draw for each simulation. "central" is what the deep audit runs: the most central draw of
        `fit`, where only coverage under a half is an alarm.
    level : float or list of float, default 0.9
        The intervals' levels.
    n_sims : int, default 200
        The number of simulated data sets at each truth.
    interval : {"eti", "hdi", "upper", "lower"}, default "eti"
        Equal tails, highest density, or a one-sided limit.
    simulator : pymc.Model, optional
        Another model, which supplies the data.
    likelihood : float, default 1
        The power of the likelihood in each refit.
    select : callable, optional
        From a dict of simulated data to the model to fit, or to values for the model's `pm.Data`,
        or to None if nothing would be reported.
    fit : DataTree or path, optional
        The model's fit, which starts the refits. "posterior" and "central" need it.
    var_names : str or list of str, optional
        The default is all but wide Deterministics; at "central", the leading parameters.
    quantities : dict of callable, optional
        Further quantities, each a function of a dict of the parameters' draws.
    draws : int, default 1000
        The length of each refit's one chain.
    seed : int, default 0
        Seeds the random numbers.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Where the refits study. The default is this machine's threads.
    checkpoint : str or path, optional
        A file that saves finished simulations, from which the same call resumes.
    thresholds : Thresholds, optional
        Its `false_alarm` sets the level of the test.

    Returns
    -------
    Coverage
        With `table`, `nominal_level`, `drawn` and `n_failed`.

    References
    ----------
    Morris, White and Crowther (2019). Using simulation studies to evaluate statistical methods.
    Statistics in Medicine 38, 2074-2102.

    Examples
    --------
    >>> found = bc.coverage(model, "central", n_sims=20, fit=fit)
    >>> bool(found.table.loc["b", "coverage"] > 0.6)
    True
    """
    levels = np.atleast_1d(level).tolist()
    for value in levels or [None]:
        check_between("level", value, 0, 1)
    check_count("n_sims", n_sims, 2, MAX_SIMS)
    check_count("draws", draws, max(100, int(MIN_DRAWS_OUTSIDE / (1 - max(levels)))), 10**6)
    check_choice("interval", interval, intervals.KINDS)
    check_between("likelihood", likelihood, 0)
    check_count("seed", seed, 0, 2**63)
    fitted, thresholds = simulations.optional_fit(fit, model, thresholds)
    if is_central := isinstance(truth, str) and truth == "central":
        if fitted is None or simulator is not None:
            raise InputError('truth="central" needs fit=, and no simulator.')
        truth = central_truth(fitted)
        var_names = fitted.need_model("Coverage").roles.leading if var_names is None else var_names
    is_fixed = not isinstance(truth, str)
    study = simulations.experiment(model, simulator, draws, draws, fitted, dense=is_fixed)
    study = replace(study, target=Target(likelihood=likelihood), select=select)
    check_repeatable(study.source)
    points, left = simulation_truths(study, truth, fitted, n_sims, seed)
    drawn = list(dict.fromkeys(name for names in left for name in names))
    tracked = TestQuantities.of(study, points[0], var_names, quantities)
    options = [n_sims, draws, str(seed), levels, interval, likelihood, select, quantities]
    saved = Checkpoint.of(
        checkpoint,
        model=study.refitter.model,
        simulator=simulator and study.source,
        fit=fitted and fitted.draws,
        truth=points if is_fixed else truth,
        setting=["coverage", tracked.names, *options],
    )
    found = []
    for at, truths in enumerate(points):
        if is_fixed:
            study = replace(study, held=set(study.source.variables.free).difference(left[at]))
        alike = is_fixed and not drawn and not fitted
        ready = study.warmed(take(truths, slice(1)), [seed, at, 1]) if alike else study
        label = "Coverage" + f" at truth {at + 1}" * (len(points) > 1)
        measure = partial(_measure, tracked, levels, interval)
        found.append(ready.run(measure, truths, [seed, at, 2], label, executor, saved))
    return _result(found, list(tracked.owners), levels, drawn, n_sims, thresholds, is_central)


def _measure(
    tracked: TestQuantities, levels: list[float], kind: str, trial: Replication
) -> np.ndarray:
    """Rows of the truth, the error, the lowest level that covers, then cover and width by level."""
    values = tracked.matrix(tracked.values(trial.model, trial.truth, trial.draws))
    truth, ordered = values[0], np.sort(values[1:], axis=0)
    with np.errstate(invalid="ignore"):
        rows = [truth, ordered.mean(axis=0) - truth, intervals.least_level(ordered, truth, kind)]
        for level in levels:
            low, high = intervals.interval(ordered, level, kind)
            slack = 1e-13 * np.abs(truth)
            # A limit's width is its distance from the median.
            ends = [np.where(np.isinf(end), ordered[len(ordered) // 2], end) for end in (low, high)]
            rows += [(low - slack <= truth) & (truth <= high + slack), ends[1] - ends[0]]
    return np.where(np.isnan(values).any(axis=0), np.nan, rows)


def _rows(measured: Measured, labels: list[str], levels: list[float]) -> pd.DataFrame:
    truth, error, _, *rest = (
        pd.DataFrame(v, columns=labels) for v in measured.values.swapaxes(0, 1)
    )
    n, tables = error.count(), []
    for level, covered, width in zip(levels, rest[::2], rest[1::2], strict=True):
        # With every interval covering, or none, the error is that of one doing otherwise.
        share = covered.mean().clip(1 / (n + 1), n / (n + 1))
        columns = {
            "coverage": covered.mean(),
            "mcse": np.sqrt(share * (1 - share) / n),
            "width": width.mean(),
            "width_mcse": width.sem(),
            "bias": error.mean(),
            "bias_mcse": error.sem(),
            "level": level,
            "truth": truth.max().where(np.isclose(truth.min(), truth.max(), rtol=1e-7)),
            "n": n,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables).rename_axis("parameter")


def _result(
    found: list[Measured],
    labels: list[str],
    levels: list[float],
    drawn: list[str],
    n_sims: int,
    thresholds: Thresholds,
    is_central: bool,
) -> Coverage:
    each = [_rows(measured, labels, levels) for measured in found]
    table, total = pd.concat(each), n_sims * len(found)
    problems = sum((measured.problems for measured in found), Counter())
    ceiling = central_ceiling(table) if is_central else None
    findings = [
        *coverage_findings(table, thresholds.false_alarm, ceiling),
        *lost_findings(problems, total, ceiling),
        *design_notes(drawn, problems[UNREPORTED] / total),
    ]
    return Coverage(
        table=table,
        drawn=drawn,
        n_failed=problems.total() - problems[UNREPORTED],
        least_levels=[pd.DataFrame(measured.values[:, 2], columns=labels) for measured in found],
        findings=findings,
        charts=coverage_charts(each),
        samplers=dict(sum((measured.samplers for measured in found), Counter())),
    )
