"""Says and shows where a category is chosen more or less often than the model expects."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayescheck.checks.predictive.misfit.tests import Evidence, Test
from bayescheck.common.charts import Chart, mark
from bayescheck.common.remedies import RemedyKind
from bayescheck.common.text import number, plural
from bayescheck.numerics import discrepancy as stat

# A judgement of what a reader can take in: the bins of a chart, and the parts in a message.
BINS, PARTS = 10, ("low", "middle", "high")
REMEDIES: dict[str, RemedyKind] = {
    "bias": "intercept",
    "curvature": "bend",
    "calibration": "link",
    "interaction": "interaction",
    "groups": "group_intercepts",
    "group_slopes": "group_slopes",
}
FAULTS = {
    "trend": "changes with {0} in a way that the model misses",
    "curvature": "bends with {0} in a way that the model misses",
    "calibration": "does not follow its fitted probability",
    "interaction": "depends on {0} and {1} together",
    "groups": "differs by {0} more than the model allows",
    "group_slopes": "has a slope on {1} that differs by {0}",
}


@dataclass(frozen=True, eq=False)
class Shares:
    """A misfit in how often something `happened`, which has this `chance` in each row.

    `label` names the category. Without one, a row is one alternative of one choice.
    """

    test: Test
    label: str | None
    happened: np.ndarray
    chance: np.ndarray
    size: float

    @property
    def remedy(self) -> RemedyKind:
        """The change that would cure it."""
        if self.test.kind in REMEDIES:
            return REMEDIES[self.test.kind]
        return "widen_prior" if self.test.against[0].used else "term"

    def message(self, name: str, label: Callable[[int], str]) -> str:
        """The misfit, with the counts that show it."""
        kind, against = self.test.kind, self.test.against
        what = f"{name} is {self.label}" if self.label else f"an alternative of {name} is chosen"
        if not against:
            return f"{what} in {self._tally(slice(None))}."
        fault = FAULTS.get(kind, FAULTS["trend"]).format(*(c.name for c in against))
        if kind == "group_slopes":
            return f"The chance that {what} {fault}."
        return f"The chance that {what} {fault}: {'; '.join(self._where())}."

    def _tally(self, rows: np.ndarray | slice) -> str:
        found, expected = self.happened[rows].sum(), self.chance[rows].sum()
        return f"{plural(found, 'case')} against {number(expected)} expected"

    def _where(self) -> list[str]:
        covariate, (title, x) = self.test.against[0], self._axis()
        values, codes = covariate.distinct
        if self.test.kind == "groups" or (len(values) == 2 and len(self.test.against) == 1):
            errors = np.bincount(codes, self.happened - self.chance)
            z = errors / np.sqrt(np.bincount(codes, self.chance * (1 - self.chance)) + stat.TINY)
            return [
                f"{self._tally(codes == level)} where {title} is {covariate.level(level)}"
                for level in dict.fromkeys([int(z.argmax()), int(z.argmin())])
            ]
        low, high = np.quantile(x, [0.25, 0.75])
        parts = (x <= low, (low < x) & (x < high), (x >= high) & (x > low))
        return [
            f"{self._tally(rows)} at {part} values"
            for part, rows in zip(PARTS, parts, strict=True)
            if rows.any()
        ]

    def _axis(self) -> tuple[str, np.ndarray]:
        if not self.test.against:
            return "fitted probability", self.chance
        first, last = self.test.against[0], self.test.against[-1]
        if self.test.kind != "interaction":
            return first.name, first.values
        product = stat.unit(first.values) * stat.unit(last.values) * len(self.chance)
        return f"{first.name} times {last.name}, standardised", product

    def chart(self, name: str) -> Chart:
        """The observed share in bins of the covariate, over the range that the model expects."""
        title, x = self._axis()
        is_grouped = self.test.kind.startswith("group")
        edges = np.unique(x if is_grouped else np.quantile(x, np.arange(1, BINS) / BINS))
        bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
        sizes, columns = np.bincount(bins), (self.chance, self.chance * (1 - self.chance))
        centres, observed, expected, variance = (
            np.bincount(bins, values) / sizes for values in (x, self.happened, *columns)
        )
        band = np.clip(expected + np.outer([-2, 2], np.sqrt(variance / sizes)), 0, 1)
        marks = [
            mark("band", centres, *band, label="expected, within 2 sd"),
            mark("points", centres, observed, label="data", tone="alarm"),
        ]
        caption = "Healthy: about 19 in 20 of the observed shares lie in the band."
        what = f"{name} = {self.label}" if self.label else f"Choice of {name}"
        return Chart(f"{what} against {title}", caption, title, "share", marks)


@dataclass(frozen=True, eq=False)
class OfCategory:
    """Evidence about a binary outcome, which is whether each row is in this category."""

    evidence: Evidence
    label: str

    @property
    def size(self) -> float:
        """As for the binary outcome."""
        return self.evidence.size

    @property
    def remedy(self) -> RemedyKind:
        """As for the binary outcome."""
        return self.evidence.remedy

    def message(self, name: str, label: Callable[[int], str]) -> str:
        """The message, naming the category."""
        return self.evidence.message(f"{name} = {self.label}", label)

    def chart(self, name: str) -> Chart:
        """The chart, naming the category."""
        return self.evidence.chart(f"{name} = {self.label}")
