"""Adjusts each test's p-value for all the others."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from bayescheck.checks.predictive.misfit.kinds import KINDS
from bayescheck.checks.predictive.misfit.sizes import misfit_size
from bayescheck.checks.predictive.misfit.subjects import Subject
from bayescheck.checks.predictive.misfit.tests import Test

# A judgement: correlated covariates repeat one fault, and the table has them all.
MAX_OF_A_KIND = 3


@dataclass(frozen=True, eq=False)
class AdjustedTest:
    """A test of one subject, with a p-value that allows for all the tests."""

    subject: Subject
    test: Test
    kind: str
    p_adjusted: float

    @property
    def size(self) -> float:
        """About how many residual standard deviations the misfit amounts to."""
        return float(misfit_size(self.subject.battery, self.test))


def adjust(subjects: list[Subject]) -> list[AdjustedTest]:
    """Weighted Bonferroni, smallest p first. A test that the parameters absorb costs nothing."""
    tests = [(s, t, "effects" if s.is_effect else t.kind) for s in subjects for t in s.tests]
    counts = Counter(kind for _, test, kind in tests if test.informative)
    total = max(1.0, sum(KINDS[kind].share for kind in counts))
    adjusted = [
        AdjustedTest(
            subject, test, kind, min(1.0, test.p * total * max(1, counts[kind]) / KINDS[kind].share)
        )
        for subject, test, kind in tests
    ]
    return sorted(adjusted, key=lambda item: (item.p_adjusted, -abs(item.test.z)))


def strongest(tests: Iterable[AdjustedTest]) -> list[AdjustedTest]:
    """A few of each kind for each subject, largest z first."""
    seen: Counter[tuple[str, str]] = Counter()
    kept = []
    for item in sorted(tests, key=lambda item: -abs(item.test.z)):
        seen[item.subject.name, item.kind] += 1
        if seen[item.subject.name, item.kind] <= MAX_OF_A_KIND:
            kept.append(item)
    return kept
