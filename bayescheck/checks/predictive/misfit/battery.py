"""The tests that the audit runs on one variable's residuals."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayescheck.checks.shared.covariates import Covariate
from bayescheck.checks.shared.residuals import Residuals
from bayescheck.numerics import discrepancy as stat

MIN_VALUES = 8
MAX_CROSSED = 8
WINSOR = 3.5
FITTED = "the fitted values"


@dataclass(frozen=True, eq=False)
class Test:
    """`z` is standard normal under a correct model. `against` holds the covariates involved."""

    kind: str
    z: float
    informative: bool
    two_sided: bool = True
    against: tuple[Covariate, ...] = ()

    @property
    def p(self) -> float:
        return float(2 * special.ndtr(-abs(self.z)) if self.two_sided else special.ndtr(-self.z))


class Battery:
    def __init__(self, residuals: Residuals, covariates: list[Covariate], shape: tuple) -> None:
        self.residuals, self.covariates, self.shape = residuals, covariates, shape
        self.y, self.n = residuals.y, len(residuals.y)
        # One wild value should be reported as that, and not as a trend or a shift as well.
        self.z = np.clip(residuals.z / _excess_spread(residuals), -WINSOR, WINSOR)
        self.is_whole = bool(np.all(residuals.replicates[:20] % 1 == 0))
        self.is_binary = self.is_whole and np.ptp(residuals.replicates) <= 1 and np.ptp(self.y) <= 1

    def _test(self, kind: str, scores: np.ndarray, *against: Covariate, sides: int = 2) -> Test:
        pooled = self.residuals.pooled
        z, informative = stat.against_replicates(scores) if pooled else stat.combine(scores)
        return Test(kind, z, informative, sides == 2, against)

    @property
    def _sides(self) -> int:
        return 1 if self.residuals.overparameterised else 2

    def tests(self) -> Iterator[Test]:
        yield self._test("bias", self.z.sum(axis=1) / np.sqrt(self.n))
        if not self.is_binary:
            yield self._test("dispersion", stat.dispersion(self.residuals.z), sides=self._sides)
            yield from self.distribution()
            yield from self._zeros()
            yield from self._bounds()
        if self.n >= MIN_VALUES:
            yield from self._against_fitted()
            for covariate in self.covariates:
                yield from self.against(covariate)
            yield from self._crossed()
            yield from self._order()

    def distribution(self) -> Iterator[Test]:
        yield self._test("outlier", stat.outlier(self.residuals.z), sides=1)
        if self.n >= MIN_VALUES:
            skew, tails = stat.shape(np.clip(self.residuals.z, -5, 5))
            yield self._test("skew", skew)
            if self.n >= 20:
                yield self._test("tails", tails, sides=self._sides)

    def _zeros(self) -> Iterator[Test]:
        found, probabilities = int(np.sum(self.y == 0)), self.residuals.zero_probabilities
        if probabilities is not None:
            jitter = (np.arange(len(probabilities)) * 0.618034 + 0.5) % 1
            yield self._test("zeros", stat.excess_count(found, probabilities, jitter))
        elif self.is_whole or found > max(1, 0.05 * self.n * (self.y.min() < 0)):
            counts = np.append(found, np.count_nonzero(self.residuals.replicates == 0, axis=1))
            yield Test("zeros", *stat.against_replicates(2 * np.sqrt(counts + 3 / 8)))

    @cached_property
    def beyond(self) -> tuple[float, float]:
        """A bound that the data keep to, and how many values the model expects past it."""
        replicates, found = self.residuals.replicates, [(0.0, 0.0)]
        for sign, natural in ((1, [0]), (-1, [-1, -100] if self.y.min() >= 0 else [0])):
            least = (sign * self.y).min()
            piled = np.count_nonzero(sign * self.y == least) > max(2, self.n / 50)
            bounds = [least] if piled and not self.is_whole else [b for b in natural if b <= least]
            for bound in bounds[:1]:
                found.append((sign * bound, np.sum(sign * replicates < bound) / len(replicates)))
        return max(found, key=lambda pair: pair[1])

    def _bounds(self) -> Iterator[Test]:
        # No value past the bound has the probability exp(-expected). Averaging over the draws
        # can understate that by a factor of e at most.
        if self.beyond[1] > 1.5 and not self.residuals.is_censored:
            yield Test("bounds", float(-special.ndtri_exp(1 - self.beyond[1])), True, False)

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.residuals.replicates.mean(axis=0)

    @cached_property
    def _spread(self) -> np.ndarray:
        return stat.spread_scores(self.z)

    def _against_fitted(self) -> Iterator[Test]:
        fitted = self.residuals.fitted
        if fitted is None or not np.ptp(fitted, axis=1).all():
            return
        named = Covariate(FITTED, fitted.mean(axis=0), used=True)
        line = stat.unit(_linked(fitted, self.is_whole))
        curve = stat.unit(line * line, line)
        if self.is_binary:
            for weights in (line, curve, stat.unit(line * line * line, line, curve)):
                yield self._test("calibration", np.vecdot(self.z, weights), named)
            return
        yield self._test("trend", np.vecdot(self.z, line), named)
        yield self._test("curvature", np.vecdot(self.z, curve), named)
        yield self._test("spread", np.vecdot(self._spread, stat.unit(stat.midranks(fitted))), named)

    def against(self, covariate: Covariate) -> Iterator[Test]:
        n_levels, codes = len(covariate.distinct[0]), covariate.distinct[1]
        if covariate.is_grouping:
            yield self._test("groups", stat.between_groups(self.z, codes), covariate, sides=1)
            if not self.is_binary and self.n >= 3 * n_levels:
                sizes = stat.between_groups(self._folded, codes)
                yield self._test("group_spread", sizes, covariate, sides=1)
        if covariate.levels is not None and n_levels > 2:
            return
        line = stat.unit(covariate.values)
        yield self._test("trend", self.z @ line, covariate)
        if n_levels > 2:
            yield self._test("curvature", self.z @ stat.unit(line * line, line), covariate)
        if not self.is_binary:
            ranks = stat.unit(stat.midranks(covariate.values))
            yield self._test("spread", self._spread @ ranks, covariate)

    @cached_property
    def _folded(self) -> np.ndarray:
        return stat.folded(self.z)

    def _crossed(self) -> Iterator[Test]:
        """Products of covariates, and slopes that differ by group."""
        ranked = sorted(self.covariates, key=lambda covariate: not covariate.used)
        numeric = [c for c in ranked if not c.is_grouping and c.levels is None][:MAX_CROSSED]
        lines = [(c, stat.unit(c.values)) for c in numeric]
        for (a, first), (b, second) in itertools.combinations(lines, 2):
            weights = stat.unit(first * second, first, stat.unit(second, first))
            yield self._test("interaction", self.z @ weights, a, b)
        for group in [c for c in ranked if c.is_grouping][:3]:
            for covariate in numeric[:4]:
                scores = stat.between_groups(self.z, group.distinct[1], covariate.values)
                yield self._test("group_slopes", scores, group, covariate, sides=1)

    @cached_property
    def sequence(self) -> Covariate | None:
        """When each observation was made, or None if the table was sorted by its outcome."""
        for covariate in self.covariates:
            if covariate.is_time and len(covariate.distinct[0]) == self.n:
                return covariate
        if self.n < 12 or _sorted_by_outcome(self.y, self.covariates):
            return None
        rows = self.residuals.positions
        if len(self.shape) == 2 and self.shape[0] > self.shape[1]:  # Series run down the columns.
            rows = rows % self.shape[1] * self.shape[0] + rows // self.shape[1]
        return Covariate("the row order", rows.astype(float))

    def _order(self) -> Iterator[Test]:
        if self.n < 12 or self.sequence is None:
            return
        z = self.z[:, np.argsort(self.sequence.values)]
        yield self._test("autocorrelation", stat.lag(z), self.sequence, sides=self._sides)
        yield self._test("shift", stat.shift(z), self.sequence, sides=1)
        yield self._test("drift", z @ stat.unit(np.arange(self.n, dtype=float)), self.sequence)


def _excess_spread(residuals: Residuals) -> np.ndarray | float:
    """Plain overdispersion would inflate every other test, so it is divided out."""
    z = residuals.z[:1] if residuals.pooled else residuals.z
    if stat.dispersion(np.clip(z, -WINSOR, WINSOR)).mean() < 2.5:
        return 1.0
    return np.maximum(np.sqrt(np.mean(residuals.z**2, axis=1, keepdims=True)), 1)


def _linked(fitted: np.ndarray, is_whole: bool) -> np.ndarray:
    """Fitted values on the scale where they are likely to be linear in the covariates."""
    if fitted.min() < 0 or not (is_whole or fitted.max() > 20 * fitted.min()):
        return fitted
    fitted = np.maximum(fitted, 1e-9 * fitted.max())
    return (
        special.logit(np.minimum(fitted, 1 - 1e-9))
        if is_whole and fitted.max() <= 1
        else np.log(fitted)
    )


def _sorted_by_outcome(y: np.ndarray, covariates: list[Covariate]) -> bool:
    """Sorted outright or within groups, unless a covariate accounts for the order."""
    steps = np.sign(np.diff(y))
    for within in [np.ones(len(steps), bool)] + [np.diff(c.values) == 0 for c in covariates]:
        if within.mean() > 0.45 and abs(steps[within].sum()) == np.count_nonzero(steps[within]) > 0:
            return True
    ordering = any(abs(np.sign(np.diff(c.values)).mean()) > 0.9 for c in covariates)
    lopsided = abs(steps.sum()) > max(np.count_nonzero(steps) / 2, 3 * np.sqrt(len(y) / 3))
    return bool(lopsided) and not ordering
