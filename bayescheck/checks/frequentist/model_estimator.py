"""A model's estimate, repeated on resampled or simulated data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayescheck.checks.calibration.simulations import short_chain
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.independent import following_latent
from bayescheck.checks.shared.quantities import Quantities, evaluated
from bayescheck.checks.shared.types import Workers
from bayescheck.checks.shared.units import Units
from bayescheck.common.errors import Unavailable
from bayescheck.common.text import listing
from bayescheck.graph.draws import Draws, take
from bayescheck.graph.outcomes.hidden_bounds import check_repeatable
from bayescheck.graph.simulation import forward_prior, simulate_experiment
from bayescheck.refit.integrated import likelihood_inputs
from bayescheck.refit.jobs import run_jobs
from bayescheck.refit.maximum_likelihood import Maximiser
from bayescheck.refit.target import AS_FITTED, Target

# The step of central differences, in posterior standard deviations: small, yet above rounding.
# The gradient of an integrated likelihood is itself a difference, so its step is longer.
STEP, INTEGRATED_STEP = 1e-4, 0.05
# Draws for each resample, and for the estimate itself, whose error does not average out.
RESAMPLE_DRAWS, ESTIMATE_DRAWS = 1000, 8000


class OfModel:
    """The maximum of the likelihood ("mle"), or the posterior "mean" of a short refit."""

    def __init__(
        self,
        units: Units,
        names: list[str],
        quantities: Quantities,
        kind: str | None,
        seed: int,
        executor: Workers | None,
    ) -> None:
        fitted: FittedModel = units.fitted
        self.units, self.n, self.model = units, units.n, fitted.need_model("Resampling")
        self.model.roles.check_fixed_or_latent()
        self.names, self.quantities, self.seed, self.executor = names, quantities, seed, executor
        self.needed = fitted.variables() if quantities else names
        self._following = following_latent(fitted, names, quantities)
        unread = set(self.model.variables.free) - likelihood_inputs(self.model)
        undefined = list(dict.fromkeys([*self._following, *(n for n in names if n in unread)]))
        if undefined and kind == "mle":
            raise Unavailable(
                f"There is no maximum-likelihood estimate of {listing(undefined)}: the likelihood "
                "integrates those values out, or does not depend on them.",
                'Use estimate="mean".',
            )
        self.maximiser = _maximiser(fitted, "mean" if undefined else kind)
        self.labels = list(self._series(take(fitted.draws, slice(2))))
        self._calls = 0
        self.samplers: Counter = Counter()

    def _series(self, draws: Draws) -> dict[str, np.ndarray]:
        values = self.model.reporting.reported(draws, self.needed)
        own = self.model.reporting.series({name: values[name] for name in self.names})
        return own | evaluated(self.quantities, values)

    def _matrix(self, vectors: np.ndarray) -> np.ndarray:
        maximiser, space = self.maximiser, self.model.space
        draws = maximiser.values(vectors) if maximiser else space.constrain(vectors)[0]
        return np.column_stack(list(self._series(draws).values()))

    def __call__(self, samples: Any, errors: bool) -> np.ndarray:
        counts = [np.bincount(rows, minlength=self.n) for rows in samples]
        return self.under(list(map(self.units.weighted, counts)), errors)

    def under(self, targets: Sequence[Target], errors: bool) -> np.ndarray:
        """For each target: estimates and, if asked for, standard errors."""
        if self.maximiser is None:
            return self._means(targets)
        vectors, maxima = self.maximiser(targets)
        estimates = np.where(np.isfinite(maxima)[:, None], self._matrix(vectors), np.nan)
        standard_errors = self._errors(targets, vectors) if errors else np.nan * estimates
        return np.stack([estimates, standard_errors], axis=1)

    def _errors(self, targets: Sequence[Target], vectors: np.ndarray) -> np.ndarray:
        """From the curvature at each maximum, by the delta method."""
        assert self.maximiser is not None
        objective, rows = self.maximiser.objective(targets), np.arange(len(vectors))
        curvature, differences = [], []
        size = INTEGRATED_STEP if self.maximiser.integrated else STEP
        for step in np.diag(size * self.maximiser.scale):
            curvature.append(
                objective(vectors - step, rows)[1] - objective(vectors + step, rows)[1]
            )
            differences.append(self._matrix(vectors + step) - self._matrix(vectors - step))
        hessian = np.nan_to_num(np.stack(curvature, 1) * self.maximiser.scale) / (2 * size)
        jacobian = np.stack(differences, -1) / (2 * size)
        with np.errstate(invalid="ignore"):
            return np.sqrt(np.vecdot(jacobian @ np.linalg.pinv(hessian, hermitian=True), jacobian))

    def _means(self, targets: Sequence[Target]) -> np.ndarray:
        refitter, self._calls = self.units.refitter, self._calls + 1
        jobs = [(target, [self.seed, self._calls, at]) for at, target in enumerate(targets)]
        config = short_chain(RESAMPLE_DRAWS if len(targets) > 1 else ESTIMATE_DRAWS)
        found = np.full((len(jobs), 2, len(self.labels)), np.nan)
        refits = run_jobs(
            lambda job: refitter(job[0], job[1], config), jobs, "Refits", self.executor
        )
        for refit, row in zip(refits, found, strict=True):
            self.samplers[refit.sampler] += 1
            if not refit.problem:
                draws = self._matrix(refit.vectors)
                row[:] = draws.mean(axis=0), draws.std(axis=0)
        return found

    def parametric(self, size: int, rng: np.random.Generator, errors: bool) -> np.ndarray:
        """`under` data sets from the model at its estimate. Latent values are drawn afresh."""
        check_repeatable(self.model)
        truths, usable = simulate_experiment(self.model, self._truths(size, rng), rng)
        data = {name: truths[name] for name in self.model.variables.observed}
        if not usable.all():
            raise Unavailable(
                "Data simulated at the estimate overflow.", "Resample the rows instead."
            )
        found = self.under(
            [replace(AS_FITTED, data=take(data, row)) for row in range(size)], errors
        )
        if self._following:
            # Each data set has its own true effects, so its error is measured from those.
            true = self._series(truths)
            for at, mean in self._latent_means.items():
                found[:, 0, at] += mean - true[self.labels[at]]
        return found

    @cached_property
    def _latent_means(self) -> dict[int, float]:
        """The posterior mean of each column that follows the latent values."""
        series, reporting = self._series(self.units.fitted.draws), self.model.reporting
        labels = {
            label
            for name in self._following
            for label in (reporting.labels(name) if name in self.names else [name])
        }
        return {at: series[n].mean() for at, n in enumerate(self.labels) if n in labels}

    def _truths(self, size: int, rng: np.random.Generator) -> Draws:
        if self.maximiser is not None:
            return self.maximiser.truths(self.maximiser().vectors, size, rng)
        variables, draws = self.model.variables, self.units.fitted.draws
        means = {
            name: draws[name].mean(axis=0, keepdims=True).repeat(size, axis=0)
            for name in self.model.roles.named("prior")
            if name in variables.free and not variables.is_discrete(name)
        }
        return forward_prior(self.model, size, rng, means)


def _maximiser(fitted: FittedModel, kind: str | None) -> Maximiser | None:
    """None if the estimate is the posterior mean: by choice, or by default for some models."""
    model = fitted.need_model("Resampling")
    if kind == "mean" or (kind is None and model.roles.effects):
        return None
    try:
        return Maximiser(model, fitted.draws)
    except Unavailable:  # As when imputed values cannot be integrated out.
        if kind:
            raise
        return None
