"""Data that repeat earlier values of an outcome, rebuilt as functions of that outcome."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, clone_replace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorType
from pytensor.tensor.random.type import RandomType

from bayescheck.common.parallel import plain_blas
from bayescheck.graph.dependencies import Dependencies
from bayescheck.graph.evaluation.evaluator import Evaluator
from bayescheck.graph.operations import constant_values, op_name
from bayescheck.graph.outcomes.lag_formulas import Match, as_columns, formula, matches, panel_labels
from bayescheck.graph.variables import Variables
from bayescheck.numerics.derived_lags import interactions
from bayescheck.numerics.lags import MIN_MATCHES, Lag, depths

# Operations that only repeat or reshape an array, which has been searched already.
REARRANGING = ("DimShuffle", "ViewOp", "Identity", "Cast", "SpecifyShape", "Alloc")


@dataclass
class Lags:
    """How one outcome's distribution reads earlier values."""

    reads: np.ndarray
    """For each value, flattened, the positions of the values that it reads; -1 for none."""
    graphs: dict[Variable, Variable] = field(default_factory=dict)
    """Each array of lags in the model, with its formula in terms of the outcome's input."""
    obstacle: str | None = None
    """Why new data cannot be given their own lags."""


def read_lags(variables: Variables, inputs: Mapping[str, Variable]) -> dict[str, Lags]:
    """The lags of each observed variable that has any."""
    dependencies = Dependencies(variables)
    with plain_blas():
        found = {n: _Search(dependencies, n, inputs[n]).run() for n in variables.observed}
    return {name: lags for name, lags in found.items() if lags.graphs or lags.obstacle}


def generic_values(variables: Variables) -> dict[str, np.ndarray]:
    """One draw in most supports, with no two values alike, so that no term cancels."""
    rng = np.random.default_rng(0)
    return {
        name: np.zeros((1, *variables.shapes[name]), dtype=int)
        if variables.is_discrete(name)
        else rng.uniform(0.3, 0.7, (1, *variables.shapes[name]))
        for name in variables.free
    }


