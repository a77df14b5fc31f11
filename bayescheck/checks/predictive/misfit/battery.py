"""The tests that the audit runs on one variable's residuals."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from bayescheck.checks.predictive.misfit.rare import RareEvents
from bayescheck.checks.predictive.misfit.tests import FITTED, Test, has_levels
from bayescheck.checks.shared.residuals import Residuals
from bayescheck.data.covariates import Covariate
from bayescheck.numerics import discrepancy as stat

# The fewest values for D'Agostino's test of skewness, and for Anscombe and Glynn's of kurtosis.
MIN_VALUES, MIN_FOR_KURTOSIS = 8, 20
# A judgement: the mean group size below which a group's spread is mostly noise.
MIN_GROUP_SIZE = 3
# A judgement: each further product takes power from the rest. The numbers of covariates that are
# crossed with each other, and of groupings and covariates that are tested for varying slopes.
MAX_CROSSED, MAX_GROUPINGS, MAX_SLOPES = 8, 3, 4
# Residuals are winsorised here, which changes 1 normal value in 2,000; for the tests of shape,
# which need the tails, at 1 in 1.7 million.
WINSOR, WINSOR_SHAPE = 3.5, 5
# A judgement: overdispersion with a z-score above this (p = 0.006) is divided out.
OVERDISPERSED_Z = 2.5
# A judgement: so many replicates, all of whole numbers, come from a discrete distribution.
INTEGER_REPLICATES = 20
# Judgements: this share of exact zeros in signed data, or of values at an extreme, is a point mass.
ZERO_MASS, BOUND_MASS = 0.05, 0.02
# A judgement: zero is a point mass in rounded data if it holds this many standard errors more
# than either neighbouring value.
ZERO_PEAK_Z = 3
# The bounds test has p = exp(1 - expected), so it says nothing until well over one is expected.
MIN_BEYOND = 1.5
# A judgement: positive fitted values that span this ratio come from a log link.
LOG_LINK_RATIO = 20
# Multiples of this spread evenly over (0, 1), which breaks ties without a seed.
GOLDEN_RATIO = 0.618034


class Battery:
    """The tests that suit one variable, whose values have this `shape`."""

    def __init__(self, residuals: Residuals, covariates: list[Covariate], shape: tuple) -> None:
        self.residuals, self.shape = residuals, shape
        self.covariates = [c for c in covariates if c.kind not in ("label", "outcome")]
        self.y, self.n = residuals.y, len(residuals.y)
        # One wild value should be reported as that, and not as a trend or a shift as well.
        self.z = np.clip(residuals.z / _excess_spread(residuals), -WINSOR, WINSOR)
        self.is_integer = bool(np.all(residuals.replicates[:INTEGER_REPLICATES] % 1 == 0))
        self.is_binary = (
            self.is_integer and np.ptp(residuals.replicates) <= 1 and np.ptp(self.y) <= 1
        )

        self.rare = RareEvents.of(residuals, self.is_binary) if self.is_integer else None

    def of_mean(self, kind: str, weights: np.ndarray, *against: Covariate) -> Test:
        """The test for a pattern in the mean, whose weights have length one."""
        test = self.of_scores(kind, np.vecdot(self.z, weights), *against)
        return _unsigned(self._with_events(test, self.rare.along(weights) if self.rare else None))

    def _with_events(self, test: Test, events: tuple[float, bool] | None) -> Test:
        """Events are the whole of a binary outcome. Counts keep the stronger of the two tests."""
        if events is None:
            return test
        scored = replace(test, z=events[0], informative=events[1])
        if self.is_binary:
            return scored
        best = min(test, scored, key=lambda candidate: candidate.p)
        if test.informative and scored.informative:
            return best.doubled()
        return replace(best, informative=test.informative or scored.informative)

    def of_scores(self, kind: str, scores: np.ndarray, *against: Covariate, sides: int = 2) -> Test:
        """The test of a statistic that is standard normal at each draw of a correct model."""
        pooled = self.residuals.pooled
        z, informative = stat.against_replicates(scores) if pooled else stat.combine(scores)
        return Test(kind, z, informative, sides == 2, against)

    @property
    def sides(self) -> int:
        """Overfitting shrinks pooled residuals, so then only an excess is evidence."""
        return 1 if self.residuals.overparameterised else 2

    def tests(self) -> Iterator[Test]:
        """Every test that applies."""
        yield self.of_mean("bias", np.full(self.n, self.n**-0.5))
        if not self.is_binary:
            yield self.of_scores("dispersion", stat.dispersion(self.residuals.z), sides=self.sides)
            yield from self.distribution()
            yield from self._zeros()
            yield from self._bounds()
        if self.n >= MIN_VALUES:
            yield from self._against_fitted()
            for covariate in self.covariates:
                yield from self.against(covariate)
            yield from self._crossed()

    def distribution(self) -> Iterator[Test]:
        """Tests for an outlier, skewness and kurtosis."""
        yield self.of_scores("outlier", stat.outlier(self.residuals.z), sides=1)
        if self.n >= MIN_VALUES:
            skew, tails = stat.shape(np.clip(self.residuals.z, -WINSOR_SHAPE, WINSOR_SHAPE))
            yield self.of_scores("skew", skew)
            if self.n >= MIN_FOR_KURTOSIS:
                test = self.of_scores("tails", tails, sides=self.sides)
                # The score is steep for light tails, so its variance over the draws would pass
                # for what the parameters absorb.
                is_steep = test.z < 0 and not self.residuals.pooled
                yield replace(test, z=float(tails.mean())) if is_steep else test

    def _zeros(self) -> Iterator[Test]:
        found, probabilities = int(np.sum(self.y == 0)), self.residuals.zero_probabilities
        replicates, step = self.residuals.replicates, self.residuals.grid
        allows_zeros = self.is_integer or not replicates.all()
        if probabilities is not None and allows_zeros:
            jitter = (np.arange(len(probabilities)) * GOLDEN_RATIO + 0.5) % 1
            yield self.of_scores("zeros", stat.excess_count(found, probabilities, jitter))
        elif self.is_integer or self._is_piled_at_zero(found):
            counts = np.append(found, np.count_nonzero(np.abs(replicates) <= step / 2, axis=1))
            yield Test("zeros", *stat.against_replicates(2 * np.sqrt(counts + 3 / 8)))

    def _is_piled_at_zero(self, zeros: int) -> bool:
        """Whether continuous data have more zeros than rounding would give any value."""
        if zeros <= max(1, ZERO_MASS * self.n * (self.y.min() < 0)):
            return False
        values, counts = np.unique(self.y, return_counts=True)
        at = np.searchsorted(values, 0)
        beside = max([*counts[:at][-1:], *counts[at + 1 :][:1]], default=0)
        # An instrument's steps leave ties, even where its readings lie on no even grid.
        is_coarse = self.residuals.grid or beside > 1
        return not is_coarse or bool(zeros - beside > ZERO_PEAK_Z * np.sqrt(zeros + beside))

    @cached_property
    def beyond(self) -> tuple[float, float]:
        """A bound that the data keep to, and how many values the model expects past it."""
        replicates, found = self.residuals.replicates, [(0.0, 0.0)]
        # The natural bounds: 0 below; above, 1 or 100 for positive data and otherwise 0.
        for sign, natural in ((1, [0]), (-1, [-1, -100] if self.y.min() >= 0 else [0])):
            extreme = (sign * self.y).min()
            piled = np.count_nonzero(sign * self.y == extreme) > max(2, BOUND_MASS * self.n)
            bounds = (
                [extreme] if piled and not self.is_integer else [b for b in natural if b <= extreme]
            )
            for bound in bounds[:1]:
                # A value within half a step of the bound would have been rounded onto it.
                past = np.sum(sign * replicates < bound - self.residuals.grid / 2)
                found.append((sign * bound, past / len(replicates)))
        return max(found, key=lambda pair: pair[1])

    def _bounds(self) -> Iterator[Test]:
        # No value past the bound has the probability exp(-expected). Averaging over the draws
        # can understate that by a factor of e at most.
        if self.beyond[1] > MIN_BEYOND and not self.residuals.is_censored:
            yield Test("bounds", float(-special.ndtri_exp(1 - self.beyond[1])), True, False)

    @cached_property
    def predicted(self) -> np.ndarray:
        """The posterior predictive mean of each observation."""
        return self.residuals.replicates.mean(axis=0)

    @cached_property
    def _spread(self) -> np.ndarray:
        return stat.spread_scores(self.z)

    def _against_fitted(self) -> Iterator[Test]:
        fitted = self.residuals.fitted
        if fitted is None or not np.ptp(fitted, axis=1).all():
            return
        named = Covariate(FITTED, fitted.mean(axis=0), used=True)
        # Where the outcome can have either sign, zero is no special place for its mean.
        is_signed = not self.is_integer and self.residuals.replicates.min() < 0
        line = stat.unit(fitted if is_signed else _on_link_scale(fitted, self.is_integer))
        # A slope near zero reverses the fitted values between draws, and with them each score.
        facing = np.where(line @ named.values < 0, -1, 1)[:, None]
        line = facing * line
        curve = stat.unit(line * line, line)
        if self.is_binary:
            yield self._along_fitted("calibration", line, named)
            for weights in (curve, stat.unit(line * line * line, line, curve)):
                yield self.of_mean("calibration", weights, named)
            return
        yield self._along_fitted("trend", line, named)
        yield self.of_mean("curvature", curve, named)
        ranks = facing * stat.unit(stat.midranks(fitted))
        yield self.of_scores("spread", np.vecdot(self._spread, ranks), named)

    def _along_fitted(self, kind: str, line: np.ndarray, named: Covariate) -> Test:
        """A falling trend must also hold along the mean of the draws' lines.

        Under wide priors each draw's own error is in its fitted values and, reversed, in its
        residuals. With many parameters that alone makes a falling trend.
        """
        test = self.of_mean(kind, line, named)
        if test.z >= 0:
            return test
        steady = self.of_mean(kind, stat.unit(line.mean(axis=0)), named)
        return replace(test, z=float(np.clip(steady.z, test.z, 0)))

    def against(self, covariate: Covariate) -> Iterator[Test]:
        """Tests for a pattern in the residuals' mean or spread against one covariate."""
        n_levels = len(covariate.distinct[0])
        if _divides(covariate):
            yield from self._between(covariate)
        if has_levels(covariate) and n_levels > 2:
            return
        line = stat.unit(covariate.values)
        yield self.of_mean("groups" if covariate.kind == "group" else "trend", line, covariate)
        if n_levels > 2:
            yield self.of_mean("curvature", stat.unit(line * line, line), covariate)
        if not self.is_binary:
            ranks = stat.unit(stat.midranks(covariate.values))
            yield _unsigned(self.of_scores("spread", self._spread @ ranks, covariate))

    def _between(self, covariate: Covariate) -> Iterator[Test]:
        levels, codes = covariate.distinct
        scores = stat.clustering(self.z, codes)
        test = self.of_scores("groups", scores, covariate, sides=1)
        events = self.rare.between(codes) if self.rare else None
        yield self._with_events(test, events) if scores.any() else _void(test)
        if not self.is_binary and self.n >= MIN_GROUP_SIZE * len(levels):
            sizes = stat.between_groups(self._folded, codes)
            yield self.of_scores("group_spread", sizes, covariate, sides=1)

    @cached_property
    def _folded(self) -> np.ndarray:
        return stat.folded(self.z)

    def _crossed(self) -> Iterator[Test]:
        """Products of covariates, and slopes that differ by group."""
        ranked = sorted(
            self.covariates,
            key=lambda c: (not c.used, c.only_in_table, c.only_in_table and c.kind != "group"),
        )
        # One slope describes the effect of two levels, under any coding.
        numeric = [c for c in ranked if not _divides(c)][:MAX_CROSSED]
        lines = [(c, stat.unit(c.values)) for c in numeric]
        for (a, first), (b, second) in itertools.combinations(lines, 2):
            if not (a.is_time and b.is_time):
                weights = stat.unit(first * second, first, stat.unit(second, first))
                yield self.of_mean("interaction", weights, a, b)
        for group in [c for c in ranked if _divides(c)][:MAX_GROUPINGS]:
            for covariate in numeric[:MAX_SLOPES]:
                if not (group.is_time and covariate.is_time):
                    scores = stat.between_groups(self.z, group.distinct[1], covariate.values)
                    test = self.of_scores("group_slopes", scores, group, covariate, sides=1)
                    yield test if scores.any() else _void(test)


