"""Chooses the tests for dependence that the columns allow."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import replace

from bayescheck.checks.predictive.dependence.outcomes import (
    Variable,
    between_columns,
    between_variables,
)
from bayescheck.checks.predictive.dependence.seasons import season_tests
from bayescheck.checks.predictive.dependence.serial import serial_tests
from bayescheck.checks.predictive.dependence.series import MIN_SERIES, weighted_series, whole_series
from bayescheck.checks.predictive.dependence.spatial import spatial_tests
from bayescheck.checks.predictive.dependence.volatility import volatility_tests
from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.misfit.tests import ORDER, Kind, Test
from bayescheck.checks.shared.residuals import FEW_DRAWS
from bayescheck.common.findings import Finding

# A judgement of speed: about this many residuals are searched for seasons and changing spread.
SEARCH_CELLS = 5 * 10**4
# Each kind has one test for each variable, which has already allowed for its own search.
DEPENDENCE_KINDS = {
    "autocorrelation": Kind(1.1, ORDER),
    "shift": Kind(1.1, ORDER),
    "drift": Kind(0.9, ORDER),
    "seasonality": Kind(2.2, ORDER),
    "volatility": Kind(2.2, ORDER),
    "spatial": Kind(1.5, "the places of the data"),
    "correlation": Kind(1.2, "the link between the outcomes"),
}


def dependence_tests(battery: Battery) -> list[Test]:
    """The tests within one variable."""
    if battery.n < MIN_SERIES:
        return []
    tests = spatial_tests(battery)
    if whole := whole_series(battery):
        weighted = weighted_series(whole)
        tests += serial_tests(whole, weighted)
        thinned = _thinned(battery)
        whole = replace(whole, battery=thinned)
        weighted = [(replace(series, battery=thinned), weight) for series, weight in weighted]
        tests += season_tests(whole, weighted) + volatility_tests(whole, weighted)
    return tests


def _thinned(battery: Battery) -> Battery:
    """The battery with fewer draws, for the searches. Replicates are all needed, for ranks."""
    if battery.residuals.pooled:
        return battery
    thinned, draws = copy.copy(battery), max(FEW_DRAWS, SEARCH_CELLS // battery.n)
    thinned.z = battery.z[:: max(len(battery.z) // draws, 1)]
    return thinned


def across_outcomes(variables: Sequence[Variable]) -> list[list[Test]]:
    """For each variable, with its name and layout, the tests between outcomes."""
    tests = [between_columns(layout, battery) for _, layout, battery in variables]
    for i, j in itertools.combinations(range(len(variables)), 2):
        tests[i] += between_variables(variables[i], variables[j])
    return tests


def untested_dependence(name: str, battery: Battery) -> list[Finding]:
    """A skipped finding if the rows are sorted by outcome."""
    if battery.n < MIN_SERIES or whole_series(battery) is not None:
        return []
    message = f"The rows of {name} are sorted by outcome, so their order was not tested."
    advice = "Keep the rows in the order of collection, or add a time coordinate."
    return [Finding("predictive.order", "skipped", message, advice, variable=name)]
