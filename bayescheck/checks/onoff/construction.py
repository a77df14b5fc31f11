"""The Neyman construction behind an on/off design: its belt and its discovery thresholds."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.common.charts import Chart, mark
from bayescheck.common.text import percent
from bayescheck.numerics.counting.belt import Belt
from bayescheck.numerics.counting.discovery import Discovery
from bayescheck.numerics.counting.experiment import Experiment


class Construction:
    """Which counts accept each signal: `belt` for positive ones, and `discovery` for zero."""

    def __init__(
        self, experiment: Experiment, level: float, discovery_sigma: float, prior_zero: float
    ) -> None:
        self.experiment, self.level = experiment, level
        self.discovery_sigma, self.prior_zero = discovery_sigma, prior_zero
        self.discovery = Discovery(experiment, float(special.ndtr(-discovery_sigma)))
        self.belt = Belt(experiment, level)

    @cached_property
    def thresholds(self) -> pd.Series:
        """The least on count that is a discovery, for each off count."""
        offs = pd.Index(self.belt.offs, name="off")
        return pd.Series(self.discovery.thresholds(self.belt.offs), offs, name="on")


def belt_chart(design: Construction, off: int, largest: float) -> Chart:
    """The on counts that accept each signal up to `largest`, at one off count."""
    signals, row = np.linspace(0, largest, 61)[1:], np.array([off - design.belt.offs[0]])
    low, high = np.hstack([design.belt.accepted(signal, row) for signal in signals])
    marks = [
        mark("band", signals, low, high, label=f"{percent(design.level)} belt"),
        mark("hline", y=design.thresholds[off], label="discovery from here up", tone="guide"),
    ]
    title = "Confidence belt" + ("" if design.experiment.is_known else f" at off = {off:,}")
    return Chart(title, "Read across at the on count to get the set.", "signal", "on count", marks)
