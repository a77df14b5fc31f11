"""Tests for dependence along time: autocorrelation, a shift and a drift."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bayescheck.checks.predictive.dependence.candidates import (
    Candidate,
    Shown,
    best_of,
    binned_chart,
    pair_chart,
    pair_test,
    typical,
)
from bayescheck.checks.predictive.dependence.series import MIN_LENGTH, Series, rows_beside_time
from bayescheck.checks.predictive.misfit.tests import Test
from bayescheck.common.charts import Chart
from bayescheck.common.text import number
from bayescheck.numerics import discrepancy as stat

# A judgement: the weight of the row order, where the series in time have about one together.
ROWS_WEIGHT = 0.05


def serial_tests(whole: Series, weighted: list[tuple[Series, float]]) -> Iterator[Test]:
    """Tests along time, or along the rows."""
    yield from best_of(_autocorrelations(whole, weighted))
    if whole.is_long:
        yield _shift(whole)
    if len(whole.times) >= MIN_LENGTH:
        yield _drift(whole)


def _autocorrelations(whole: Series, weighted: list[tuple[Series, float]]) -> list[Candidate]:
    found = [(_autocorrelation(series), weight) for series, weight in weighted]
    if not whole.time.is_time:
        return found
    rows = rows_beside_time(whole, weighted[0][0] if weighted else whole)
    # The rows' share is spent even if they are not tested, so their order moves no other p-value.
    spare = [replace(test, z=0.0) for test, _ in found[:1]]
    return found + [(test, ROWS_WEIGHT) for test in ([_autocorrelation(rows)] if rows else spare)]


def _autocorrelation(series: Series) -> Test:
    """Each series is centred, so groups that differ only in level are not blamed on time."""
    battery, pairs = series.battery, series.near()
    test = pair_test(
        battery, "autocorrelation", series.z, pairs, *series.against, sides=battery.sides
    )
    values = pairs.centred(typical(battery, series.z))
    correlation = pairs.correlation(values)
    # Centring a short series makes even independent neighbours correlate negatively.
    expected = -(series.blocks[-1] + 1) / len(pairs.first)
    chance = f", where chance gives {expected:.2f}" if series.groups else ""

    def words(name: str, _: object) -> str:
        return (
            f"Autocorrelation {series.where}: neighbouring residuals of {name} have a "
            f"correlation of {correlation:.2f}{chance}."
        )

    def picture(name: str) -> Chart:
        title, ends = f"Neighbours {series.where}: {name}", values[[pairs.first, pairs.second]]
        return pair_chart(title, "residual", "next residual", *ends)

    size = abs(test.z) / np.sqrt(battery.n)
    return replace(test, evidence=Shown(size, "autoregression", words, picture))


def change_point(values: np.ndarray) -> int:
    """The first position after the likeliest step in the mean."""
    edge = stat.trimmed_rows(len(values))
    return edge + 1 + int(np.abs(stat.shift_profile(values[None])[0, edge:-edge]).argmax())


def start_of(series: Series, cell: int, label: Callable[[int], str]) -> str:
    """A cell's time, or its row's label if there are no times."""
    return (
        series.moment(cell) if series.time.is_time else label(int(np.argmax(series.cells == cell)))
    )


def time_chart(series: Series, title: str, ylabel: str, values: np.ndarray) -> Chart:
    """Each row's value against its time."""
    time = series.time
    xlabel = time.name if time.origin is None else f"{time.name}, in days from {time.origin.date()}"
    return binned_chart(title, xlabel, ylabel, time.values, values)


def _shift(whole: Series) -> Test:
    battery = whole.battery
    test = battery.of_scores("shift", stat.shift(whole.z), *whole.against, sides=1)

    def words(name: str, label: Callable[[int], str]) -> str:
        at, errors = change_point(typical(battery, whole.z)), battery.y - battery.predicted
        step = errors[whole.cells >= at].mean() - errors[whole.cells < at].mean()
        return (
            f"Shift {whole.where}: from about {start_of(whole, at, label)} on, {name} moves by "
            f"{'+' * int(step > 0)}{number(float(step))} against its predictions."
        )

    return replace(test, evidence=Shown(_size(whole, test), "step", words, _residual_chart(whole)))


def _drift(whole: Series) -> Test:
    battery, ranks = whole.battery, stat.midranks(whole.time.values)
    test = battery.of_mean("drift", stat.unit(ranks), *whole.against)

    def words(name: str, _: object) -> str:
        errors, (early, late) = battery.y - battery.predicted, thirds(whole)
        first, last = (number(float(errors[rows].mean())) for rows in (early, late))
        return (
            f"Drift {whole.where}: {name} minus its prediction is about {first} in the first "
            f"third and {last} in the last."
        )

    return replace(test, evidence=Shown(_size(whole, test), "trend", words, _residual_chart(whole)))


def thirds(whole: Series) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are in the first third of the times, and which in the last."""
    count = len(whole.times)
    third = max(count // 3, 1)
    return whole.cells < third, whole.cells >= count - third


def _size(whole: Series, test: Test) -> float:
    battery = whole.battery
    return abs(test.z) / np.sqrt(battery.rare.effective_rows if battery.rare else battery.n)


def _residual_chart(whole: Series) -> Callable[[str], Chart]:
    return lambda name: time_chart(
        whole, f"{name} against {whole.time.name}", "residual", whole.battery.residuals.typical
    )
