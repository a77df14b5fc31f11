"""Independence Metropolis, for a density near a known one. Nothing has to be compiled."""

import numpy as np

from bayescheck.numerics.bridge import LogDensity
from bayescheck.numerics.psis import smooth

FREEDOM = 8
PILOT = 1000
ROUNDS = 6
THIN = 2
MIN_EFFICIENCY = 0.5


def sample(
    log_density: LogDensity,
    centre: np.ndarray,
    lower: np.ndarray,
    size: int,
    rng: np.random.Generator,
) -> np.ndarray | None:
    """One chain, or None unless a Student-t proposal is shown to cover the density well."""
    proposal = _adapted(log_density, centre, lower, rng)
    if proposal is None:
        return None
    tried, ratios = _propose(log_density, *proposal, THIN * size, rng)
    weights = smooth(ratios)
    bounded = ratios.max() - np.logaddexp.reduce(ratios) < np.log(5 / len(ratios))
    if weights.ess < MIN_EFFICIENCY * len(ratios) or not (bounded or weights.k < 0.4):
        return None
    heights, chances = ratios.tolist(), np.log(rng.random(len(ratios))).tolist()
    states = [int(rng.choice(len(ratios), p=weights.weights))]
    for new, chance in enumerate(chances):
        states.append(new if chance < heights[new] - heights[states[-1]] else states[-1])
    return tried[states[THIN::THIN]]


def _propose(
    log_density: LogDensity,
    centre: np.ndarray,
    lower: np.ndarray,
    size: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Draws, and the log of the density over the proposal's at each."""
    z = rng.standard_normal((size, len(centre))) / np.sqrt(rng.chisquare(FREEDOM, (size, 1)))
    tried = centre + np.sqrt(FREEDOM) * z @ lower.T
    return tried, log_density(tried) + (FREEDOM + len(centre)) / 2 * np.log1p(np.vecdot(z, z))


def _adapted(
    log_density: LogDensity, centre: np.ndarray, lower: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray] | None:
    """Moves to the weighted moments. Weights are flattened until enough draws share them."""
    for _ in range(ROUNDS):
        tried, ratios = _propose(log_density, centre, lower, PILOT, rng)
        if not np.isfinite(ratios.max()):
            return None
        for power in 0.5 ** np.arange(12):
            weights = np.exp(power * (ratios - ratios.max()))
            if (efficiency := weights.mean() ** 2 / np.mean(weights**2)) > 0.15:
                break
        else:
            return None
        centre = np.average(tried, axis=0, weights=weights)
        lower = np.linalg.cholesky(np.atleast_2d(np.cov(tried.T, aweights=weights)))
        if power == 1 and efficiency > 0.35:
            return centre, lower
    return None
