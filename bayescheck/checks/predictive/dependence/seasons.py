"""Tests for seasons: the calendar's cycles, a cycle of unknown period, and longer lags."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayescheck.checks.predictive.dependence.candidates import (
    ZERO,
    Candidate,
    Shown,
    best_of,
    binned_chart,
    pair_test,
    searched,
    typical,
)
from bayescheck.checks.predictive.dependence.series import Series
from bayescheck.checks.predictive.misfit.tests import Test
from bayescheck.common.charts import Chart, mark
from bayescheck.common.text import percent
from bayescheck.numerics import cycles
from bayescheck.numerics.pairs import Pairs


class Cycle(NamedTuple):
    """A cycle of the calendar, with the harmonics that can follow its shape."""

    name: str
    days: float
    harmonics: int
    weight: float


# The weights are a judgement of how often each is the fault, beside 0.1 for each search.
CALENDAR = (Cycle("yearly", 365.25, 6, 1), Cycle("weekly", 7, 3, 0.2), Cycle("daily", 1, 4, 0.5))
SEARCH_WEIGHT = 0.1
# A judgement: a plain wave's part of a cycle's weight. The rest is for other shapes.
WAVE_WEIGHT = 0.8
# A judgement: a known cycle must be seen so many times to differ from a trend.
MIN_KNOWN_CYCLES = 1.5
# A judgement: times for each wave that is fitted, which keeps Bartlett's tail accurate.
TIMES_PER_WAVE = 3
# Judgements: the longest lag, which covers 52 weeks; and the shortest that is called a season.
MAX_LAG, MIN_SEASON = 60, 4
# A judgement: the lags on each side that a peak is compared with.
NEARBY_LAGS = 6
# A judgement: the shortest series in which a period or a lag is sought.
MIN_SEARCHED = 24


def season_tests(whole: Series, weighted: list[tuple[Series, float]]) -> list[Test]:
    """The strongest sign of a season, allowing for all that were sought."""
    found = list(_cycles(whole)) if whole.is_long else []
    if weighted and (test := _longer_lag(weighted[0][0])):
        found.append((test, SEARCH_WEIGHT))
    return best_of(found)


def _cycles(whole: Series) -> Iterator[Candidate]:
    roots, times = np.sqrt(np.bincount(whole.cells)), whole.times - whole.times[0]
    z = _about_mean(whole.z, roots)
    if whole.battery.residuals.overparameterised:
        # Overfitting removes the slow waves, which must not enlarge the share of the fast ones.
        z[0] *= min(1, whole.z[0].std())
    for cycle in CALENDAR if whole.time.origin is not None else ():
        if times[-1] < MIN_KNOWN_CYCLES * cycle.days or 2 * np.diff(times).min() >= cycle.days:
            continue
        for count, weight in ((1, WAVE_WEIGHT), (cycle.harmonics, 1 - WAVE_WEIGHT)):
            basis = cycles.harmonics(times / cycle.days, count, roots)
            if 0 < TIMES_PER_WAVE * basis.shape[1] <= len(times):
                test = _cycle(whole, z, basis, times / cycle.days, f"a {cycle.name} cycle")
                yield test, weight * cycle.weight
    if len(times) >= MIN_SEARCHED:
        slots, step, is_regular = whole.grid
        frequency, tries = cycles.strongest_frequency(typical(whole.battery, z) * roots, slots)
        turns = frequency * (slots if is_regular else times / step)
        if (basis := cycles.harmonics(turns, 1, roots)).size:
            words = f"a cycle of about {_span(whole, 1 / frequency)}"
            yield searched(_cycle(whole, z, basis, turns, words), tries), SEARCH_WEIGHT


def _about_mean(z: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Cells of unequal size, less the mean of their rows, and of length one."""
    centred = z - np.outer(z @ roots, roots) / (roots @ roots)
    return centred / np.sqrt(np.maximum(np.vecdot(centred, centred), 1e-100))[:, None]


def _cycle(whole: Series, z: np.ndarray, basis: np.ndarray, turns: np.ndarray, cycle: str) -> Test:
    battery = whole.battery
    log_p, informative = cycles.cycle_test(z, basis, battery.residuals.pooled)
    residuals = typical(battery, battery.z)
    explained = np.sum((typical(battery, whole.z) @ basis) ** 2)
    share = min(explained / max(battery.n * residuals.var(), 1e-100), 1)

    def words(name: str, _: object) -> str:
        return (
            f"Seasonality {whole.where}: {cycle} accounts for {percent(share)} of the variance of "
            f"the residuals of {name}."
        )

    def picture(name: str) -> Chart:
        xlabel = f"share of the cycle, from the start of {whole.time.name}"
        title = f"{name} over {cycle}"
        return binned_chart(title, xlabel, "residual", turns[whole.cells] % 1, residuals)

    score = float(-special.ndtri_exp(min(log_p, np.log(0.5))))
    evidence = Shown(float(np.sqrt(share)), "season", words, picture)
    return Test("seasonality", score, informative, False, whole.against, evidence)


