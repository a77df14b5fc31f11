"""The maximum of the likelihood, for many targets at once."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from bayescheck.common.errors import Unavailable
from bayescheck.common.parallel import spans, threaded
from bayescheck.common.text import listing
from bayescheck.graph.draws import Draws, count, evenly_spaced, gathered, take
from bayescheck.graph.latent.search import latent_names
from bayescheck.graph.likelihood.joined import JointWithImputed
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.simulation import forward_prior
from bayescheck.graph.support import Margins, Support
from bayescheck.numerics.barrier import Region, maximise_within
from bayescheck.numerics.optimise import Objective, differenced
from bayescheck.refit.config import Initialisation
from bayescheck.refit.integrated import IntegratedLikelihood, likelihood_inputs, needs_integration
from bayescheck.refit.latent_draws import with_latent_values
from bayescheck.refit.target import AS_FITTED, Target

# A judgement: each optimisation starts from the best of this many candidates.
CANDIDATES = 16
# A judgement: after moving this far on a log or logit scale, the objective may be a plateau.
PLATEAU_DISTANCE = 4
# Posterior draws or guesses that supply the candidates and the scale, to about 4%.
POOL = 400
# The spreads of the guesses, on the unconstrained scale.
DISTANCES = (0.1, 0.5, 1.0, 2.0)
# A judgement: where a target's data rule out every candidate, the pool is spread by these factors.
WIDENINGS = (1, 4, 16, 64)
# An integrated likelihood is differenced over this share of the scale, above quadrature's noise.
STEP = 1e-3


class Maxima(NamedTuple):
    """One row for each target. The log-likelihood is not finite where no maximum was confirmed."""

    vectors: np.ndarray
    log_likelihood: np.ndarray


class Maximiser:
    """Maximises the likelihood for many targets at once, from posterior draws or from guesses.

    Priors only set the parameters' ranges. If the likelihood reads latent values, it is
    `integrated` over them, and the vectors hold the other parameters alone.
    """

    def __init__(self, model: ModelGraph, draws: Draws | None = None) -> None:
        self.model, self._latent = model, latent_names(model)
        variables, parts = model.variables, model.space.parts
        if discrete := [
            n for n in variables.free if variables.is_discrete(n) and n not in self._latent
        ]:
            raise Unavailable(
                f"The model has discrete variables ({listing(discrete)}), so it has no plain "
                "maximum-likelihood estimate or count of parameters.",
                "Integrate them out, as pm.Mixture does; or use LOO.",
            )
        for term in map(model.likelihood, model.roles.likelihood):
            if isinstance(term, JointWithImputed):
                term.check_counted()
        self._support = Support(model, self._latent)
        whole = self._starting_points(draws)
        self.integrated: IntegratedLikelihood | None = None
        columns = np.arange(model.space.size)
        if needs_integration(model):
            distances = np.abs(whole - np.median(whole, axis=0)).sum(axis=1)
            trial = whole if draws else whole[np.argsort(distances)[:CANDIDATES]]
            self.integrated = IntegratedLikelihood(model, model.space.constrain(trial)[0])
            columns = self.integrated.columns
        # An integrated likelihood's inequalities read latent values, so they mark no edge.
        bounding = [] if self.integrated else model.roles.likelihood
        self._margins = Margins(model.expressions, [*self._support.terms, *bounding])
        self.vectors = whole[:, columns]
        self.scale = Initialisation.around(self.vectors, dense=False).scale
        bounded = np.zeros(model.space.size, dtype=bool)
        for name, part in parts.items():
            bounded[part] = variables.transform(name) is not None
        self.bounded = bounded[columns]
        used = likelihood_inputs(model).difference(self._latent)
        self.n_parameters = sum(parts[name].stop - parts[name].start for name in used)
        if self.integrated and draws is None:
            self._integrate_near_optimum()

    def _starting_points(self, draws: Draws | None) -> np.ndarray:
        space = self.model.space
        vectors = (
            _guesses(self.model)
            if draws is None
            else space.flatten(take(draws, evenly_spaced(count(draws), POOL)))
        )
        vectors = vectors[np.isfinite(vectors).all(axis=1)]
        vectors = vectors[self._support.contains(space.constrain(vectors)[0])]
        if len(vectors) < len(DISTANCES):
            raise Unavailable(
                "The prior rules out the points from which the likelihood would be maximised.",
                "Pass a fit with the model, or set initval inside the allowed range.",
            )
        return vectors

    def _integrate_near_optimum(self) -> None:
        """A rule of integration that suits the guesses may be too coarse where it matters."""
        near = self(starts=len(DISTANCES)).vectors.repeat(CANDIDATES, axis=0)
        self.integrated = IntegratedLikelihood(self.model, self.draws(near))

    def __call__(self, targets: Sequence[Target] = (AS_FITTED,), starts: int = 1) -> Maxima:
        """The highest of the maxima reached from a few good starts."""
        size = min(4 * self.model.expressions.block, 2**22 // len(self.scale) ** 2) // starts
        blocks = threaded(
            lambda part: self._optimise(targets[part], starts), spans(len(targets), size)
        )
        found = Maxima(*gathered(blocks))
        if any(map(self._is_observed, compress(targets, np.isnan(found.log_likelihood)))):
            raise Unavailable(
                "The likelihood has no maximum that can be confirmed. It rises towards an edge of "
                "the prior's range or of the data's support, and either it grows without limit "
                "there or the edge cannot be read from the model.",
                "Write the constraint as an inequality, or as a truncated distribution; keep the "
                "parameters from where the density is infinite; or use the posterior.",
            )
        return found

    def _is_observed(self, target: Target) -> bool:
        """Whether these are the data themselves. A resample without a maximum only fails."""
        return set(target.data).isdisjoint(self.model.variables.observed) and all(
            np.all(weights == 1) for weights in target.weights.values()
        )

    def objective(self, targets: Sequence[Target]) -> Objective:
        """The log-likelihood and its gradient, at one vector for each of the chosen targets."""
        if self.integrated:
            return differenced(self.integrated.under(targets), STEP * self.scale)
        arguments = [self.model.density.arguments(target) for target in targets]
        stacked = {name: np.array([each[name] for each in arguments]) for name in arguments[0]}
        varying = {name: values for name, values in stacked.items() if (values != values[0]).any()}
        evaluate = self.model.density.likelihood_and_gradient
        return lambda vectors, rows: evaluate(
            take(varying, rows) | {"": vectors}, given=arguments[0]
        )

    def _optimise(self, targets: Sequence[Target], starts: int) -> Maxima:
        objective, rows = self.objective(targets), np.arange(len(targets))
        value = self.integrated.under(targets) if self.integrated else lambda *at: objective(*at)[0]
        candidates = self.vectors[np.arange(CANDIDATES * starts) * 7 % len(self.vectors)]
        values = np.array([value(np.tile(each, (len(rows), 1)), rows) for each in candidates])
        best = np.nan_to_num(values, nan=-np.inf).reshape(starts, CANDIDATES, -1).argmax(axis=1)
        initial = candidates[best + CANDIDATES * np.arange(starts)[:, None]].reshape(
            -1, len(self.scale)
        )
        target_of = np.tile(rows, starts)
        lost = ~np.isfinite(values).reshape(starts, CANDIDATES, -1).any(axis=1).ravel()
        if lost.any():
            initial[lost] = self._possible_starts(value, target_of[lost], initial[lost])
        optima, maxima = self._maximise(objective, targets, target_of, initial)
        # Near a bound the objective is too flat to optimise, but its gradient keeps its sign.
        moved = optima - initial
        stranded = (
            self.bounded
            & (np.abs(moved) > PLATEAU_DISTANCE)
            & (objective(optima, target_of)[1] * moved < 0)
        )
        if len(again := np.flatnonzero(stranded.any(axis=1))):
            back = np.where(stranded, initial + np.sign(moved), optima)[again]
            back = np.where(
                self._support.contains(self.values(back))[:, None], back, initial[again]
            )
            found = self._maximise(objective, targets, target_of[again], back)
            higher = (found[1] > maxima[again]) | np.isnan(found[1])
            optima[again[higher]], maxima[again[higher]] = found[0][higher], found[1][higher]
        highest = maxima.reshape(starts, -1).argmax(axis=0) * len(rows) + rows
        return Maxima(optima[highest], maxima[highest])

    def _possible_starts(
        self,
        value: Callable[[np.ndarray, np.ndarray], np.ndarray],
        rows: np.ndarray,
        starts: np.ndarray,
    ) -> np.ndarray:
        """In place of starts that these targets' data rule out, the first found that they allow."""
        centre, lost = np.median(self.vectors, axis=0), np.arange(len(rows))
        wider = np.vstack([centre + factor * (self.vectors - centre) for factor in WIDENINGS])
        wider = wider[self._support.contains(self.values(wider))]
        for part in spans(len(wider), CANDIDATES):
            tried = wider[part]
            values = value(np.tile(tried, (len(lost), 1)), rows[lost].repeat(len(tried)))
            allowed = np.isfinite(values).reshape(len(lost), -1)
            found = allowed.any(axis=1)
            starts[lost[found]] = tried[allowed.argmax(axis=1)[found]]
            if not len(lost := lost[~found]):
                break
        return starts

    def _maximise(
        self, objective: Objective, targets: Sequence[Target], rows: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """From each start, under the target at that place in `rows`."""
        data = cache(lambda: self._replaced_data(targets))
        region = Region(
            lambda x: self._support.contains(self.values(x)),
            lambda x, at: self._margins(self.values(x) | take(data(), rows[at])),
        )
        return maximise_within(lambda x, at: objective(x, rows[at]), starts, self.scale, region)

    def _replaced_data(self, targets: Sequence[Target]) -> Draws:
        return {
            name: np.array([np.reshape(t.data.get(name, own), own.shape) for t in targets])
            for name, own in self.model.variables.data.items()
            if any(name in target.data for target in targets)
        }

    def values(self, vectors: np.ndarray) -> Draws:
        """The parameters at these vectors. The latent values beside them are placeholders."""
        vectors = np.atleast_2d(vectors)
        if self.integrated:
            return self.integrated.draws(vectors)
        return self.model.space.constrain(vectors)[0]

    def draws(self, vectors: np.ndarray, seed: int = 0) -> Draws:
        """The free variables at these vectors. Latent values are drawn given those and the data."""
        values, rng = self.values(vectors), np.random.default_rng(seed)
        return with_latent_values(self.model, values, rng) if self.integrated else values

    def truths(self, vector: np.ndarray, size: int, rng: np.random.Generator) -> Draws:
        """What to simulate new data sets from: these parameters, and fresh latent values."""
        values = take(self.values(vector), np.zeros(size, dtype=int))
        if not self.integrated:
            return values
        fixed = {name: values[name] for name in self.integrated.parameters}
        return forward_prior(self.model, size, rng, fixed)


def _guesses(model: ModelGraph) -> np.ndarray:
    """Around where PyMC would start, at several distances. Discrete values stay there."""
    steps = np.random.default_rng(0).standard_normal((POOL, model.space.size))
    for name in filter(model.variables.is_discrete, model.variables.free):
        steps[:, model.space.parts[name]] = 0
    return model.space.origin + steps * np.resize(DISTANCES, (POOL, 1))
