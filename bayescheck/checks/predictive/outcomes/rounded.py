"""Rounding so coarse that a continuous likelihood misdescribes the data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.misfit.tests import NOISE, Kind, Test
from bayescheck.checks.shared.residuals import MAX_RESIDUAL
from bayescheck.common.charts import Chart, histogram, mark
from bayescheck.common.remedies import RemedyKind
from bayescheck.common.text import number
from bayescheck.numerics.rounding import COARSE

# Values of a continuous distribution never tie, so this needs next to none of the budget.
ROUNDING_KINDS = {"rounding": Kind(0.01, NOISE)}


@dataclass(frozen=True, eq=False)
class CoarseRounding:
    """The evidence that an outcome's grid is wide beside its noise."""

    battery: Battery
    remedy: RemedyKind = "rounding"

    @property
    def size(self) -> float:
        """The share of the residual variance that rounding alone would give."""
        return min(self.battery.residuals.coarseness**2 / 12, 1.0)

    def message(self, name: str, label: Callable[[int], str]) -> str:
        """The step, beside the noise."""
        residuals = self.battery.residuals
        return (
            f"{name} is recorded in steps of {number(residuals.grid)}, about "
            f"{residuals.coarseness:.1f} times the fitted noise's standard deviation, but the "
            "likelihood treats its values as exact."
        )

    def chart(self, name: str) -> Chart:
        """The recorded values over the model's continuous ones."""
        values = np.unique(self.battery.y)
        predicted = histogram(self.battery.residuals.replicates.ravel(), "replicates", bins=60)
        marks = [predicted, mark("points", values, 0 * values, label="recorded", tone="alarm")]
        caption = "Healthy: the recorded values lie close together, beside the width of the noise."
        return Chart(f"Rounding: {name}", caption, name, "share", marks)


def rounding_tests(battery: Battery) -> list[Test]:
    """A rejection if the grid is coarse. Ties have probability zero, so z is at its cap."""
    if battery.residuals.coarseness < COARSE:
        return []
    return [Test("rounding", MAX_RESIDUAL, True, False, evidence=CoarseRounding(battery))]
