"""The widely applicable information criterion."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.units import Elpd, Units, sentence
from bayescheck.common.charts import Chart, mark, scatter
from bayescheck.common.errors import InputError
from bayescheck.common.findings import Finding
from bayescheck.common.text import plural
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.numerics.psis import k_limit

LARGE_PENALTY = 0.4


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Waic(Elpd):
    """`p_waic1` is the penalty from differences, and `p_waic2` the one from variances."""

    title = "WAIC"

    lppd: float
    p_waic1: float
    p_waic2: float


def waic(
    fit: FitLike | FittedModel,
    model: Any = None,
    *,
    var_names: Names = None,
    penalty: int = 2,
    log_jacobian: Any = None,
    by_row: bool = False,
) -> Waic:
    """WAIC on the elpd scale. Multiply by -2 for the deviance scale."""
    if penalty not in (1, 2):
        raise InputError(f"penalty must be 1 (differences) or 2 (variances); got {penalty!r}.")
    fitted = FittedModel.of(fit, model)
    units = Units(fitted, var_names, by_row=by_row)
    units.check_several()
    sums = units.summary()
    penalties = {1: 2 * (sums.lppd - sums.mean), 2: sums.variance}
    lppd = sums.lppd + units.jacobian(log_jacobian)
    # The errors of a mean and of a variance, the latter for a chi-squared shape to be safe.
    mcse = np.sqrt(
        (sums.variance + 14 * sums.variance**2) / (fitted.fit.n_draws * fitted.fit.r_eff)
    )
    fields = units.fields(lppd - penalties[penalty], penalties[penalty], mcse)
    large = (sums.variance > LARGE_PENALTY) | (sums.k > k_limit(fitted.fit.n_draws))
    reliable = not large.any() and fitted.fit.n_draws >= 100
    finding = Finding("loo.waic", "pass", sentence("WAIC", fields), value=fields["elpd"])
    if not reliable:
        cause = (
            f"{plural(int(large.sum()), 'observation')} with a penalty above {LARGE_PENALTY} or a "
            "high Pareto k"
        )
        message = (
            f"{finding.message} It is unreliable: {cause if large.any() else 'too few draws'}."
        )
        finding = Finding("loo.waic", "note", message, "Use LOO instead.", fields["elpd"])
    marks = [
        *scatter(np.arange(units.n), sums.variance, large, "too large"),
        mark("hline", y=LARGE_PENALTY, tone="guide"),
    ]
    caption = "Healthy: every penalty lies below the line."
    return Waic(
        **fields,
        reliable=reliable,
        has_jacobian=log_jacobian is not None,
        lppd=float(lppd.sum()),
        p_waic1=float(penalties[1].sum()),
        p_waic2=float(penalties[2].sum()),
        findings=[finding, *units.masked()],
        charts=[
            Chart("WAIC's penalty for each observation", caption, "observation", "penalty", marks)
        ],
    )
