"""One random variable seen as a distribution given its parents: what residuals are made from."""

from collections.abc import Callable
from textwrap import shorten

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments import mean
from pymc.exceptions import UndefinedMomentException
from pytensor.graph import Variable

from bayescheck.common.errors import Unavailable
from bayescheck.graph.draws import Draws, count
from bayescheck.graph.evaluation.kernels import substitute
from bayescheck.graph.expressions import Expression, Expressions, stabilised
from bayescheck.graph.locking import built_once
from bayescheck.graph.operations import FLAT, constant_values, op_name
from bayescheck.graph.outcomes.ordinal import is_ordered
from bayescheck.numerics.censoring import censoring_times

# What PyMC and PyTensor raise for a property that a distribution does not define.
UNDEFINED = (RuntimeError, ValueError, TypeError, UndefinedMomentException)
# Simulations that stand in for a missing formula. They only place rows along the fitted values,
# or weight them, so errors of a quarter of a standard deviation do no harm.
MEAN_SIMULATIONS, VARIANCE_SIMULATIONS = 16, 64
VARIANCES: dict[str, Callable[..., np.ndarray]] = {
    "NormalRV": lambda mean, scale: scale**2,
    "PoissonRV": lambda rate: rate,
    "BernoulliRV": lambda p: p * (1 - p),
    "BinomialRV": lambda n, p: n * p * (1 - p),
    "NegBinomialRV": lambda n, p: n * (1 - p) / p**2,
}


