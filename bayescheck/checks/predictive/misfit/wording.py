"""Says what a failed test means, in the data's own terms."""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

from bayescheck.checks.predictive.misfit.lone_outlier import worst_row
from bayescheck.checks.predictive.misfit.subjects import Subject
from bayescheck.checks.predictive.misfit.tests import Test
from bayescheck.checks.shared.residuals import FEW_DRAWS
from bayescheck.common.text import number, percent
from bayescheck.numerics import discrepancy as stat

# A judgement: the noise varies widely if its largest scales are this many times its smallest.
UNEVEN_NOISE = 4
# The distances, in standard deviations, at which a message may count the residuals.
LIMITS = (3.0, 2.5, 2.0, 1.0, 0.5)
# The shares of the rows that a message may call low and high. A fault may lie in the ends alone.
ENDS = (1 / 3, 0.1, 0.02)
# A judgement: a ratio of spreads nearer to 1 than this does not show a reader any fault.
VISIBLE = 1.05
# The square root of a count has a standard error of a half, so this is one and a half of those.
CLEAR_ROOT = 0.75
# The usual rule for an expected count that is worth comparing.
FEWEST_EXPECTED = 5
# Contrasts of the low, middle and high values.
RISE, BOWL = np.array([-1, 0, 1]), np.array([1, -2, 1])


def describe(subject: Subject, test: Test) -> str:
    """The misfit that this test found, on the scale of the data."""
    if test.evidence:
        return test.evidence.message(subject.name, subject.label)
    if subject.is_effect:
        return _describe_effects(subject, test)
    return getattr(_Messages(subject), test.kind)(test)


