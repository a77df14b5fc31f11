"""Estimates that can be repeated on resampled data: a statistic's, or a model's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayescheck.checks.elpd import Units
from bayescheck.checks.quantities import Quantities, evaluated
from bayescheck.common.errors import InputError, Unavailable
from bayescheck.engine.case import Case
from bayescheck.engine.jobs import run_jobs
from bayescheck.engine.points import Point, take
from bayescheck.engine.setting import AS_FITTED, Setting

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
        from bayescheck.engine.estimates import Maximiser

        case: Case = units.case
        self.units, self.n, self.model = units, units.n, case.need_model("Resampling")
        self.names, self.quantities, self.seed, self.executor = names, quantities, seed, executor
        self.needed = case.variables() if quantities else names
        smooth = self.model.space.is_smooth and not self.model.named("group", "offset")
        self.kind = kind or ("mle" if smooth else "mean")
        self.maximiser = Maximiser(self.model, case.point) if self.kind == "mle" else None
        self.labels = list(self._series(take(case.point, slice(2))))
        self._calls = 0

    def _series(self, point: Point) -> dict[str, np.ndarray]:
        values = self.model.reported(point, self.needed)
        own = self.model.series({name: values[name] for name in self.names})
        return own | evaluated(self.quantities, values)

    def _matrix(self, vectors: np.ndarray) -> np.ndarray:
        return np.column_stack(list(self._series(self.model.space.constrain(vectors)[0]).values()))

    def __call__(self, samples: Any, errors: bool) -> np.ndarray:
        counts = [np.bincount(rows, minlength=self.n) for rows in samples]
        return self.under(list(map(self.units.weighted, counts)), errors)

    def under(self, settings: Sequence[Setting], errors: bool) -> np.ndarray:
        if self.maximiser is None:
            return self._means(settings)
        vectors, heights = self.maximiser(settings)
        estimates = np.where(np.isfinite(heights)[:, None], self._matrix(vectors), np.nan)
        spreads = self._errors(settings, vectors) if errors else np.nan * estimates
        return np.stack([estimates, spreads], axis=1)

    def _errors(self, settings: Sequence[Setting], vectors: np.ndarray) -> np.ndarray:
        """From the curvature at each maximum, by the delta method."""
        assert self.maximiser is not None
        surface, rows = self.maximiser.surface(settings), np.arange(len(vectors))
        curvature, slopes = [], []
        for step in np.diag(1e-4 * self.maximiser.scale):
            curvature.append(surface(vectors - step, rows)[1] - surface(vectors + step, rows)[1])
            slopes.append(self._matrix(vectors + step) - self._matrix(vectors - step))
        hessian = np.nan_to_num(np.stack(curvature, 1) * self.maximiser.scale) / 2e-4
        jacobian = np.stack(slopes, -1) / 2e-4
        with np.errstate(invalid="ignore"):
            return np.sqrt(np.vecdot(jacobian @ np.linalg.pinv(hessian, hermitian=True), jacobian))

    def _means(self, settings: Sequence[Setting]) -> np.ndarray:
        from bayescheck.checks.simulations import short_chain

        refitter, self._calls = self.units.case.refitter(), self._calls + 1
        jobs = [(setting, [self.seed, self._calls, at]) for at, setting in enumerate(settings)]
        effort = short_chain(1000 if len(settings) > 1 else 8000)
        found = np.full((len(jobs), 2, len(self.labels)), np.nan)
        refits = run_jobs(
            lambda job: refitter(job[0], job[1], effort), jobs, "Refits", self.executor
        )
        for refit, row in zip(refits, found, strict=True):
            if not refit.problem:
                draws = self._matrix(refit.vectors)
                row[:] = draws.mean(axis=0), draws.std(axis=0)
        return found

    def simulated(self, size: int, rng: np.random.Generator) -> list[Setting]:
        """Data from the model at its estimate. Group effects are drawn afresh."""
        from bayescheck.engine.simulation import forward_prior, simulate_data

        if self.maximiser is not None:
            point = take(self.maximiser.point(self.maximiser().vectors), np.zeros(size, dtype=int))
        else:
            top = [
                n
                for n in self.model.named("prior")
                if n in self.model.free and not self.model.is_discrete(n)
            ]
            means = {name: self.units.case.point[name].mean(axis=0, keepdims=True) for name in top}
            point = forward_prior(self.model, size, rng, take(means, np.zeros(size, dtype=int)))
        data, usable = simulate_data(self.model, point, rng)
        if not usable.all():
            raise Unavailable(
                "Data simulated at the estimate overflow.", "Resample the rows instead."
            )
        return [replace(AS_FITTED, data=take(data, row)) for row in range(size)]
