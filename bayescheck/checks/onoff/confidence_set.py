"""What one pair of on/off counts says about the signal."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.checks.onoff.construction import Construction, belt_chart
from bayescheck.common.charts import Chart, mark
from bayescheck.common.errors import InputError
from bayescheck.common.findings import Finding
from bayescheck.common.grading import below
from bayescheck.common.result import Result
from bayescheck.common.text import number, percent
from bayescheck.numerics.counting.discovery import exact_sigma, li_ma_sigma
from bayescheck.numerics.counting.experiment import Experiment, SignalPosterior

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A judgement: counts this unlikely, about three sigma, put the declared background in doubt.
UNLIKELY = 1e-3
# The exponential of anything much larger overflows.
MAX_LOG = 700
# A judgement: a prior this many standard errors wide is nearly flat across a set.
WIDE_PRIOR = 5
SHOWN = {
    "low": "lowest positive signal in the set",
    "high": "highest signal in the set (upper limit)",
    "credible_limit": "Bayesian upper limit, given a signal",
    "probability_zero": "posterior probability of no signal",
    "bayes_factor": "Bayes factor for a signal",
    "binomial_sigma": "exact significance",
    "li_ma_sigma": "Li-Ma significance",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ConfidenceSet(Result):
    """The positive signals from `low` to `high`, and 0 unless `discovery`. Test with `s in set`.

    Attributes
    ----------
    design : OnOff
        The design that made it.
    on, off : int
        The counts.
    discovery : bool
        Whether zero is left out.
    low, high : float
        The ends of the positive signals in the set.
    credible_limit : float
        The Bayesian upper limit, given a signal.
    probability_zero : float
        The posterior probability of no signal.
    bayes_factor, log_bayes_factor : float
        For a signal against none.
    binomial_sigma : float
        The exact test's significance: a Poisson test if the background is known.
    li_ma_sigma : float
        The significance of Li and Ma (1983).
    """

    title = "Confidence set for the signal"

    design: Construction
    on: int
    off: int
    discovery: bool
    low: float
    high: float
    credible_limit: float
    probability_zero: float
    bayes_factor: float
    log_bayes_factor: float
    binomial_sigma: float
    li_ma_sigma: float

    def __contains__(self, signal: float) -> bool:
        return not self.discovery if signal == 0 else self.low <= signal < self.high

    @property
    def upper_limit(self) -> float:
        """The same as `high`."""
        return self.high

    def plot(self) -> "Figure":
        """Draw the belt and the posterior. They are worked out here, so that a set is quick.

        Returns
        -------
        matplotlib.figure.Figure
            One panel for each.
        """
        largest = 1.3 * self.high
        belt = belt_chart(self.design, self.off, largest)
        belt = replace(
            belt, marks=[*belt.marks, mark("hline", y=self.on, label="data", tone="alarm")]
        )
        grid = np.linspace(
            max(0, 2 * self.low - self.high), min(largest, 2 * self.high - self.low), 200
        )
        density = SignalPosterior(self.design.experiment, self.on, self.off).density(grid)
        inside = (grid >= self.low) & (grid <= self.high)
        marks = [
            mark("line", grid, density),
            mark("band", grid[inside], 0 * grid[inside], density[inside], label="the set"),
        ]
        posterior = Chart(
            "Posterior, given a signal", "The set is shaded.", "signal", "density", marks
        )
        return Result(findings=[], charts=[belt, posterior]).plot()


def confidence_set(design: Construction, on: int, off: int) -> ConfidenceSet:
    """The set for counts that have been checked to be whole numbers."""
    experiment = design.experiment
    if not design.belt.offs[0] <= off <= design.belt.offs[-1]:
        raise InputError(
            f"{_misfit(experiment, off)} Make the design with a range that holds "
            f"{off / experiment.ratio:.4g}."
        )
    posterior, (low, high) = SignalPosterior(experiment, on, off), design.belt.interval(on, off)
    log_factor, discovery = posterior.log_bayes_factor, bool(design.discovery(on, off))
    numbers: dict[str, Any] = {
        "low": low,
        "high": high,
        "credible_limit": posterior.quantile(design.level),
        "probability_zero": float(special.expit(special.logit(design.prior_zero) - log_factor)),
        "bayes_factor": float(np.exp(log_factor)) if log_factor < MAX_LOG else np.inf,
        "binomial_sigma": exact_sigma(experiment, on, off),
        "li_ma_sigma": li_ma_sigma(experiment, on, off),
    }
    return ConfidenceSet(
        design=design,
        on=on,
        off=off,
        discovery=discovery,
        log_bayes_factor=log_factor,
        table=pd.DataFrame({"value": list(numbers.values())}, [SHOWN[key] for key in numbers]),
        findings=[
            _statement(design, discovery, low, high),
            *_background(experiment, on, off),
            *_narrow_prior(experiment, on, off),
        ],
        **numbers,
    )


def _statement(design: Construction, discovery: bool, low: float, high: float) -> Finding:
    sigma, signals = f"{design.discovery_sigma:g} sigma", f"from {number(low)} to {number(high)}"
    message = f"Discovery at {sigma}" if discovery else f"No discovery at {sigma}"
    message += (
        f": the {percent(design.level)} set holds {'' if discovery else '0, and '}signals "
        f"{signals}."
    )
    return Finding("calibration.set", "note", message, value=high)


def _misfit(experiment: Experiment, off: int) -> str:
    return (
        f"An off count of {off:,} does not fit a background from {experiment.low:g} to "
        f"{experiment.high:g} at a ratio of {experiment.ratio:g}."
    )


def _background(experiment: Experiment, on: int, off: int) -> list[Finding]:
    """An alarm for each count that the declared background could hardly give."""
    low, high = (experiment.exposure * end for end in (experiment.low, experiment.high))
    too_few, too_many = special.pdtr(off, low), special.pdtrc(off - 1, high) if off else 1
    deficit = f"An on count of {on:,} is far below the background of {experiment.low:g} alone."
    tails = [
        ("off", -1, too_few, _misfit(experiment, off)),
        ("off", 1, too_many, _misfit(experiment, off)),
        ("on", -1, special.pdtr(on, experiment.low), deficit),
    ]
    advice = "The guarantees hold only at the declared background. Check it."
    findings = [
        Finding(
            "input.background",
            below(p, warn=UNLIKELY),
            message,
            advice,
            p,
            variable=name,
            direction=direction,
        )
        for name, direction, p, message in tails
    ]
    return [finding for finding in findings if finding.is_alarm]


def _narrow_prior(experiment: Experiment, on: int, off: int) -> list[Finding]:
    spread = experiment.spread(on, off)
    if spread <= experiment.scale:
        return []
    message = (
        f"signal_scale is {experiment.scale:g}, below the noise of {spread:.0f} counts. The "
        "set is valid, but lopsided and wider than it need be."
    )
    advice = f"For such counts, plan with a signal_scale of {WIDE_PRIOR * spread:.0f} or more."
    return [Finding("sensitivity.scale", "note", message, advice, spread, direction=-1)]
