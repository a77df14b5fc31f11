"""The bagged posterior (Huggins and Miller, 2023): the average over bootstrapped data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayescheck.checks.calibration.simulations import TOLERATED, lost_findings, short_chain
from bayescheck.checks.shared.fitted import ALTERED, SEED, FittedModel
from bayescheck.checks.shared.quantities import interval_table
from bayescheck.checks.shared.units import Units
from bayescheck.common.charts import Chart, interval_chart, mark
from bayescheck.common.errors import check_count
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import listing, number
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.draws import evenly_spaced
from bayescheck.refit.jobs import run_jobs
from bayescheck.refit.study import account

CODE = "calibration.bag"
KEPT = 40
CHAINS = 4


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Bagged(Result):
    """`fit` holds the pooled draws. `variance_ratio` in the table is about 2 for a sound model."""

    title = "Bagged posterior"

    fit: xr.DataTree
    n_failed: int
    reliable: bool


def bag(
    fit: FitLike | FittedModel,
    model: Any = None,
    n_boot: int = 100,
    *,
    groups: Any = None,
    var_names: Names = None,
    seed: int = SEED,
    executor: Any = None,
) -> Bagged:
    """Refit under `n_boot` sets of bootstrap weights, on rows or on whole `groups`, and pool."""
    check_count("n_boot", n_boot, 10, 10**5)
    fitted = FittedModel.of(fit, model)
    graph, names = fitted.need_model("Bagging"), fitted.leading(var_names)
    units, refitter = Units(fitted, groups=groups), fitted.refitter
    units.check_independent()
    resampler = units.resampler()

    def refit(job: list[int]) -> Any:
        found = refitter(resampler(np.random.default_rng(job)), job, short_chain(400))
        return found.problem or found.vectors[evenly_spaced(len(found.vectors), KEPT)]

    jobs = [[seed, at] for at in range(n_boot)]
    measured = account(list(run_jobs(refit, jobs, "Bagging", executor)))
    vectors = np.random.default_rng(seed).permutation(np.vstack(list(measured.values)))
    values = graph.reporting.reported(graph.space.constrain(vectors)[0], fitted.variables())
    pooled = graph.reporting.as_fit(values, CHAINS, fitted.fit)
    pooled.attrs[ALTERED] = "bagged"
    labels, plain = fitted.varying(names)
    table = interval_table(graph.reporting.series({name: values[name] for name in names})).loc[
        labels
    ]
    table = table.assign(
        plain_sd=plain.std(axis=1), variance_ratio=table["sd"] ** 2 / plain.var(axis=1)
    )
    findings = [_finding(fitted, table, units.n, len(measured.kept))]
    if groups is not None and graph.roles.effects:
        message = (
            "A group that is drawn twice keeps one effect, so the hyperparameters vary less than "
            "under a full cluster bootstrap."
        )
        findings.append(Finding(CODE, "note", message))
    return Bagged(
        fit=pooled,
        n_failed=measured.problems.total(),
        reliable=measured.problems.total() <= TOLERATED * n_boot,
        table=table,
        findings=findings + lost_findings(measured.problems, n_boot),
        charts=[_chart(table["variance_ratio"].nlargest(20))],
    )


def _chart(ratios: pd.Series) -> Chart:
    caption = "Healthy: near 2, or lower where the prior matters. Far above, the model is too sure."
    title, guide = "Bagged variance over plain variance", mark("vline", 2, tone="guide")
    return interval_chart(title, caption, "ratio", ratios.index, [ratios] * 3, [guide])


def _finding(fitted: FittedModel, table: pd.DataFrame, n_units: int, n_boot: int) -> Finding:
    """The excess is a variance, estimated from the resamples and from the units' scores."""
    freedom = 1 / (1 / n_boot + 4 / n_units)
    limit = 1 + special.chdtri(freedom, fitted.thresholds.false_alarm / len(table)) / freedom
    ratios = table["variance_ratio"].sort_values(ascending=False)
    most = (
        f"{number(ratios.iloc[0])} times the plain posterior's, where a sound model gives about 2"
    )
    if ratios.iloc[0] <= limit:
        return Finding(
            CODE, "pass", f"The bagged variance is at most {most}.", value=ratios.iloc[0]
        )
    message = (
        f"The model is too sure of {listing(ratios.index[ratios > limit])}: the bagged variance "
        f"is up to {most}."
    )
    advice = "Mend the noise model, or report the bagged intervals."
    return Finding(CODE, "warn", message, advice, ratios.iloc[0])
