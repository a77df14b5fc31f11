"""One fault sets off several tests. These rules ask whether a symptom outlives its likely cause."""

import numpy as np
from scipy import special

from bayescheck.checks.predictive.misfit.battery import (
    FITTED,
    MIN_FOR_KURTOSIS,
    MIN_VALUES,
    Battery,
    Test,
)
from bayescheck.checks.predictive.misfit.kinds import KINDS
from bayescheck.checks.predictive.misfit.lone_outlier import deleted_errors, is_lone, worst_row
from bayescheck.checks.predictive.misfit.multiplicity import AdjustedTest
from bayescheck.checks.shared.residuals import FEW_DRAWS
from bayescheck.numerics import discrepancy as stat

# The usual two standard errors: a symptom with a z-score above this is still there.
CLEAR = 2.0
# A judgement: a noise scale that is wrong by this factor distorts every test of shape.
GROSS_SCALE = 1.25
# A judgement: the chi-squared that a step gains over a line merely by choosing its change point.
CHANGE_POINT_PENALTY = 6.0
# A judgement: a fault with this many times the z-score of another is taken to have set it off.
DOMINANT = 2.5
# Judgements: residuals are winsorised here to measure the skew of their core, and their scale.
WINSOR_CORE, WINSOR_SCALE = 2, 3
SHAPE = ("outlier", "skew", "tails", "spread", "group_spread")
# The patterns that a smooth wave or field leaves along its own columns.
PATTERNS = ("trend", "curvature", "interaction", "groups", "autocorrelation", "shift", "drift")
# A judgement: a row with this share of the squared errors distorts the whole fit.
DISTORTING = 0.2
# A judgement: a test with this share of the z-score of another sees nearly all of the same fault.
NEARLY = 0.8


def by_cause(rejections: list[AdjustedTest]) -> list[list[AdjustedTest]]:
    """Each likely cause, followed by its symptoms. A wild row leads, then the strongest."""
    families: dict[AdjustedTest, list[AdjustedTest]] = {}
    for item in rejections:
        chain = [item]
        while cause := next(
            (c for c in rejections if c not in chain and _explains(c, chain[-1])), None
        ):
            chain.append(cause)
        root = next((link for link in chain if link in families), chain[-1])
        family = families.setdefault(root, [root])
        if item is not root:
            family.append(item)
    return sorted(families.values(), key=lambda family: not _distorts_the_fit(family[0]))


def _distorts_the_fit(item: AdjustedTest) -> bool:
    """Until such a row is mended, the other findings mean little."""
    battery = item.subject.battery
    if item.kind != "outlier" or not is_lone(battery):
        return False
    squares = deleted_errors(battery) ** 2
    return bool(squares[worst_row(battery)] > DISTORTING * squares.sum())


def cause_of(family: list[AdjustedTest], rejections: list[AdjustedTest]) -> str:
    """The part of the model to blame. A gross fault sets off weak alarms of any kind."""
    root = family[0]
    largest = next(item for item in rejections if item.subject is root.subject)
    dominates = abs(largest.test.z) > DOMINANT * max(abs(item.test.z) for item in family)
    return f"{root.subject.name}: {KINDS[(largest if dominates else root).kind].cause}"


def _explains(cause: AdjustedTest, symptom: AdjustedTest) -> bool:
    if cause.subject is symptom.subject:
        return _explains_within(cause.subject.battery, cause.test, symptom.test)
    # Effects of the wrong shape are shrunk unevenly, which shows against the fitted values.
    return cause.subject.is_effect and [c.name for c in symptom.test.against] == [FITTED]


def _explains_within(battery: Battery, cause: Test, symptom: Test) -> bool:
    match cause.kind, symptom.kind:
        case _, "outlier" if is_lone(battery):
            return False
        case "outlier", "tails" | "skew" if is_lone(battery):
            return True
        case "outlier", "trend" | "curvature" | "bias" | "spread" if is_lone(battery):
            return not _pattern_remains(battery, symptom)
        case "seasonality" | "spatial", "tails":
            return symptom.z < 0
        case "seasonality", "trend" | "curvature" | "shift" | "drift":
            return _is_along(cause, symptom) and not _outweighs(symptom, cause)
        case "trend" | "curvature" | "shift" | "drift", "seasonality":
            return cause.columns == symptom.columns and _outweighs(cause, symptom)
        case "seasonality" | "spatial", kind if kind in PATTERNS:
            return _is_along(cause, symptom) and _could_set_off(cause, symptom)
        case "volatility", "tails" | "outlier":
            return symptom.z > 0
        case "volatility", "spread" | "group_spread":
            return _is_along(cause, symptom) and _could_set_off(cause, symptom)
        case "groups" | "autocorrelation" | "spatial", "volatility" | "group_spread":
            return _shares_rows(cause, symptom) and _outweighs(cause, symptom)
        case ("curvature", "curvature") | ("spread", "spread") | ("trend", "trend"):
            # A named column says more than the fitted values, which it is part of.
            is_named = bool(cause.columns) and cause.against[0].used and not symptom.columns
            return is_named and _outweighs(cause, symptom)
        case "curvature", "autocorrelation" | "shift":
            return bool(cause.columns) and _is_along(cause, symptom) and _outweighs(cause, symptom)
        case "shift", "autocorrelation":
            return _is_along(cause, symptom) and _outweighs(cause, symptom)
        case "groups" | "shift", "tails":
            return symptom.z < 0 and _could_set_off(cause, symptom)
        case "outlier", "tails" | "skew" | "dispersion":
            return not _remains_without_outlier(battery, symptom.kind)
        case "tails", "outlier":
            return _remains_without_outlier(battery, "tails")
        case "tails", "skew":
            return cause.z > 0 and not _core_is_skewed(battery)
        case "skew", "tails" | "outlier":
            return _core_is_skewed(battery)
        case "zeros", kind if kind in (*SHAPE, "dispersion"):
            return not _positives_misdispersed(battery, cause)
        case "dispersion", "zeros":
            return _positives_misdispersed(battery, symptom)
        case "shift", "drift":
            return _is_a_step(battery, symptom)
        case "drift", "shift":
            return not _is_a_step(battery, cause)
        case "dispersion", kind if kind in SHAPE:
            ratio = np.sqrt(
                np.mean(
                    _data_residuals(battery, scaled=False).clip(-WINSOR_SCALE, WINSOR_SCALE) ** 2
                )
            )
            return not 1 / GROSS_SCALE < ratio < GROSS_SCALE and abs(cause.z) > abs(symptom.z) / 2
    return False


