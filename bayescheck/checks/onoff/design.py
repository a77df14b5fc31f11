"""Calibrated-Bayes sets for on/off counts (Lockhart, PhyStat-nu 2016)."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, special

from bayescheck.checks.onoff.confidence_set import ConfidenceSet, confidence_set
from bayescheck.checks.onoff.construction import Construction, belt_chart
from bayescheck.common.charts import Chart, mark
from bayescheck.common.errors import InputError, check_between
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import percent
from bayescheck.numerics.counting.belt import OFF_SIGMAS
from bayescheck.numerics.counting.experiment import Experiment, likely_counts, log_poisson

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The belt's tables grow with the counts; beyond these a normal approximation is accurate.
MAX_BACKGROUND, MAX_ON = 200_000, 10**6
# A background under this is zero for any experiment, and would leave no null distribution.
MIN_BACKGROUND = 1e-6
# Signals up to this many prior means, capped at MAX_PREPARED, are tabulated in advance...
PREPARED_SCALES, MAX_PREPARED = 6, 500
# ...with this many standard errors to spare. The design's plots reach as far.
LIKELY_SIGMAS = 8
# Standard errors of the signal within which an expected upper limit is sought: ample at any level.
SEARCH_SIGMAS = 40
# The median and the one-sigma band, as expected limits are quoted in physics.
BAND = (0.16, 0.5, 0.84)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Sensitivity(Result):
    """What the design can expect to show at one background.

    Attributes
    ----------
    upper_limit : float
        The median upper limit, if there is no signal.
    discoverable : float
        The signal that is discovered half of the time.
    table : pandas.DataFrame
        Both, at pmf of 16%, 50% and 84%.
    """

    title = "Expected sensitivity"

    upper_limit: float
    discoverable: float


class OnOff(Construction):
    """A design for on ~ Poisson(b + s) and off ~ Poisson(ratio * b).

    It gives calibrated-Bayes sets for the signal s: the Bayes rule under a prior with a point mass
    at zero, with thresholds tuned to frequentist guarantees. Nothing is sampled.

    Parameters
    ----------
    ratio : float, default 1
        The off region's exposure over the on region's, from 0.01 to 1,000.
    background : float or (float, float), default (1, 150)
        b if it is known; else the range over which the guarantees hold.
    signal_scale : float, default 50
        The mean of the exponential prior of a positive signal.
    level : float, default 0.95
        A set holds a positive signal at least this often. From 0.5 to 0.9999.
    discovery_sigma : float, default 5
        A true zero is left out no more often than this one-sided significance allows. From 1 to 7.
    prior_zero : float, default 0.5
        The prior probability of no signal. It changes only a set's `probability_zero`.

    Attributes
    ----------
    thresholds : pandas.Series
        The least on count that is a discovery, for each off count.

    References
    ----------
    Lockhart (2016). PhyStat-nu workshop.

    Li and Ma (1983). Analysis methods for results in gamma-ray astronomy. Astrophysical Journal
    272, 317-324.

    Examples
    --------
    >>> design = bc.OnOff(background=20)
    >>> 0 in design.confidence_set(on=46), 0 in design.confidence_set(on=47)
    (True, False)
    """

    def __init__(
        self,
        *,
        ratio: float = 1,
        background: float | tuple[float, float] = (1, 150),
        signal_scale: float = 50,
        level: float = 0.95,
        discovery_sigma: float = 5,
        prior_zero: float = 0.5,
    ) -> None:
        check_between("ratio", ratio, 0.00999, 1000.1)
        check_between("signal_scale", signal_scale, 0.01, 1e9)
        check_between("level", level, 0.499, 0.99991)
        check_between("discovery_sigma", discovery_sigma, 0.99, 7.01)
        check_between("prior_zero", prior_zero, 0, 1)
        experiment = Experiment(float(ratio), *_range(background), float(signal_scale))
        if experiment.high * max(1, experiment.exposure) > MAX_BACKGROUND:
            raise InputError(
                f"The background may give up to {MAX_BACKGROUND:,} expected counts in each "
                "region. Beyond that, use a normal approximation."
            )
        super().__init__(experiment, level, discovery_sigma, prior_zero)
        likely = min(PREPARED_SCALES * signal_scale, MAX_PREPARED)
        self.belt.prepare(likely + LIKELY_SIGMAS * np.sqrt(experiment.high))

    def confidence_set(self, on: int, off: int | None = None) -> ConfidenceSet:
        """Give the set of signals that these counts allow.

        Parameters
        ----------
        on : int
            The count in the signal region.
        off : int, optional
            The count in the background region. It is not used if the background is known.

        Returns
        -------
        ConfidenceSet
            With `discovery`, `low`, `high` and the significances. Test a signal with ``in``.

        Raises
        ------
        InputError
            If `off` is missing, or no background in the design's range could give it.
        """
        if off is None and not self.experiment.is_known:
            raise InputError("Give the off count, or make the design with a known background.")
        on = _count("on", on)
        return confidence_set(self, on, 0 if self.experiment.is_known else _count("off", off))

    def coverage(
        self, signal: ArrayLike, background: ArrayLike | None = None
    ) -> float | np.ndarray:
        """Sum the chance that the set holds the signal.

        Parameters
        ----------
        signal : float or array_like
            The true signal.
        background : float or array_like, optional
            The true background, within the design's range. Not needed if it is known.

        Returns
        -------
        float or numpy.ndarray
            One probability for each pair; the arguments broadcast.
        """
        return np.vectorize(self._coverage, [float])(signal, background)[()]

    def power(self, signal: ArrayLike, background: ArrayLike | None = None) -> float | np.ndarray:
        """Sum the chance of a discovery. At a signal of 0 it is the false-discovery rate.

        Parameters
        ----------
        signal : float or array_like
            The true signal.
        background : float or array_like, optional
            The true background, within the design's range. Not needed if it is known.

        Returns
        -------
        float or numpy.ndarray
            One probability for each pair; the arguments broadcast.
        """
        return np.vectorize(self._power, [float])(signal, background)[()]

    def _offs(self, signal: Any, background: Any) -> tuple[float, np.ndarray, np.ndarray]:
        """The background, and the rows of the belt that it can give, with their pmf."""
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
        offs = np.intersect1d(likely_counts(mean, mean, OFF_SIGMAS), self.belt.offs)
        return float(background), offs - self.belt.offs[0], np.exp(log_poisson(offs, mean))

    def _coverage(self, signal: float, background: float | None) -> float:
        if signal == 0:
            return 1 - self._power(0, background)
        background, rows, pmf = self._offs(signal, background)
        low, high = self.belt.accepted(signal, rows)
        mean = signal + background
        return float(pmf @ (_at_least(low, mean) - _at_least(high + 1, mean)))

    def _power(self, signal: float, background: float | None) -> float:
        background, rows, pmf = self._offs(signal, background)
        return float(pmf @ _at_least(self.thresholds.to_numpy()[rows], signal + background))

    def sensitivity(self, background: float | None = None) -> Sensitivity:
        """Give the upper limit to expect without a signal, and the signal needed for discovery.

        Parameters
        ----------
        background : float, optional
            The true background, within the design's range. Not needed if it is known.

        Returns
        -------
        Sensitivity
            With `upper_limit` and `discoverable`.
        """
        background = self._offs(0, background)[0]
        far = SEARCH_SIGMAS * self._spread(background)
        limits = [self._upper_limit(background, share, far) for share in BAND]
        signals = [self._needed(background, share) for share in BAND]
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
                pd.Index(map(percent, BAND), name="chance"),
            ),
            findings=[Finding("calibration.sensitivity", "note", message, value=limits[1])],
            charts=[Chart("Discovery power", caption, "signal", "chance of discovery", marks)],
        )

    def _spread(self, background: float) -> float:
        return float(self.experiment.spread(background, self.experiment.exposure * background))

    def _upper_limit(self, background: float, share: float, far: float) -> float:
        _, rows, pmf = self._offs(0, background)

        def is_above(cell: int) -> bool:
            low = self.belt.accepted(self.belt.edge(cell + 0.5), rows)[0]
            return bool(1 - pmf @ _at_least(low, background) >= share)

        return self.belt.edge(bisect_left(range(self.belt.cell(far)), True, key=is_above))

    def _needed(self, background: float, share: float) -> float:
        if self._power(0, background) >= share:
            return 0.0
        return optimize.brentq(lambda s: self._power(s, background) - share, 0, MAX_ON, xtol=1e-4)

    @cached_property
    def charts(self) -> list[Chart]:
        """The plots, as plain data."""
        low, high = self.experiment.low, self.experiment.high
        middle = (low + high) / 2
        largest = LIKELY_SIGMAS * self._spread(middle)
        signals, backgrounds = np.linspace(0, largest, 61)[1:], sorted({low, middle, high})
        marks = [
            mark("line", signals, self.coverage(signals, b), label=f"b = {b:g}", tone="series")
            for b in backgrounds
        ]
        marks.append(mark("hline", y=self.level, tone="guide"))
        caption = (
            "Summed exactly. It never falls below the line, and is above it as counts are whole."
        )
        belt = belt_chart(self, round(self.experiment.exposure * middle), largest)
        return [belt, Chart("Coverage", caption, "true signal", "coverage", marks)]

    def plot(self) -> "Figure":
        """Draw the belt at the middle of the background's range, and the coverage.

        Returns
        -------
        matplotlib.figure.Figure
            One panel for each.
        """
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
    if not 0 <= low <= high or high < MIN_BACKGROUND:
        raise InputError(
            "background must be a positive number, or a range (low, high) from 0 up; got "
            f"{background!r}."
        )
    return low, high


def _count(name: str, value: Any) -> int:
    if not isinstance(value, Real) or not 0 <= float(value) <= MAX_ON or float(value) % 1:
        raise InputError(f"{name} must be a whole number from 0 to {MAX_ON:,}; got {value!r}.")
    return int(float(value))