def _span(series: Series, steps: float) -> str:
    """So many steps of the grid, in words."""
    count, length = f"{steps:.3g}", steps * series.grid[1]
    if not series.time.is_time:
        return f"{count} rows"
    if series.time.origin is not None:
        return f"{count} steps ({length:.4g} days)"
    own_units = "" if np.isclose(length, steps) else f" ({length:.3g} in {series.time.name})"
    return f"{count} steps{own_units}"


def _longer_lag(series: Series) -> Test | None:
    """The strongest lag beyond one, once any autocorrelation at lag one is filtered out."""
    battery, (slots, _, is_regular) = series.battery, series.grid
    longest = min(MAX_LAG, int(np.median(np.bincount(series.blocks))) // cycles.MIN_CYCLES)
    if not is_regular or longest < 2 or len(slots) < MIN_SEARCHED:
        return None
    keys = series.blocks * (slots.max() + 1 + longest) + slots
    ends = [_apart(keys, lag) for lag in range(1, longest + 1)]
    next_ones = Pairs(*ends[0], np.ones(len(ends[0][0])), series.blocks)
    z = _whitened(series, next_ones)
    values = next_ones.centred(typical(battery, z))
    sums = np.array([values[a] @ values[b] / np.sqrt(max(len(a), 1)) for a, b in ends])
    lag = 2 + int(np.abs(sums[1:]).argmax() if battery.sides == 2 else sums[1:].argmax())
    if not len(ends[lag - 1][0]):
        return None
    pairs = Pairs(*ends[lag - 1], np.ones(len(ends[lag - 1][0])), series.blocks)
    test = pair_test(battery, "seasonality", z, pairs, *series.against, sides=battery.sides)
    correlation = pairs.correlation(values)
    # A drift or a step raises all the lags alike, so only the rise above the others counts.
    if longest >= NEARBY_LAGS and test.z > 0:
        test = replace(test, z=test.z * _prominence(sums, lag))

    def words(name: str, _: object) -> str:
        return (
            f"Correlation at lag {lag} {series.where}: residuals of {name} that are "
            f"{_span(series, lag)} apart have a correlation of {correlation:.2f}, beyond what "
            "neighbours account for."
        )

    def picture(name: str) -> Chart:
        lags, roots = np.arange(1, longest + 1), np.sqrt([max(len(a), 1) for a, _ in ends])
        marks = [
            mark("band", lags, -2 / roots, 2 / roots, label="95% range"),
            ZERO,
            mark("points", lags, sums / roots / np.mean(values**2), tone="alarm"),
        ]
        caption = "Healthy: about 19 in 20 points lie in the band, and none far outside."
        return Chart(f"Lags {series.where}: {name}", caption, "lag", "correlation", marks)

    is_season = lag >= MIN_SEASON and correlation > 0
    size = abs(test.z) / np.sqrt(battery.n)
    evidence = Shown(size, "season" if is_season else "autoregression", words, picture)
    return searched(replace(test, evidence=evidence), longest - 1)


def _prominence(scores: np.ndarray, lag: int) -> float:
    """The share of a lag's score that stands above the median of the lags around it."""
    around = np.delete(scores, lag - 1)[max(lag - 1 - NEARBY_LAGS, 1) : lag - 1 + NEARBY_LAGS]
    level = np.median(around)
    return (
        float(np.clip(1 - level / scores[lag - 1], 0, 1))
        if min(level, scores[lag - 1]) > 0
        else 1.0
    )


def _apart(keys: np.ndarray, lag: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the sorted keys that differ by `lag`."""
    if keys[-1] - keys[0] + 1 == len(keys):
        return np.arange(len(keys) - lag), np.arange(lag, len(keys))
    later = np.minimum(np.searchsorted(keys, keys + lag), len(keys) - 1)
    first = np.flatnonzero(keys[later] == keys + lag)
    return first, later[first]


def _whitened(series: Series, neighbours: Pairs) -> np.ndarray:
    """The residuals less what the last one predicts, if neighbours clearly correlate."""
    battery = series.battery
    if not neighbours.can_vary:
        return series.z
    r = neighbours.correlation(typical(battery, series.z))
    if abs(r) * np.sqrt(len(neighbours.first)) < cycles.CLEAR_LAG:
        return series.z
    centred = neighbours.centred(series.z.T).T
    z = centred * np.sqrt(1 - r * r)
    z[:, neighbours.second] = centred[:, neighbours.second] - r * centred[:, neighbours.first]
    return z
