"""Survival data written as Poisson counts, whose exposure ends when the event happens."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayescheck.common.errors import Unavailable
from bayescheck.graph.distribution import Distribution
from bayescheck.graph.draws import Draws
from bayescheck.graph.likelihood.restated import Restated, Sampled, observing
from bayescheck.graph.likelihood.row_data import agree, data_in, probes, replaced, values_at
from bayescheck.graph.locking import built_once
from bayescheck.graph.operations import op_name
from bayescheck.numerics.exposure import ends_at_events


class FollowUp(Sampled):
    """Each row is a spell at constant hazard: an exponential time, censored if it has no event."""

    def __init__(self, distribution: Distribution, exposure: np.ndarray) -> None:
        super().__init__(distribution.expressions, distribution.name, distribution)
        self._exposure, self._rate = exposure, distribution.parameters()[0]

    @property
    def conditional(self) -> Distribution:
        """Refused: given its own exposure, a row's count is not Poisson."""
        raise Unavailable(
            f"{self.name} holds survival data: a row's exposure ends at its event. Counts that "
            "are replicated at those exposures are not comparable.",
            "Write the times with pm.Censored.",
        )

    def restated(self, draws: Draws) -> Restated:
        """The spells, whose quantile residuals are Cox and Snell's (1968) on the normal scale."""
        return self._spells

    @built_once
    def _spells(self) -> Restated:
        exposure, at_risk = self._exposure, np.flatnonzero(self._exposure)
        times = exposure.ravel()[at_risk]
        events = self.expressions.variables.observed[self.name].ravel()[at_risk] == 1
        hazard = pt.broadcast_to(self._rate, exposure.shape).ravel()[at_risk] / times
        rv = pm.Censored.dist(pm.Exponential.dist(hazard), None, np.where(events, np.inf, times))
        totals = (exposure.sum(axis, keepdims=True) for axis in range(exposure.ndim))
        return Restated(
            observing(self.expressions, self.name, rv, times),
            at_risk,
            by_outcome=[
                times,
                events,
                *(np.broadcast_to(total, exposure.shape).ravel()[at_risk] for total in totals),
            ],
            events=events,
            reading=(
                f"{self.name} was read as survival data: no count is above 1, and exposure is "
                "shorter where there is an event than Poisson counts allow. Its residuals are "
                "those of the time to the event. If the exposure was fixed beforehand, then the "
                "rate is not proportional to it."
            ),
        )


def read_follow_up(distribution: Distribution) -> FollowUp | None:
    """The variable as survival data, if it is Poisson and its events cut its exposure short."""
    expressions, shape = distribution.expressions, distribution.shape
    y = expressions.variables.observed[distribution.name]
    if op_name(distribution.rv) != "PoissonRV" or y.size < 2 or y.max() != 1:
        return None
    (rate,) = distribution.parameters()
    data = {v: a for v, a in data_in(expressions, [rate]).items() if a.size > 1 and np.ptp(1.0 * a)}
    for var, values in data.items():
        exposure = _as_exposure(distribution, var, values) if values.size == y.size else None
        if exposure is None:
            continue
        others = [a for other, a in data.items() if other is not var]
        if ends_at_events(y, exposure.reshape(shape), others):
            return FollowUp(distribution, exposure.reshape(shape))
    return None


def _as_exposure(
    distribution: Distribution, var: Variable, values: np.ndarray
) -> np.ndarray | None:
    """The values, or their exponential, if the rate is proportional to that."""
    expressions, rate = distribution.expressions, distribution.parameters()
    if values.dtype.kind == "b":
        return None
    at = probes(expressions)
    doubled = np.log(2 * values_at(expressions, rate[0], at) + np.finfo(float).tiny)
    with np.errstate(over="ignore"):
        forms = [(2 * var, 1.0 * values), (var + np.log(2), np.exp(values))]
    for changed, exposure in forms:
        try:
            found = values_at(expressions, replaced(rate, {var: changed})[0], at)
        except (IndexError, TypeError, ValueError):
            return None  # An index.
        if (exposure >= 0).all() and agree(np.log(found + np.finfo(float).tiny), doubled):
            return exposure
    return None
