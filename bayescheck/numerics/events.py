"""Score tests for independent events, with tails that hold when there are only a few.

`happened` has a 0 or 1 for each observation, and `chances` is (draw, observation).
"""

import numpy as np
from scipy import optimize, special

from bayescheck.numerics import discrepancy as stat

# Below this z-score no tail matters, and the saddlepoint formula is near its singularity.
CENTRAL = 1.0
# An exponential tilt of this many standard deviations reaches any tail that a float can hold.
MAX_TILT = 200.0
# Keeps log odds finite.
EDGE = 1e-12


def saddlepoint(t: float, weights: np.ndarray, chances: np.ndarray) -> float:
    """The normal score of a weighted sum of events that lies `t` standard deviations out.

    It is Barndorff-Nielsen's r*, but never beyond `t`.
    """
    p = np.clip(chances, EDGE, 1 - EDGE)
    variance = weights**2 @ (p * (1 - p))
    if abs(t) < CENTRAL or not variance > 0:
        return t
    w, odds = np.sign(t) * weights / np.sqrt(variance), special.logit(p)
    # No sum lies past the largest possible one, though an estimated variance can put it there.
    total = w @ p + min(abs(t), (1 - 1e-3) * (w @ (special.expit(odds + MAX_TILT * w) - p)))
    tilt = optimize.brentq(
        lambda s: w @ special.expit(odds + s * w) - total, 0, MAX_TILT, rtol=1e-4
    )
    tilted = special.expit(odds + tilt * w)
    cumulant = np.sum(np.logaddexp(0, odds + tilt * w) + np.log1p(-p))
    root = np.sqrt(max(2 * (tilt * total - cumulant), EDGE))
    wald = tilt * np.sqrt(w**2 @ (tilted * (1 - tilted)))
    return float(np.sign(t) * np.clip(root + np.log(max(wald, EDGE) / root) / root, 0, abs(t)))


class Events:
    """Which events happened, and their chances at each draw."""

    def __init__(self, happened: np.ndarray, chances: np.ndarray) -> None:
        self.happened, self.chances = happened, np.clip(chances, EDGE, 1 - EDGE)
        self.errors, self.variances = happened - self.chances, self.chances * (1 - self.chances)
        self.typical = self.chances.mean(axis=0)
        self.information = float(self.variances.sum(axis=1).mean())

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """The sum of the weighted errors at each draw, over one scale for all draws.

        With few events each draw's own scale is noisy, and that would pass for absorbed variance.
        """
        variance = np.vecdot(self.variances, weights**2).mean()
        return np.vecdot(self.errors, weights) / np.sqrt(np.maximum(variance, stat.TINY))

    def centred(self, weights: np.ndarray) -> np.ndarray:
        """Weights that an error in the overall rate does not move."""
        shares = self.variances.mean(axis=0) / self.information
        return weights - np.vecdot(weights, shares)[..., None]

    def along(self, weights: np.ndarray) -> tuple[float, bool]:
        """The z-score of a pattern, given once or for each draw; and whether the data inform it."""
        scores = self.scores(weights)
        t, informative = stat.combine(scores)
        # A few draws with extreme chances can make all of the variance look absorbed.
        t = t if informative else float(scores.mean())
        if abs(t) >= CENTRAL:
            pattern = np.atleast_2d(weights)[0]
            shapes = (pattern, self._unabsorbed(pattern, scores))
            t = min((saddlepoint(t, shape, self.typical) for shape in shapes), key=abs)
        return t, informative and bool(weights.any())

    def _unabsorbed(self, weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """What the parameters leave of a pattern, which can rest on fewer rows than the whole."""
        variances = self.typical * (1 - self.typical)
        moved = (scores - scores.mean()) @ self.chances
        direction = moved / variances
        return weights - direction * (weights @ moved) / max(direction @ moved, stat.TINY)

    def between(self, codes: np.ndarray) -> tuple[float, bool]:
        """Do groups differ in their rates? Ties are broken for each group, not for each row."""
        expected = stat.group_sums(self.chances, codes)
        # Equal chances within a group bound its count's tails from above (Hoeffding, 1956).
        squares = expected**2 / np.bincount(codes)
        if expected.shape[1] < stat.MIN_GROUPS:
            return 0.0, False
        jitter = np.random.default_rng(0).random(expected.shape)
        z = stat.count_scores(np.bincount(codes, self.happened), expected, squares, jitter)
        scale = np.sqrt(expected - squares)
        total = np.vecdot(z, z) - np.vecdot(z, scale) ** 2 / np.vecdot(scale, scale)
        return stat.combine(stat.from_chi_squared(np.maximum(total, 0), z.shape[1] - 1))