def _divides(covariate: Covariate) -> bool:
    """Whether it splits the rows into three or more groups."""
    return covariate.is_grouping or (has_levels(covariate) and len(covariate.distinct[0]) > 2)


def _unsigned(test: Test) -> Test:
    """Which of two levels has the higher code must not show in the result."""
    return replace(test, z=abs(test.z)) if any(map(has_levels, test.against)) else test


def _void(test: Test) -> Test:
    """A test that had nothing to compare, and so takes no share of the budget."""
    return replace(test, z=0.0, informative=False)


def _excess_spread(residuals: Residuals) -> np.ndarray | float:
    """Plain overdispersion would inflate every other test, so it is divided out."""
    z = residuals.z[:1] if residuals.pooled else residuals.z
    if stat.dispersion(np.clip(z, -WINSOR, WINSOR)).mean() < OVERDISPERSED_Z:
        return 1.0
    return np.maximum(np.sqrt(np.mean(residuals.z**2, axis=1, keepdims=True)), 1)


def _on_link_scale(fitted: np.ndarray, is_integer: bool) -> np.ndarray:
    """Fitted values on the scale where they are likely to be linear in the covariates."""
    if fitted.min() < 0 or not (is_integer or fitted.max() > LOG_LINK_RATIO * fitted.min()):
        return fitted
    fitted = np.maximum(fitted, 1e-9 * fitted.max())
    return (
        special.logit(np.minimum(fitted, 1 - 1e-9))
        if is_integer and fitted.max() <= 1
        else np.log(fitted)
    )
