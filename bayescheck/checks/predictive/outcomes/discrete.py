"""Pictures and summaries for binary outcomes, counts and categories."""

import numpy as np

from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.outcomes.categories import Categories, CategoryBattery
from bayescheck.checks.predictive.outcomes.nominal import MAX_TESTED
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.residuals import FEW_DRAWS
from bayescheck.common.charts import Chart, mark
from bayescheck.common.errors import InputError, Unavailable
from bayescheck.common.findings import Finding
from bayescheck.common.text import number, plural
from bayescheck.numerics.classification import brier, calibration_curve, leave_pair_out_auc
from bayescheck.numerics.psis import k_limit

CODE = "predictive.discrimination"
# A judgement: with a high Pareto k in more than this share of the rows, the scores are withheld.
MAX_UNRELIABLE = 0.05
# Judgements of what can be read: the bars of a rootogram, and the share beyond each end of it.
MAX_BARS, BEYOND = 40, 0.002
# A judgement of speed: the replicates behind a band.
BAND_REPLICATES = 200
# A judgement of speed: the stored log-likelihood values behind an AUC.
AUC_CELLS = 10**6


def discrete_charts(fitted: FittedModel, name: str, battery: Battery) -> list[Chart]:
    """The pictures that suit the variable, if it is binary, a count or a category."""
    if isinstance(battery, CategoryBattery):
        return [frequencies(battery.categories, name)]
    if held_out := _held_out(fitted, name, battery):
        y, chances, unreliable = held_out
        return [calibration(name, y, chances)] if unreliable <= MAX_UNRELIABLE * len(y) else []
    is_count = battery.is_integer and not battery.is_binary and battery.y.min() >= 0
    return [rootogram(name, battery.y, battery.residuals.replicates)] if is_count else []


def discrete_findings(fitted: FittedModel, name: str, battery: Battery) -> list[Finding]:
    """Summaries that are no tests."""
    if isinstance(battery, CategoryBattery):
        return _untested_categories(name, len(battery.categories.labels))
    held_out = _held_out(fitted, name, battery)
    if not held_out or not np.ptp(held_out[0]):
        return []
    area = leave_pair_out_auc(battery.y, _chances(fitted, name, battery))
    return [_discrimination(name, area, *held_out)]


def _untested_categories(name: str, size: int) -> list[Finding]:
    message = f"Only the {MAX_TESTED} commonest of the {size:,} categories of {name} were tested."
    return [Finding("predictive.fit", "note", message, variable=name)] if size > MAX_TESTED else []


def _held_out(
    fitted: FittedModel, name: str, battery: Battery
) -> tuple[np.ndarray, np.ndarray, int] | None:
    """A binary outcome, each row's leave-one-out chance of a 1, and how many are unreliable."""
    if not battery.is_binary or fitted.restated(name):
        return None
    try:
        outcome = fitted.scored(name)[0]
        summary = fitted.summary(outcome)
    except (Unavailable, InputError):  # Cross-validation gives the reason.
        return None
    if outcome.data is None or outcome.data.shape != outcome.points.shape:
        return None
    y = outcome.data.to_numpy().ravel()[outcome.positions].astype(float)
    if not (np.isin(y, (0, 1)).all() and np.isin(battery.residuals.replicates[0], (0, 1)).all()):
        return None
    own = np.exp(np.minimum(summary.elpd, 0))
    return y, np.where(y, own, 1 - own), int(np.sum(summary.k > k_limit(fitted.fit.n_draws)))


