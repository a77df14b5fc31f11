"""Point estimates: the maximum of the likelihood, and the likelihood at the posterior mean."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import graph_replace
from scipy import optimize

from bayescheck.common.errors import Unavailable
from bayescheck.common.text import listing
from bayescheck.engine.opened import Opened
from bayescheck.engine.points import Point, spread, take
from bayescheck.engine.program import Graph, stabilised
from bayescheck.engine.setting import AS_FITTED, Setting


class Maximum(NamedTuple):
    vector: np.ndarray
    log_likelihood: float


class Maximiser:
    """Climbs the likelihood from the posterior's draws, in units of their spread."""

    def __init__(self, model: Opened, point: Point) -> None:
        if latent := model.named("group", "offset") or not model.space.is_smooth:
            effects = "discrete variables" if latent is True else f"effects ({listing(latent)})"
            raise Unavailable(
                f"The model has {effects}, so it has no plain maximum-likelihood estimate or count "
                "of parameters.",
                "Use LOO or WAIC for a hierarchical model.",
            )
        self.model = model
        vectors = model.space.flatten(take(point, spread(len(point[model.free[0]]), 400)))
        self.vectors = vectors[np.isfinite(vectors).all(axis=1)]
        self.scale = np.maximum(self.vectors.std(axis=0), 1e-12)
        used = set().union(*(model.structure.parents(name) for name in model.likelihood))
        parts = [model.space.parts[name] for name in used - set(model.named("imputed"))]
        self.n_parameters = sum(part.stop - part.start for part in parts)

    def __call__(self, setting: Setting = AS_FITTED, starts: int = 1) -> Maximum:
        """The highest of the maxima reached from the best few draws."""
        graph, given = (
            self.model.density.likelihood_and_slope,
            self.model.density.arguments(setting),
        )
        trial = self.vectors[spread(len(self.vectors), 16 * starts)]
        heights = np.nan_to_num(graph.over({"": trial}, given=given)[0], nan=-np.inf)

        def climb(start: np.ndarray) -> Maximum:
            def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
                value, slope = graph({"": (start + step * self.scale)[None]}, given=given)
                if not (np.isfinite(value[0]) and np.isfinite(slope).all()):
                    return 1e12 - heights.max(), np.zeros_like(step)
                return -value[0], -slope[0] * self.scale

            options = {"ftol": 1e-13, "gtol": 1e-6}
            found = optimize.minimize(loss, 0 * start, jac=True, method="L-BFGS-B", options=options)
            return Maximum(start + found.x * self.scale, -float(found.fun))

        best = [block[np.argmax(h)] for block, h in
                zip(np.array_split(trial, starts), np.array_split(heights, starts), strict=True)]  # fmt: skip
        return max(map(climb, best), key=lambda maximum: maximum.log_likelihood)

    def point(self, vectors: np.ndarray) -> Point:
        return self.model.space.constrain(np.atleast_2d(vectors))[0]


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
