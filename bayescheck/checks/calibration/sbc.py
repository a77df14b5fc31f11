"""Simulation-based calibration: does the posterior rank the truth as it ranks its own draws?"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescheck.checks.calibration import simulations
from bayescheck.checks.calibration.simulations import (
    MAX_SIMS,
    TOLERATED,
    TestQuantities,
    lost_findings,
)
from bayescheck.checks.predictive.loo_pit import ecdf_chart
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.quantities import Quantities
from bayescheck.common import grading
from bayescheck.common.errors import InputError, check_between, check_count
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.tables import Table
from bayescheck.common.text import listing, number, p_is, percent, plural
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.draws import count
from bayescheck.graph.model import ModelGraph
from bayescheck.numerics.uniformity import departures, independent_p
from bayescheck.refit.checkpoint import Checkpoint
from bayescheck.refit.refitter import Refitter
from bayescheck.refit.study import ABSURD, Measured, Replication, SimulationStudy
from bayescheck.refit.target import Target
from bayescheck.refit.truths import from_prior

CODE = "calibration.sbc"
THINNING = 10
MIN_SIMS = 20
JOINT = ("log_likelihood", "simulator_log_likelihood")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Sbc(Result):
    """`ranks` counts the draws below each truth, from 0 to `max_rank`.

    It has the simulations that gave a result. `n_failed` counts all the others, of which
    `n_absurd` had unusable data. `p_value` allows for the number of quantities.
    """

    title = "Simulation-based calibration"

    ranks: xr.Dataset
    max_rank: int
    passed: bool
    p_value: float
    n_failed: int
    n_absurd: int

    def shown_table(self) -> Table:
        return Table.of(self.table.sort_values("p_adjusted", kind="stable"))


def sbc(
    model: Any,
    n_sims: int = 300,
    simulator: Any = None,
    *,
    fit: FitLike | FittedModel | None = None,
    var_names: Names = None,
    quantities: Quantities | None = None,
    draws: int = 600,
    alpha: float = 0.05,
    seed: int = SEED,
    executor: Any = None,
    checkpoint: Any = None,
) -> Sbc:
    """Draw truths, simulate data, refit, and test that the truths' ranks are uniform.

    Truths come from the prior, of `simulator` if one is given. With `fit` they come from its
    posterior, and each refit sees the real and the simulated data. Each refit is one chain of
    `draws`, thinned tenfold. The joint log-likelihood and `quantities` are ranked too.
    """
    check_count("n_sims", n_sims, 2, MAX_SIMS)
    check_count("draws", draws, 100, 10**6)
    check_between("alpha", alpha, 0, 1)
    check_count("seed", seed, 0, 2**63)
    if fit is not None and simulator is not None:
        raise InputError(
            "Posterior SBC draws from the model itself. Give fit or simulator, not both."
        )
    fitted = None if fit is None else FittedModel.of(fit, model)
    run = simulations.experiment(model, simulator, draws, draws // THINNING, fitted)
    if fitted:
        run = replace(run, target=Target(extra=run.source.variables.observed))
        truths = simulations.posterior_truths(fitted, n_sims)
    else:
        own = run.refitter if simulator is None else Refitter.cold(run.source)
        truths = from_prior(own, n_sims, seed)
    tracked = TestQuantities.of(run, truths, var_names, quantities)
    judges = _judges(run, tracked)
    saved = Checkpoint.of(
        checkpoint,
        model=run.refitter.model,
        simulator=simulator and run.source,
        fit=fitted and truths,
        setting=["sbc", n_sims, draws, str(seed), tracked.names, quantities],
    )
    # The bare seed would replay the stream that many users simulate their own data from.
    measured = run.run(partial(_ranks, tracked, judges), truths, [seed, 5], "SBC", executor, saved)
    return _result(run, tracked, list(judges), measured, alpha, seed)


def _judges(run: SimulationStudy, tracked: TestQuantities) -> dict[str, bool]:
    """The log-likelihoods that can be ranked, and whether each is the simulator's.

    A model that ignores its data has a constant one, so only the simulator's exposes it.
    """

    def is_known(model: ModelGraph) -> bool:
        return all(
            set(model.dependencies.parents(n)) <= set(tracked.shared)
            for n in model.roles.likelihood
        )

    models = dict.fromkeys([run.refitter.model, run.source])
    pairs = zip(JOINT, models, (False, True), strict=False)
    return {label: theirs for label, model, theirs in pairs if is_known(model)}


def _ranks(tracked: TestQuantities, judges: dict[str, bool], trial: Replication) -> np.ndarray:
    values = tracked.values(trial.model, trial.truth, trial.draws)
    columns = [tracked.matrix(values)]
    for theirs in judges.values():
        model, held = (tracked.source, trial.truth) if theirs else (trial.model, trial.draws)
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
    run: SimulationStudy,
    tracked: TestQuantities,
    joint: list[str],
    measured: Measured,
    alpha: float,
    seed: int,
) -> Sbc:
    owners = tracked.owners | {_fresh(label, tracked): _fresh(label, tracked) for label in joint}
    ranks = pd.DataFrame(measured.values, measured.kept, list(owners))
    jitter = np.random.default_rng([seed, 2]).random(ranks.shape)
    uniform = ((ranks + jitter) / (run.kept_draws + 1)).dropna(axis=1)
    table, n_sims = _table(uniform, owners), len(ranks) + measured.problems.total()
    findings = [_verdict(table, len(ranks), alpha), *lost_findings(measured.problems, n_sims)]
    if undefined := [label for label in owners if label not in uniform]:
        message = f"{listing(undefined)} could not be ranked: some values are NaN."
        findings.append(Finding(CODE, "skipped", message, "Define them for every draw."))
    if not joint:
        message = "No log-likelihood could be ranked, so a model that ignores its data would pass."
        findings.append(Finding(CODE, "note", message, "Give both models the same variables."))
    broken = (measured.problems.total() - measured.problems[ABSURD]) / n_sims > TOLERATED
    worst = table.sort_values("p_adjusted", kind="stable").index[:4]
    return Sbc(
        ranks=_dataset(run.refitter.model, ranks, owners),
        max_rank=run.kept_draws,
        passed=findings[0].status == "pass" and not broken and not undefined,
        p_value=float(table["p_adjusted"].min()),
        n_failed=measured.problems.total(),
        n_absurd=measured.problems[ABSURD],
        table=table,
        findings=findings,
        charts=[ecdf_chart(f"SBC: {q}", "rank of the truth", uniform[q].to_numpy()) for q in worst],
    )


def _fresh(label: str, tracked: TestQuantities) -> str:
    return f"joint_{label}" if label in tracked.owners.values() else label


def _table(uniform: pd.DataFrame, owners: dict[str, str]) -> pd.DataFrame:
    """Each variable gets an equal share of the error rate, however many elements it has."""
    sizes = Counter(owners[label] for label in uniform)
    p = independent_p(uniform.to_numpy())
    adjusted = np.minimum(1, p * len(sizes) * [sizes[owners[label]] for label in uniform])
    high, wide = departures(uniform.to_numpy())
    cases = [adjusted > 0.05, np.maximum(abs(high), abs(wide)) < 2.5, abs(high) > abs(wide)]
    biased = np.where(high > 0, "biased down", "biased up")
    shape = np.select(
        cases, ["uniform", "misshapen", biased], np.where(wide > 0, "too narrow", "too wide")
    )
    columns = {"coverage_90": (abs(uniform - 0.5) < 0.45).mean(), "p": p, "p_adjusted": adjusted}
    return pd.DataFrame(columns | {"shape": shape}).rename_axis("quantity")


def _verdict(table: pd.DataFrame, n: int, alpha: float) -> Finding:
    least = table["p_adjusted"].min()
    if least >= alpha:
        message = (
            f"The ranks of {len(table):,} quantities are uniform over {plural(n, 'simulation')} "
            f"(smallest adjusted p = {number(least)})."
        )
        if n < MIN_SIMS:
            return Finding(CODE, "skipped", f"{n} simulations are too few to judge.", "Run 300.")
        return Finding(CODE, "pass", message, value=least)
    bad = table[table["p_adjusted"] < alpha].sort_values("p", kind="stable")
    # The shape of a log-likelihood's ranks says little, so a parameter's is read first.
    own = bad[[not str(label).endswith(JOINT[0]) for label in bad.index]]
    if len(own):
        reading = (
            f"the posterior of {own.index[0]} is {own['shape'].iloc[0]}, and its 90% intervals "
            f"hold the truth {percent(own['coverage_90'].iloc[0])} of the time"
        )
    else:
        reading = (
            "the draws fit the data better or worse than the truth does, as when the model "
            "ignores some of the data or has the wrong noise"
        )
    message = (
        f"The inference is not calibrated: {reading}. Affected: {listing(bad.index)} (adjusted "
        f"{p_is(least)}, {plural(n, 'simulation')})."
    )
    advice = (
        "Compare the priors and the likelihood with how the data arise. If they match, the "
        "sampler is at fault: look for several modes, or reparameterise."
    )
    return Finding(CODE, grading.of_test(least, alpha), message, advice, least)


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
