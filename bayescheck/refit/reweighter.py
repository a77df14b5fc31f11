"""The parameters' posterior under other weights on whole units, by importance resampling."""

import threading
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from bayescheck.graph.draws import Draws, evenly_spaced, summed
from bayescheck.graph.support import Support
from bayescheck.numerics.psis import k_limit, smooth
from bayescheck.refit.config import Initialisation, SamplerConfig
from bayescheck.refit.integrated import IntegratedLikelihood
from bayescheck.refit.refitter import Posterior
from bayescheck.refit.target import Target

SAMPLER = "importance resampling"
# A judgement: the posterior of a scale with few groups has long tails, which a proposal must cover.
DEGREES_OF_FREEDOM = 4
# A resample moves the posterior by about its own spread, so together they have twice its variance.
WIDENING = np.sqrt(2)
# The draws that all targets share, fewer if they would hold more log-likelihoods than MAX_CELLS.
POOL, MAX_CELLS = 8000, 2 * 10**7
# A judgement: draws in the first round of adaptation, and the rounds before giving up.
PILOT, ROUNDS = 1000, 6
# At this effective size, Monte Carlo error adds half a percent to a bootstrap variance.
MIN_ESS = 200
# A judgement: weights are flattened until this many draws for each parameter set the moments.
ESS_PER_PARAMETER = 10


class _Pool(NamedTuple):
    """Proposed vectors, their log prior over the proposal's, and each unit's log-likelihood."""

    vectors: np.ndarray
    log_ratios: np.ndarray
    units: np.ndarray

    def under(self, weights: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            ratios = self.log_ratios + self.units[:, weights > 0] @ weights[weights > 0]
        return np.where(np.isfinite(ratios), ratios, -np.inf)


class Reweighter:
    """Called like a `Refitter`, but a unit of weight two is two units with their own latent values.

    The latent values in its results are placeholders. Nothing is compiled.
    """

    def __init__(self, likelihood: IntegratedLikelihood, vectors: np.ndarray) -> None:
        self.model, self._likelihood, self._vectors = likelihood.model, likelihood, vectors
        self._priors = Support(self.model, likelihood.latent).terms
        expressions, apply = self.model.expressions, self.model.space.transformed
        self._jacobians = expressions.cached(
            ("jacobians", *likelihood.parameters),
            lambda: [
                apply("log_jac_det", name, apply("forward", name, expressions.inputs[name]))
                for name in likelihood.parameters
            ],
        )
        self._pools: dict[float, _Pool] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple:
        return Reweighter, (self._likelihood, self._vectors)

    def __call__(self, target: Target, seed: Any, config: SamplerConfig) -> Posterior:
        """The target may have weights and a power of the integrated likelihood, and no more."""
        rng, weights = np.random.default_rng(seed), self._likelihood.weights(target)
        needed, size = max(MIN_ESS, config.min_ess), config.chains * config.draws
        pool, ratios, problem = self._adapted(self._shared(target.likelihood), weights, needed, rng)
        smoothed = smooth(ratios)
        # Systematic resampling adds the least noise.
        rows = np.searchsorted(smoothed.weights.cumsum(), (rng.random() + np.arange(size)) / size)
        vectors = self._likelihood.padded(pool.vectors.take(rng.permutation(rows), 0, mode="clip"))
        chains = vectors.reshape(config.chains, config.draws, -1)
        return Posterior(target, chains, SAMPLER, problem, smoothed.ess)

    def draws(self, posterior: Posterior, most: int = 10**9) -> Draws:
        """Up to `most` evenly spaced draws, as values of the free variables."""
        rows = evenly_spaced(len(posterior.vectors), most)
        return self.model.space.constrain(posterior.vectors[rows])[0]

    def _shared(self, power: float) -> _Pool:
        """A pool wide enough for most resamples at this power."""
        with self._lock:
            if power not in self._pools:
                rng, n = np.random.default_rng(0), self._likelihood.n
                start = Initialisation.around(self._vectors[:, self._likelihood.columns], True)
                if power != 1:
                    pilot, weights = self._proposed(start, PILOT, rng), np.full(n, power)
                    pilot, ratios, _ = self._adapted(pilot, weights, MIN_ESS, rng)
                    start = _moments(pilot.vectors, ratios)
                wide = start._replace(scale=start.scale * WIDENING)
                size = int(np.clip(MAX_CELLS // n, PILOT, POOL))
                self._pools[power] = self._proposed(wide, size, rng)
            return self._pools[power]

    def _adapted(
        self, pool: _Pool, weights: np.ndarray, needed: float, rng: np.random.Generator
    ) -> tuple[_Pool, np.ndarray, str]:
        """A pool that covers the target, its log ratios, and the problem if none was found."""
        for attempt in range(ROUNDS + 1):
            ratios = pool.under(weights)
            found = smooth(ratios)
            if found.ess >= needed and found.k < k_limit(len(ratios)):
                return pool, ratios, ""
            if attempt == ROUNDS or np.isfinite(ratios).sum() <= pool.vectors.shape[1]:
                break
            size = int(PILOT * (1 + attempt) * needed / MIN_ESS)
            pool = self._proposed(_moments(pool.vectors, ratios), size, rng)
        return pool, ratios, "had unstable importance weights"

    def _proposed(self, around: Initialisation, size: int, rng: np.random.Generator) -> _Pool:
        standard = stats.multivariate_t(shape=np.eye(len(around.centre)), df=DEGREES_OF_FREEDOM)
        z = standard.rvs(size, random_state=rng).reshape(size, -1)
        vectors = around.place(z)
        draws = self._likelihood.draws(vectors)
        with np.errstate(invalid="ignore"):
            prior = self.model.expressions.log_density(self._priors, draws)
            prior += sum(self._jacobians.over(draws, reduce=summed))
        return _Pool(vectors, prior - standard.logpdf(z), self._likelihood(draws))


def _moments(vectors: np.ndarray, log_ratios: np.ndarray) -> Initialisation:
    """The weighted mean and spread. Weights are flattened until enough draws share them."""
    for power in 0.5 ** np.arange(30):
        weights = np.exp(power * (log_ratios - log_ratios.max()))
        if weights.sum() ** 2 / np.sum(weights**2) > ESS_PER_PARAMETER * (vectors.shape[1] + 1):
            break
    covariance = np.atleast_2d(np.cov(vectors.T, aweights=weights))
    return Initialisation(np.average(vectors, 0, weights), np.linalg.cholesky(covariance))
