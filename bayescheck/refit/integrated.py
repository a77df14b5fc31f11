"""The likelihood of the top-level parameters, with every latent value integrated out."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bayescheck.common.errors import Unavailable
from bayescheck.common.text import listing
from bayescheck.graph.draws import Draws, count, take
from bayescheck.graph.expressions import Expression
from bayescheck.graph.latent.search import independent_units, latent_names, marginal
from bayescheck.graph.model import ModelGraph
from bayescheck.refit.target import Target

INSTEAD = "Integrate them out in the model, as pm.BetaBinomial or pm.Mixture does; or use LOO."
# Draws at which the integrated likelihood is shown not to depend on any latent value.
PROBED_DRAWS = 8


def likelihood_inputs(model: ModelGraph) -> set[str]:
    """The free variables that the likelihood reads, directly or through latent values."""
    latent, found, pending = latent_names(model), set[str](), list(model.roles.likelihood)
    while pending:
        new = set(model.dependencies.parents(pending.pop())) - found
        found |= new
        pending += new.intersection(latent)
    return found.intersection(model.variables.free)


def needs_integration(model: ModelGraph) -> bool:
    """Whether the likelihood reads a latent value. It reads no imputed outcome, for example."""
    return not likelihood_inputs(model).isdisjoint(latent_names(model))


def factor_terms(model: ModelGraph) -> dict[str, Expression]:
    """The pointwise likelihood; and zero for each latent variable that it does not read.

    Such a variable's density integrates to one, whatever its parents are.
    """
    unread = set(latent_names(model)) - likelihood_inputs(model)
    terms = {name: model.likelihood(name).pointwise for name in model.roles.likelihood}
    return terms | dict.fromkeys(sorted(unread), model.expressions.zero())


class IntegratedLikelihood:
    """`codes` has each observation's unit; the `n` units are independent given the parameters.

    A vector here has only the parameters: the `columns` of the model's unconstrained vector.
    """

    def __init__(self, model: ModelGraph, draws: Draws) -> None:
        self.model, self._given, self.latent = model, draws, latent_names(model)
        self.parameters = [name for name in model.variables.free if name not in self.latent]
        self._check_parameters()
        self.codes = independent_units(model, draws)
        self._first = np.unique(np.concatenate([*self.codes.values()]), return_index=True)[1]
        self.n, read = len(self._first), likelihood_inputs(model).intersection(self.latent)
        found = marginal(model, draws, self.codes, sorted(read), factor_terms(model))
        if found is None:
            raise self._refusal("they do not belong to separate rows or groups")
        self._marginal = found
        self._check_complete(take(draws, slice(None, None, -(-count(draws) // PROBED_DRAWS))))
        every = np.arange(model.space.size)
        self.columns = np.concatenate([every[model.space.parts[n]] for n in self.parameters])
        self._start = model.space.flatten(take(draws, slice(1)))[0]

    def __reduce__(self) -> tuple:
        return IntegratedLikelihood, (self.model, self._given)

    def __call__(self, draws: Draws) -> np.ndarray:
        """The log-likelihood as (draw, unit). The draws may hold other data too."""
        return self._marginal(draws)

    def padded(self, vectors: np.ndarray) -> np.ndarray:
        """Whole vectors, whose latent values only say where integration starts."""
        whole = np.tile(self._start, (len(vectors), 1))
        whole[:, self.columns] = vectors
        return whole

    def draws(self, vectors: np.ndarray) -> Draws:
        """The free variables at the `padded` vectors."""
        return self.model.space.constrain(self.padded(vectors))[0]

    def of_units(self, values: np.ndarray) -> np.ndarray:
        """From a value for each observation, which those of a unit share, to one for each unit."""
        return values[self._first]

    def weights(self, target: Target) -> np.ndarray:
        """The power of each unit's likelihood. A weight of two stands for two separate copies."""
        each = [np.ravel(target.weights.get(n, np.ones(len(c)))) for n, c in self.codes.items()]
        return target.likelihood * self.of_units(np.concatenate(each))

    def under(self, targets: Sequence[Target]) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """From vectors, and the target that each belongs to, to the log-likelihood."""
        weights, own = np.array([*map(self.weights, targets)]), self.model.variables.data
        data = {
            name: np.array([np.reshape(t.data.get(name, values), values.shape) for t in targets])
            for name, values in own.items()
            if any(name in target.data for target in targets)
        }

        def log_likelihood(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
            values = self(self.draws(vectors) | take(data, rows))
            return np.vecdot(np.where(weights[rows] > 0, values, 0), weights[rows])

        return log_likelihood

    def check_units(self, places: Sequence[Mapping[str, np.ndarray]]) -> None:
        """Refuse values of `pm.Data` under which the observations form other units."""
        size = count(self._given)
        for place in places:
            data = {n: np.broadcast_to(v, (size, *np.shape(v))) for n, v in place.items()}
            codes = independent_units(self.model, self._given | data)
            if not all(np.array_equal(codes[name], own) for name, own in self.codes.items()):
                raise self._refusal(f"the groups change with {listing(place)}")

    def _check_parameters(self) -> None:
        if not self.parameters:
            raise self._refusal("no parameter would be left")
        for name in self.parameters:
            if self.model.variables.is_discrete(name):
                raise self._refusal(f"the parameter {name} that would be left is discrete")
            if set(self.model.dependencies.parents(name)).intersection(self.latent):
                raise self._refusal(f"the prior of {name} depends on them")

    def _check_complete(self, draws: Draws) -> None:
        """Elements that are not integrated, such as an empty group's, must have no effect."""
        swapped = dict(draws)
        for name in self.latent:
            values = draws[name]
            done = self._marginal.integrated.get(name, np.zeros(values[0].size, dtype=bool))
            swapped[name] = np.where(done.reshape(values.shape[1:]), values, np.roll(values, 1, 0))
        if not np.allclose(self(draws), self(swapped), equal_nan=True):
            raise self._refusal("some of them also bear on values that have no observation")

    def _refusal(self, cause: str) -> Unavailable:
        reason = f"The latent values {listing(self.latent)} cannot be integrated out: {cause}."
        return Unavailable(reason, INSTEAD)
