"""Estimates that can be repeated on resampled data: a statistic's, or a model's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.quantities import Quantities, evaluated
from bayescheck.checks.shared.units import Units
from bayescheck.common.errors import InputError, Unavailable
from bayescheck.graph.draws import Draws, take
from bayescheck.refit.jobs import run_jobs
from bayescheck.refit.target import AS_FITTED, Target

INNER_GROUPS = 10


class Estimator(Protocol):
    n: int
    labels: list[str]

    def __call__(self, samples: Any, errors: bool) -> np.ndarray:
        """For each sample of the units' positions: estimates and, if asked for, standard errors."""


class OfData:
    """A function of one table, or of several arrays whose rows go together."""

    def __init__(self, data: Any, statistic: Callable[..., Any]) -> None:
        parts = data if isinstance(data, tuple) else (data,)
        self.parts = [
            p if isinstance(p, pd.DataFrame | pd.Series) else np.asarray(p) for p in parts
        ]
        lengths = {len(part) if part.ndim else 0 for part in self.parts}
        if len(lengths) != 1 or min(lengths) < 3:
            raise InputError(
                "The data must be a table, an array or a tuple of arrays of one length, with at "
                "least three rows."
            )
        self.n, self.statistic = min(lengths), statistic
        value = self._at([np.arange(self.n)])[0]
        self.labels = (
            ["statistic"] if len(value) == 1 else [f"statistic[{i}]" for i in range(len(value))]
        )

    def _at(self, samples: Any) -> np.ndarray:
        columns = [map(part.take, samples, repeat(0)) for part in self.parts]
        with np.errstate(all="ignore"):
            return np.array(list(map(self.statistic, *columns)), float).reshape(len(samples), -1)

    def __call__(self, samples: Any, errors: bool) -> np.ndarray:
        estimates = self._at(samples)
        if not errors:
            return np.stack([estimates, np.nan * estimates], axis=1)
        k = min(self.n, INNER_GROUPS)  # A jackknife over a few groups of rows.
        folds = np.random.default_rng(0).permutation(self.n) % k
        without = [self._at(np.asarray(samples)[:, folds != at]) for at in range(k)]
        return np.stack([estimates, np.std(without, axis=0) * np.sqrt(k - 1)], axis=1)


class OfModel:
    """The maximum of the likelihood ("mle"), or the posterior "mean" of a short refit."""

    def __init__(
        self,
        units: Units,
        names: list[str],
        quantities: Quantities,
        kind: str | None,
        seed: int,
        executor: Any,
    ) -> None:
        from bayescheck.refit.maximum_likelihood import Maximiser

        fitted: FittedModel = units.fitted
        self.units, self.n, self.model = units, units.n, fitted.need_model("Resampling")
        self.names, self.quantities, self.seed, self.executor = names, quantities, seed, executor
        self.needed = fitted.variables() if quantities else names
        smooth = self.model.space.is_smooth and not self.model.roles.effects
        self.kind = kind or ("mle" if smooth else "mean")
        self.maximiser = Maximiser(self.model, fitted.draws) if self.kind == "mle" else None
        self.labels = list(self._series(take(fitted.draws, slice(2))))
        self._calls = 0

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
        if self.maximiser is None:
            return self._means(targets)
        vectors, maxima = self.maximiser(targets)
        estimates = np.where(np.isfinite(maxima)[:, None], self._matrix(vectors), np.nan)
        spreads = self._errors(targets, vectors) if errors else np.nan * estimates
        return np.stack([estimates, spreads], axis=1)

    def _errors(self, targets: Sequence[Target], vectors: np.ndarray) -> np.ndarray:
        """From the curvature at each maximum, by the delta method."""
        assert self.maximiser is not None
        objective, rows = self.maximiser.objective(targets), np.arange(len(vectors))
        curvature, slopes = [], []
        for step in np.diag(1e-4 * self.maximiser.scale):
            curvature.append(
                objective(vectors - step, rows)[1] - objective(vectors + step, rows)[1]
            )
            slopes.append(self._matrix(vectors + step) - self._matrix(vectors - step))
        hessian = np.nan_to_num(np.stack(curvature, 1) * self.maximiser.scale) / 2e-4
        jacobian = np.stack(slopes, -1) / 2e-4
        with np.errstate(invalid="ignore"):
            return np.sqrt(np.vecdot(jacobian @ np.linalg.pinv(hessian, hermitian=True), jacobian))

    def _means(self, targets: Sequence[Target]) -> np.ndarray:
        from bayescheck.checks.calibration.simulations import short_chain

        refitter, self._calls = self.units.fitted.refitter, self._calls + 1
        jobs = [(target, [self.seed, self._calls, at]) for at, target in enumerate(targets)]
        config = short_chain(1000 if len(targets) > 1 else 8000)
        found = np.full((len(jobs), 2, len(self.labels)), np.nan)
        refits = run_jobs(
            lambda job: refitter(job[0], job[1], config), jobs, "Refits", self.executor
        )
        for refit, row in zip(refits, found, strict=True):
            if not refit.problem:
                draws = self._matrix(refit.vectors)
                row[:] = draws.mean(axis=0), draws.std(axis=0)
        return found

    def simulated(self, size: int, rng: np.random.Generator) -> list[Target]:
        """Data from the model at its estimate. Group effects are drawn afresh."""
        from bayescheck.graph.simulation import forward_prior, simulate_data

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
