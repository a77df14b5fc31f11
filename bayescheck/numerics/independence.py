"""Independence Metropolis, for a density near a known one. Nothing has to be compiled."""

import numpy as np

from bayescheck.numerics.bridge import LogDensity
from bayescheck.numerics.psis import smooth

# A judgement: the proposal's tails are heavier than a normal's, at little loss of efficiency.
DEGREES_OF_FREEDOM = 8
# A judgement: draws in each round of adaptation, and the rounds before giving up.
PILOT, ROUNDS = 1000, 6
# At least about half of the proposals are accepted, so every second state is mostly new.
THIN = 2
# A judgement: the importance ESS for each draw that is needed to estimate moments, to stop
# adapting, and to use the chain.
MOMENT_EFFICIENCY, ADAPTED_EFFICIENCY, MIN_EFFICIENCY = 0.15, 0.35, 0.5
# Bounded weights make the chain uniformly ergodic (Mengersen and Tweedie, 1996). A judgement:
# they count as bounded if none is over this many times their mean.
MAX_WEIGHT = 5
# Otherwise their Pareto k must be safely under 0.5, where their variance becomes infinite.
MAX_K = 0.4


def sample(
    log_density: LogDensity,
    centre: np.ndarray,
    cholesky: np.ndarray,
    size: int,
    rng: np.random.Generator,
) -> np.ndarray | None:
    """One chain, or None unless a Student-t proposal is shown to cover the density well."""
    proposal = _adapted(log_density, centre, cholesky, rng)
    if proposal is None:
        return None
    proposed, ratios = _propose(log_density, *proposal, THIN * size, rng)
    weights = smooth(ratios)
    bounded = ratios.max() - np.logaddexp.reduce(ratios) < np.log(MAX_WEIGHT / len(ratios))
    if weights.ess < MIN_EFFICIENCY * len(ratios) or not (bounded or weights.k < MAX_K):
        return None
    log_weights, log_uniforms = ratios.tolist(), np.log(rng.random(len(ratios))).tolist()
    states = [int(rng.choice(len(ratios), p=weights.weights))]
    for new, log_uniform in enumerate(log_uniforms):
        states.append(
            new if log_uniform < log_weights[new] - log_weights[states[-1]] else states[-1]
        )
    return proposed[states[THIN::THIN]]


def _propose(
    log_density: LogDensity,
    centre: np.ndarray,
    cholesky: np.ndarray,
    size: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Draws, and the log of the density over the proposal's at each."""
    z = rng.standard_normal((size, len(centre))) / np.sqrt(
        rng.chisquare(DEGREES_OF_FREEDOM, (size, 1))
    )
    proposed = centre + np.sqrt(DEGREES_OF_FREEDOM) * z @ cholesky.T
    return proposed, log_density(proposed) + (DEGREES_OF_FREEDOM + len(centre)) / 2 * np.log1p(
        np.vecdot(z, z)
    )


def _adapted(
    log_density: LogDensity, centre: np.ndarray, cholesky: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray] | None:
    """Moves to the weighted moments. Weights are flattened until enough draws share them."""
    for _ in range(ROUNDS):
        proposed, ratios = _propose(log_density, centre, cholesky, PILOT, rng)
        if not np.isfinite(ratios.max()):
            return None
        for power in 0.5 ** np.arange(12):
            weights = np.exp(power * (ratios - ratios.max()))
            if (efficiency := weights.mean() ** 2 / np.mean(weights**2)) > MOMENT_EFFICIENCY:
                break
        else:
            return None
        centre = np.average(proposed, axis=0, weights=weights)
        cholesky = np.linalg.cholesky(np.atleast_2d(np.cov(proposed.T, aweights=weights)))
        if power == 1 and efficiency > ADAPTED_EFFICIENCY:
            return centre, cholesky
    return None
