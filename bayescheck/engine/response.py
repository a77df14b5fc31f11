"""One random variable seen as a distribution given its parents: what residuals are made from."""

from collections.abc import Callable
from functools import cached_property
from textwrap import shorten

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments import mean
from pymc.exceptions import UndefinedMomentException
from pytensor.graph import Variable

from bayescheck.common.errors import Unavailable
from bayescheck.engine.kernels import substitute
from bayescheck.engine.points import Point, count
from bayescheck.engine.program import Graph, Program, constant_values, stabilised
from bayescheck.engine.terms import op_name
from bayescheck.numerics.censoring import censoring_times

# What PyMC and PyTensor raise for a property that a distribution does not define.
UNDEFINED = (RuntimeError, ValueError, TypeError, UndefinedMomentException)
VARIANCES: dict[str, Callable[..., np.ndarray]] = {
    "NormalRV": lambda centre, scale: scale**2,
    "PoissonRV": lambda rate: rate,
    "BernoulliRV": lambda p: p * (1 - p),
    "BinomialRV": lambda n, p: n * p * (1 - p),
    "NegBinomialRV": lambda n, p: n * (1 - p) / p**2,
}


class Response:
    def __init__(self, program: Program, name: str) -> None:
        self.program, self.name = program, name
        self.rv = program.close([program.model[name]], random=[name])[0]
        self.family = op_name(self.rv)
        self.shape = program.shapes[name]
        self.is_censored = self.family == "CensoredRV"
        self.base = self.rv.owner.inputs[0] if self.is_censored else self.rv

    @cached_property
    def event_ndim(self) -> int:
        """How many trailing axes make up one draw, whose elements depend on each other."""
        return len(self.shape) - self.program.logp[self.name].ndim

    @property
    def is_one_normal_vector(self) -> bool:
        return self.family == "MvNormalRV" and self.program.size(self.name) == self.shape[-1]

    def _parameters(self) -> list[Variable]:
        return list(self.rv.owner.op.dist_params(self.rv.owner))

    @property
    def tail_exponent(self) -> float:
        """The density falls as this power of the distance; infinity for lighter tails."""
        if "Cauchy" in self.family:
            return 2.0
        if "StudentT" not in self.family or self.program.depends_on(self._parameters()[0]):
            return np.inf
        return float(np.min(constant_values(self._parameters()[:1])[0])) + 1

    def values(self, point: Point) -> np.ndarray:
        if self.name in point:
            return point[self.name]
        return np.broadcast_to(self.program.observed[self.name], (count(point), *self.shape))

    def conditional_logp(self) -> Variable:
        """Each element's density given the others (Bürkner, Gabry and Vehtari, 2021)."""
        gap, covariance = self.normal_vector()
        precision = pt.linalg.inv(covariance)
        own = pt.diagonal(precision)
        logp = 0.5 * (pt.log(own / (2 * np.pi)) - (precision @ gap) ** 2 / own)
        return logp.reshape(self.shape)

    def normal_vector(self) -> tuple[Variable, Variable]:
        """The distance of a single normal vector from its mean, and its covariance."""
        centre, covariance = self._parameters()
        gap = (self.program.inputs[self.name] - centre).ravel()
        return gap, covariance.reshape((self.shape[-1],) * 2)

    @cached_property
    def _given(self) -> Graph:
        return Graph(self.program, stabilised(self._parameters()))

    def standardised(self, point: Point) -> np.ndarray | None:
        """Independent standard normal residuals, if the distribution is normal."""
        if self.family not in ("NormalRV", "MvNormalRV"):
            return None
        centre, scale = self._given(point)
        gap = self.values(point) - _padded(centre, len(self.shape))
        if self.family == "NormalRV":
            return gap / _padded(scale, len(self.shape))
        return substitute(np.linalg.cholesky(_padded(scale, len(self.shape) + 1)), gap)

    @cached_property
    def _logcdf(self) -> Graph | None:
        try:
            graph = pm.logcdf(self.rv, self.program.inputs[self.name], warn_rvs=False)
            return None if self.event_ndim else Graph(self.program, stabilised([graph]))
        except UNDEFINED:
            return None

    @property
    def has_cdf(self) -> bool:
        return self._logcdf is not None

    def cdf(self, point: Point, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of a value below `at`, and of one that is not above it."""
        graph = self._logcdf
        assert graph is not None
        at = np.broadcast_to(at, (count(point), *self.shape))
        upto = np.exp(graph(point | {self.name: at})[0])
        if self.program.is_discrete(self.name):
            return np.maximum(upto - self.chance(point, at), 0), upto
        if hasattr(self.rv.owner.op, "rng_fn"):
            return upto, upto
        # A composite distribution can have atoms, as censored and hurdle ones do.
        just_below = at - 1e-12 * np.maximum(np.abs(at), 1e-200)
        return np.exp(graph(point | {self.name: just_below})[0]), upto

    def chance(self, point: Point, at: np.ndarray) -> np.ndarray:
        """The probability of exactly this value."""
        if not self.program.is_discrete(self.name):
            below, upto = self.cdf(point, at)
            return upto - below
        at = np.broadcast_to(at, (count(point), *self.shape))
        graph = self.program.term(self.name)
        if at.strides[0]:
            return np.exp(graph(point | {self.name: at})[0])
        others = {name: values for name, values in point.items() if name != self.name}
        return np.exp(graph(others, given={self.name: at[0]})[0])

    @cached_property
    def _mean(self) -> Graph | None:
        try:
            return Graph(self.program, stabilised([pt.broadcast_to(mean(self.base), self.shape)]))
        except UNDEFINED:
            return None

    def centre(self, point: Point, rng: np.random.Generator) -> np.ndarray:
        """The mean before any censoring, or a simulated stand-in where PyMC has no formula."""
        if self._mean is not None:
            found = self._mean(point)[0]
            if np.isfinite(found).all():
                return found
        draws = np.sort([self.uncensored(point, rng) for _ in range(16)], axis=0)
        return draws.mean(axis=0) if self.program.is_discrete(self.name) else draws[2:-2].mean(0)

    def trials(self, point: Point) -> np.ndarray:
        """The most successes that a Bernoulli or binomial variable can have."""
        return np.broadcast_to(
            self._given(point)[0][0] if self.family == "BinomialRV" else 1, self.shape
        )

    def moments(self, point: Point, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Mean and variance, by simulation where there is no formula."""
        if self.family not in VARIANCES:
            draws = np.array([self.replicate(point, rng) for _ in range(64)])
            return draws.mean(axis=0), draws.var(axis=0, ddof=1)
        variance = VARIANCES[self.family](
            *(_padded(p, len(self.shape)) for p in self._given(point))
        )
        return self.centre(point, rng), np.broadcast_to(variance, (count(point), *self.shape))

    @cached_property
    def _random(self) -> Graph:
        return Graph(self.program, [self.base])

    def uncensored(self, point: Point, rng: np.random.Generator) -> np.ndarray:
        try:
            return np.broadcast_to(self._random(point, rng)[0], (count(point), *self.shape))
        except (RuntimeError, ValueError) as error:
            raise Unavailable(
                f"PyMC cannot simulate {self.name} ({shorten(str(error), 80)}).",
                "Give its distribution a random method, and parameters in its range.",
            ) from error

    @cached_property
    def _bounds(self) -> Graph:
        return Graph(self.program, self.rv.owner.inputs[1:3])

    def bounds(self, point: Point) -> list[np.ndarray]:
        shape = (count(point), *self.shape)
        return [np.broadcast_to(_padded(b, len(self.shape)), shape) for b in self._bounds(point)]

    def replicate(self, point: Point, rng: np.random.Generator) -> np.ndarray:
        """New data for each draw, censored as the observed data might have been."""
        draws = self.uncensored(point, rng)
        if not self.is_censored:
            return draws
        observed = self.values(point)[0].ravel()
        low, high = (bound.reshape(len(draws), -1) for bound in self.bounds(point))
        high, low = censoring_times(observed, high, rng), -censoring_times(-observed, -low, rng)
        return np.clip(draws, low.reshape(draws.shape), high.reshape(draws.shape))


def _padded(values: np.ndarray, ndim: int) -> np.ndarray:
    """Insert axes after the draws, so that a parameter broadcasts against its variable."""
    return np.expand_dims(values, tuple(range(1, ndim + 2 - values.ndim)))
