"""Finds the few observations on which an estimate, or its sign, rests."""

import numpy as np

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.units import Units
from bayescheck.common.errors import Unavailable
from bayescheck.common.findings import Finding
from bayescheck.common.remedies import Remedy
from bayescheck.common.text import listing, plural

CODE = "loo.influence"
# A judgement: one observation should not move a mean by a whole posterior standard deviation.
LARGE_INFLUENCE = 1.0
# A judgement: with fewer observations for each parameter, every one is influential.
UNITS_PER_ELEMENT = 2
# A judgement: only a sign this many standard deviations from zero would be reported as sure.
CLEAR_Z = 2.5
# The normal's 95% quantile: at this z-score a 90% interval reaches zero.
INTERVAL_Z = 1.64
# A judgement: "a few" observations are at most ten, and at most one in fifty.
MAX_DROPPED, UNITS_PER_DROPPED = 10, 50
# More notes than this would repeat one another.
MAX_FINDINGS = 3
# Draws are thinned to about this many log-likelihood values for speed, but never below MIN_DRAWS.
MAX_VALUES, MIN_DRAWS = 4 * 10**6, 200


def influence(fitted: FittedModel, labels: list[str], draws: np.ndarray) -> list[Finding]:
    """Notes on the elements of `draws`, as (element, draw); none if observations are dependent."""
    try:
        units = Units(fitted)
        units.check_independent()
    except Unavailable:
        return []
    influences = units.influences(draws, max(MIN_DRAWS, MAX_VALUES // units.n))
    findings = []
    row, column = np.unravel_index(np.abs(influences).argmax(), influences.shape)
    largest = influences[row, column]
    if abs(largest) > LARGE_INFLUENCE and units.n > UNITS_PER_ELEMENT * len(labels):
        findings.append(_one_observation(labels[row], units.label(int(column)), largest))
    for label, values, shifts in zip(labels, draws, influences, strict=True):
        if dropped := _most_influential_set(values, shifts):
            sign = int(np.sign(values.mean()))
            findings.append(_fragile_sign(label, list(map(units.label, dropped)), sign))
    return findings[:MAX_FINDINGS]


def _most_influential_set(draws: np.ndarray, shifts: np.ndarray) -> list[int]:
    """The fewest observations without which the interval would reach zero, if they are few."""
    z = draws.mean() / draws.std()
    if abs(z) < CLEAR_Z or (draws > 0).all():  # A scale is above zero by construction.
        return []
    outwards = np.sign(z) * shifts
    order = np.argsort(-outwards)[: max(1, min(MAX_DROPPED, len(shifts) // UNITS_PER_DROPPED))]
    enough = np.flatnonzero(np.cumsum(outwards[order]) > abs(z) - INTERVAL_Z)
    return order[: enough[0] + 1].tolist() if len(enough) else []


def _one_observation(label: str, observation: str, shift: float) -> Finding:
    message = (
        f"{observation} alone pulls {label} {'up' if shift > 0 else 'down'} by about "
        f"{abs(shift):.1f} posterior standard deviations."
    )
    return Finding(
        CODE,
        "note",
        message,
        "Check that observation.",
        shift,
        variable=label,
        direction=np.sign(shift),
        size=abs(shift),
        remedy=Remedy("check_rows"),
    )


def _fragile_sign(label: str, observations: list[str], sign: int) -> Finding:
    message = (
        f"That {label} is {'above' if sign > 0 else 'below'} zero rests on "
        f"{plural(len(observations), 'observation')}: without {listing(observations)}, its 90% "
        "interval would probably reach zero."
    )
    advice = "Check them, and refit without them."
    return Finding(CODE, "note", message, advice, variable=label, remedy=Remedy("check_rows"))
