"""Draws from tempered posteriors: reweighted where that is accurate, and refitted elsewhere."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.types import Workers
from bayescheck.common.errors import InputError, check_between
from bayescheck.graph.draws import Draws, take
from bayescheck.numerics.psis import smooth
from bayescheck.refit.jobs import run_jobs
from bayescheck.refit.target import Target

# Under this Pareto shape the weights have a finite variance (Vehtari and others, 2024).
GOOD_K = 0.5
# A judgement: reweighted draws stand in for a fit only if they keep this share of its information.
MIN_EFFICIENCY = 0.75
# Draws in each chain: more for a posterior that is returned than for one point of a path.
DRAWS_ALONE, DRAWS_IN_PATH = 2500, 1000
# Refits start from the fit's posterior, so they need only a short warm-up.
TUNE = 500
# The least effective sample size that Vehtari and others (2021) advise for four chains.
MIN_ESS = 400


@dataclass(frozen=True)
class TemperedDraws:
    """`pareto_k` is that of reweighting, even after a refit. `problem` is empty if sound."""

    draws: Draws
    n_chains: int
    pareto_k: float
    method: str = "reweight"
    sampler: str = "importance resampling"
    problem: str = ""


def tempered_target(fitted: FittedModel, likelihood: float = 1.0, prior: float = 1.0) -> Target:
    """The target at these powers, unless they leave no distribution."""
    for name, power in (("likelihood", likelihood), ("prior", prior)):
        if power != 0:
            check_between(f"The power of the {name}", power, 0)
    if likelihood == 0 and (prior == 0 or fitted.need_model("Tempering").roles.improper):
        raise InputError(
            "With a flat prior and no likelihood there is no distribution to draw from."
        )
    return Target(likelihood=likelihood, prior=prior)


def tempered_draws(
    fitted: FittedModel, targets: Sequence[Target], seed: int, executor: Workers | None
) -> list[TemperedDraws]:
    """Draws from each target."""
    fitted.check_plain()
    model, size = fitted.need_model("Tempering"), fitted.fit.n_draws
    log_prior = model.expressions.log_density(model.roles.named("prior"), fitted.draws)
    found, jobs = [], []
    for position, target in enumerate(targets):
        log_ratios = (target.likelihood - 1) * fitted.log_likelihood + (
            target.prior - 1
        ) * log_prior
        smoothed = smooth(log_ratios)
        draws = take(fitted.draws, _systematic_resample(smoothed.weights))
        found.append(TemperedDraws(draws, fitted.fit.n_chains, smoothed.k))
        if smoothed.k > GOOD_K or smoothed.ess < MIN_EFFICIENCY * size:
            jobs.append((position, target))
    if not jobs:
        return found
    from bayescheck.refit.config import SamplerConfig

    refitter, n_draws = fitted.refitter, DRAWS_ALONE if len(targets) == 1 else DRAWS_IN_PATH
    config = SamplerConfig(tune=TUNE, draws=n_draws, min_ess=MIN_ESS)
    refits = run_jobs(
        lambda job: refitter(job[1], [seed, job[0]], config), jobs, "Tempering", executor
    )
    for refit, (position, _) in zip(refits, jobs, strict=True):
        draws, pareto_k = refitter.draws(refit), found[position].pareto_k
        found[position] = TemperedDraws(
            draws, config.chains, pareto_k, "refit", refit.sampler, refit.problem
        )
    return found


def samplers_of(tempered: Sequence[TemperedDraws]) -> dict[str, int]:
    """How many refits each sampler made."""
    return dict(Counter(one.sampler for one in tempered if one.method == "refit"))


def _systematic_resample(weights: np.ndarray) -> np.ndarray:
    """It keeps the draws in order, so their chains still mean something."""
    size = len(weights)
    return np.minimum(np.searchsorted(np.cumsum(weights), (np.arange(size) + 0.5) / size), size - 1)
