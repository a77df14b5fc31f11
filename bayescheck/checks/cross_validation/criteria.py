"""AIC, BIC, DIC, WAIC and LOO side by side, on the deviance scale."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from bayescheck.checks.cross_validation.loo import loo
from bayescheck.checks.cross_validation.waic import waic
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.units import Elpd, Units
from bayescheck.common.charts import interval_chart
from bayescheck.common.errors import Unavailable
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.fit.inference_data import FitLike

Row = tuple[float, float, float, str]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Criteria(Result):
    """Lower is better. A criterion that is undefined is NaN, and `note` says why."""

    title = "Information criteria"


def criteria(fit: FitLike | FittedModel, model: Any = None, *, seed: int = SEED) -> Criteria:
    """Five criteria with their effective numbers of parameters. The first three need the model."""
    fitted = FittedModel.of(fit, model)
    n = Units(fitted).n
    findings: list[Finding] = []

    @cache
    def maximum() -> tuple[float, int]:
        from bayescheck.refit.maximum_likelihood import Maximiser

        maximiser = Maximiser(fitted.need_model("A maximum of the likelihood"), fitted.draws)
        return -2 * maximiser(starts=4).log_likelihood[0], maximiser.n_parameters

    def penalised(cost: float) -> Row:
        deviance, k = maximum()
        return deviance + cost * k, k, np.nan, ""

    def predictive(result: Elpd) -> Row:
        findings.extend(result.findings)
        note = "" if result.reliable else result.findings[0].message
        return (
            -2 * result.elpd,
            result.p,
            2 * result.se,
            note if np.isnan(result.elpd) else note and "unreliable",
        )

    makers: dict[str, Callable[[], Row]] = {
        "AIC": lambda: penalised(2),
        "BIC": lambda: penalised(np.log(n)),
        "DIC": lambda: _dic(fitted),
        "WAIC": lambda: predictive(waic(fitted)),
        "LOO": lambda: predictive(loo(fitted, seed=seed)),
    }
    rows = {}
    for name, make in makers.items():
        try:
            rows[name] = make()
        except Unavailable as why:
            rows[name] = (np.nan, np.nan, np.nan, why.reason)
            findings.append(
                Finding("loo.criteria", "skipped", f"{name} is undefined. {why.reason}", why.remedy)
            )
    table = pd.DataFrame.from_dict(rows, "index", columns=["value", "p", "se", "note"])
    value, se = table["value"], table["se"].fillna(0)
    caption = "Lower is better. Bars are one standard error; they say nothing about differences."
    chart = interval_chart(
        "Criteria", caption, "deviance scale", table.index, (value - se, value, value + se)
    )
    return Criteria(table=table.rename_axis("criterion"), findings=findings, charts=[chart])


def _dic(fitted: FittedModel) -> Row:
    from bayescheck.graph.plug_in import likelihood_at_mean

    at_mean = likelihood_at_mean(
        fitted.need_model("The likelihood at the posterior mean"), fitted.draws
    )
    p = 2 * (at_mean - fitted.log_likelihood.mean())
    if not np.isfinite(p) or p < -0.05:
        raise Unavailable(
            "The posterior mean fits worse than a typical draw, as with several modes.", "Use LOO."
        )
    return -2 * at_mean + 2 * p, p, np.nan, ""
