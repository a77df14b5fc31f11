"""Which action is best, how sure that is, and what more information could be worth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayescheck.checks.convergence.diagnostics import unconverged
from bayescheck.checks.sensitivity.heavy_tails import has_heavy_tails
from bayescheck.checks.sensitivity.priors import log_priors
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.quantities import MAX_PLOTTED, Quantities, at_each_draw
from bayescheck.common.charts import Chart, interval_chart
from bayescheck.common.errors import InputError, Unavailable
from bayescheck.common.findings import Finding, skipped
from bayescheck.common.grading import Consequence, of_fact
from bayescheck.common.remedies import Remedy
from bayescheck.common.result import Result
from bayescheck.common.text import listing, number, percent
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.fit.inference_data import FitLike
from bayescheck.graph.opening import ModelLike
from bayescheck.numerics import mixing
from bayescheck.numerics.psis import k_limit, smooth

CODE, SCALED = "sensitivity.decision", "sensitivity.decision_scaled"
# A judgement: a choice should survive halving or doubling the weight of the prior or the data.
POWERS = (0.5, 0.8, 1.25, 2.0)
# With fewer effective draws, an expected utility is off by over a tenth of its spread.
MIN_ESS = 100
# A lead within this many Monte Carlo errors could be the draws' own noise.
TIED_ERRORS = 2


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Decision(Result):
    """The best action, and how sure that is.

    Attributes
    ----------
    table : pandas.DataFrame
        Each action's expected `utility`, `shortfall` from the best, their Monte Carlo errors, and
        `chance_best`. The best comes first.
    best : str
        The action with the highest expected utility.
    evpi, evpi_mcse : float
        The expected value of perfect information, and its Monte Carlo error.
    robust : bool or None
        Whether `best` survives power-scaling; None if some powers could not be tried.
    by_power : pandas.DataFrame
        The expected utilities at each power of the prior and the likelihood; NaN where
        reweighting fails.
    """

    title = "Decision"

    best: str
    evpi: float
    evpi_mcse: float
    robust: bool | None
    by_power: pd.DataFrame


@checks_order
def decide(
    fit: FitLike | FittedModel,
    utilities: Quantities,
    model: ModelLike | None = None,
    *,
    thresholds: Thresholds = DEFAULT,
) -> Decision:
    """Choose the action with the highest expected utility.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    utilities : dict
        For each action, a function of one draw, or a number.
    model : pymc.Model or bambi.Model, optional
        The model that was fitted. Without it, power-scaling needs stored densities.
    thresholds : Thresholds, optional
        The limits to grade against, as in `audit`.

    Returns
    -------
    Decision
        With `best`, `evpi`, `robust`, `by_power` and a `table` of the actions.

    Raises
    ------
    InputError
        If there are under two actions, or a utility is not one finite number at each draw.

    References
    ----------
    Raiffa and Schlaifer (1961). Applied Statistical Decision Theory. Harvard University.

    Kallioinen, Paananen, Bürkner and Vehtari (2024). Detecting and diagnosing prior and likelihood
    sensitivity with power-scaling. Statistics and Computing 34, 57.

    Examples
    --------
    >>> bc.decide(fit, {"treat": lambda p: p["b"] - 1, "wait": 0}, model).best
    'treat'
    """
    fitted = FittedModel.of(fit, model, thresholds)
    fitted.check_unblinded()
    values = _utilities(fitted, utilities)
    values = values[values.mean().sort_values(ascending=False, kind="stable").index]
    best, table = values.columns[0], _table(values)
    regret = values.max(axis=1) - values[best]
    evpi, doubts = float(regret.mean()), unconverged({"The fit": fitted})
    try:
        by_power = _by_power(fitted, values)
        robust, scaled = _robustness(by_power, best)
    except Unavailable as why:
        by_power, robust, scaled = pd.DataFrame(), None, skipped(SCALED, why)
    findings = [_choice(table, values, evpi), scaled]
    return Decision(
        best=best,
        evpi=evpi,
        evpi_mcse=mixing.mcse(regret.to_numpy()),
        robust=robust,
        by_power=by_power,
        table=table,
        findings=doubts + [f.distrusted() if doubts else f for f in findings],
        charts=[_chart(values.iloc[:, :MAX_PLOTTED])],
    )


def _table(values: pd.DataFrame) -> pd.DataFrame:
    """From the utilities as (draw, action), with the best action first."""
    shortfall = values.rsub(values.iloc[:, 0], axis=0)
    columns = {
        "utility": values.mean(),
        "mcse": values.apply(mixing.mcse, raw=True),
        "shortfall": shortfall.mean(),
        "shortfall_mcse": shortfall.apply(mixing.mcse, raw=True),
        "chance_best": values.eq(values.max(axis=1), axis=0).mean(),
    }
    return pd.DataFrame(columns).rename_axis("action")


def _chart(values: pd.DataFrame) -> Chart:
    interval = [values.quantile(0.05), values.mean(), values.quantile(0.95)]
    caption = "Expected utility, and the range that holds 90% of the draws."
    return interval_chart("The actions", caption, "utility", values.columns, interval)


def _utilities(fitted: FittedModel, utilities: Quantities) -> pd.DataFrame:
    if not hasattr(utilities, "items") or len(utilities) < 2:
        raise InputError(
            'utilities must name two or more actions: {"act": lambda p: p["gain"], "wait": 0}.'
        )
    params, columns = {name: fitted.fit.values(name) for name in fitted.fit.posterior}, {}
    for name, utility in utilities.items():
        function = utility if callable(utility) else lambda _, value=utility: value
        columns[name] = at_each_draw(name, function, params)
        if columns[name].ndim != 1 or not np.isfinite(columns[name]).all():
            raise InputError(f"The utility of {name} must be one finite number at each draw.")
    return pd.DataFrame(columns)


def _choice(table: pd.DataFrame, values: pd.DataFrame, evpi: float) -> Finding:
    (best, second), runner_up = table.index[:2], table.iloc[1]
    heavy = list(values.columns[has_heavy_tails(values.to_numpy().T)])
    is_tied = runner_up["shortfall"] <= TIED_ERRORS * runner_up["shortfall_mcse"]
    status = of_fact(Consequence.DOUBTFUL, bool(heavy) or is_tied)
    doubt, advice, remedy = "", "", None
    if heavy:
        doubt = f"The utility of {listing(heavy)} has tails too heavy for an expectation. "
        advice = "Bound the utility."
    elif is_tied:
        doubt = f"The draws cannot tell {best} from {second}. "
        advice, remedy = "Sample more, or take either.", Remedy("more_draws")
    return Finding(CODE, status, doubt + _lead_words(table, evpi), advice, evpi, remedy=remedy)


def _lead_words(table: pd.DataFrame, evpi: float) -> str:
    (best, second), runner_up = table.index[:2], table.iloc[1]
    return (
        f"{best} is best: it leads {second} by {number(runner_up['shortfall'])} in expected "
        f"utility (Monte Carlo error {runner_up['shortfall_mcse']:.1g}), and wins in "
        f"{percent(table['chance_best'].iloc[0])} of the draws. Perfect information would be "
        f"worth {number(evpi)}."
    )


def _by_power(fitted: FittedModel, values: pd.DataFrame) -> pd.DataFrame:
    fitted.check_plain()
    prior, rows = sum(log_priors(fitted).values(), np.zeros(len(values))), {}
    for name, density in (("prior", prior), ("likelihood", fitted.log_likelihood)):
        for power in POWERS:
            found = smooth((power - 1) * density)
            is_reliable = found.k <= k_limit(len(values)) and found.ess >= MIN_ESS
            rows[name, power] = found.weights @ values if is_reliable else np.nan * values.mean()
    return pd.DataFrame(rows).T.rename_axis(["scaled", "power"])


def _robustness(by_power: pd.DataFrame, best: str) -> tuple[bool | None, Finding]:
    known = by_power.dropna()
    changed = known[known.max(axis=1) > known[best]].idxmax(axis=1)
    if len(changed):
        name, power = min(changed.index, key=lambda key: abs(np.log(key[1])))
        message = (
            f"The choice does not survive power-scaling: with the {name} at a power of {power:g}, "
            f"{changed[name, power]} is best."
        )
        status, advice = of_fact(Consequence.DOUBTFUL), "Justify the prior, or gather more data."
        return False, Finding(
            SCALED, status, message, advice, power, remedy=Remedy("justify_prior")
        )
    if len(known) < len(by_power):
        left = listing(
            f"the {name} at {power:g}" for name, power in by_power.index.difference(known.index)
        )
        message = f"{best} stays best where that could be tried, but reweighting fails for {left}."
        return None, Finding(
            SCALED, "note", message, "Decide again on draws from bc.temper.", remedy=Remedy("refit")
        )
    powers = f"from {min(POWERS):g} to {max(POWERS):g}"
    message = f"{best} stays best with the prior or the likelihood at any power {powers}."
    return True, Finding(SCALED, "pass", message)
