"""Fits the model to some units and scores the others, for K-fold and leave-future-out."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from bayescheck.checks.cross_validation.elpd import MIN_DRAWS
from bayescheck.checks.cross_validation.scores import MATCHED, REFITTED, Scores
from bayescheck.checks.shared.units import Units
from bayescheck.common.errors import check_count
from bayescheck.numerics.bridge import FAILED, GOOD_ERROR, Estimate
from bayescheck.numerics.pointwise import summarise, unit_sums
from bayescheck.numerics.psis import FINITE_VARIANCE_K, k_limit
from bayescheck.refit.config import SamplerConfig
from bayescheck.refit.ratios import BridgeReference
from bayescheck.refit.target import Target

if TYPE_CHECKING:
    from bayescheck.refit.refitter import Posterior, Refitter

# A judgement: a longer chain than this is a typing mistake.
MAX_DRAWS = 10**6
# A judgement: enough effective draws for an average likelihood.
MIN_ESS = 200
# A judgement: a fold that needs more repairs, or more refits among them, is reported as unreliable.
MAX_REPAIRS, MAX_EXTRA_REFITS = 50, 5
# A bounded likelihood can show a high k although its mean is well determined. A judgement: an
# error under this shows that it is.
PRECISE_ERROR = GOOD_ERROR / 4
# The exponential of a larger difference in log-likelihood would overflow.
MAX_LOG_RANGE = 700


@dataclass
class Predictions:
    """Held-out log densities by unit, each with its method, and the samplers of their refits."""

    estimates: dict[int, tuple[Estimate, str]] = field(default_factory=dict)
    samplers: Counter[str] = field(default_factory=Counter)

    def add_to(self, scores: Scores, first: int = 0) -> None:
        """Record them in scores whose first unit is `first`."""
        scores.samplers += self.samplers
        for unit, (estimate, method) in self.estimates.items():
            scores.put(unit - first, estimate, method)


@dataclass(frozen=True, eq=False)
class Trainer:
    """Fits to some units and predicts others. It holds no fit, so it is light to send."""

    refitter: "Refitter"
    codes: dict[str, np.ndarray]
    draws: int
    unscored: dict[str, np.ndarray] = field(default_factory=dict)
    """For outcomes that are held out with the units but not scored, each observation's unit."""

    @classmethod
    def of(cls, units: Units, draws: int) -> "Trainer":
        """For these units, with chains of this many draws."""
        check_count("draws", draws, MIN_DRAWS, MAX_DRAWS)
        codes = {o.name: own for o, own in zip(units.outcomes, units.codes, strict=True)}
        return cls(units.fitted.refitter, codes, draws)

    def target(self, kept: np.ndarray, scored: int | None = None) -> Target:
        """The posterior of the kept units that read no others; `scored` adds one unit to it."""
        model = self.refitter.model
        weights = {
            name: model.likelihood(name).masked(kept[codes])
            for name, codes in (self.codes | self.unscored).items()
        }
        for name, codes in self.codes.items():
            weights[name] = np.where(codes == scored, 1, weights[name])
        return Target(weights=weights)

    def fit(self, kept: np.ndarray, seed: list[int]) -> "Posterior":
        """Sample the posterior of the kept units."""
        config = SamplerConfig(draws=self.draws, min_ess=min(MIN_ESS, self.draws / 2))
        return self.refitter(self.target(kept), seed, config)

    def log_likelihood(
        self, posterior: "Posterior", kept: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray:
        """Of the wanted units given the kept ones, as (draw, unit)."""
        draws, model = self.refitter.draws(posterior), self.refitter.model
        sources = [
            (model.likelihood(name).held_out(draws, kept[codes]), codes)
            for name, codes in self.codes.items()
        ]
        return unit_sums(sources, wanted, len(posterior.vectors))

    def repair(
        self,
        reference: BridgeReference,
        kept: np.ndarray,
        unit: int,
        seed: list[int] | None,
        into: Predictions,
    ) -> None:
        """Score a unit as the evidence with it over that without. No seed means no refit."""
        with_unit = self.target(kept, unit)
        estimate, method = reference.matched(with_unit), MATCHED
        if estimate is FAILED and seed:
            (estimate, sampler), method = reference.refitted(with_unit, seed), REFITTED
            into.samplers[sampler] += 1
        if estimate.mcse < np.inf or unit not in into.estimates:
            into.estimates[unit] = estimate, method

    def fold(self, job: tuple[np.ndarray, list[int]]) -> Predictions:
        """Score the units outside a mask, with a seed. If the refit fails, none is scored."""
        kept, seed = job
        posterior, held = self.fit(kept, seed), np.flatnonzero(~kept)
        found = Predictions(samplers=Counter([posterior.sampler]))
        if posterior.problem:
            return found
        elpd, mcse, k = _log_means(self.log_likelihood(posterior, kept, held), posterior.ess)
        for i, unit in enumerate(held.tolist()):
            found.estimates[unit] = Estimate(elpd[i], mcse[i], k[i]), "average"
        reference = BridgeReference(self.refitter, posterior)
        doubtful = (k > k_limit(len(posterior.vectors))) | (mcse > GOOD_ERROR)
        for unit in held[doubtful][np.argsort(-k[doubtful])][:MAX_REPAIRS].tolist():
            may_refit = found.samplers.total() < 1 + MAX_EXTRA_REFITS
            self.repair(reference, kept, unit, [*seed, unit] if may_refit else None, found)
        return found


def _log_means(log_likelihood: np.ndarray, ess: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log of each column's mean likelihood, its Monte Carlo error and its Pareto k."""
    values = np.fmax(log_likelihood, np.nanmax(log_likelihood, axis=0) - MAX_LOG_RANGE)
    n_draws, n_units = values.shape
    # Negated, LOO's sums give the mean likelihood and the Pareto k of its terms.
    tile = (slice(0, n_draws), slice(0, n_units), -values)
    sums = summarise([tile], n_draws, n_units, min(1.0, ess / n_draws))
    k = np.where(sums.mcse < PRECISE_ERROR, np.minimum(sums.k, FINITE_VARIANCE_K), sums.k)
    return -sums.elpd, sums.mcse, np.where(sums.invalid, np.inf, k)
