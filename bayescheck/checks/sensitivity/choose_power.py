"""The power of the likelihood at which intervals have their nominal frequentist coverage."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.units import Units
from bayescheck.common.charts import interval_chart, mark
from bayescheck.common.errors import Unavailable, check_between, check_choice, check_count
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import number
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.refit.jobs import run_jobs


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Power(Result):
    """`power` suits the parameters together. `table` has the power that suits each alone."""

    title = "Recommended power of the likelihood"

    power: float


def choose_power(
    fit: FitLike | FittedModel,
    model: Any = None,
    method: str = "sandwich",
    *,
    var_names: Names = None,
    groups: Any = None,
    level: float = 0.9,
    n_sims: int = 500,
    seed: int = SEED,
    executor: Any = None,
) -> Power:
    """Match the "sandwich" variance, with no refit; or calibrate "bootstrap" coverage at `level`.

    `groups` treats whole groups, not rows, as the independent units.
    """
    check_choice("method", method, ("sandwich", "bootstrap"))
    check_between("level", level, 0, 1)
    check_count("n_sims", n_sims, 20, 10**6)
    fitted = FittedModel.of(fit, model)
    units, names = Units(fitted, groups=groups), fitted.leading(var_names)
    units.check_independent()
    labels, draws = fitted.varying(names)
    if units.n < len(labels) + 5:
        raise Unavailable(
            f"{units.n} {units.task} are too few to judge {len(labels)} parameters.",
            "Choose fewer with var_names.",
        )
    pull = units.influences(draws)
    ratios = pull.var(axis=1) * units.n**2 / (units.n - len(labels))
    powers, power = 1 / ratios, float(1 / ratios.mean())
    if method == "bootstrap":
        for round_, size in enumerate((max(20, n_sims // 5), n_sims)):
            powers, power = _calibrated(
                units,
                names,
                labels,
                draws.mean(axis=1),
                power,
                level,
                size,
                [seed, round_],
                executor,
            )
    return _result(power, pd.DataFrame({"power": powers}, pd.Index(labels, name="parameter")))


def _result(power: float, table: pd.DataFrame) -> Power:
    message = (
        f"A power of {number(power)} on the likelihood gives intervals the width that the data "
        "support"
    )
    message += f" ({number(power**-0.5)} times their present width)."
    advice = f"Refit with bc.temper(fit, model, likelihood={power:.3g}), or mend the noise model."
    finding = Finding("sensitivity.power", "note", message, advice if power < 0.7 else "", power)
    shown = table["power"].iloc[:20]
    chart = interval_chart(
        "The power that suits each parameter",
        "Healthy: all are near 1.",
        "power",
        shown.index,
        (shown, shown, shown),
        [mark("vline", 1, tone="guide")],
    )
    return Power(power=power, table=table, findings=[finding], charts=[replace(chart, log_x=True)])


def _calibrated(
    units: Units,
    names: list[str],
    labels: list[str],
    truth: np.ndarray,
    power: float,
    level: float,
    n_sims: int,
    seed: list[int],
    executor: Any,
) -> tuple[np.ndarray, float]:
    """How much wider the intervals of resampled data must be to hold the original estimate."""
    from bayescheck.refit.config import SamplerConfig

    refitter, rng = units.fitted.refitter, np.random.default_rng(seed)

    def needed(job: Any) -> np.ndarray:
        refit = refitter(job[0], job[1], SamplerConfig(1, 200, 600, min_ess=60))
        if refit.problem:
            return np.full(len(labels), np.nan)
        series = refitter.model.reporting.series(
            refitter.model.reporting.reported(refitter.draws(refit), names)
        )
        low, middle, high = np.quantile(
            [series[label] for label in labels], [(1 - level) / 2, 0.5, (1 + level) / 2], axis=1
        )
        return np.abs(truth - middle) / np.where(truth > middle, high - middle, middle - low)

    jobs = [
        (replace(units.resampler()(rng), likelihood=power), [*seed, sim]) for sim in range(n_sims)
    ]
    stretch = np.array(list(run_jobs(needed, jobs, "Bootstrap refits", executor)))
    if np.isnan(stretch).any(axis=1).mean() > 0.1:
        raise Unavailable(
            "More than a tenth of the bootstrap refits failed.", 'Use method="sandwich".'
        )
    return power / np.nanquantile(stretch, level, axis=0) ** 2, float(
        power / np.nanquantile(stretch, level) ** 2
    )
