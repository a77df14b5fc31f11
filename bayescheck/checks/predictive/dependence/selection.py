"""Chooses the tests for dependence that the columns allow."""

from collections.abc import Sequence

import xarray as xr

from bayescheck.checks.predictive.dependence.serial import MIN_SERIES, sequence, serial_tests
from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.misfit.tests import ORDER, Kind, Test
from bayescheck.common.findings import Finding

DEPENDENCE_KINDS = {
    "autocorrelation": Kind(1, ORDER),
    "shift": Kind(1, ORDER),
    "drift": Kind(0.8, ORDER),
}


def dependence_tests(battery: Battery) -> list[Test]:
    """The tests within one variable."""
    return list(serial_tests(battery))


def across_outcomes(variables: Sequence[tuple[str, xr.DataArray, Battery]]) -> list[list[Test]]:
    """For each variable, with its name and layout, the tests that involve the others."""
    return [[] for _ in variables]


def untested_dependence(name: str, battery: Battery) -> list[Finding]:
    """A skipped finding if the rows are sorted by outcome."""
    if battery.n < MIN_SERIES or sequence(battery) is not None:
        return []
    message = f"The rows of {name} are sorted by outcome, so their order was not tested."
    advice = "Keep the rows in the order of collection, or add a time coordinate."
    return [Finding("predictive.order", "skipped", message, advice, variable=name)]
