"""Tests for a spread that changes in time: a trend, a step, or calm and wild spells."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayescheck.checks.predictive.dependence.candidates import (
    Shown,
    best_of,
    in_cells,
    typical,
)
from bayescheck.checks.predictive.dependence.serial import (
    change_point,
    start_of,
    thirds,
    time_chart,
)
from bayescheck.checks.predictive.dependence.series import MIN_LENGTH, Series
from bayescheck.checks.predictive.misfit.tests import Test
from bayescheck.common.text import number
from bayescheck.numerics import discrepancy as stat
from bayescheck.numerics.pairs import without_skew

# A judgement: the lags over which the sizes of residuals are compared. Spells outlast one step.
REACH = 4
# The sizes of normal values are skewed, which fattens the tail of a step near either end. To this
# power they are nearly symmetric (Wilson and Hilferty, 1931).
POWER = 2 / 3
# A judgement: a trend weighs as much as the other two tests, as it also finds most steps.
TREND_WEIGHT = 2
# The skewness of a chi-squared with one degree of freedom.
SQUARES_SKEWNESS = 8**0.5


def volatility_tests(whole: Series, weighted: list[tuple[Series, float]]) -> list[Test]:
    """The strongest sign that the spread changes, allowing for all that were sought."""
    battery = whole.battery
    # The spread of an event follows from its chance.
    if battery.is_binary or len(whole.times) < MIN_LENGTH:
        return []
    sizes = stat.unit(np.abs(battery.z) ** POWER) * np.sqrt(battery.n - 1)
    found = [(_trend(whole), TREND_WEIGHT)]
    if whole.is_long:
        found.append((_step(whole, in_cells(sizes, whole.cells)), 1))
    if weighted:
        series = weighted[0][0]
        found.append((_spells(series, in_cells(sizes, series.cells)), 1))
    return best_of(found)


def _trend(whole: Series) -> Test:
    battery = whole.battery
    squares, ranks = stat.spread_scores(battery.z), stat.unit(stat.midranks(whole.time.values))
    test = battery.of_scores("volatility", squares @ ranks, *whole.against)
    # Squares are skewed, and so is their weighted sum if most rows share an early or late time.
    skewness = float(np.sum(ranks**3) * SQUARES_SKEWNESS)

    def words(name: str, _: object) -> str:
        early, late = thirds(whole)
        return (
            f"The spread of {name} changes {whole.where}: in the last third its residuals are "
            f"{_ratio(whole, late, early)} times as wide as in the first."
        )

    return _shown(whole, replace(test, z=without_skew(test.z, skewness)), words)


def _step(whole: Series, sizes: np.ndarray) -> Test:
    battery = whole.battery

    def words(name: str, label: Callable[[int], str]) -> str:
        at = change_point(typical(battery, sizes))
        return (
            f"The spread of {name} changes {whole.where}: from about {start_of(whole, at, label)} "
            f"on, its residuals are {_ratio(whole, whole.cells >= at, whole.cells < at)} times as "
            "wide as before."
        )

    test = battery.of_scores("volatility", stat.shift(sizes), *whole.against, sides=1)
    return _shown(whole, test, words)


def _spells(series: Series, sizes: np.ndarray) -> Test:
    battery, pairs = series.battery, series.near(REACH)

    def words(name: str, _: object) -> str:
        return (
            f"The spread of {name} comes in spells {series.where}: the sizes of nearby residuals "
            f"have a correlation of {pairs.correlation(typical(battery, sizes)):.2f}."
        )

    scores = pairs.scores(sizes)
    test = battery.of_scores("volatility", scores, *series.against, sides=1)
    # How much the parameters absorb varies with the data here, so the mean is not scaled up for it.
    score = test.z if battery.residuals.pooled else float(scores.mean())
    score = without_skew(score, pairs.skewness(typical(battery, sizes)))
    test = replace(test, z=score, informative=test.informative and pairs.can_vary)
    return _shown(series, test, words)


def _ratio(series: Series, rows: np.ndarray, others: np.ndarray) -> str:
    squares = typical(series.battery, series.battery.residuals.z**2)
    return number(float(np.sqrt(squares[rows].mean() / max(squares[others].mean(), 1e-100))))


def _shown(series: Series, test: Test, words: Callable[[str, Callable[[int], str]], str]) -> Test:
    battery = series.battery
    evidence = Shown(
        abs(test.z) / np.sqrt(battery.n),
        "scale_in_time",
        words,
        lambda name: time_chart(
            series,
            f"Spread {series.where}: {name}",
            "size of residual",
            typical(battery, np.abs(battery.residuals.z)),
        ),
    )
    return replace(test, evidence=evidence)
