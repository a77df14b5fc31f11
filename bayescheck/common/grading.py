"""The one policy that turns evidence into a status. No check names an alarm by itself.

There are three kinds of evidence: a test, a measurement against cut-offs, and a plain fact.
"""

import math
from enum import Enum
from typing import Literal

from bayescheck.common.thresholds import Thresholds

Status = Literal["pass", "note", "warn", "fail", "skipped"]
WORST_FIRST: tuple[Status, ...] = ("fail", "warn", "skipped", "note", "pass")

# A test fails only at a p-value this many times below its level, so that nearly all of a correct
# model's false alarms are warnings.
DECISIVE = 10


class Consequence(Enum):
    """What a fact means for the numbers that a modeller would report."""

    INVALID = "fail"
    """They mean nothing."""
    DOUBTFUL = "warn"
    """They may be wrong."""
    HARMLESS = "note"
    """They stand, but the reader should know."""
    NONE = "pass"


def of_fact(consequence: Consequence, holds: bool = True) -> Status:
    """The status of a fact that needs no cut-off; a pass if it does not hold."""
    return consequence.value if holds else "pass"


def of_test(p_value: float, alpha: float, *, nominal: float = 0, size: Status = "fail") -> Status:
    """The status of a test at the level `alpha`.

    `alpha` is the test's share of the audit's false-alarm rate, and `nominal` that whole rate: a
    p-value between the two is a note. `size`, from `of_size`, is the worst status allowed.
    """
    if math.isnan(p_value):
        return "skipped"
    if p_value >= alpha:
        return "note" if p_value < nominal else "pass"
    return mildest("fail" if p_value < alpha / DECISIVE else "warn", size)


def of_size(size: float, thresholds: Thresholds) -> Status:
    """The worst status that a significant misfit of this size can have."""
    return above(size, note=-math.inf, warn=thresholds.misfit_warn, fail=thresholds.misfit_fail)


def above(
    value: float, *, note: float = math.inf, warn: float = math.inf, fail: float = math.inf
) -> Status:
    """The status of a measurement that is bad above each cut-off. NaN is never a pass."""
    if math.isnan(value):
        return "skipped"
    return (
        "fail" if value > fail else "warn" if value > warn else "note" if value > note else "pass"
    )


def below(
    value: float, *, note: float = -math.inf, warn: float = -math.inf, fail: float = -math.inf
) -> Status:
    """The status of a measurement that is bad below each cut-off. NaN is never a pass."""
    return above(-value, note=-note, warn=-warn, fail=-fail)


def worst(*statuses: Status) -> Status:
    """The gravest of these statuses."""
    return min(statuses, key=WORST_FIRST.index)


def mildest(*statuses: Status) -> Status:
    """The least grave of these statuses."""
    return max(statuses, key=WORST_FIRST.index)
