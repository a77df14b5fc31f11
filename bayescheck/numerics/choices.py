"""Score tests for a choice among alternatives, whose attributes are laid out (row, alternative)."""

import numpy as np
from scipy import optimize, special

from bayescheck.numerics import discrepancy as stat
from bayescheck.numerics.events import CENTRAL, EDGE, MAX_TILT

# What is left of a pattern is rounding, below this share of its sum of squares.
ROUNDING = 1e-12


class Choices:
    """The alternative that each row chose, and the chances as (draw, row, alternative)."""

    def __init__(self, chosen: np.ndarray, chances: np.ndarray) -> None:
        self.chosen, self.chances, self.typical = chosen, chances, chances.mean(axis=0)

    def centred(self, weights: np.ndarray) -> np.ndarray:
        """The weights less each row's expected one."""
        return weights - np.vecdot(weights, self.typical)[:, None]

    def unit(self, weights: np.ndarray, *others: np.ndarray) -> np.ndarray:
        """A pattern of variance one, apart from the alternatives' shares and other such patterns.

        It is all zeros if nothing is left.
        """
        p = self.typical
        size, weights = np.sum(p * weights**2), self.centred(weights)
        information = np.diag(p.sum(axis=0)) - p.T @ p
        constants = np.linalg.lstsq(information, (p * weights).sum(axis=0), rcond=1e-10)[0]
        weights = self.centred(weights - constants)
        for other in others:
            weights = weights - np.sum(p * weights * other) * other
        variance = np.sum(p * weights**2)
        return weights / np.sqrt(variance) if variance > ROUNDING * size else np.zeros(p.shape)

    def along(self, weights: np.ndarray) -> tuple[float, bool]:
        """The z-score of the chosen against the expected `unit` weights, and whether it informs."""
        if not weights.any():
            return 0.0, False
        total = weights[np.arange(len(weights)), self.chosen].sum()
        scores = total - np.einsum("drk,rk->d", self.chances, weights)
        t, informative = stat.combine(scores)
        t = t if informative else float(scores.mean())
        if abs(t) >= CENTRAL:
            shapes = (weights, self._unabsorbed(weights, scores))
            t = min((self._saddlepoint(t, shape) for shape in shapes), key=abs)
        return t, informative

    def _unabsorbed(self, weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """What the parameters leave of a pattern, which can rest on fewer rows than the whole."""
        moved = np.tensordot(scores - scores.mean(), self.chances, 1)
        direction = moved / np.maximum(self.typical, EDGE)
        slope = np.sum(weights * moved) / max(np.sum(direction * moved), stat.TINY)
        return weights - slope * direction

    def _saddlepoint(self, t: float, weights: np.ndarray) -> float:
        """Barndorff-Nielsen's r* for a sum `t` standard deviations out, but never beyond `t`."""
        w = np.sign(t) * self.centred(weights)
        if not (variance := np.sum(self.typical * w**2)) > ROUNDING:
            return t
        w = w / np.sqrt(variance)
        with np.errstate(divide="ignore"):
            logs = np.log(self.typical)

        def mean(tilt: float) -> float:
            return float(np.sum(special.softmax(logs + tilt * w, axis=1) * w))

        total = min(abs(t), (1 - 1e-3) * mean(MAX_TILT))
        tilt = optimize.brentq(lambda s: mean(s) - total, 0, MAX_TILT, rtol=1e-4)
        tilted = special.softmax(logs + tilt * w, axis=1)
        cumulant = special.logsumexp(logs + tilt * w, axis=1).sum()
        root = np.sqrt(max(2 * (tilt * total - cumulant), EDGE))
        wald = tilt * np.sqrt(np.sum(tilted * (w - np.vecdot(tilted, w)[:, None]) ** 2))
        return float(np.sign(t) * np.clip(root + np.log(max(wald, EDGE) / root) / root, 0, abs(t)))
