"""AIC, BIC, DIC, WAIC and LOO side by side, on the deviance scale."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayescheck.checks.cross_validation.elpd import Elpd
from bayescheck.checks.cross_validation.loo import loo
from bayescheck.checks.cross_validation.waic import waic
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.units import Units
from bayescheck.common.charts import Chart, interval_chart
from bayescheck.common.errors import Unavailable
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import listing
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.fit.inference_data import FitLike
from bayescheck.graph.opening import ModelLike

# A judgement: enough starting points to notice a second maximum.
STARTS = 4
# A judgement: DIC's penalty can fall this far below zero by Monte Carlo error alone.
MIN_DIC_PENALTY = -0.05


class Row(NamedTuple):
    """One criterion, on the deviance scale."""

    value: float = np.nan
    p: float = np.nan
    se: float = np.nan
    note: str = ""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Criteria(Result):
    """Information criteria on the deviance scale; lower is better.

    Attributes
    ----------
    table : pandas.DataFrame
        Each criterion's `value`, effective parameters `p` and standard error `se`. One that is
        undefined is NaN, and `note` says why.
    """

    title = "Information criteria"


@checks_order
def criteria(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    *,
    thresholds: Thresholds = DEFAULT,
    seed: int = SEED,
) -> Criteria:
    """Compute AIC, BIC, DIC, WAIC and LOO. The first three need the model.

    Imputed values and discrete states are integrated out. DIC and WAIC are conditional on group
    effects, and AIC and BIC are undefined with them.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model, optional
        The model that was fitted.
    thresholds : Thresholds, optional
        The cut-offs to grade against.
    seed : int, default 0
        Seeds any refits and simulations.

    Returns
    -------
    Criteria
        A row for each criterion, with its effective number of parameters.

    References
    ----------
    Gelman, Hwang and Vehtari (2014). Understanding predictive information criteria for Bayesian
    models. Statistics and Computing.

    Examples
    --------
    >>> int(bc.criteria(fit, model).table.loc["AIC", "p"])
    3
    """
    fitted = FittedModel.of(fit, model, thresholds)
    units, maximum = Units(fitted), cache(partial(_least_deviance, fitted))

    def penalised(cost: float) -> Row:
        deviance, k = maximum()
        return Row(deviance + cost * k, k)

    def bic() -> Row:
        units.check_counted()
        return penalised(np.log(units.n))

    makers: dict[str, Callable[[], Row | Elpd]] = {
        "AIC": lambda: penalised(2),
        "BIC": bic,
        "DIC": lambda: _dic(fitted),
        "WAIC": lambda: waic(fitted),
        "LOO": lambda: loo(fitted, seed=seed),
    }
    rows, findings, samplers = {}, [], Counter[str]()
    for name, make in makers.items():
        try:
            found = make()
        except Unavailable as why:
            found, message = Row(note=why.reason), f"{name} is undefined. {why.reason}"
            findings.append(Finding("loo.criteria", "skipped", message, why.remedy))
        if isinstance(found, Elpd):
            findings += found.findings
            samplers.update(found.samplers)
            found = _on_deviance_scale(found)
        rows[name] = found
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="criterion"))
    return Criteria(table=table, findings=findings, charts=[_chart(table)], samplers=dict(samplers))


def _least_deviance(fitted: FittedModel) -> tuple[float, int]:
    """The deviance at the maximum of the likelihood, and the number of parameters."""
    model = fitted.need_model("A maximum of the likelihood")
    model.roles.check_fixed_or_latent()
    if effects := [name for name in model.roles.effects if not model.variables.is_discrete(name)]:
        raise Unavailable(
            f"The model has effects ({listing(effects)}), which partial pooling leaves without a "
            "plain count of parameters.",
            "Integrate them out, as pm.BetaBinomial or pm.Mixture does; or use LOO.",
        )
    from bayescheck.refit.maximum_likelihood import Maximiser

    maximiser = Maximiser(model, fitted.draws)
    return -2 * maximiser(starts=STARTS).log_likelihood[0], maximiser.n_parameters


def _on_deviance_scale(result: Elpd) -> Row:
    note = ""
    if not result.reliable:
        note = result.findings[0].message if np.isnan(result.elpd) else "unreliable"
    return Row(-2 * result.elpd, result.p, 2 * result.se, note)


def _chart(table: pd.DataFrame) -> Chart:
    value, se = table["value"], table["se"].fillna(0)
    caption = "Lower is better. Bars are one standard error; they say nothing about differences."
    return interval_chart(
        "Criteria", caption, "deviance scale", table.index, (value - se, value, value + se)
    )


def _dic(fitted: FittedModel) -> Row:
    model = fitted.need_model("The likelihood at the posterior mean")
    from bayescheck.graph.plug_in import likelihood_at_mean, mean_likelihood

    at_mean = likelihood_at_mean(model, fitted.draws)
    p = 2 * (at_mean - mean_likelihood(model, fitted.draws))
    if not np.isfinite(p) or p < MIN_DIC_PENALTY:
        raise Unavailable(
            "The posterior mean fits worse than a typical draw, as with several modes.", "Use LOO."
        )
    return Row(-2 * at_mean + 2 * p, p)
