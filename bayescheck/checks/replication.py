"""A statistic of the data beside the same statistic of replicated data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayescheck.checks.statistics import Statistic, exceeds
from bayescheck.common.errors import InputError
from bayescheck.common.parallel import spans, users_turn
from bayescheck.engine.points import Point, count, take


@dataclass(frozen=True, eq=False)
class Comparison:
    """A statistic of one outcome, over all its values and then over each group's."""

    model: Any
    name: str
    statistic: Statistic
    subsets: dict[str, Any]

    def values(self, data: np.ndarray, replicates: np.ndarray, params: Point) -> np.ndarray:
        """(draw, subset, [observed, replicated, chance that the replicated is larger])."""
        rows = []
        for subset in self.subsets.values():
            mine, theirs = (
                a if subset is None else a.reshape(len(a), -1)[:, subset]
                for a in (data, replicates)
            )
            observed = self.statistic(mine if self.statistic.takes_params else mine[:1], params)
            rows.append(_stacked(observed, self.statistic(theirs, params)))
        return np.stack(rows, axis=1)

    def over(self, point: Point, seed: Any) -> np.ndarray:
        """`given`, a block of draws at a time."""
        if self.statistic.function is None:
            return np.concatenate(list(self.model.blocks(self.given, point, seed)))
        rng, parts = np.random.default_rng(seed), spans(count(point), self.model.block)
        with users_turn:
            return np.concatenate([self.given(take(point, part), rng) for part in parts])

    def given(self, point: Point, rng: np.random.Generator) -> np.ndarray:
        """Like `values`, with replicates from the model. The point may carry other data."""
        model, name = self.model, self.name
        response = model.response(name)
        data, replicates = response.values(point), response.replicate(point, rng)
        if not self.statistic.is_discrepancy:
            names = [*model.free, *model.derived] if self.statistic.takes_params else []
            return self.values(data, replicates, model.reported(point, names))
        terms = self._terms(point, rng)
        both = [terms(values).reshape(len(values), -1) for values in (data, replicates)]
        rows = []
        for subset in self.subsets.values():
            mine, theirs = (a if subset is None else a[:, subset] for a in both)
            rows.append(_stacked(mine.sum(axis=1), theirs.sum(axis=1)))
            if self.statistic.name == "chi2" and response.family in ("NormalRV", "MvNormalRV"):
                rows[-1][:, 2] = special.chdtrc(mine.shape[1], rows[-1][:, 0])  # Known exactly.
        return np.stack(rows, axis=1)

    def _terms(self, point: Point, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
        model, name = self.model, self.name
        response = model.response(name)
        if self.statistic.name == "deviance":
            if response.event_ndim and len(self.subsets) > 1:
                raise InputError(f"The deviance of {name} does not split by group.")
            return lambda values: -2 * model.term(name)(point | {name: values})[0]
        if response.family == "MvNormalRV":
            return lambda values: np.square(response.standardised(point | {name: values}))  # type: ignore[arg-type]
        centre, variance = response.moments(point, rng)
        return lambda values: (values - centre) ** 2 / np.maximum(variance, 1e-300)


def _stacked(observed: np.ndarray, replicated: np.ndarray) -> np.ndarray:
    observed = np.broadcast_to(observed, replicated.shape)
    undefined = np.isnan(observed) | np.isnan(replicated)
    return np.stack(
        [observed, replicated, np.where(undefined, np.nan, exceeds(replicated, observed))], 1
    )
