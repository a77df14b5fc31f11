"""What one pair of on/off counts says about the signal."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.common.charts import Chart, mark
from bayescheck.common.errors import InputError
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import number, percent
from bayescheck.numerics.counting.discovery import exact_sigma, li_ma_sigma
from bayescheck.numerics.counting.experiment import Experiment, SignalPosterior

if TYPE_CHECKING:
    from bayescheck.checks.onoff.design import OnOff

UNLIKELY = 1e-3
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

    `binomial_sigma` is the exact test's, which is a Poisson one if the background is known.
    """

    title = "Confidence set for the signal"

    design: "OnOff"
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
        return self.high

    def plot(self) -> Any:
        """The belt and the posterior. They are worked out here, so that a set itself is quick."""
        most = 1.3 * self.high
        belt = self.design.belt_chart(self.off, most)
        belt = replace(
            belt, marks=[*belt.marks, mark("hline", y=self.on, label="data", tone="alarm")]
        )
        grid = np.linspace(
            max(0, 2 * self.low - self.high), min(most, 2 * self.high - self.low), 200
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


def confidence_set(design: "OnOff", on: int, off: int) -> ConfidenceSet:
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
        "bayes_factor": float(np.exp(log_factor)) if log_factor < 700 else np.inf,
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
        findings=[_statement(design, discovery, low, high), *_doubts(experiment, on, off)],
        **numbers,
    )


def _statement(design: "OnOff", discovery: bool, low: float, high: float) -> Finding:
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


def _doubts(experiment: Experiment, on: int, off: int) -> list[Finding]:
    low, high = (experiment.exposure * end for end in (experiment.low, experiment.high))
    findings, advice = [], "The guarantees hold only at the declared background. Check it."
    if (
        chance := min(special.pdtr(off, low), special.pdtrc(off - 1, high) if off else 1)
    ) < UNLIKELY:
        findings.append(
            Finding("input.background", "warn", _misfit(experiment, off), advice, chance)
        )
    if (chance := special.pdtr(on, experiment.low)) < UNLIKELY:
        message = f"An on count of {on:,} is far below the background of {experiment.low:g} alone."
        findings.append(Finding("input.background", "warn", message, advice, chance))
    if (spread := experiment.spread(on, off)) > experiment.scale:
        message = (
            f"signal_scale is {experiment.scale:g}, below the noise of {spread:.0f} counts. The "
            "set is valid, but lopsided and wider than it need be."
        )
        findings.append(
            Finding(
                "sensitivity.scale",
                "note",
                message,
                f"For such counts, plan with a signal_scale of {5 * spread:.0f} or more.",
                spread,
            )
        )
    return findings
