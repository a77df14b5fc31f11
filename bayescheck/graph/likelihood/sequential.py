"""Likelihoods in which each observation is drawn given those before it."""

from textwrap import shorten

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayescheck.common.errors import Unavailable
from bayescheck.graph.distribution import UNDEFINED, Distribution
from bayescheck.graph.draws import Draws, count
from bayescheck.graph.expressions import Expression, Expressions
from bayescheck.graph.likelihood.base import ONE_STEP_AHEAD, Likelihood
from bayescheck.graph.likelihood.one_step import OneStep
from bayescheck.graph.likelihood.processes import Process, is_process, unrolled
from bayescheck.graph.likelihood.stepping import Stepper
from bayescheck.graph.locking import built_once
from bayescheck.graph.outcomes.lags import Lags, generic_values
from bayescheck.numerics.lags import depths

# A memory that fades, as a volatility's does, has ended once it moves a log density by less.
FADED = 1e-6


def read_sequential(
    expressions: Expressions, name: str, distribution: Distribution | None
) -> Likelihood | None:
    """The term's sequential structure, if it has one."""
    if distribution is None:
        return None
    if name in expressions.lags:
        return Lagged(distribution, expressions.lags[name])
    if not is_process(distribution.rv):
        return None
    try:
        process = unrolled(distribution.rv, expressions.inputs[name])
        return Series(distribution, process) if process else HiddenState(distribution)
    except UNDEFINED:
        return HiddenState(distribution)


class Sequential(Likelihood):
    """Each observation is scored and tested one step ahead, given the real values before it."""

    is_exchangeable = False
    task = ONE_STEP_AHEAD

    def __init__(self, whole: Distribution) -> None:
        super().__init__(whole.expressions, whole.name, whole)
        self._whole, self._observed = whole, whole.expressions.variables.observed[whole.name]

    def masked(self, weights: np.ndarray) -> np.ndarray:
        """Found by moving the dropped values, and seeing which densities move."""
        dropped, y = np.reshape(weights, self.shape) == 0, self._observed
        if dropped.all() or not dropped.any():
            return weights
        at = dropped.reshape(dropped.shape + (1,) * (y.ndim - dropped.ndim))
        trial = generic_values(self.expressions.variables)
        before, *others = (
            self.pointwise(trial, given={self.name: np.where(at, value, y)})[0][0]
            for value in (y, y.min(), y.max())
        )
        moved = ~np.isclose(others, before, rtol=0, atol=FADED, equal_nan=True).all(axis=0)
        return weights * ~(moved.ravel() | self._follows(dropped)).reshape(np.shape(weights))

    def _follows(self, dropped: np.ndarray) -> np.ndarray:
        """The observations that are known to read a dropped one, whatever the parameters."""
        return np.zeros(dropped.size, dtype=bool)

    def _along(self, axis: int) -> np.ndarray:
        return np.indices(self.shape)[axis]


class Lagged(Sequential):
    """A regression whose data hold the outcome's earlier values."""

    def __init__(self, distribution: Distribution, lags: Lags) -> None:
        super().__init__(distribution)
        self._lags = lags

    @built_once
    def _depths(self) -> np.ndarray:
        found = depths(self._lags.reads)
        return np.arange(self._observed.size) if found is None else found

    @property
    def steps(self) -> np.ndarray | None:
        """None if the rows are already in an order in which each reads only those above it."""
        rows = np.arange(self._observed.size) // self._observed[0].size
        reads = self._lags.reads
        if ((reads < 0) | (rows[reads] < rows[:, None])).all():
            return None
        return self._depths.reshape(*self.shape, -1).max(axis=-1)

    def _follows(self, dropped: np.ndarray) -> np.ndarray:
        values = np.append(np.repeat(dropped.ravel(), self._observed.size // dropped.size), False)
        return values[self._lags.reads].reshape(dropped.size, -1).any(axis=1)

    @built_once
    def _stepper(self) -> Stepper:
        if self._lags.obstacle:
            raise Unavailable(
                f"{self.name} cannot be simulated step by step: {self._lags.obstacle}.",
                "Give the model the outcome's own lag as data and transform it inside the model, "
                "or give a simulator.",
            )
        return Stepper(self._whole, self._depths)

    def simulate(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """Step by step, from the real values that came before the data."""
        return self._stepper(self._whole.simulate, draws, rng)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """Step by step, from the real values that came before the data."""
        if self._whole.is_censored:
            return self.simulate(draws, rng)
        try:
            return self._stepper(self._whole.replicate, draws, rng)
        except Unavailable:
            raise
        except ValueError as error:
            raise Unavailable(
                f"Simulated series of {self.name} explode ({shorten(str(error), 80)}).",
                "Keep the coefficients of its lags in their stable range.",
            ) from error


class Series(Sequential):
    """A time-series distribution, such as an autoregression or a random walk."""

    def __init__(self, whole: Distribution, process: Process) -> None:
        super().__init__(whole)
        self._process, y = process, self.expressions.inputs[self.name]
        later = y[(*[slice(None)] * process.axis, slice(process.n_start, None))]
        self._logp = pm.logp(process.steps, later, warn_rvs=False)
        if process.n_start:
            self._logp = pt.concatenate([process.start_logp, self._logp], process.axis)

    def pointwise_graph(self) -> Variable:
        """Each step's log density given the steps before it."""
        return self._logp

    @property
    def steps(self) -> np.ndarray:
        """The position along the axis of time."""
        return self._along(self._process.axis)

    def _follows(self, dropped: np.ndarray) -> np.ndarray:
        axis = self._process.axis
        return (np.roll(dropped, 1, axis) & (self.steps > 0)).ravel()

    @built_once
    def conditional(self) -> Distribution:
        """Each value's distribution given the real values before it."""
        if self._logp.ndim < self._observed.ndim:
            raise Unavailable(
                f"Each step of {self.name} is a vector, which has no one-step residuals here.",
                "Write it as a multivariate regression on its lagged values.",
            )
        return OneStep(self.expressions, self.name, self._process)

    @built_once
    def _continued(self) -> Expression:
        return Expression(self.expressions, [self._process.continued])

    def replicate(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """A new series from the real first values."""
        if self._process.continued is None:
            return self._whole.replicate(draws, rng)
        return np.broadcast_to(self._continued(draws, rng)[0], (count(draws), *self._whole.shape))

    def simulate(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """A new series, first values included."""
        return self._whole.simulate(draws, rng)


class HiddenState(Sequential):
    """A series that PyMC can score and simulate, but whose steps could not be told apart."""

    @property
    def conditional(self) -> Distribution:
        """Refused: testing the values as if they were independent would fail a correct model."""
        raise Unavailable(
            f"The distribution of each step of {self.name}, given the steps before it, cannot be "
            "read from its graph.",
            "Write it as a regression on its lagged values.",
        )

    def replicate(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """A whole new series."""
        return self._whole.replicate(draws, rng)

    def simulate(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """A whole new series."""
        return self._whole.simulate(draws, rng)
