"""The density as a list of factors, and which slice of a latent variable each one reads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pytensor.graph import Variable

from bayescheck.graph.draws import Draws, count, evenly_spaced, joined, take
from bayescheck.graph.expressions import Expression, stabilised
from bayescheck.graph.locking import built_once
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.outcomes.partly_observed import imputed_parts, missing_rows

# Transforms that map each element by itself, so that one can move while the others stay.
ELEMENTWISE = (None, "log", "logodds", "interval", "log_exp_m1", "tangent")
# A dependence can be switched off at one draw, as by an indicator at zero; seldom at all of these.
PROBED_DRAWS = 4
# Enough elements for a median that a few sparse columns do not decide.
PROBED_ELEMENTS = 9
# A smaller change in a log density is the rounding of a matrix product.
ROUNDING = 1e-10
# Moves, in multiples of a variable's largest value, that take it past any bound that matters.
FAR = np.array([-1e3, -2.0, 2.0, 1e3])
NONE = -1


class Factors:
    """Every observation's log density, then the elements of each other term that reads `names`.

    `likelihood` holds expressions to use in place of the model's own pointwise densities.
    """

    def __init__(
        self,
        model: ModelGraph,
        names: Sequence[str],
        draws: Draws,
        likelihood: Mapping[str, Expression] | None = None,
    ) -> None:
        expressions, self.model = model.expressions, model
        self.probes = _probes(model, draws)
        self.likelihood = model.roles.likelihood
        self._terms = dict(likelihood or {name: _terms_of(model, name) for name in self.likelihood})
        joined = {name for name, host in model.roles.corrections.items() if host}
        for name in (name for name in model.roles.terms if name not in joined):
            if name not in self._terms and expressions.depends_on(expressions.logp[name]) & {
                *names
            }:
                self._terms[name] = expressions.term(name)
        first = take(draws, slice(1))
        ends = np.cumsum([term(first)[0].size for term in self._terms.values()]).tolist()
        self.parts = dict(zip(self._terms, map(slice, [0, *ends], ends), strict=False))
        self.size = ends[-1]

    def __call__(self, draws: Draws) -> np.ndarray:
        """As (draw, factor). What is undefined has no probability."""
        size = count(draws)
        values = np.hstack([term(draws)[0].reshape(size, -1) for term in self._terms.values()])
        return np.fmax(values, -np.inf, dtype=float)


def _terms_of(model: ModelGraph, name: str) -> Expression:
    likelihood = model.likelihood(name)
    return likelihood.pointwise if likelihood.factorises else model.expressions.term(name)


def _probes(model: ModelGraph, draws: Draws) -> Draws:
    """A few draws, and one with every discrete value changed, since each can act as a switch."""
    probes = take(draws, evenly_spaced(count(draws), PROBED_DRAWS))
    first = take(probes, slice(1))
    discrete = filter(model.variables.is_discrete, model.variables.free)
    changed = {name: first[name] + _neighbour(first[name]) for name in discrete}
    return joined([probes, first | changed]) if changed else probes


def _neighbour(values: np.ndarray) -> np.ndarray:
    """A step from each discrete value that keeps an index in its range."""
    return np.where(values > 0, -1, 1)


class Coordinates:
    """One variable's values on the whole real line; a discrete variable's are its own."""

    def __init__(self, model: ModelGraph, name: str) -> None:
        self.name, self.shape = name, model.variables.shapes[name]
        self.is_discrete = model.variables.is_discrete(name)
        self._is_plain = model.variables.transform(name) is None
        self._model = model
        self._forward = Expression(model.expressions, [self._transformed("forward")])

    def _transformed(self, method: str) -> Variable:
        own = self._model.expressions.inputs[self.name]
        return self._model.space.transformed(method, self.name, own)

    @built_once
    def _backward(self) -> Expression:
        graphs = [self._transformed(method) for method in ("backward", "log_jac_det")]
        return Expression(self._model.expressions, stabilised(graphs))

    def of(self, draws: Draws) -> np.ndarray:
        """As (draw, element)."""
        return self._forward(draws)[0].reshape(count(draws), -1)

    def value(self, coordinates: np.ndarray, draws: Draws) -> tuple[np.ndarray, np.ndarray | None]:
        """The variable in its own shape, and each element's log Jacobian if it has a transform."""
        shaped = coordinates.reshape(len(coordinates), *self.shape)
        if self._is_plain:
            return shaped, None
        value, jacobian = self._backward(draws | {self.name: shaped})
        return value, jacobian.reshape(len(shaped), -1)


@dataclass(frozen=True, eq=False)
class Slices:
    """A variable cut into `n` slices so that no factor reads two of them."""

    coordinates: Coordinates
    n: int
    of_element: np.ndarray
    of_factor: np.ndarray
    """The slice that each factor reads, or `NONE`."""


