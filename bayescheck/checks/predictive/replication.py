"""A statistic of the data beside the same statistic of replicated data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayescheck.checks.predictive.statistics import Statistic, exceeds
from bayescheck.common.errors import InputError
from bayescheck.common.parallel import spans, users_turn
from bayescheck.graph.draws import Draws, count, take
from bayescheck.graph.likelihood.base import ONE_STEP_AHEAD

if TYPE_CHECKING:
    from bayescheck.graph.model import ModelGraph


@dataclass(frozen=True, eq=False)
class Comparison:
    """A statistic of one outcome, over all its values and then over each group's.

    Without a model only `values` works, on replicates that the fit stores.
    """

    model: "ModelGraph | None"
    name: str
    statistic: Statistic
    subsets: dict[str, np.ndarray | None]

    @property
    def _model(self) -> "ModelGraph":
        assert self.model is not None
        return self.model

    def values(self, data: np.ndarray, replicates: np.ndarray, params: Draws) -> np.ndarray:
        """(draw, subset, [observed, replicated, chance that the replicated is larger])."""
        rows = []
        for subset in self.subsets.values():
            of_data, of_replicates = (
                a if subset is None else a.reshape(len(a), -1)[:, subset]
                for a in (data, replicates)
            )
            observed = self.statistic(
                of_data if self.statistic.takes_params else of_data[:1], params
            )
            rows.append(_stacked(observed, self.statistic(of_replicates, params)))
        return np.stack(rows, axis=1)

    def over(self, draws: Draws, seed: int | np.random.Generator) -> np.ndarray:
        """`given`, a block of draws at a time."""
        if self.statistic.function is None:
            return np.concatenate(list(self._model.expressions.blocks(self.given, draws, seed)))
        rng, parts = np.random.default_rng(seed), spans(count(draws), self._model.expressions.block)
        with users_turn:
            return np.concatenate([self.given(take(draws, part), rng) for part in parts])

    def given(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """Like `values`, with replicates from the model. The draws may carry other data."""
        model, name = self._model, self.name
        likelihood = model.likelihood(name)
        data, replicates = model.distribution(name).values(draws), likelihood.replicate(draws, rng)
        if not self.statistic.is_discrepancy:
            names = (
                [*model.variables.free, *model.variables.derived]
                if self.statistic.takes_params
                else []
            )
            return self.values(data, replicates, model.reporting.reported(draws, names))
        distribution = likelihood.conditional
        terms = self._terms(draws, rng)
        both = [terms(values).reshape(len(values), -1) for values in (data, replicates)]
        rows = []
        for subset in self.subsets.values():
            of_data, of_replicates = (a if subset is None else a[:, subset] for a in both)
            rows.append(_stacked(of_data.sum(axis=1), of_replicates.sum(axis=1)))
            if self.statistic.name == "chi2" and distribution.is_normal:
                rows[-1][:, 2] = special.chdtrc(of_data.shape[1], rows[-1][:, 0])  # Known exactly.
        return np.stack(rows, axis=1)

    def _terms(self, draws: Draws, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
        model, name = self._model, self.name
        distribution = model.likelihood(name).conditional
        is_series = model.likelihood(name).task == ONE_STEP_AHEAD
        if self.statistic.name == "deviance":
            if distribution.event_ndim and len(self.subsets) > 1:
                raise InputError(f"The deviance of {name} does not split by group.")
            return lambda values: -2 * distribution.logp(draws | {name: values}, values)
        if distribution.is_normal and distribution.event_ndim:
            return lambda values: np.square(distribution.standardised(draws | {name: values}))  # type: ignore[arg-type]
        if is_series:  # Each series is predicted from its own past.
            return lambda values: _squared(
                values, *distribution.moments(draws | {name: values}, rng)
            )
        mean, variance = distribution.moments(draws, rng)
        return lambda values: _squared(values, mean, variance)


def _squared(values: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return (values - mean) ** 2 / np.maximum(variance, 1e-300)


def _stacked(observed: np.ndarray, replicated: np.ndarray) -> np.ndarray:
    observed = np.broadcast_to(observed, replicated.shape)
    undefined = np.isnan(observed) | np.isnan(replicated)
    return np.stack(
        [observed, replicated, np.where(undefined, np.nan, exceeds(replicated, observed))], 1
    )
