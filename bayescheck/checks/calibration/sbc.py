"""Simulation-based calibration: does the posterior rank the truth as it ranks its own draws?"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from bayescheck.checks.calibration import simulations
from bayescheck.checks.calibration.rank_tests import CODE, JOINT, rank_table, uniformity_finding
from bayescheck.checks.calibration.simulations import (
    MAX_SIMS,
    TOLERATED,
    TestQuantities,
    lost_findings,
)
from bayescheck.checks.predictive.loo_pit import ecdf_chart
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.quantities import Quantities
from bayescheck.checks.shared.types import Workers
from bayescheck.common.errors import InputError, check_between, check_count
from bayescheck.common.files import PathLike
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.tables import Table
from bayescheck.common.text import listing
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.draws import count
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.opening import ModelLike
from bayescheck.refit.checkpoint import Checkpoint
from bayescheck.refit.refitter import Refitter
from bayescheck.refit.study import ABSURD, Measured, Replication, SimulationStudy
from bayescheck.refit.truths import from_prior

# Ranks need nearly independent draws (Talts et al., 2018); a refit's ESS is at least an eighth.
THINNING = 10


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Sbc(Result):
    """The result of `sbc`.

    Attributes
    ----------
    table : pandas.DataFrame
        For each quantity: `coverage_90`, `p`, `p_adjusted` and the `shape` of its ranks.
    ranks : xarray.Dataset
        The number of draws below each truth, in the simulations that gave a result.
    max_rank : int
        The largest possible rank.
    passed : bool
        Whether `p_value` is at or above the nominal level, and enough could be ranked.
    p_value : float
        The smallest p-value, adjusted for the number of quantities.
    n_failed, n_absurd : int
        The simulations without a result, and those of them whose data were unusable.
    """

    title = "Simulation-based calibration"

    ranks: xr.Dataset
    max_rank: int
    passed: bool
    p_value: float
    n_failed: int
    n_absurd: int

    def shown_table(self) -> Table:
        """Give the table with the least uniform quantities first.

        Returns
        -------
        Table
            Plain data.
        """
        return Table.of(self.table.sort_values("p_adjusted", kind="stable"))


@checks_order
def sbc(
    model: ModelLike | ModelGraph,
    n_sims: int = 300,
    simulator: ModelLike | None = None,
    *,
    fit: FitLike | FittedModel | None = None,
    var_names: Names = None,
    quantities: Quantities | None = None,
    draws: int = 600,
    alpha: float | None = None,
    seed: int = SEED,
    executor: Workers | None = None,
    checkpoint: PathLike | Checkpoint | None = None,
    thresholds: Thresholds = DEFAULT,
) -> Sbc:
    """Draw truths, simulate data, refit, and test that the truths' ranks are uniform.

    The joint log-likelihood is ranked too, which exposes inference that ignores the data.

    Parameters
    ----------
    model : pymc.Model or bambi.Model
        The model to fit.
    n_sims : int, default 300
        The number of simulated data sets.
    simulator : pymc.Model, optional
        Another model, which supplies the truths and the data.
    fit : DataTree or path, optional
        Take the truths from this posterior, as the deep audit does, and not from the prior. Each
        refit then sees both the real and the simulated data.
    var_names : str or list of str, optional
        The variables to rank. The default is all but wide Deterministics.
    quantities : dict of callable, optional
        Further quantities, each a function of a dict of the parameters' draws.
    draws : int, default 600
        The length of each refit's one chain, which is thinned tenfold.
    alpha : float, optional
        The level of the test. By default it alarms at its level in the audit, and is a note
        between that and `thresholds.false_alarm`.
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
    Sbc
        With `ranks`, `passed`, `p_value` and `n_failed`.

    References
    ----------
    Talts, Betancourt, Simpson, Vehtari and Gelman (2018). Validating Bayesian inference algorithms
    with simulation-based calibration. arXiv:1804.06788.

    Modrák et al. (2023). Simulation-based calibration checking for Bayesian computation: the choice
    of test quantities shapes sensitivity. Bayesian Analysis.

    Examples
    --------
    >>> bc.sbc(model, n_sims=20, fit=fit).table.index.sort_values().tolist()
    ['a', 'b', 'log_likelihood', 'sigma']
    """
    check_count("n_sims", n_sims, 2, MAX_SIMS)
    check_count("draws", draws, 100, 10**6)
    if alpha is not None:
        check_between("alpha", alpha, 0, 1)
    check_count("seed", seed, 0, 2**63)
    if fit is not None and simulator is not None:
        raise InputError(
            "Posterior SBC draws from the model itself. Give fit or simulator, not both."
        )
    fitted, thresholds = simulations.optional_fit(fit, model, thresholds)
    study = simulations.experiment(model, simulator, draws, draws // THINNING, fitted)
    if fitted:
        study = study.beside_real_data()
        truths = simulations.posterior_truths(fitted, n_sims)
    else:
        own = study.refitter if simulator is None else Refitter.cold(study.source)
        truths = from_prior(own, n_sims, seed)
    tracked = TestQuantities.of(study, truths, var_names, quantities)
    likelihoods = _rankable_likelihoods(study, tracked)
    saved = Checkpoint.of(
        checkpoint,
        model=study.refitter.model,
        simulator=simulator and study.source,
        fit=fitted and truths,
        setting=["sbc", n_sims, draws, str(seed), tracked.names, quantities],
    )
    # The bare seed would replay the stream that many users simulate their own data from.
    measured = study.run(
        partial(_ranks, tracked, likelihoods), truths, [seed, 5], "SBC", executor, saved
    )
    return _result(study, tracked, list(likelihoods), measured, alpha, thresholds, seed)


def _rankable_likelihoods(study: SimulationStudy, tracked: TestQuantities) -> dict[str, bool]:
    """The log-likelihoods that can be ranked, and whether each is the simulator's.

    A model that ignores its data has a constant one, so only the simulator's exposes it.
    """

    def is_known(model: ModelGraph) -> bool:
        return all(
            set(model.dependencies.parents(n)) <= set(tracked.shared)
            for n in model.roles.likelihood
        )

    models = dict.fromkeys([study.refitter.model, study.source])
    pairs = zip(JOINT, models, (False, True), strict=False)
    return {label: is_simulators for label, model, is_simulators in pairs if is_known(model)}


def _ranks(tracked: TestQuantities, likelihoods: dict[str, bool], trial: Replication) -> np.ndarray:
    values = tracked.values(trial.model, trial.truth, trial.draws)
    columns = [tracked.matrix(values)]
    for is_simulators in likelihoods.values():
        model, held = (tracked.source, trial.truth) if is_simulators else (trial.model, trial.draws)
        data = {
            n: np.broadcast_to(held[n][0], (count(values), *model.variables.shapes[n]))
            for n in model.variables.data
        }
        columns.append(
            model.expressions.log_density(
                model.roles.likelihood, model.reporting.internal(values) | data
            )[:, None]
        )
    truth, draws = np.split(np.hstack(columns), [1])
    tied = np.isclose(draws, truth, rtol=1e-13, atol=0)
    ranks = np.sum((draws < truth) & ~tied, axis=0) + trial.rng.integers(tied.sum(axis=0) + 1)
    return np.where(np.isnan(truth[0]) | np.isnan(draws).any(axis=0), np.nan, ranks)


def _result(
    study: SimulationStudy,
    tracked: TestQuantities,
    joint: list[str],
    measured: Measured,
    alpha: float | None,
    thresholds: Thresholds,
    seed: int,
) -> Sbc:
    owners = tracked.owners | {
        _unique_label(label, tracked): _unique_label(label, tracked) for label in joint
    }
    ranks = pd.DataFrame(measured.values, measured.kept, list(owners))
    jitter = np.random.default_rng([seed, 2]).random(ranks.shape)
    uniform = ((ranks + jitter) / (study.kept_draws + 1)).dropna(axis=1)
    table = rank_table(uniform, owners, max(alpha or 0, thresholds.false_alarm))
    n_sims, p_value = len(ranks) + measured.problems.total(), float(table["p_adjusted"].min())
    level, nominal = alpha or simulations.audit_level(thresholds), alpha or thresholds.false_alarm
    findings = [
        uniformity_finding(table, len(ranks), level, nominal),
        *lost_findings(measured.problems, n_sims),
        *simulations.fixed_bounds_notes(study.source),
    ]
    if undefined := [label for label in owners if label not in uniform]:
        message = f"{listing(undefined)} could not be ranked: some values are NaN."
        findings.append(Finding(CODE, "skipped", message, "Define them for every draw."))
    if not joint:
        message = "No log-likelihood could be ranked, so a model that ignores its data would pass."
        findings.append(Finding(CODE, "note", message, "Give both models the same variables."))
    broken = (measured.problems.total() - measured.problems[ABSURD]) / n_sims > TOLERATED
    worst = table.sort_values("p_adjusted", kind="stable").index[:4]
    return Sbc(
        ranks=_dataset(study.refitter.model, ranks, owners),
        max_rank=study.kept_draws,
        passed=p_value >= nominal
        and len(ranks) >= simulations.MIN_SIMS
        and not broken
        and not undefined,
        p_value=p_value,
        n_failed=measured.problems.total(),
        n_absurd=measured.problems[ABSURD],
        table=table,
        findings=findings,
        samplers=dict(measured.samplers),
        charts=[ecdf_chart(f"SBC: {q}", "rank of the truth", uniform[q].to_numpy()) for q in worst],
    )


def _unique_label(label: str, tracked: TestQuantities) -> str:
    return f"joint_{label}" if label in tracked.owners.values() else label


def _dataset(model: ModelGraph, ranks: pd.DataFrame, owners: dict[str, str]) -> xr.Dataset:
    arrays = {}
    for name in dict.fromkeys(owners.values()):
        values = ranks[[label for label in owners if owners[label] == name]].to_numpy()
        values = values if np.isnan(values).any() else values.astype(int)
        shape = model.reporting.shapes.get(name, values.shape[1:] if name not in owners else ())
        layout = model.variables.layout(name, shape)
        dims = ("simulation", *layout.dims)
        arrays[name] = xr.DataArray(values.reshape(-1, *shape), layout.coords, dims)
    return xr.Dataset(arrays, {"simulation": ranks.index.to_numpy()})
