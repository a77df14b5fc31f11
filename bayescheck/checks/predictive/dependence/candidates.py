"""What the tests of dependence share: cells of tied rows, evidence, and the best of several."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.misfit.tests import Test
from bayescheck.common.charts import Chart, mark
from bayescheck.common.remedies import RemedyKind
from bayescheck.data.covariates import Covariate
from bayescheck.numerics import discrepancy as stat
from bayescheck.numerics.pairs import Pairs, without_skew

ZERO = mark("hline", y=0, tone="guide")
# A test, and its weight among the tests of its kind.
type Candidate = tuple[Test, float]


@dataclass(frozen=True)
class Shown:
    """Evidence whose words and picture are made only when asked for, from the variable's name."""

    size: float
    remedy: RemedyKind
    words: Callable[[str, Callable[[int], str]], str]
    picture: Callable[[str], Chart]

    def message(self, name: str, label: Callable[[int], str]) -> str:
        """The misfit in words."""
        return self.words(name, label)

    def chart(self, name: str) -> Chart:
        """The picture that shows it."""
        return self.picture(name)


def in_cells(z: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """One standard normal for each cell of tied rows, so that their order cannot matter."""
    if cells.max() + 1 == len(cells):
        return z[:, np.argsort(cells)]
    return stat.group_sums(z, cells) / np.sqrt(np.bincount(cells))


def typical(battery: Battery, z: np.ndarray) -> np.ndarray:
    """The data's value in each column of an array made from the battery's residuals."""
    return z[0] if battery.residuals.pooled else z.mean(axis=0)


def pair_test(
    battery: Battery, kind: str, z: np.ndarray, pairs: Pairs, *against: Covariate, sides: int
) -> Test:
    """The test that paired values are uncorrelated."""
    test = battery.of_scores(kind, pairs.scores(z), *against, sides=sides)
    score = without_skew(test.z, pairs.skewness(typical(battery, z)))
    return replace(test, z=score, informative=test.informative and pairs.can_vary)


def searched(test: Test, tries: float) -> Test:
    """The test with its p-value multiplied by the number of tries that it was the best of."""
    size = abs(test.z) if test.two_sided else test.z
    if tries == 1 or size <= 0:
        return test
    score = -special.ndtri_exp(min(special.log_ndtr(-size) + np.log(tries), np.log(0.5)))
    return replace(test, z=float(score * np.sign(test.z)))


def best_of(candidates: Iterable[Candidate]) -> list[Test]:
    """The strongest test of one kind, allowing for the others by weighted Bonferroni."""
    found = list(candidates)
    total = sum(weight for test, weight in found if test.informative)
    tests = [searched(test, max(total / weight, 1)) for test, weight in found]
    if not tests:
        return []
    best = min(tests, key=lambda test: (test.p, -abs(test.z)))
    return [replace(best, informative=total > 0)]


def pair_chart(title: str, xlabel: str, ylabel: str, x: np.ndarray, y: np.ndarray) -> Chart:
    """One residual against another, with the line that fits them."""
    centred, ends = x - x.mean(), np.array([x.min(), x.max()])
    line = y.mean() + (ends - x.mean()) * (centred @ y) / max(centred @ centred, 1e-100)
    marks = [mark("points", x, y, tone="guide"), ZERO, mark("line", ends, line, tone="alarm")]
    return Chart(title, "Healthy: a cloud with no tilt, and a level line.", xlabel, ylabel, marks)


def binned_chart(title: str, xlabel: str, ylabel: str, x: np.ndarray, y: np.ndarray) -> Chart:
    """Values against a time or a phase, with their means in bins of equal count."""
    count = int(np.clip(np.sqrt(len(x)), 3, 30))
    edges = np.unique(np.quantile(x, np.arange(count) / count, method="lower"))
    bins = np.searchsorted(edges, x, "right") - 1
    centres, means = (np.bincount(bins, values) / np.bincount(bins) for values in (x, y))
    marks = [
        mark("points", x, y, tone="guide"),
        mark("hline", y=y.mean(), tone="guide"),
        mark("line", centres, means, label="mean", tone="alarm"),
    ]
    return Chart(title, "Healthy: the mean follows the dashed line.", xlabel, ylabel, marks)