class _Search:
    """Goes from the model's arrays to what is computed from them, and stops at each lag."""

    def __init__(self, dependencies: Dependencies, name: str, outcome: Variable) -> None:
        self.variables, self.name, self.outcome = dependencies.variables, name, outcome
        self.model, self.y = self.variables.pymc_model, self.variables.observed[name]
        self.used = dependencies.upstream(self.model[name].owner.inputs)
        parents = [self.model[parent] for parent in dependencies.parents(name)]
        self.in_priors = dependencies.upstream([v for rv in parents for v in rv.owner.inputs])
        self.lags = Lags(np.full((self.y.size, 1), -1))

    def run(self) -> Lags:
        arrays = self._arrays() if self.y.size >= MIN_MATCHES else {}
        labels = cache(lambda: panel_labels(list(arrays.values()), self.y.size))
        searched: dict[Variable, tuple[np.ndarray, list[Match]]] = {}
        for array, values in arrays.items():
            columns = as_columns(values.astype(float, copy=False), self.y.shape)
            if columns is None or self._is_made_from_lags(array):
                continue
            searched[array] = columns, list(matches(columns, self.y, labels))
            self._adopt(array, values, searched[array][1])
            self._others(columns, labels)
        for array, terms in self._interactions(searched).items():
            self._adopt(array, arrays[array], searched[array][1] + terms)
        if self.lags.graphs and depths(self.lags.reads) is None:
            obstacle = "its data hold both earlier and later values of it"
            return Lags(np.full((self.y.size, 1), -1), obstacle=obstacle)
        return self.lags

    def _arrays(self) -> dict[Variable, np.ndarray]:
        """Whatever is computed from fixed data alone, sources first."""
        wanted = dict.fromkeys([*self.used, *self.in_priors])
        varying = {*self.model.basic_RVs, *(self.model[n] for n in self.variables.containers)}
        ordered = [var for var in wanted if var.owner is None]
        for node in toposort(wanted, blockers=varying):
            if any(v in varying or isinstance(v.type, RandomType) for v in node.inputs):
                varying.update(node.outputs)
            ordered.extend(var for var in node.outputs if var in wanted)
        arrays = [
            var
            for var in ordered
            if var not in varying
            and isinstance(var.type, TensorType)
            and var.type.ndim
            and op_name(var) not in REARRANGING
        ]
        pairs = zip(arrays, map(np.asarray, constant_values(arrays)), strict=True)
        return {var: values for var, values in pairs if values.size >= MIN_MATCHES}

    def _is_made_from_lags(self, array: Variable) -> bool:
        return bool(self.lags.graphs) and bool(self.lags.graphs.keys() & set(ancestors([array])))

    def _interactions(
        self, searched: dict[Variable, tuple[np.ndarray, list[Match]]]
    ) -> dict[Variable, list[Match]]:
        """Columns that are a lag times another column, in any of the arrays."""
        n, y = self.y.size, self.y.ravel()
        aligned = {array: pair for array, pair in searched.items() if len(pair[0]) == n}
        terms = [(a, t) for a in aligned if a in self.lags.graphs for t in aligned[a][1]]
        lags = [t.lag for _, t in terms if t.lag.transform and self._reads(t.lag, n) is not None]
        if not lags:
            return {}
        places = [(a, c) for a, (columns, _) in aligned.items() for c in range(columns.shape[1])]
        table = np.hstack([columns for columns, _ in aligned.values()])
        lagged, found = {(array, term.column) for array, term in terms}, {}
        for lag, partner in product(lags, range(len(places))):
            for at, term in interactions(table, table[:, partner], lag, y):
                if places[at] not in lagged:
                    # A product of two lags has no formula here.
                    found[at] = term._replace(transform=None) if places[partner] in lagged else term
        by_array: dict[Variable, list[Match]] = {}
        for at, term in found.items():
            by_array.setdefault(places[at][0], []).append(Match(places[at][1], term, n))
        return by_array

    def _adopt(self, array: Variable, values: np.ndarray, found: list[Match]) -> None:
        """Record the array's lags, if the model reads them as such."""
        reads = [self._reads(lag, rows) for _, lag, rows in found]
        known = [term for term in found if term.lag.transform]
        is_lag = any(own is not None for own in reads)
        if array in self.in_priors:
            if is_lag and array not in self.used:
                self.lags.obstacle = (
                    "its earlier values enter the distribution of a latent variable"
                )
            return
        if len(known) < len(found) and is_lag:
            self.lags.obstacle = "its data hold its earlier values under an unknown transform"
        if not found:
            return
        previous = np.arange(self.y.size) - self.y[0].size
        combined = np.column_stack([np.maximum(previous, -1) if r is None else r for r in reads])
        if known:
            rebuilt = formula(values, known, self.y, self.outcome).astype(array.type.dtype)
            if not self._reads_only_the_past(array, rebuilt, depths(combined), is_lag):
                return
            self.lags.graphs[array] = rebuilt
        if known or is_lag:
            self.lags.reads = np.column_stack([self.lags.reads, combined])

    def _reads(self, lag: Lag, rows: int) -> np.ndarray | None:
        """What each value reads; None if the array is not a lag until the model shifts it."""
        if len(lag.source) != rows:
            return None
        width = self.y.size // rows
        is_own_row = (lag.source >= 0) & (lag.source // width == np.arange(rows))
        return None if is_own_row.any() else np.repeat(lag.source, width)

    def _others(self, columns: np.ndarray, labels: Callable) -> None:
        for name, other in self.variables.observed.items():
            if name != self.name and other.shape == self.y.shape:
                for _, lag, rows in matches(columns, other, labels):
                    if (reads := self._reads(lag, rows)) is not None:
                        self.lags.reads = np.column_stack([self.lags.reads, reads])
                        self.lags.obstacle = f"its data hold earlier values of {name}"

    def _reads_only_the_past(
        self, array: Variable, rebuilt: Variable, steps: np.ndarray | None, is_lag: bool
    ) -> bool:
        """Whether no density moves when this array's present and future values do."""
        if steps is None or not steps.any():
            return False
        generic = {n: v[0] for n, v in generic_values(self.variables).items()} | self.variables.data
        fixed = {
            self.model[n]: pt.constant(values, dtype=self.model[n].type.dtype)
            for n, values in generic.items()
            if n != self.name
        }
        rv = clone_replace(self.model[self.name], fixed | {array: rebuilt}, rebuild_strict=False)
        density = Evaluator([pm.logp(rv, self.y, warn_rvs=False)], [self.outcome], [False])
        (before,), steps = density(self.y), steps.reshape(self.y.shape)
        if not np.ndim(before):
            return False
        when = steps.reshape(*before.shape, -1).max(axis=-1)
        for step in {1, steps.max() // 2, steps.max()}:
            for value in (self.y.min(), self.y.max()):
                (after,) = density(np.where(steps >= step, value, self.y))
                moved = ~np.isclose(after, before, rtol=1e-10, atol=0, equal_nan=True)
                if moved[when <= step].any():
                    return False
                is_lag |= bool(moved.any())
        return is_lag