def is_movable(model: ModelGraph, name: str) -> bool:
    """Whether the variable's elements can be moved one at a time, under a proper density."""
    variables = model.variables
    return (
        variables.size(name) > 0
        and variables.transform(name) in ELEMENTWISE
        and not model.distribution(name).is_flat
    )


def is_cut_off(factors: Factors, name: str) -> bool:
    """Whether a transform excludes values that the density allows, which then has less mass."""
    model = factors.model
    if model.variables.transform(name) is None:
        return False
    draws = take(factors.probes, np.zeros(len(FAR), dtype=int))
    draws[name] = (draws[name].T + FAR * (np.abs(draws[name]).max() or 1.0)).T
    with np.errstate(all="ignore"):
        excluded = np.isnan(Coordinates(model, name).of(draws)).all(axis=1)
    density = model.expressions.term(name)(draws)[0].reshape(len(FAR), -1)
    return bool(np.isfinite(density[excluded]).any())


def slices(factors: Factors, name: str) -> Slices | None:
    """The finest cut, into elements or along one axis; None if each has a factor that spans it."""
    coordinates = Coordinates(factors.model, name)
    for of_element in _cuts(factors.model, name):
        of_prior = _prior_slices(factors, name, of_element)
        if of_prior is None or (of_factor := _decoded(factors, coordinates, of_element)) is None:
            continue
        of_factor[factors.parts[name]] = of_prior
        return Slices(coordinates, int(of_element.max()) + 1, of_element, of_factor)
    return None


def _prior_slices(factors: Factors, name: str, cut: np.ndarray) -> np.ndarray | None:
    """The slice of each factor of the variable's own density, which no probe finds if uniform."""
    part = factors.parts.get(name, slice(0, 0))
    if not (size := part.stop - part.start) or cut.size % size:
        return None
    covered = cut.reshape(size, -1)
    return covered[:, 0] if (covered == covered[:, :1]).all() else None


def _cuts(model: ModelGraph, name: str) -> Iterator[np.ndarray]:
    shape = model.variables.shapes[name]
    yield np.arange(int(np.prod(shape)))
    if name in imputed_parts(model.variables).values():
        yield missing_rows(model.variables.pymc_model[name])
    if len(shape) > 1:
        for axis in np.argsort(shape)[::-1]:
            if 1 < shape[axis] < np.prod(shape):
                yield np.indices(shape)[axis].ravel()


def _decoded(factors: Factors, coordinates: Coordinates, cut: np.ndarray) -> np.ndarray | None:
    """By group testing: for each binary digit, move the slices that have it, then the others.

    A factor that reads one slice changes in just one of each pair, which spells out that slice.
    """
    digits = np.arange(max(1, int(cut.max()).bit_length()))
    has_digit = (cut >> digits[:, None]) & 1 == 1
    moved = np.vstack([has_digit, ~has_digit])
    changed = np.zeros((len(moved), factors.size), dtype=bool)
    for draw in range(count(factors.probes)):
        base, *others = _probed(factors, coordinates, moved, draw)
        changed |= ~np.isclose(others, base, rtol=ROUNDING, atol=ROUNDING)
        ones, zeros = np.split(changed, 2)
        if (ones & zeros).any():
            return None
    return np.where(changed.any(axis=0), 2**digits @ ones, NONE)


def _probed(factors: Factors, coordinates: Coordinates, moved: np.ndarray, draw: int) -> np.ndarray:
    """The factors at one draw, and then with each set of elements moved."""
    draws = take(factors.probes, np.full(len(moved) + 1, draw))
    start = coordinates.of(draws)
    if coordinates.is_discrete:
        steps = _neighbour(start[0])
    else:  # Unequal, so that no difference between two elements stays as it was.
        sizes = np.random.default_rng(draw).uniform(0.05, 0.1, start.shape[1])
        steps = sizes * (np.abs(start[0]) + (np.abs(start).mean() or 1.0))
    shifted = start + np.vstack([0 * moved[0], moved]) * steps
    with np.errstate(all="ignore"):
        return factors(draws | {coordinates.name: coordinates.value(shifted, draws)[0]})


def typical_reach(factors: Factors, name: str) -> float:
    """The share of the observations that a typical element of the variable bears on."""
    size, n_rows = factors.model.variables.size(name), factors.parts[factors.likelihood[-1]].stop
    moved = evenly_spaced(size, PROBED_ELEMENTS)[:, None] == np.arange(size)
    base, *others = _probed(factors, Coordinates(factors.model, name), moved, 0)[:, :n_rows]
    return float(np.median(np.mean(np.not_equal(others, base), axis=1)))