class _Messages:
    """Each public method gives the message for the kind of test that it is named after."""

    def __init__(self, subject: Subject) -> None:
        battery = subject.battery
        self.battery, self.name, self.label = battery, subject.name, subject.label
        self.y, self.replicates = battery.y, battery.residuals.replicates
        self.typical = battery.residuals.typical
        self.scores = battery.residuals.z[: 1 if battery.residuals.pooled else FEW_DRAWS]
        self.standardised = stat.unit(self.scores) * np.sqrt(battery.n)
        self.errors = self.y - battery.predicted
        # Where the noise varies widely, a few rows would decide a plain mean, even its sign.
        low, middle, high = np.quantile(self.replicates.std(axis=0), [0.1, 0.5, 0.98])
        if high > UNEVEN_NOISE * low > 0 and not (battery.is_binary or battery.rare):
            self.errors = self.typical * middle

    def _spread_ratio(self, rows: np.ndarray | slice = slice(None)) -> float:
        """The spread of the data around the predictions, over the spread that the model expects."""
        expected = self.replicates[:, rows] - self.battery.predicted[rows]
        actual = self.y[rows] - self.battery.predicted[rows]
        return float(np.sqrt(np.mean(actual**2) / max(np.mean(expected**2), 1e-300)))

    def _score_ratio(self, rows: np.ndarray | slice = slice(None)) -> float:
        """The same for quantile residuals, in which a few noisy rows do not outweigh the rest."""
        return float(np.sqrt(np.mean(self.scores[:, rows] ** 2)))

    def _errors_by_part(self, values: np.ndarray, contrast: np.ndarray) -> list[str]:
        """The mean errors at low, middle and high values, cut where they show this contrast."""
        means = _showing(values, lambda rows: float(self.errors[rows].mean()), contrast)
        return [_signed(mean) for mean in means]

    def bias(self, test: Test) -> str:
        side = "above" if test.z > 0 else "below"
        return (
            f"{self.name} lies {side} its predictions: by about {number(abs(self.errors.mean()))}."
        )

    def dispersion(self, test: Test) -> str:
        ratio = self._spread_ratio()
        spread = f"its spread around the predictions is {number(ratio)} times the model's"
        if not (ratio > VISIBLE if test.z > 0 else ratio < 1 / VISIBLE):
            ratio = self._score_ratio()
            spread = f"its quantile residuals have a standard deviation of {number(ratio)}, not 1"
        if test.z < 0:
            return f"Underdispersion: {self.name} varies less than the model says; {spread}."
        return f"Overdispersion: {self.name} varies more than the model allows; {spread}."

    def outlier(self, test: Test) -> str:
        worst = worst_row(self.battery)
        low, high = np.quantile(self.replicates[:, worst], [0.025, 0.975])
        return (
            f"Outlier: {self.label(worst)} is {number(self.y[worst])}, where the model expects "
            f"{number(low)} to {number(high)}."
        )

    def skew(self, test: Test) -> str:
        start = f"Skew: {self.name} has a longer {'right' if test.z > 0 else 'left'} tail than the"
        above, below = (
            round(np.mean(sign * self.standardised > 2) * len(self.y)) for sign in (1, -1)
        )
        if (above - below) * np.sign(test.z) < np.sqrt(above + below + 1):
            skewness = number(stats.skew(self.scores, axis=1).mean())
            return f"{start} model; its residuals have a skewness of {skewness}, not 0."
        return (
            f"{start} model; {above:,} residuals are over two standard deviations high, and "
            f"{below:,} low."
        )

    def tails(self, test: Test) -> str:
        limits = np.array(LIMITS)
        found = np.array([np.mean(np.abs(self.standardised) > limit) for limit in limits])
        normal = 2 * special.ndtr(-limits)
        # At one standard deviation or less, heavy tails show as a crowded centre.
        excess = (np.sqrt(found) - np.sqrt(normal)) * np.where(limits > 1, 1, -1) * np.sign(test.z)
        is_far = (limits > 1) & (excess * np.sqrt(len(self.y)) > CLEAR_ROOT)
        # So few values lie far out that their absence says little.
        excess[normal * len(self.y) < FEWEST_EXPECTED * (test.z < 0)] = -np.inf
        at = int(np.argmax(is_far if test.z > 0 and is_far.any() else excess))
        side, shares = "beyond", (found[at], normal[at])
        if limits[at] <= 1:
            side, shares = "within", (1 - found[at], 1 - normal[at])
        outside = (
            f"{percent(shares[0])} of the residuals lie {side} {limits[at]:g} of their standard "
            f"deviations, where {percent(shares[1])} should"
        )
        if test.z > 0:
            return f"Heavy tails: {self.name} has more extreme values than the model; {outside}."
        return f"Light tails: {self.name} is flatter than the model, or has two modes; {outside}."

    def zeros(self, test: Test) -> str:
        expected = np.count_nonzero(self.replicates == 0) / len(self.replicates)
        return (
            f"Too {'many' if test.z > 0 else 'few'} zeros: {self.name} has "
            f"{np.count_nonzero(self.y == 0):,}, where the model expects {number(expected)}."
        )

    def bounds(self, test: Test) -> str:
        bound, expected = self.battery.beyond
        return (
            f"Bounds: {self.name} never passes {number(bound)}, but the model puts "
            f"{number(expected)} of its {len(self.y):,} values beyond that."
        )

    def trend(self, test: Test) -> str:
        covariate = test.against[0]
        low, _, high = self._errors_by_part(covariate.values, test.z * RISE)
        if len(covariate.distinct[0]) == 2:
            return (
                f"Trend against {covariate.name}: {self.name} minus its prediction is about {low} "
                f"where it is {covariate.level(0)}, and {high} where it is {covariate.level(1)}."
            )
        return (
            f"Trend against {covariate.name}: {self.name} minus its prediction is about {low} at "
            f"low values and {high} at high ones."
        )

    def curvature(self, test: Test) -> str:
        low, middle, high = self._errors_by_part(test.against[0].values, test.z * BOWL)
        return (
            f"Curvature against {test.against[0].name}: {self.name} minus its prediction is about "
            f"{low}, {middle} and {high} at low, middle and high values."
        )

    def calibration(self, test: Test) -> str:
        thirds = _parts(test.against[0].values, ENDS[0])
        observed, predicted = (
            ", ".join(percent(values[rows].mean()) for rows in thirds)
            for values in (self.y, self.battery.predicted)
        )
        return (
            f"Miscalibrated probabilities: where the model gives {self.name} chances of "
            f"{predicted}, the observed shares are {observed}."
        )

    def spread(self, test: Test) -> str:
        values, contrast = test.against[0].values, test.z * RISE
        ratios = _showing(values, self._spread_ratio, contrast)
        if ratios @ contrast <= 0:
            ratios = _showing(values, self._score_ratio, contrast)
        low, _, high = map(number, ratios)
        return (
            f"Changing spread (heteroscedasticity) against {test.against[0].name}: {self.name} "
            f"varies {low} times as much as the model says at low values, and {high} at high ones."
        )

    def interaction(self, test: Test) -> str:
        first, second = test.against
        opposed, _, together = self._errors_by_part(
            stat.unit(first.values) * stat.unit(second.values), test.z * RISE
        )
        return (
            f"Interaction of {first.name} and {second.name}: {self.name} minus its prediction "
            f"is about {together} where they move together, and {opposed} where they are opposed."
        )

    def _worst_group(self, test: Test, scores: np.ndarray) -> tuple[str, np.ndarray]:
        codes = test.against[0].distinct[1]
        worst = int(np.argmax(np.bincount(codes, scores) ** 2 / np.bincount(codes)))
        return test.against[0].level(worst), codes == worst

    def groups(self, test: Test) -> str:
        level, rows = self._worst_group(test, self.typical)
        return (
            f"Structure by group: {self.name} differs between levels of {test.against[0].name} "
            f"more than the model says; level {level} is off by "
            f"{_signed(self.errors[rows].mean())}."
        )

    def group_spread(self, test: Test) -> str:
        sizes = np.abs(self.typical)
        level, rows = self._worst_group(test, sizes - sizes.mean())
        return (
            f"Spread differs by group: in level {level} of {test.against[0].name}, {self.name} "
            f"varies {number(self._spread_ratio(rows))} times as much as the model says."
        )

    def group_slopes(self, test: Test) -> str:
        group, covariate = test.against
        level, rows = self._worst_group(test, self.typical * stat.unit(covariate.values))
        x = covariate.values[rows] - covariate.values[rows].mean()
        slope = x @ self.errors[rows] / max(x @ x, 1e-300)
        return (
            f"Slopes differ by group: in level {level} of {group.name}, the slope of {self.name} "
            f"on {covariate.name} is off by {_signed(slope)}."
        )

    def autocorrelation(self, test: Test) -> str:
        scores = stat.unit(self.typical[np.argsort(test.against[0].values)])
        return (
            f"Autocorrelation along {test.against[0].name}: neighbouring residuals of {self.name} "
            f"have a correlation of {scores[1:] @ scores[:-1]:.2f}."
        )

    def shift(self, test: Test) -> str:
        order = np.argsort(test.against[0].values)
        edge = stat.trimmed_rows(len(order))
        at = (
            edge
            + 1
            + int(np.abs(stat.shift_profile(self.typical[None, order])[0, edge:-edge]).argmax())
        )
        step = self.errors[order[at:]].mean() - self.errors[order[:at]].mean()
        return (
            f"Shift along {test.against[0].name}: from about {self.label(int(order[at]))} on, "
            f"{self.name} moves by {_signed(step)} against its predictions."
        )

    def drift(self, test: Test) -> str:
        first, _, last = self._errors_by_part(test.against[0].values, test.z * RISE)
        return (
            f"Drift along {test.against[0].name}: {self.name} minus its prediction is about "
            f"{first} early on and {last} late."
        )


