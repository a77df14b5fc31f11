"""Observed rows that are a selected sample, as a Potential holds the rest or truncates them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayescheck.common.errors import Unavailable
from bayescheck.common.text import listing, plural
from bayescheck.graph.distribution import Distribution
from bayescheck.graph.draws import Draws
from bayescheck.graph.likelihood.base import Likelihood
from bayescheck.graph.likelihood.censored_rows import CensoredRows, as_rows, censored_rows
from bayescheck.graph.likelihood.restated import Restated, Sampled, observing, rebuilt
from bayescheck.graph.likelihood.row_data import data_in, named_arrays
from bayescheck.graph.likelihood.weights import Weighted

REWRITE = "Write the likelihood with pm.Censored or pm.Truncated."
# A Potential's censored rows, and the element of it that each observation comes from.
Part = tuple[CensoredRows, np.ndarray]


class Selected(Sampled):
    """An observed variable that shares parameters with `potentials`, which may hold data."""

    def __init__(self, own: Likelihood, potentials: Sequence[Likelihood]) -> None:
        super().__init__(own.expressions, own.name, own._distribution)
        self._own, self.potentials = own, potentials
        self._names = listing([potential.name for potential in potentials])
        self.pointwise_graph = own.pointwise_graph  # type: ignore[method-assign]
        self.weighted_graph = own.weighted_graph  # type: ignore[method-assign]
        self.is_exchangeable = own.is_exchangeable
        if isinstance(own, Sampled):
            self.source, self.elements, self.uncounted = own.source, own.elements, own.uncounted
        for potential in potentials:
            if isinstance(potential, Normaliser):
                self.uncounted, self.is_exchangeable = potential.uncounted, False

    @property
    def conditional(self) -> Distribution:
        """Refused: the rows that were observed do not follow the variable's distribution."""
        raise Unavailable(
            f"The Potential {self._names} shares parameters with {self.name}, and may censor or "
            f"truncate it. The rows of {self.name} are then a selected sample, which cannot be "
            "replicated.",
            f"{REWRITE} If the Potential is a prior, say so with bc.roles.",
        )

    def restated(self, draws: Draws) -> Restated:
        """The observed and the censored rows together, as `pm.Censored` has them."""
        parts = {potential.name: self._part(potential, draws) for potential in self.potentials}
        shown = {name: part for name, part in parts.items() if part is not None}
        if not shown or any(
            (potential.name in shown) == self._is_anothers(potential, draws)
            for potential in self.potentials
        ):
            return super().restated(draws)
        distribution = self._completed(list(shown.values()))
        labels = [(name, int(at)) for name, (_, elements) in shown.items() for at in elements]
        columns = list(self._columns(list(shown.values()), distribution.shape[0]))
        return Restated(
            distribution,
            np.arange(distribution.shape[0]),
            is_ordered=False,
            columns=columns,
            borrowed=labels,
            reading=(
                f"The Potential {listing(shown)} holds {plural(len(labels), 'censored row')} of "
                f"{self.name}, tested together with the observed ones. Row order was not tested, "
                "nor any covariate that is not known for both."
            ),
        )

    def _part(self, potential: Likelihood, draws: Draws, name: str = "") -> Part | None:
        """The Potential's rows, if they are censored rows of this variable, or of the one named."""
        if isinstance(self._own, Sampled) or getattr(potential, "uncounted", None):
            return None
        term = (
            potential.term.logp if isinstance(potential, Weighted) else potential.pointwise_graph()
        )
        rows = censored_rows(Distribution(self.expressions, name or self.name), term, draws)
        if rows is None:
            return None
        if isinstance(potential, Weighted) and potential.source is not None:
            elements = potential.source % len(rows.bound)
            return rows, elements[np.isin(elements, rows.kept)]
        return rows, rows.kept

    def _is_anothers(self, potential: Likelihood, draws: Draws) -> bool:
        others = [name for name in self.expressions.variables.observed if name != self.name]
        return any(self._part(potential, draws, name) for name in others)

    def _completed(self, parts: list[Part]) -> Distribution:
        own = self._own.conditional
        observed = self.expressions.variables.observed[self.name].ravel()
        parameters = [
            pt.concatenate(
                [pt.broadcast_to(parameter, observed.shape)]
                + [pt.broadcast_to(r.parameters[i], r.bound.shape)[at] for r, at in parts]
            )
            for i, parameter in enumerate(own.parameters())
        ]
        values = np.concatenate([observed, *(rows.bound[at] for rows, at in parts)])
        sides = [np.full(len(at), 1 if rows.is_upper else -1) for rows, at in parts]
        side = np.concatenate([np.zeros(len(observed)), *sides])
        lower, upper = (np.where(side == s, values, s * np.inf) for s in (-1, 1))
        rv = pm.Censored.dist(rebuilt(own.rv, parameters, len(values)), lower, upper)
        return observing(self.expressions, self.name, rv, values)

    def _columns(self, parts: list[Part], size: int) -> Iterator[tuple[str, np.ndarray]]:
        """The arrays that are known for the observed rows and for every censored one."""
        parameters, variables = self._own.conditional.parameters(), self.expressions.variables
        for var, values in data_in(self.expressions, parameters).items():
            if var not in parts[0][0].arrays:
                continue
            is_mask = len(values) != variables.size(self.name)
            pieces = [values, *(rows.arrays[var] for rows, _ in parts)]
            own, *theirs = map(as_rows, pieces) if is_mask else pieces
            if any(len(a) != len(r.bound) for a, (r, _) in zip(theirs, parts, strict=True)):
                continue
            joined = np.concatenate(
                [own, *(a[at] for a, (_, at) in zip(theirs, parts, strict=True))]
            )
            if joined.dtype.kind in "iu" and np.array_equal(np.sort(joined), np.arange(size)):
                # It selects the rows from arrays that hold them all.
                whole = [a for a in named_arrays(parameters) if not np.array_equal(a[1], values)]
                yield from ((n, a[joined]) for n, a in whole if len(a) == size)
            else:
                yield next((name for name, _ in named_arrays([var]) if name), ""), joined


class Normaliser(Sampled):
    """A Potential that divides other rows' densities by a probability, as truncation does."""

    is_exchangeable = False

    def __init__(self, own: Likelihood) -> None:
        super().__init__(own.expressions, own.name)
        self.uncounted = (
            f"The Potential {own.name} is never negative, as a correction for truncation is. It "
            "is then part of other rows' densities, and no observation of its own.",
            REWRITE,
        )
