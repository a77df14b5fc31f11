"""Point estimates: the maximum of the likelihood, and the likelihood at the posterior mean."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from bayescheck.common.errors import Unavailable
from bayescheck.common.parallel import spans, threaded
from bayescheck.common.text import listing
from bayescheck.engine.opened import Opened
from bayescheck.engine.points import Point, count, gathered, spread, take
from bayescheck.engine.program import Graph, stabilised
from bayescheck.engine.samplers import Start
from bayescheck.engine.setting import AS_FITTED, Setting
from bayescheck.numerics.optimise import Surface, maximise

TRIALS = 16
FAR = 4


class Maxima(NamedTuple):
    """One row for each setting."""

    vectors: np.ndarray
    log_likelihood: np.ndarray


class Maximiser:
    """Climbs the likelihood for many settings at once, from posterior draws or from guesses."""

    def __init__(self, model: Opened, point: Point | None = None) -> None:
        if latent := model.named("group", "offset") or not model.space.is_smooth:
            effects = "discrete variables" if latent is True else f"effects ({listing(latent)})"
            raise Unavailable(
                f"The model has {effects}, so it has no plain maximum-likelihood estimate or count "
                "of parameters.",
                "Integrate them out, as pm.BetaBinomial or pm.Mixture does; or use LOO.",
            )
        self.model = model
        vectors = (
            _guesses(model)
            if point is None
            else model.space.flatten(take(point, spread(count(point), 400)))
        )
        self.vectors = vectors[np.isfinite(vectors).all(axis=1)]
        self.scale = Start.around(self.vectors, dense=False).scale
        self.bounded = np.zeros(model.space.size, dtype=bool)
        for name, part in model.space.parts.items():
            self.bounded[part] = model.model.rvs_to_transforms[model.model[name]] is not None
        used = set().union(*(model.structure.parents(name) for name in model.likelihood))
        parts = [model.space.parts[name] for name in used - set(model.named("imputed"))]
        self.n_parameters = sum(part.stop - part.start for part in parts)

    def __call__(self, settings: Sequence[Setting] = (AS_FITTED,), starts: int = 1) -> Maxima:
        """The highest of the maxima reached from a few good starts."""
        size = min(4 * self.model.block, 2**22 // len(self.scale) ** 2) // starts
        blocks = threaded(
            lambda part: self._climb(settings[part], starts), spans(len(settings), size)
        )
        return Maxima(*gathered(blocks))

    def surface(self, settings: Sequence[Setting]) -> Surface:
        """The log-likelihood and its slope, at one vector for each of the chosen settings."""
        arguments = [self.model.density.arguments(setting) for setting in settings]
        stacked = {name: np.array([each[name] for each in arguments]) for name in arguments[0]}
        varying = {name: values for name, values in stacked.items() if (values != values[0]).any()}
        graph = self.model.density.likelihood_and_slope
        return lambda vectors, rows: graph(take(varying, rows) | {"": vectors}, given=arguments[0])

    def _climb(self, settings: Sequence[Setting], starts: int) -> Maxima:
        surface, rows = self.surface(settings), np.arange(len(settings))
        trials = self.vectors[np.arange(TRIALS * starts) * 7 % len(self.vectors)]
        heights = np.array([surface(np.tile(trial, (len(rows), 1)), rows)[0] for trial in trials])
        best = np.nan_to_num(heights, nan=-np.inf).reshape(starts, TRIALS, -1).argmax(axis=1)
        begin = trials[best + TRIALS * np.arange(starts)[:, None]].reshape(-1, len(self.scale))
        owners = np.tile(rows, starts)
        ends, tops = maximise(lambda x, at: surface(x, owners[at]), begin, self.scale)
        # Near a bound the transformed surface is too flat to climb, but its slope keeps its sign.
        moved = ends - begin
        stranded = self.bounded & (np.abs(moved) > FAR) & (surface(ends, owners)[1] * moved < 0)
        if len(again := np.flatnonzero(stranded.any(axis=1))):
            back = np.where(stranded, begin + np.sign(moved), ends)[again]
            found = maximise(lambda x, at: surface(x, owners[again[at]]), back, self.scale)
            higher = found[1] > tops[again]
            ends[again[higher]], tops[again[higher]] = found[0][higher], found[1][higher]
        highest = tops.reshape(starts, -1).argmax(axis=0) * len(rows) + rows
        return Maxima(ends[highest], tops[highest])

    def point(self, vectors: np.ndarray) -> Point:
        return self.model.space.constrain(np.atleast_2d(vectors))[0]


def _guesses(model: Opened) -> np.ndarray:
    """Around where PyMC would start, at several distances."""
    steps = np.random.default_rng(0).standard_normal((400, model.space.size))
    return model.origin + steps * np.resize([0.1, 0.5, 1.0, 2.0], (400, 1))


def likelihood_at_mean(model: Opened, point: Point) -> float:
    """Effects enter at their own mean, so centred and non-centred forms agree."""
    if not model.space.is_smooth:
        raise Unavailable("A discrete variable has no posterior mean to plug in.", "Use LOO.")
    products = {model.structure.scaled_product(name) for name in model.named("offset")} - {None}
    fixed = {
        product: pt.constant(Graph(model, model.close([product])).over(point)[0].mean(axis=0))
        for product in products
    }
    terms = [
        pm.logp(model.model[name], model.inputs[name], warn_rvs=False)
        if name in model.observed
        else model.model[name]
        for name in model.likelihood
    ]
    graphs = stabilised(model.close(graph_replace(terms, fixed, strict=False)))
    centre = {name: values.mean(axis=0, keepdims=True) for name, values in point.items()}
    return float(sum(values.sum() for values in Graph(model, graphs)(centre)))
