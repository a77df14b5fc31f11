"""Data that repeat earlier values of an outcome, rebuilt as functions of that outcome."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, clone_replace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorType
from pytensor.tensor.random.type import RandomType

from bayescheck.graph.dependencies import Dependencies
from bayescheck.graph.evaluator import Evaluator
from bayescheck.graph.operations import constant_values, op_name
from bayescheck.graph.variables import Variables
from bayescheck.numerics.lags import MIN_MATCHES, TRANSFORMS, Lag, depths, find_lags

# A design matrix is searched for the lags of each of up to this many series side by side.
MAX_SERIES = 20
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
    found = {name: _Search(dependencies, name, inputs[name]).run() for name in variables.observed}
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
        arrays = self._arrays()
        labels = cache(lambda: _labels(list(arrays.values()), self.y.size))
        for array, values in arrays.items():
            if self.lags.graphs and self.lags.graphs.keys() & set(ancestors([array])):
                continue
            self._own(array, values, labels)
            if array not in self.lags.graphs:
                self._others(values, labels)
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

    def _own(self, array: Variable, values: np.ndarray, labels: Callable) -> None:
        found = list(_matches(values, self.y, labels))
        reads = [self._reads(lag, rows) for _, lag, rows in found]
        known = [(cells, lag) for cells, lag, _ in found if lag.transform]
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
            formula = _formula(array, values, known, self.y, self.outcome)
            if not self._reads_only_the_past(array, formula, depths(combined), is_lag):
                return
            self.lags.graphs[array] = formula
        if known or is_lag:
            self.lags.reads = np.column_stack([self.lags.reads, combined])

    def _reads(self, lag: Lag, rows: int) -> np.ndarray | None:
        """What each value reads; None if the array is not a lag until the model shifts it."""
        if len(lag.source) != rows:
            return None
        width = self.y.size // rows
        is_own_row = (lag.source >= 0) & (lag.source // width == np.arange(rows))
        return None if is_own_row.any() else np.repeat(lag.source, width)

    def _others(self, values: np.ndarray, labels: Callable) -> None:
        for name, other in self.variables.observed.items():
            if name != self.name and other.shape == self.y.shape:
                for _, lag, rows in _matches(values, other, labels):
                    if (reads := self._reads(lag, rows)) is not None:
                        self.lags.reads = np.column_stack([self.lags.reads, reads])
                        self.lags.obstacle = f"its data hold earlier values of {name}"

    def _reads_only_the_past(
        self, array: Variable, formula: Variable, steps: np.ndarray | None, is_lag: bool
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
        rv = clone_replace(self.model[self.name], fixed | {array: formula}, rebuild_strict=False)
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


def _labels(arrays: list[np.ndarray], n: int) -> list[np.ndarray]:
    """Arrays that may name each row's panel: whole numbers, or the one column that a row uses."""
    flat = [a for a in arrays if a.shape == (n,) and (a == np.round(a)).all()]
    return flat + [(a != 0) @ np.arange(a.shape[1]) for a in arrays if a.ndim == 2 and len(a) == n]


def _matches(
    values: np.ndarray, y: np.ndarray, labels: Callable
) -> Iterator[tuple[np.ndarray, Lag, int]]:
    """Each column that repeats y: its cells in the array, its lag, and the rows that it needs."""
    cells, positions = np.arange(values.size).reshape(values.shape), np.arange(y.size)
    series = [positions]
    if not y.ndim:
        return
    if values.shape[: y.ndim] == y.shape:
        cells = cells.reshape(y.size, -1)
    elif values.shape[-y.ndim :] == y.shape:
        cells = cells.reshape(-1, y.size).T
    elif y.ndim == 2 and len(values) == len(y) and y.shape[1] <= MAX_SERIES:
        cells, series = cells.reshape(len(y), -1), list(positions.reshape(y.shape).T)
        labels = list
    elif values.shape[1:] == y.shape[1:] and len(y) / 2 < len(values) < 2 * len(y):
        cells = cells.reshape(-1, 1)
    else:
        return
    columns = values.ravel()[cells].astype(float, copy=False)
    for own in series:
        for column, lag in find_lags(columns, y.ravel()[own].astype(float), labels).items():
            source = np.where(lag.source >= 0, own[lag.source], -1)
            yield cells[:, column], lag._replace(source=source), len(own)


def _formula(
    array: Variable,
    values: np.ndarray,
    lags: list[tuple[np.ndarray, Lag]],
    y: np.ndarray,
    outcome: Variable,
) -> Variable:
    """The array for any outcome. Values from before the data began stay as they are."""
    formula = pt.constant(values.astype(float))
    for name in dict.fromkeys(lag.transform for _, lag in lags):
        source, slope = np.full(values.shape, -1), np.zeros(values.shape)
        for cells, lag in lags:
            if lag.transform == name:
                source.flat[cells], slope.flat[cells] = lag.source, lag.slope
        transform, is_lag = TRANSFORMS[str(name)], source >= 0
        source = np.where(is_lag, source, source.max())
        shift = values - slope * transform(np, y.ravel()[source])
        rebuilt = shift + slope * transform(pt, outcome.ravel()[source])
        formula = pt.switch(is_lag, rebuilt, formula)
    return (formula if values.dtype.kind == "f" else pt.round(formula)).astype(array.type.dtype)
