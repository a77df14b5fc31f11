"""Adjusts each test's p-value for all the others."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from bayescheck.checks.predictive.dependence.selection import DEPENDENCE_KINDS
from bayescheck.checks.predictive.misfit.kinds import KINDS
from bayescheck.checks.predictive.misfit.sizes import misfit_size
from bayescheck.checks.predictive.misfit.subjects import Subject
from bayescheck.checks.predictive.misfit.tests import Test
from bayescheck.data.covariates import Covariate

# A judgement: correlated covariates repeat one fault, and the table has them all.
MAX_OF_A_KIND = 3
# A judgement: a term is seldom needed without its main effects, so a bend, product or varying
# slope has this weight for each of its covariates that the model does not use.
HEREDITY, HIGHER_ORDER = 0.4, ("curvature", "interaction", "group_slopes")
# Judgements: groups that are only in the table have shares of their own, for their levels and for
# each other kind of test. Most such groups are unrelated, and the rest differ in level too.
CLUSTERS_SHARE, BESIDE_CLUSTERS_SHARE = 1.5, 0.08
# A judgement: most tables without a time column are no series, so these kinds get little there.
SEARCHES, SEARCH_SHARE = ("seasonality", "volatility"), 0.15


@dataclass(frozen=True, eq=False)
class AdjustedTest:
    """A test of one subject, with a p-value that allows for all the tests."""

    subject: Subject
    test: Test
    kind: str
    p_adjusted: float
    is_optional: bool = False
    """Whether it is about a predictor that may have been left out on purpose: never an alarm."""

    @property
    def size(self) -> float:
        """About how many residual standard deviations the misfit amounts to."""
        return float(misfit_size(self.subject.battery, self.test))


def adjust(subjects: list[Subject]) -> list[AdjustedTest]:
    """Weighted Bonferroni, smallest p first. The optional tests are corrected among themselves."""
    tests = [(subject, test) for subject in subjects for test in _distinct(subject.tests)]
    adjusted = [
        item
        for optional in (False, True)
        for item in _bonferroni([(s, t) for s, t in tests if _is_optional(t) == optional], optional)
    ]
    return sorted(adjusted, key=lambda item: (item.p_adjusted, -abs(item.test.z)))


def _bonferroni(tests: list[tuple[Subject, Test]], optional: bool) -> Iterable[AdjustedTest]:
    """The tests in a pool divide its share. A test that the parameters absorb costs nothing."""
    pools = [
        ("effects" if s.is_effect else t.kind, not optional and _is_table_group(t), _is_search(t))
        for s, t in tests
    ]
    weights: defaultdict[tuple[str, bool, bool], float] = defaultdict(float)
    for pool, (_, test) in zip(pools, tests, strict=True):
        if test.informative:
            weights[pool] += _weight(test)
    total = max(1.0, sum(_share(*pool) for pool in weights))
    for pool, (subject, test) in zip(pools, tests, strict=True):
        part = _share(*pool) * _weight(test) / max(weights[pool], _weight(test))
        yield AdjustedTest(subject, test, pool[0], min(1.0, test.p * total / part), optional)


def _is_search(test: Test) -> bool:
    return test.kind in SEARCHES and not test.columns


def _share(kind: str, is_table_group: bool, is_search: bool) -> float:
    if is_search:
        return SEARCH_SHARE
    if not is_table_group:
        return KINDS[kind].share
    return CLUSTERS_SHARE if kind == "groups" else BESIDE_CLUSTERS_SHARE


def _weight(test: Test) -> float:
    if test.kind == "groups" and _is_table_group(test):
        # The more levels, the likelier that they are units which were measured repeatedly.
        return math.log1p(len(test.against[0].distinct[0]))
    if test.kind not in HIGHER_ORDER:
        return 1.0
    return HEREDITY ** sum(not covariate.used for covariate in test.against)


def _left_out(test: Test) -> list[Covariate]:
    """The columns of a test that only the table has. Dependence is a fault along any column."""
    if test.kind in DEPENDENCE_KINDS:
        return []
    return [c for c in test.against if c.only_in_table and not c.used]


def _is_table_group(test: Test) -> bool:
    return any(covariate.kind == "group" for covariate in _left_out(test))


def _is_optional(test: Test) -> bool:
    """Whether it treats a column that only the table has as a plain predictor."""
    plain = ("measurement", "category", *(() if test.evidence else ("time", "place")))
    return any(covariate.kind in plain for covariate in _left_out(test))


def _distinct(tests: list[Test]) -> list[Test]:
    """Without the trends along a time that the test for drift covers."""
    drifts = {test.against[0].name for test in tests if test.kind == "drift" and test.against}
    return [t for t in tests if not (t.kind == "trend" and drifts.intersection(t.columns))]


def strongest(tests: Iterable[AdjustedTest]) -> list[AdjustedTest]:
    """A few of each kind for each subject, largest z first."""
    seen: Counter[tuple[str, str]] = Counter()
    kept = []
    for item in sorted(tests, key=lambda item: -abs(item.test.z)):
        seen[item.subject.name, item.kind] += 1
        if seen[item.subject.name, item.kind] <= MAX_OF_A_KIND:
            kept.append(item)
    return kept
