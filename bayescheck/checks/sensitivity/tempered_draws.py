"""Draws from tempered posteriors: reweighted where that is accurate, and refitted elsewhere."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.types import Workers
from bayescheck.common.errors import InputError, check_between
from bayescheck.graph.draws import Draws, take
from bayescheck.numerics.far_mass import systematic_resample
from bayescheck.numerics.psis import smooth
from bayescheck.refit.jobs import run_jobs
from bayescheck.refit.target import Target

if TYPE_CHECKING:
    from bayescheck.refit.refitter import Posterior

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
    log_prior = model.expressions.log_density(model.roles.top_level, fitted.draws)
    jobs = []
    for position, target in enumerate(targets):
        log_ratios = (target.likelihood - 1) * fitted.log_likelihood + (
            target.prior - 1
        ) * log_prior
        jobs.append((target, [seed, position], smooth(log_ratios)))
    from bayescheck.refit.config import SamplerConfig
    from bayescheck.refit.refitter import Posterior

    refitter, n_draws = fitted.refitter, DRAWS_ALONE if len(targets) == 1 else DRAWS_IN_PATH
    config = SamplerConfig(tune=TUNE, draws=n_draws, min_ess=MIN_ESS)
    poor = [job for job in jobs if job[2].k > GOOD_K or job[2].ess < MIN_EFFICIENCY * size]
    refits = run_jobs(
        lambda job: refitter(*job, config), [job[:2] for job in poor], "Tempering", executor
    )
    refitted = {job[0]: refit for job, refit in zip(poor, refits, strict=True)}
    found = []
    for target, own_seed, smoothed in jobs:
        if posterior := refitted.get(target):
            one = _refitted(fitted, posterior, smoothed.k)
        else:
            rows, own = systematic_resample(smoothed.weights, size), fitted.posterior
            posterior = Posterior(target, own.vectors[rows].reshape(own.chains.shape))
            one = TemperedDraws(take(fitted.draws, rows), fitted.fit.n_chains, smoothed.k)
        found.append(_with_other_modes(fitted, one, posterior, own_seed))
    return found


def _refitted(fitted: FittedModel, refit: "Posterior", pareto_k: float) -> TemperedDraws:
    problem = refit.problem and f"the refit {refit.problem}"
    draws = fitted.refitter.draws(refit)
    return TemperedDraws(draws, len(refit.chains), pareto_k, "refit", refit.sampler, problem)


def _with_other_modes(
    fitted: FittedModel, found: TemperedDraws, posterior: "Posterior", seed: list[int]
) -> TemperedDraws:
    """Reweighting and refits both stay in the fit's mode, and neither's diagnostics can tell."""
    target = posterior.target
    if (target.likelihood, target.prior) == (1, 1):
        return found
    whole = fitted.refitter.completed(posterior, seed)
    if whole is posterior:
        return found
    if whole.problem:
        return replace(found, problem=found.problem or f"they {whole.problem}")
    if fitted.refitter.fit_misses_mass:
        return replace(found, problem="the posterior has another mode, which the fit misses too")
    return _refitted(fitted, whole, found.pareto_k)


def samplers_of(tempered: Sequence[TemperedDraws]) -> dict[str, int]:
    """How many refits each sampler made."""
    return dict(Counter(one.sampler for one in tempered if one.method == "refit"))
