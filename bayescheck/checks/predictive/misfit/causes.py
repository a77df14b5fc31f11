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


def by_cause(rejections: list[AdjustedTest]) -> list[list[AdjustedTest]]:
    """Each likely cause, followed by its symptoms. The strongest such family is first."""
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
    return list(families.values())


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