def _is_along(cause: Test, symptom: Test) -> bool:
    """Whether the symptom involves only the cause's columns, the row order or the fitted values."""
    return set(symptom.columns) <= set(cause.columns)


def _shares_rows(cause: Test, symptom: Test) -> bool:
    """Whether both tests compare the same rows: by a column in common, or both by their order."""
    return bool(set(cause.columns) & set(symptom.columns)) or cause.columns == symptom.columns


def _outweighs(cause: Test, symptom: Test) -> bool:
    return abs(cause.z) > NEARLY * abs(symptom.z)


def _could_set_off(cause: Test, symptom: Test) -> bool:
    return abs(symptom.z) < DOMINANT * abs(cause.z)


def _pattern_remains(battery: Battery, test: Test) -> bool:
    """Whether the other rows show the pattern, once the worst row no longer pulls at the fit."""
    rest = np.arange(battery.n) != worst_row(battery)
    errors = deleted_errors(battery)[rest]
    if not test.against:
        return False
    weights = stat.unit(test.against[0].values[rest])
    if test.kind == "curvature":
        weights = stat.unit(weights * weights, weights)
    scores = stat.unit(np.abs(errors) if test.kind == "spread" else errors)
    return bool(np.sign(test.z) * (scores @ weights) * np.sqrt(len(errors)) > CLEAR)


def _data_residuals(battery: Battery, scaled: bool = True) -> np.ndarray:
    """The data's residuals at a few draws."""
    z = battery.residuals.z[: 1 if battery.residuals.pooled else FEW_DRAWS]
    return z / z.std(axis=1, keepdims=True) if scaled else z


def _score(z: np.ndarray, kind: str) -> float:
    scores = stat.dispersion(z) if kind == "dispersion" else stat.shape(z)[kind == "tails"]
    return float(scores.mean())


def _core_is_skewed(battery: Battery) -> bool:
    return abs(_score(_data_residuals(battery).clip(-WINSOR_CORE, WINSOR_CORE), "skew")) > CLEAR


def _remains_without_outlier(battery: Battery, kind: str) -> bool:
    rest = np.delete(
        _data_residuals(battery, scaled=False), np.abs(battery.residuals.typical).argmax(), axis=1
    )
    return rest.shape[1] >= MIN_FOR_KURTOSIS and abs(_score(rest, kind)) > CLEAR


def _is_a_step(battery: Battery, drift: Test) -> bool:
    """A step must fit better than a line by enough to pay for choosing its place."""
    z = battery.z[
        : 1 if battery.residuals.pooled else FEW_DRAWS, np.argsort(drift.against[0].values)
    ]
    line = np.mean(z @ stat.unit(np.arange(battery.n, dtype=float)))
    return bool(
        np.max(stat.shift_profile(z).mean(axis=0)[2:-2] ** 2) > line**2 + CHANGE_POINT_PENALTY
    )


def _positives_misdispersed(battery: Battery, zeros: Test) -> bool:
    """A wrong share of zeros alone leaves the spread of the other values as the model has it."""
    probabilities, positive = battery.residuals.zero_probabilities, battery.y > 0
    if positive.sum() < MIN_VALUES:
        return False
    z = _data_residuals(battery, scaled=False)
    zero = (
        (battery.residuals.replicates == 0).mean(axis=0)
        if probabilities is None
        else probabilities[: len(z)]
    )
    above = special.ndtr(-z[:, positive]) / np.maximum(1 - zero[..., positive], 1e-12)
    given = -special.ndtri(np.clip(above, 1e-15, 1 - 1e-3))
    score = _score(given - given.mean(axis=1, keepdims=True), "dispersion")
    # Extra zeros pull the fitted mean down, which itself widens the rest a little.
    return (score if zeros.z > 0 else -score) > max(CLEAR, abs(_score(z, "dispersion")) / 2)