def _parts(values: np.ndarray, share: float) -> list[np.ndarray]:
    """The rows with low, middle and high values. Ties stay together, and no part is empty."""
    levels = np.unique(values)
    if len(levels) < 3:
        return [values == levels[0], values == levels[0], values == levels[-1]]
    cuts = np.searchsorted(levels, np.quantile(values, [share, 1 - share], method="nearest"))
    low = min(cuts[0], len(levels) - 3)
    low, high = levels[low], levels[max(cuts[1], low + 2)]
    return [values <= low, (values > low) & (values < high), values >= high]


def _showing(
    values: np.ndarray, summary: Callable[[np.ndarray], float], contrast: np.ndarray
) -> np.ndarray:
    """A summary of the widest parts whose ends both differ from the middle as the test found."""
    found = [np.array([summary(rows) for rows in _parts(values, share)]) for share in ENDS]
    is_bowl = bool(contrast[1])
    for summaries in found:
        steps = (summaries - summaries[1]) * contrast
        if (steps[[0, 2]] > 0).all() if is_bowl else steps.sum() > 0:
            return summaries
    return max(found, key=lambda summaries: summaries @ contrast)


def _signed(value: float) -> str:
    return ("+" if value > 0 else "") + number(float(value))


def _describe_effects(subject: Subject, test: Test) -> str:
    name = subject.name
    if test.against:
        covariate = test.against[0].name
        return (
            f"The group effects {name} follow {covariate} ({test.kind}), which their prior ignores."
        )
    fault = {"outlier": "have an outlier", "skew": "are skewed"}.get(
        test.kind, "have heavy tails" if test.z > 0 else "fall into clusters"
    )
    worst = subject.label(int(np.abs(subject.battery.residuals.typical).argmax()))
    return (
        f"The group effects {name} do not look like fresh draws from their distribution: they "
        f"{fault}. The most extreme is {worst}."
    )
