"""Tests the ranks of simulation-based calibration for uniformity, and reads their shape."""

from collections import Counter

import numpy as np
import pandas as pd

from bayescheck.checks.calibration.simulations import MIN_SIMS
from bayescheck.common import grading
from bayescheck.common.findings import Finding
from bayescheck.common.text import listing, number, p_is, percent, plural
from bayescheck.numerics.uniformity import departures, independent_p

CODE = "calibration.sbc"
JOINT = ("log_likelihood", "simulator_log_likelihood")
# A judgement: a shape is named only if its z-score has a two-sided chance of about 1% or less.
CLEAR_SHAPE = 2.5
# The central interval whose coverage the table shows.
SHOWN_LEVEL = 0.9
DIRECTIONS = {"biased up": 1, "too wide": 1, "biased down": -1, "too narrow": -1}
ADVICE = (
    "Compare the priors and the likelihood with how the data arise. If they match, the sampler is "
    "at fault: look for several modes, or reparameterise."
)


def rank_table(uniform: pd.DataFrame, owners: dict[str, str], nominal: float) -> pd.DataFrame:
    """Each variable gets an equal share of the error rate, however many elements it has."""
    sizes = Counter(owners[label] for label in uniform)
    p = independent_p(uniform.to_numpy())
    adjusted = np.minimum(1, p * len(sizes) * [sizes[owners[label]] for label in uniform])
    high, wide = departures(uniform.to_numpy())
    cases = [
        adjusted > nominal,
        np.maximum(abs(high), abs(wide)) < CLEAR_SHAPE,
        abs(high) > abs(wide),
    ]
    biased = np.where(high > 0, "biased down", "biased up")
    shape = np.select(
        cases, ["uniform", "misshapen", biased], np.where(wide > 0, "too narrow", "too wide")
    )
    columns = {
        "coverage_90": (abs(uniform - 0.5) < SHOWN_LEVEL / 2).mean(),
        "p": p,
        "p_adjusted": adjusted,
    }
    return pd.DataFrame(columns | {"shape": shape}).rename_axis("quantity")


def uniformity_finding(table: pd.DataFrame, n: int, level: float, nominal: float) -> Finding:
    """One verdict on all quantities: an alarm below `level`, and a note below `nominal`."""
    p_value = table["p_adjusted"].min()
    status = grading.of_test(p_value, level, nominal=nominal)
    if status == "skipped":
        return Finding(CODE, status, "No quantity could be ranked.")
    if p_value >= level and n < MIN_SIMS:
        return Finding(CODE, "skipped", f"{n} simulations are too few to judge.", "Run 300.")
    if status == "pass":
        message = (
            f"The ranks of {len(table):,} quantities are uniform over {plural(n, 'simulation')} "
            f"(smallest adjusted p = {number(p_value)})."
        )
        return Finding(CODE, status, message, value=p_value)
    is_clear = p_value < level
    affected = table[table["p_adjusted"] < (level if is_clear else nominal)]
    affected = affected.sort_values("p", kind="stable")
    # The shape of a log-likelihood's ranks says little, so a parameter's is read first.
    parameters = affected[[not str(label).endswith(JOINT[0]) for label in affected.index]]
    worst = (parameters if len(parameters) else affected).iloc[0]
    message = (
        f"The inference {'is not' if is_clear else 'may not be'} calibrated: {_reading(worst)}. "
        f"Affected: {listing(affected.index)} (adjusted {p_is(p_value)}, "
        f"{plural(n, 'simulation')})."
    )
    return Finding(
        CODE,
        status,
        message,
        ADVICE if is_clear else "This may be chance. Raise n_sims to settle it.",
        p_value,
        variable=str(worst.name),
        direction=DIRECTIONS.get(worst["shape"], 0) if len(parameters) else 0,
        size=abs(worst["coverage_90"] - SHOWN_LEVEL),
    )


def _reading(row: pd.Series) -> str:
    if str(row.name).endswith(JOINT[0]):
        return (
            "the draws fit the data better or worse than the truth does, as when the model "
            "ignores some of the data or has the wrong noise"
        )
    return (
        f"the posterior of {row.name} is {row['shape']}, and its {percent(SHOWN_LEVEL)} intervals "
        f"hold the truth {percent(row['coverage_90'])} of the time"
    )
