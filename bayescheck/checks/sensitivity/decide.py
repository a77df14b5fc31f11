"""Which action is best, how sure that is, and what more information could be worth."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescheck.checks.convergence.diagnostics import unconverged
from bayescheck.checks.sensitivity.estimates import HEAVY_K, tail_k
from bayescheck.checks.sensitivity.power_scale import log_priors
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.quantities import Quantities, at_each_draw
from bayescheck.common.charts import interval_chart
from bayescheck.common.errors import InputError, Unavailable
from bayescheck.common.findings import Finding, skipped
from bayescheck.common.result import Result
from bayescheck.common.text import listing, number, percent
from bayescheck.fit.inference_data import FitLike
from bayescheck.numerics import mixing
from bayescheck.numerics.psis import k_limit, smooth

CODE, SCALED = "sensitivity.decision", "sensitivity.decision_scaled"
POWERS = (0.5, 0.8, 1.25, 2.0)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Decision(Result):
    """`table` is best first. `evpi` is the expected value of perfect information.

    `by_power` has the expected utilities with the prior or the likelihood raised to each power,
    NaN where reweighting fails. `robust` is None if those could not all be judged.
    """

    title = "Decision"

    best: str
    evpi: float
    evpi_mcse: float
    robust: bool | None
    by_power: pd.DataFrame


def decide(fit: FitLike | FittedModel, utilities: Quantities, model: Any = None) -> Decision:
    """Expected utility of each action. `utilities` maps its name to a function of one draw."""
    fitted = FittedModel.of(fit, model)
    fitted.check_unblinded()
    values = _utilities(fitted, utilities)
    values = values[values.mean().sort_values(ascending=False, kind="stable").index]
    best, top = values.columns[0], values.max(axis=1)
    shortfall, lost = values.rsub(values[best], axis=0), top - values[best]
    table = pd.DataFrame(
        {
            "utility": values.mean(),
            "mcse": values.apply(lambda column: mixing.mcse(column.to_numpy())),
            "shortfall": shortfall.mean(),
            "shortfall_mcse": shortfall.apply(lambda column: mixing.mcse(column.to_numpy())),
            "chance_best": values.eq(top, axis=0).mean(),
        }
    ).rename_axis("action")
    findings, doubts = (
        [_choice(table, values, float(lost.mean()))],
        unconverged({"The fit": fitted}),
    )
    try:
        by_power = _by_power(fitted, values)
        robust, finding = _survival(by_power, best)
    except Unavailable as why:
        by_power, robust, finding = pd.DataFrame(), None, skipped(SCALED, why)
    findings.append(finding)
    interval = [values.quantile(0.05), values.mean(), values.quantile(0.95)]
    caption = "Expected utility, and the range that holds 90% of the draws."
    return Decision(
        best=best,
        evpi=float(lost.mean()),
        evpi_mcse=mixing.mcse(lost.to_numpy()),
        robust=robust,
        by_power=by_power,
        table=table,
        findings=doubts + [f.distrusted() if doubts else f for f in findings],
        charts=[
            interval_chart(
                "The actions", caption, "utility", values.columns[:20], [v[:20] for v in interval]
            )
        ],
    )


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
    (best, second), row = table.index[:2], table.iloc[1]
    message = (
        f"{best} is best: it leads {second} by {number(row['shortfall'])} in expected utility "
        f"(Monte Carlo error {row['shortfall_mcse']:.1g}), and wins in "
        f"{percent(table['chance_best'].iloc[0])} of the draws. Perfect information would be "
        f"worth {number(evpi)}."
    )
    if len(heavy := values.columns[tail_k(values.to_numpy().T) > HEAVY_K]):
        message = (
            f"The utility of {listing(heavy)} has tails too heavy for an expectation. {message}"
        )
        return Finding(CODE, "warn", message, "Bound the utility.", evpi)
    if row["shortfall"] <= 2 * row["shortfall_mcse"]:
        message = f"The draws cannot tell {best} from {second}. {message}"
        return Finding(CODE, "warn", message, "Sample more, or take either.", evpi)
    return Finding(CODE, "pass", message, value=evpi)


def _by_power(fitted: FittedModel, values: pd.DataFrame) -> pd.DataFrame:
    fitted.check_plain()
    prior, rows = sum(log_priors(fitted).values(), np.zeros(len(values))), {}
    for name, density in (("prior", prior), ("likelihood", fitted.log_likelihood)):
        for power in POWERS:
            found = smooth((power - 1) * density)
            sound = found.k <= k_limit(len(values)) and found.ess >= 100
            rows[name, power] = found.weights @ values if sound else np.nan * values.mean()
    return pd.DataFrame(rows).T.rename_axis(["scaled", "power"])


def _survival(by_power: pd.DataFrame, best: str) -> tuple[bool | None, Finding]:
    known = by_power.dropna()
    changed = known[known.max(axis=1) > known[best]].idxmax(axis=1)
    if len(changed):
        name, power = min(changed.index, key=lambda key: abs(np.log(key[1])))
        message = (
            f"The choice does not survive power-scaling: with the {name} at a power of {power:g}, "
            f"{changed[name, power]} is best."
        )
        return False, Finding(
            SCALED, "warn", message, "Justify the prior, or gather more data.", power
        )
    if len(known) < len(by_power):
        left = listing(
            f"the {name} at {power:g}" for name, power in by_power.index.difference(known.index)
        )
        message = f"{best} stays best where that could be judged, but reweighting fails for {left}."
        return None, Finding(SCALED, "note", message, "Decide again on draws from bc.temper.")
    message = f"{best} stays best with the prior or the likelihood at any power from 0.5 to 2."
    return True, Finding(SCALED, "pass", message)
