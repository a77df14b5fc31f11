"""A model's estimate, repeated on resampled or simulated data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayescheck.checks.calibration.simulations import short_chain
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.quantities import Quantities, evaluated
from bayescheck.checks.shared.types import Workers
from bayescheck.checks.shared.units import Units
from bayescheck.common.errors import Unavailable
from bayescheck.graph.draws import Draws, take
from bayescheck.graph.simulation import forward_prior, simulate_data
from bayescheck.refit.jobs import run_jobs
from bayescheck.refit.maximum_likelihood import Maximiser
from bayescheck.refit.target import AS_FITTED, Target

# The step of central differences, in posterior standard deviations: small, yet above rounding.
STEP = 1e-4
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
        self.names, self.quantities, self.seed, self.executor = names, quantities, seed, executor
        self.needed = fitted.variables() if quantities else names
        smooth = self.model.space.is_smooth and not self.model.roles.effects
        self.kind = kind or ("mle" if smooth else "mean")
        self.maximiser = Maximiser(self.model, fitted.draws) if self.kind == "mle" else None
        self.labels = list(self._series(take(fitted.draws, slice(2))))
        self._calls = 0
        self.samplers: Counter = Counter()

    def _series(self, draws: Draws) -> dict[str, np.ndarray]:
        values = self.model.reporting.reported(draws, self.needed)
        own = self.model.reporting.series({name: values[name] for name in self.names})
        return own | evaluated(self.quantities, values)

    def _matrix(self, vectors: np.ndarray) -> np.ndarray:
        return np.column_stack(list(self._series(self.model.space.constrain(vectors)[0]).values()))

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
        for step in np.diag(STEP * self.maximiser.scale):
            curvature.append(
                objective(vectors - step, rows)[1] - objective(vectors + step, rows)[1]
            )
            differences.append(self._matrix(vectors + step) - self._matrix(vectors - step))
        hessian = np.nan_to_num(np.stack(curvature, 1) * self.maximiser.scale) / (2 * STEP)
        jacobian = np.stack(differences, -1) / (2 * STEP)
        with np.errstate(invalid="ignore"):
            return np.sqrt(np.vecdot(jacobian @ np.linalg.pinv(hessian, hermitian=True), jacobian))

    def _means(self, targets: Sequence[Target]) -> np.ndarray:
        refitter, self._calls = self.units.fitted.refitter, self._calls + 1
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

    def simulated(self, size: int, rng: np.random.Generator) -> list[Target]:
        """Data from the model at its estimate. Group effects are drawn afresh."""
        if self.maximiser is not None:
            draws = take(self.maximiser.draws(self.maximiser().vectors), np.zeros(size, dtype=int))
        else:
            top = [
                n
                for n in self.model.roles.named("prior")
                if n in self.model.variables.free and not self.model.variables.is_discrete(n)
            ]
            means = {
                name: self.units.fitted.draws[name].mean(axis=0, keepdims=True) for name in top
            }
            draws = forward_prior(self.model, size, rng, take(means, np.zeros(size, dtype=int)))
        data, usable = simulate_data(self.model, draws, rng)
        if not usable.all():
            raise Unavailable(
                "Data simulated at the estimate overflow.", "Resample the rows instead."
            )
        return [replace(AS_FITTED, data=take(data, row)) for row in range(size)]
