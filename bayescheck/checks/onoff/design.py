"""Calibrated-Bayes sets for on/off counts (Lockhart, PhyStat-nu 2016)."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from bayescheck.checks.onoff.confidence_set import ConfidenceSet, confidence_set
from bayescheck.common.charts import Chart, mark
from bayescheck.common.errors import InputError, check_between
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import percent
from bayescheck.numerics.counting.belt import Belt
from bayescheck.numerics.counting.discovery import Discovery
from bayescheck.numerics.counting.experiment import Experiment, likely_counts, log_poisson

MAX_BACKGROUND = 200_000
MAX_ON = 10**6


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Sensitivity(Result):
    """What the design can expect to show at one background."""

    title = "Expected sensitivity"

    upper_limit: float
    """The median, if there is no signal."""
    discoverable: float
    """The signal that is discovered half of the time."""


class OnOff:
    """A design for on ~ Poisson(b + s) and off ~ Poisson(ratio * b).

    `background` is b if it is known, else the range (low, high) over which the guarantees hold:
    a set holds a positive s at least `level` of the time, and leaves out a true s = 0 no more
    often than `discovery_sigma` allows. The prior gives s = 0 the probability `prior_zero`, and
    is otherwise exponential with mean `signal_scale`.
    """

    def __init__(
        self,
        ratio: float = 1,
        background: float | tuple[float, float] = (1, 150),
        signal_scale: float = 50,
        level: float = 0.95,
        discovery_sigma: float = 5,
        *,
        prior_zero: float = 0.5,
    ) -> None:
        check_between("ratio", ratio, 0.00999, 1000.1)
        check_between("signal_scale", signal_scale, 0.01, 1e9)
        check_between("level", level, 0.499, 0.99991)
        check_between("discovery_sigma", discovery_sigma, 0.99, 7.01)
        check_between("prior_zero", prior_zero, 0, 1)
        self.experiment = Experiment(float(ratio), *_range(background), float(signal_scale))
        if self.experiment.high * max(1, self.experiment.exposure) > MAX_BACKGROUND:
            raise InputError(
                f"The background may give up to {MAX_BACKGROUND:,} expected counts in each "
                "region. Beyond that, use a normal approximation."
            )
        self.level, self.discovery_sigma, self.prior_zero = level, discovery_sigma, prior_zero
        self.discovery = Discovery(self.experiment, float(special.ndtr(-discovery_sigma)))
        self.belt = Belt(self.experiment, level)
        self.belt.prepare(min(6 * signal_scale, 500) + 8 * np.sqrt(self.experiment.high))

    def confidence_set(self, on: int, off: int | None = None) -> ConfidenceSet:
        """The set of signals for these counts. With a known background, `off` is not used."""
        if off is None and not self.experiment.is_known:
            raise InputError("Give the off count, or make the design with a known background.")
        on = _count("on", on)
        return confidence_set(self, on, 0 if self.experiment.is_known else _count("off", off))

    def coverage(self, signal: Any, background: Any = None) -> Any:
        """The chance that the set holds the signal, by summation. Arrays broadcast."""
        return np.vectorize(self._coverage, [float])(signal, background)[()]

    def power(self, signal: Any, background: Any = None) -> Any:
        """The chance of a discovery. At a signal of 0 it is the false-discovery rate."""
        return np.vectorize(self._power, [float])(signal, background)[()]

    def _offs(self, signal: Any, background: Any) -> tuple[float, np.ndarray, np.ndarray]:
        """The background, and the rows of the belt that it can give, with their chances."""
        low, high = self.experiment.low, self.experiment.high
        background = low if background is None and low == high else background
        if not isinstance(signal, Real) or not 0 <= float(signal) <= MAX_ON:
            raise InputError(f"signal must be a number from 0 to {MAX_ON:,}; got {signal!r}.")
        if not isinstance(background, Real) or not low <= float(background) <= high:
            raise InputError(
                f"background must lie in the design's range, {low:g} to {high:g}; got "
                f"{background!r}."
            )
        mean = self.experiment.exposure * float(background)
        offs = np.intersect1d(likely_counts(mean, mean, 7.5), self.belt.offs)
        return float(background), offs - self.belt.offs[0], np.exp(log_poisson(offs, mean))

    def _coverage(self, signal: float, background: float | None) -> float:
        if signal == 0:
            return 1 - self._power(0, background)
        background, rows, chances = self._offs(signal, background)
        low, high = self.belt.accepted(signal, rows)
        mean = signal + background
        return float(chances @ (_at_least(low, mean) - _at_least(high + 1, mean)))

    @cached_property
    def thresholds(self) -> pd.Series:
        """The least on count that is a discovery, for each off count."""
        offs = pd.Index(self.belt.offs, name="off")
        return pd.Series(self.discovery.thresholds(self.belt.offs), offs, name="on")

    def _power(self, signal: float, background: float | None) -> float:
        background, rows, chances = self._offs(signal, background)
        return float(chances @ _at_least(self.thresholds.to_numpy()[rows], signal + background))

    def sensitivity(self, background: float | None = None) -> Sensitivity:
        """The upper limit to expect if there is no signal, and the signal needed for discovery."""
        background = self._offs(0, background)[0]
        shares, far = (0.16, 0.5, 0.84), 40 * self._spread(background)
        limits = [self._upper_limit(background, share, far) for share in shares]
        signals = [self._needed(background, share) for share in shares]
        message = (
            f"At a background of {background:g}, the median upper limit without a signal is "
            f"{limits[1]:.3g}, and a signal of {signals[1]:.3g} is discovered half of the time."
        )
        grid = np.linspace(0, 1.5 * signals[-1], 80)
        marks = [mark("line", grid, self.power(grid, background))]
        caption = "The chance that the set leaves out zero."
        return Sensitivity(
            upper_limit=limits[1],
            discoverable=signals[1],
            table=pd.DataFrame(
                {"upper limit": limits, "signal to discover": signals},
                pd.Index(map(percent, shares), name="chance"),
            ),
            findings=[Finding("calibration.sensitivity", "note", message, value=limits[1])],
            charts=[Chart("Discovery power", caption, "signal", "chance of discovery", marks)],
        )

    def _spread(self, background: float) -> float:
        return float(self.experiment.spread(background, self.experiment.exposure * background))

    def _upper_limit(self, background: float, share: float, far: float) -> float:
        _, rows, chances = self._offs(0, background)

        def is_above(cell: int) -> bool:
            low = self.belt.accepted(self.belt.edge(cell + 0.5), rows)[0]
            return bool(1 - chances @ _at_least(low, background) >= share)

        return self.belt.edge(bisect_left(range(self.belt.cell(far)), True, key=is_above))

    def _needed(self, background: float, share: float) -> float:
        if self._power(0, background) >= share:
            return 0.0
        return optimize.brentq(lambda s: self._power(s, background) - share, 0, MAX_ON, xtol=1e-4)

    def belt_chart(self, off: int, most: float) -> Chart:
        """The on counts that accept each signal up to `most`, at one off count."""
        signals, row = np.linspace(0, most, 61)[1:], np.array([off - self.belt.offs[0]])
        low, high = np.hstack([self.belt.accepted(signal, row) for signal in signals])
        marks = [
            mark("band", signals, low, high, label=f"{percent(self.level)} belt"),
            mark("hline", y=self.thresholds[off], label="discovery from here up", tone="guide"),
        ]
        title = "Confidence belt" + ("" if self.experiment.is_known else f" at off = {off:,}")
        return Chart(
            title, "Read across at the on count to get the set.", "signal", "on count", marks
        )

    @cached_property
    def charts(self) -> list[Chart]:
        low, high = self.experiment.low, self.experiment.high
        middle = (low + high) / 2
        most = 8 * self._spread(middle)
        signals, backgrounds = np.linspace(0, most, 61)[1:], sorted({low, middle, high})
        marks = [
            mark("line", signals, self.coverage(signals, b), label=f"b = {b:g}", tone="series")
            for b in backgrounds
        ]
        marks.append(mark("hline", y=self.level, tone="guide"))
        caption = (
            "Summed exactly. It never falls below the line, and is above it as counts are whole."
        )
        belt = self.belt_chart(round(self.experiment.exposure * middle), most)
        return [belt, Chart("Coverage", caption, "true signal", "coverage", marks)]

    def plot(self) -> Any:
        """The belt at the middle of the background's range, and the coverage."""
        return Result(findings=[], charts=self.charts).plot()

    def __repr__(self) -> str:
        e = self.experiment
        background = f"{e.low:g}" if e.is_known else f"({e.low:g}, {e.high:g})"
        return (
            f"OnOff(ratio={e.ratio:g}, background={background}, signal_scale={e.scale:g}, "
            f"level={self.level:g}, discovery_sigma={self.discovery_sigma:g})"
        )


def _at_least(counts: np.ndarray, mean: float) -> np.ndarray:
    return np.where(counts > 0, special.pdtrc(np.maximum(counts - 1, 0), mean), 1.0)


def _range(background: Any) -> tuple[float, float]:
    try:
        low, high = np.broadcast_to(np.asarray(background, dtype=float), 2).tolist()
    except (ValueError, TypeError):
        low = high = np.nan
    if not 0 <= low <= high or high < 1e-6:
        raise InputError(
            "background must be a positive number, or a range (low, high) from 0 up; got "
            f"{background!r}."
        )
    return low, high


def _count(name: str, value: Any) -> int:
    if not isinstance(value, Real) or not 0 <= float(value) <= MAX_ON or float(value) % 1:
        raise InputError(f"{name} must be a whole number from 0 to {MAX_ON:,}; got {value!r}.")
    return int(float(value))
