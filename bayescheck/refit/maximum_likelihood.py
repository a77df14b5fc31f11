"""The maximum of the likelihood, for many targets at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayescheck.common.errors import Unavailable
from bayescheck.common.parallel import spans, threaded
from bayescheck.common.text import listing
from bayescheck.graph.draws import Draws, count, evenly_spaced, gathered, take
from bayescheck.graph.model import ModelGraph
from bayescheck.numerics.optimise import Objective, maximise
from bayescheck.refit.config import Initialisation
from bayescheck.refit.target import AS_FITTED, Target

# A judgement: each optimisation starts from the best of this many candidates.
CANDIDATES = 16
# A judgement: after moving this far on a log or logit scale, the objective may be a plateau.
PLATEAU_DISTANCE = 4
# Posterior draws or guesses that supply the candidates and the scale, to about 4%.
POOL = 400


class Maxima(NamedTuple):
    """One row for each target."""

    vectors: np.ndarray
    log_likelihood: np.ndarray


class Maximiser:
    """Maximises the likelihood for many targets at once, from posterior draws or from guesses."""

    def __init__(self, model: ModelGraph, draws: Draws | None = None) -> None:
        if latent := model.roles.effects or not model.space.is_smooth:
            effects = "discrete variables" if latent is True else f"effects ({listing(latent)})"
            raise Unavailable(
                f"The model has {effects}, so it has no plain maximum-likelihood estimate or count "
                "of parameters.",
                "Integrate them out, as pm.BetaBinomial or pm.Mixture does; or use LOO.",
            )
        self.model = model
        vectors = (
            _guesses(model)
            if draws is None
            else model.space.flatten(take(draws, evenly_spaced(count(draws), POOL)))
        )
        self.vectors = vectors[np.isfinite(vectors).all(axis=1)]
        self.scale = Initialisation.around(self.vectors, dense=False).scale
        self.bounded = np.zeros(model.space.size, dtype=bool)
        for name, part in model.space.parts.items():
            self.bounded[part] = model.variables.transform(name) is not None
        used = set().union(*(model.dependencies.parents(name) for name in model.roles.likelihood))
        parts = [model.space.parts[name] for name in used - set(model.roles.named("imputed"))]
        self.n_parameters = sum(part.stop - part.start for part in parts)

    def __call__(self, targets: Sequence[Target] = (AS_FITTED,), starts: int = 1) -> Maxima:
        """The highest of the maxima reached from a few good starts."""
        size = min(4 * self.model.expressions.block, 2**22 // len(self.scale) ** 2) // starts
        blocks = threaded(
            lambda part: self._optimise(targets[part], starts), spans(len(targets), size)
        )
        return Maxima(*gathered(blocks))

    def objective(self, targets: Sequence[Target]) -> Objective:
        """The log-likelihood and its gradient, at one vector for each of the chosen targets."""
        arguments = [self.model.density.arguments(target) for target in targets]
        stacked = {name: np.array([each[name] for each in arguments]) for name in arguments[0]}
        varying = {name: values for name, values in stacked.items() if (values != values[0]).any()}
        evaluate = self.model.density.likelihood_and_gradient
        return lambda vectors, rows: evaluate(
            take(varying, rows) | {"": vectors}, given=arguments[0]
        )

    def _optimise(self, targets: Sequence[Target], starts: int) -> Maxima:
        objective, rows = self.objective(targets), np.arange(len(targets))
        candidates = self.vectors[np.arange(CANDIDATES * starts) * 7 % len(self.vectors)]
        values = np.array(
            [objective(np.tile(candidate, (len(rows), 1)), rows)[0] for candidate in candidates]
        )
        best = np.nan_to_num(values, nan=-np.inf).reshape(starts, CANDIDATES, -1).argmax(axis=1)
        initial = candidates[best + CANDIDATES * np.arange(starts)[:, None]].reshape(
            -1, len(self.scale)
        )
        target_of = np.tile(rows, starts)
        optima, maxima = maximise(lambda x, at: objective(x, target_of[at]), initial, self.scale)
        # Near a bound the objective is too flat to optimise, but its gradient keeps its sign.
        moved = optima - initial
        stranded = (
            self.bounded
            & (np.abs(moved) > PLATEAU_DISTANCE)
            & (objective(optima, target_of)[1] * moved < 0)
        )
        if len(again := np.flatnonzero(stranded.any(axis=1))):
            back = np.where(stranded, initial + np.sign(moved), optima)[again]
            found = maximise(lambda x, at: objective(x, target_of[again[at]]), back, self.scale)
            higher = found[1] > maxima[again]
            optima[again[higher]], maxima[again[higher]] = found[0][higher], found[1][higher]
        highest = maxima.reshape(starts, -1).argmax(axis=0) * len(rows) + rows
        return Maxima(optima[highest], maxima[highest])

    def draws(self, vectors: np.ndarray) -> Draws:
        """The free variables at these unconstrained vectors."""
        return self.model.space.constrain(np.atleast_2d(vectors))[0]


def _guesses(model: ModelGraph) -> np.ndarray:
    """Around where PyMC would start, at several distances."""
    steps = np.random.default_rng(0).standard_normal((POOL, model.space.size))
    return model.space.origin + steps * np.resize([0.1, 0.5, 1.0, 2.0], (POOL, 1))
