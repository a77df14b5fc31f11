"""Each value of a series as a distribution given the values before it."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments import mean
from pytensor.graph import Variable

from bayescheck.graph.distribution import Distribution
from bayescheck.graph.draws import Draws
from bayescheck.graph.expressions import Expressions
from bayescheck.graph.likelihood.processes import Process, is_random
from bayescheck.graph.operations import op_name


class OneStep(Distribution):
    """The first values are taken as given, since their own distribution is mostly a vague one."""

    event_ndim = 0

    def __init__(self, expressions: Expressions, name: str, process: Process) -> None:
        self._process, before = process, (slice(None),) * process.axis
        self._later = (*before, slice(process.n_start, None))
        self._first = (*before, slice(process.n_start))
        self._start = expressions.inputs[name][self._first]
        super().__init__(expressions, name, self._joined(self._start, process.steps))

    def _joined(self, start: Variable, later: Variable) -> Variable:
        process = self._process
        return pt.concatenate([start, later], process.axis) if process.n_start else later

    def _logp_graph(self, at: Variable) -> Variable:
        start = pt.switch(pt.eq(at[self._first], self._start), 0.0, -np.inf)
        return self._joined(start, pm.logp(self._process.steps, at[self._later], warn_rvs=False))

    def _logcdf_graph(self, at: Variable) -> Variable:
        start = pt.switch(at[self._first] >= self._start, 0.0, -np.inf)
        return self._joined(start, pm.logcdf(self._process.steps, at[self._later], warn_rvs=False))

    def moments(self, sample: Draws, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Mean and variance. The first values have exactly their own value and none."""
        centre, variance = (np.array(moment) for moment in super().moments(sample, rng))
        first = (slice(None), *self._first)
        centre[first], variance[first] = self.values(sample)[first], 0
        return centre, variance

    def _mean_graph(self) -> Variable:
        shape = self.expressions.inputs[self.name][self._later].shape
        return self._joined(self._start, pt.broadcast_to(_mean(self._process.steps), shape))


def _mean(graph: Variable) -> Variable:
    """Of a random variable, or of one that was shifted or transposed."""
    if op_name(graph) in ("Add", "DimShuffle"):
        return graph.owner.op(*map(_mean, graph.owner.inputs))
    return mean(graph) if is_random([graph]) else graph