class Distribution:
    """The `is_` attributes tell families apart, so that no caller needs an operation's name."""

    def __init__(self, expressions: Expressions, name: str, rv: Variable | None = None) -> None:
        self.expressions, self._variables, self.name = expressions, expressions.variables, name
        self.rv = expressions.named([name], random=[name])[0] if rv is None else rv
        self._family = op_name(self.rv)
        self.shape = self._variables.shapes[name]
        self.is_discrete = self._variables.is_discrete(name)
        self.is_normal = self._family in ("NormalRV", "MvNormalRV")
        self.is_binomial = self._family in ("BernoulliRV", "BinomialRV")
        self.is_categorical = self._family in ("BernoulliRV", "CategoricalRV")
        self.is_flat = self._family in FLAT
        self.is_censored = self._family == "CensoredRV"
        self.base = self.rv.owner.inputs[0] if self.is_censored else self.rv
        # Where the parameters read the variable's earlier values, a value to evaluate the
        # distribution at must not replace those.
        own = expressions.inputs[name]
        self._at = ("", own.type()) if name in expressions.depends_on(self.rv) else (name, own)

    @built_once
    def event_ndim(self) -> int:
        """How many trailing axes make up one draw, whose elements depend on each other."""
        return len(self.shape) - self.expressions.logp[self.name].ndim

    @property
    def is_one_normal_vector(self) -> bool:
        """Whether the whole variable is one draw of a multivariate normal."""
        return self._family == "MvNormalRV" and self._variables.size(self.name) == self.shape[-1]

    @property
    def is_unordered(self) -> bool:
        """Whether its values only number some categories, which have no order."""
        return self._family == "CategoricalRV" and not is_ordered(self.parameters()[0])

    def category_probabilities(self, draws: Draws) -> np.ndarray:
        """A categorical variable's probabilities, as (draw, element, category)."""
        given = _padded(self._given(draws)[0], len(self.shape) + 1)
        whole = np.broadcast_to(given, (count(draws), *self.shape, given.shape[-1]))
        return whole.reshape(len(whole), -1, given.shape[-1])

    def parameters(self) -> list[Variable]:
        """As graphs, in the order of PyTensor's operation."""
        return list(self.rv.owner.op.dist_params(self.rv.owner))

    @property
    def tail_exponent(self) -> float:
        """The density falls as this power of the distance; infinity for lighter tails."""
        if "Cauchy" in self._family:
            return 2.0
        if "StudentT" not in self._family or self.expressions.depends_on(self.parameters()[0]):
            return np.inf
        return float(np.min(constant_values(self.parameters()[:1])[0])) + 1

    def values(self, draws: Draws) -> np.ndarray:
        """The variable's own values at each draw: those in `draws`, or else the observed ones."""
        if self.name in draws:
            return draws[self.name]
        return np.broadcast_to(self._variables.observed[self.name], (count(draws), *self.shape))

    @built_once
    def _given(self) -> Expression:
        return Expression(self.expressions, stabilised(self.parameters()))

    def standardised(self, draws: Draws) -> np.ndarray | None:
        """Independent standard normal residuals, if the distribution is normal."""
        if not self.is_normal:
            return None
        location, scale = self._given(draws)
        residual = self.values(draws) - _padded(location, len(self.shape))
        if self._family == "NormalRV":
            return residual / _padded(scale, len(self.shape))
        return substitute(np.linalg.cholesky(_padded(scale, len(self.shape) + 1)), residual)

    @built_once
    def _logcdf(self) -> Expression | None:
        try:
            return None if self.event_ndim else self._function_of_value(self._logcdf_graph)
        except UNDEFINED:
            return None

    @built_once
    def _logp(self) -> Expression:
        if self._at[0] == self.name:
            return self.expressions.term(self.name)
        return self._function_of_value(self._logp_graph)

    def _function_of_value(self, graph: Callable[[Variable], Variable]) -> Expression:
        return Expression(self.expressions, stabilised([graph(self._at[1])]), dict([self._at]))

    def _logp_graph(self, at: Variable) -> Variable:
        return pm.logp(self.rv, at, warn_rvs=False)

    def _logcdf_graph(self, at: Variable) -> Variable:
        return pm.logcdf(self.rv, at, warn_rvs=False)

    def _mean_graph(self) -> Variable:
        return pt.broadcast_to(mean(self.base), self.shape)

    def logp(self, draws: Draws, at: np.ndarray) -> np.ndarray:
        """The log density of these values, one array for each draw."""
        return self._logp(draws | {self._at[0]: at})[0]

    @property
    def has_cdf(self) -> bool:
        """Whether PyMC has a formula for the distribution function."""
        return self._logcdf is not None

    def cdf(self, draws: Draws, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of a value below `at`, and of one that is not above it."""
        graph = self._logcdf
        assert graph is not None
        at = np.broadcast_to(at, (count(draws), *self.shape))
        upto = np.exp(graph(draws | {self._at[0]: at})[0])
        if self.is_discrete:
            return np.maximum(upto - self.pmf(draws, at), 0), upto
        if hasattr(self.rv.owner.op, "rng_fn"):
            return upto, upto
        # A composite distribution can have atoms, as censored and hurdle ones do.
        just_below = at - 1e-12 * np.maximum(np.abs(at), 1e-200)
        return np.exp(graph(draws | {self._at[0]: just_below})[0]), upto

    def pmf(self, draws: Draws, at: np.ndarray) -> np.ndarray:
        """The probability of exactly this value."""
        if not self.is_discrete:
            below, upto = self.cdf(draws, at)
            return upto - below
        at = np.broadcast_to(at, (count(draws), *self.shape))
        if at.strides[0]:
            return np.exp(self.logp(draws, at))
        others = {name: values for name, values in draws.items() if name != self._at[0]}
        return np.exp(self._logp(others, given={self._at[0]: at[0]})[0])

    @built_once
    def _mean(self) -> Expression | None:
        try:
            return Expression(self.expressions, stabilised([self._mean_graph()]))
        except UNDEFINED:
            return None

    def mean(self, sample: Draws, rng: np.random.Generator) -> np.ndarray:
        """The mean before any censoring, or a simulated stand-in where PyMC has no formula."""
        if self._mean is not None:
            found = self._mean(sample)[0]
            if np.isfinite(found).all():
                return found
        draws = np.sort([self.uncensored(sample, rng) for _ in range(MEAN_SIMULATIONS)], axis=0)
        return draws.mean(axis=0) if self.is_discrete else draws[2:-2].mean(0)

    def trials(self, draws: Draws) -> np.ndarray:
        """The most successes that a Bernoulli or binomial variable can have."""
        return np.broadcast_to(
            self._given(draws)[0][0] if self._family == "BinomialRV" else 1, self.shape
        )

    def moments(self, sample: Draws, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Mean and variance, by simulation where there is no formula."""
        if self._family not in VARIANCES:
            draws = np.array([self.replicate(sample, rng) for _ in range(VARIANCE_SIMULATIONS)])
            return draws.mean(axis=0), draws.var(axis=0, ddof=1)
        variance = VARIANCES[self._family](
            *(_padded(p, len(self.shape)) for p in self._given(sample))
        )
        return self.mean(sample, rng), np.broadcast_to(variance, (count(sample), *self.shape))

    @built_once
    def _random(self) -> Expression:
        return Expression(self.expressions, [self.base])

    def uncensored(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        try:
            return np.broadcast_to(self._random(draws, rng)[0], (count(draws), *self.shape))
        except (RuntimeError, ValueError) as error:
            raise Unavailable(
                f"PyMC cannot simulate {self.name} ({shorten(str(error), 80)}).",
                "Give its distribution a random method, and parameters in its range.",
            ) from error

    @built_once
    def _bounds(self) -> Expression:
        return Expression(self.expressions, self.rv.owner.inputs[1:3])

    def bounds(self, draws: Draws) -> list[np.ndarray]:
        shape = (count(draws), *self.shape)
        return [np.broadcast_to(_padded(b, len(self.shape)), shape) for b in self._bounds(draws)]

    def simulate(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """New values for each draw, censored at the model's own bounds. Overflow is raised."""
        values = self._whole(draws, rng)[0]
        return np.broadcast_to(values, (count(draws), *self.shape))

    @built_once
    def _whole(self) -> Expression:
        return Expression(self.expressions, [self.rv])

    def replicate(self, sample: Draws, rng: np.random.Generator) -> np.ndarray:
        """New data for each draw, censored as the observed data might have been."""
        draws = self.uncensored(sample, rng)
        if not self.is_censored:
            return draws
        observed = self.values(sample)[0].ravel()
        low, high = (bound.reshape(len(draws), -1) for bound in self.bounds(sample))
        high, low = censoring_times(observed, high, rng), -censoring_times(-observed, -low, rng)
        return np.clip(draws, low.reshape(draws.shape), high.reshape(draws.shape))


def _padded(values: np.ndarray, ndim: int) -> np.ndarray:
    """Insert axes after the draws, so that a parameter broadcasts against its variable."""
    return np.expand_dims(values, tuple(range(1, ndim + 2 - values.ndim)))
