"""One fault sets off several tests. These rules ask whether a symptom outlives its likely cause."""

import numpy as np
from scipy import special

from bayescheck.checks.predictive.misfit.battery import Battery, Test
from bayescheck.numerics import discrepancy as stat

CLEAR = 2.0
GROSS = 1.25
PLACE = 6.0
SHAPE = ("outlier", "skew", "tails", "spread", "group_spread")


def explains(battery: Battery, cause: Test, symptom: Test) -> bool:
    match cause.kind, symptom.kind:
        case "outlier", "tails" | "skew" | "dispersion":
            return not _outlives_the_extreme(battery, symptom.kind)
        case "tails", "outlier":
            return _outlives_the_extreme(battery, "tails")
        case "tails", "skew":
            return cause.z > 0 and not _core_is_skewed(battery)
        case "skew", "tails" | "outlier":
            return _core_is_skewed(battery)
        case "zeros", kind if kind in (*SHAPE, "dispersion"):
            return not _positives_too(battery, cause)
        case "dispersion", "zeros":
            return _positives_too(battery, symptom)
        case "shift", "drift":
            return _is_a_step(battery, symptom)
        case "drift", "shift":
            return not _is_a_step(battery, cause)
        case "dispersion", kind if kind in SHAPE:
            ratio = np.sqrt(np.mean(_own(battery, scaled=False).clip(-3, 3) ** 2))
            return not 1 / GROSS < ratio < GROSS and abs(cause.z) > abs(symptom.z) / 2
    return False


def _own(battery: Battery, scaled: bool = True) -> np.ndarray:
    """The data's residuals at a few draws."""
    z = battery.residuals.z[: 1 if battery.residuals.pooled else 50]
    return z / z.std(axis=1, keepdims=True) if scaled else z


def _score(z: np.ndarray, kind: str) -> float:
    scores = stat.dispersion(z) if kind == "dispersion" else stat.shape(z)[kind == "tails"]
    return float(scores.mean())


def _core_is_skewed(battery: Battery) -> bool:
    return abs(_score(_own(battery).clip(-2, 2), "skew")) > CLEAR


def _outlives_the_extreme(battery: Battery, kind: str) -> bool:
    rest = np.delete(_own(battery, False), np.abs(battery.residuals.typical).argmax(), axis=1)
    return rest.shape[1] >= 20 and abs(_score(rest, kind)) > CLEAR


def _is_a_step(battery: Battery, drift: Test) -> bool:
    """A step must fit better than a line by enough to pay for choosing its place."""
    z = battery.z[: 1 if battery.residuals.pooled else 50, np.argsort(drift.against[0].values)]
    line = np.mean(z @ stat.unit(np.arange(battery.n, dtype=float)))
    return bool(np.max(stat.shift_profile(z).mean(axis=0)[2:-2] ** 2) > line**2 + PLACE)


def _positives_too(battery: Battery, zeros: Test) -> bool:
    """A wrong share of zeros alone leaves the spread of the other values as the model has it."""
    probabilities, positive = battery.residuals.zero_probabilities, battery.y > 0
    if positive.sum() < 8:
        return False
    z = _own(battery, False)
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