def _chances(fitted: FittedModel, name: str, battery: Battery) -> np.ndarray:
    """Each row's chance of a 1, at some draws."""
    if (zero := battery.residuals.zero_probabilities) is not None:
        return 1 - zero
    step = max(1, min(fitted.fit.n_draws * battery.n // AUC_CELLS, fitted.fit.n_draws // FEW_DRAWS))
    kept = np.arange(fitted.fit.n_draws) % step == 0
    at = np.cumsum(kept) - 1
    own = np.empty((kept.sum(), battery.n))
    for draws, rows, values in fitted.tiles(fitted.scored(name)[0]):
        own[at[draws][kept[draws]], rows] = np.exp(values[kept[draws]])
    return np.where(battery.y, own, 1 - own)


def _discrimination(
    name: str, area: float, y: np.ndarray, chances: np.ndarray, unreliable: int
) -> Finding:
    doubt = f"Pareto k is high for {plural(unreliable, 'row')} of {len(y):,}"
    if unreliable > MAX_UNRELIABLE * len(y):
        message = (
            f"The leave-one-out probabilities of {name} are unreliable ({doubt}), so there is no "
            "AUC, Brier score or calibration curve."
        )
        return Finding(CODE, "note", message, "Cross-validate by refitting.", variable=name)
    score, base = brier(y, chances), brier(y, y.mean())
    message = (
        f"Cross-validated predictions of {name} have an AUC of {number(area)} and a Brier score of "
        f"{number(score)}, against {number(base)} for the base rate alone (lower is better)."
    )
    if unreliable:
        message += f" {doubt}, whose probabilities are unreliable."
    return Finding(CODE, "note", message, value=area, variable=name)


def calibration(name: str, y: np.ndarray, chances: np.ndarray) -> Chart:
    """The rate of events against their leave-one-out probability, with a consistency band."""
    forecast, observed, band = calibration_curve(y, chances, np.random.default_rng(SEED))
    marks = [
        mark("band", forecast, *band, label="95% range if calibrated"),
        mark("line", forecast[[0, -1]], forecast[[0, -1]], tone="guide"),
        mark(
            "line" if len(forecast) > 1 else "points",
            forecast,
            observed,
            label="data",
            tone="alarm",
        ),
    ]
    caption = "Healthy: the data's line follows the diagonal, mostly inside the band."
    return Chart(f"Calibration: {name}", caption, "leave-one-out probability", "share of 1s", marks)


def rootogram(name: str, y: np.ndarray, replicates: np.ndarray) -> Chart:
    """A suspended rootogram (Kleiber and Zeileis, 2016), whose end bars are open-ended."""
    replicates = replicates[:BAND_REPLICATES]
    ends = [np.quantile(v, [BEYOND, 1 - BEYOND], method="nearest") for v in (y, replicates)]
    low, high = max(np.min(ends), 0), np.max(ends)
    if high - low < MAX_BARS:
        centres, xlabel = np.arange(low, high + 1), name
        edges = centres[1:] - 0.5
    else:  # Even steps in the root keep the small counts apart.
        centres = np.linspace(np.sqrt(low), np.sqrt(high), MAX_BARS)
        edges, xlabel = ((centres[1:] + centres[:-1]) / 2) ** 2, f"square root of {name}"
    observed, *others = (
        np.bincount(np.searchsorted(edges, row), minlength=len(centres)) for row in (y, *replicates)
    )
    expected = np.sqrt(np.mean(others, axis=0))
    band = np.sqrt(np.quantile(others, [0.025, 0.975], axis=0)) - expected
    marks = [
        mark("band", centres, *band, label="95% of replicates"),
        mark("bars", centres, np.sqrt(observed) - expected, label="data", tone="alarm"),
        mark("hline", y=0, tone="guide"),
    ]
    caption = "Healthy: the bars end inside the band. Above it, a count is too common."
    return Chart(f"Rootogram: {name}", caption, xlabel, "√observed - √expected", marks)


def frequencies(categories: Categories, name: str) -> Chart:
    """How often each of the commonest categories occurs, beside the range expected."""
    shown, rng = categories.by_frequency[:MAX_TESTED], np.random.default_rng(SEED)
    chances = categories.chances[:BAND_REPLICATES, :, shown]
    low, high = np.quantile(
        (rng.random(chances.shape) < chances).sum(axis=1), [0.025, 0.975], axis=0
    )
    at = np.arange(len(shown))
    marks = [
        mark("ranges", low, at, high, label="95% of replicates"),
        mark("points", categories.counts[shown], at, label="data", tone="alarm"),
    ]
    caption = "Healthy: each category's count lies within its range."
    rows = [categories.labels[code] for code in shown]
    return Chart(f"Categories: {name}", caption, "count", "", marks, rows=rows)
