"""Says what a failed test means, in the data's own terms."""

import numpy as np

from bayescheck.checks.predictive.misfit.subjects import Subject
from bayescheck.checks.predictive.misfit.tests import Test
from bayescheck.common.text import number, percent
from bayescheck.numerics import discrepancy as stat

# A judgement: the noise varies widely if its largest scales are this many times its smallest.
UNEVEN_NOISE = 4
# Where heavy and light tails are counted, and the share of a normal distribution beyond there.
FAR_TAIL, NEAR_TAIL = (3, 0.0027), (1.96, 0.05)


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
        self.standardised = stat.unit(self.typical) * np.sqrt(battery.n)
        self.errors = self.y - battery.predicted
        # Where the noise varies widely, a few rows would decide a plain mean, even its sign.
        low, middle, high = np.quantile(self.replicates.std(axis=0), [0.1, 0.5, 0.98])
        if high > UNEVEN_NOISE * low and not (battery.is_binary or battery.rare):
            self.errors = self.typical * middle

    def _spread_ratio(self, rows: np.ndarray | slice = slice(None)) -> float:
        """The spread of the data around the predictions, over the spread that the model expects."""
        expected = self.replicates[:, rows] - self.battery.predicted[rows]
        actual = self.y[rows] - self.battery.predicted[rows]
        return float(np.sqrt(np.mean(actual**2) / max(np.mean(expected**2), 1e-300)))

    def _thirds(self, values: np.ndarray) -> list[np.ndarray]:
        low, high = np.quantile(values, [1 / 3, 2 / 3])
        if low == high:
            return (
                [values <= low, values == low, values > low]
                if values.max() > low
                else [values < low, values == low, values >= low]
            )
        middle = (values > low) & (values < high)
        return [values <= low, middle if middle.any() else values == low, values >= high]

    def _errors_by_third(self, values: np.ndarray) -> list[str]:
        return [_signed(self.errors[rows].mean()) for rows in self._thirds(values)]

    def bias(self, test: Test) -> str:
        side = "above" if test.z > 0 else "below"
        return (
            f"{self.name} lies {side} its predictions: by about {number(abs(self.errors.mean()))}."
        )

    def dispersion(self, test: Test) -> str:
        spread = (
            f"its spread around the predictions is {number(self._spread_ratio())} times the model's"
        )
        if test.z < 0:
            return f"Underdispersion: {self.name} varies less than the model says; {spread}."
        return f"Overdispersion: {self.name} varies more than the model allows; {spread}."

    def outlier(self, test: Test) -> str:
        sizes = np.abs(self.typical)  # They are capped, so the raw error settles a tie.
        worst = int(np.lexsort([np.abs(self.y - self.battery.predicted), sizes])[-1])
        low, high = np.quantile(self.replicates[:, worst], [0.025, 0.975])
        return (
            f"Outlier: {self.label(worst)} is {number(self.y[worst])}, where the model expects "
            f"{number(low)} to {number(high)}."
        )

    def skew(self, test: Test) -> str:
        above, below = (np.count_nonzero(sign * self.standardised > 2) for sign in (1, -1))
        return (
            f"Skew: {self.name} has a longer {'right' if test.z > 0 else 'left'} tail than the "
            f"model; {above:,} residuals are over two standard deviations high, and {below:,} low."
        )

    def tails(self, test: Test) -> str:
        limit, share = FAR_TAIL if test.z > 0 else NEAR_TAIL
        beyond = np.mean(np.abs(self.standardised) > limit)
        outside = (
            f"{percent(beyond)} of the residuals lie beyond {limit:.1f} of their standard "
            f"deviations, where {percent(share)} should"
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
        low, _, high = self._errors_by_third(covariate.values)
        return (
            f"Trend against {covariate.name}: {self.name} minus its prediction is about {low} at "
            f"low values and {high} at high ones."
        )

    def curvature(self, test: Test) -> str:
        low, middle, high = self._errors_by_third(test.against[0].values)
        return (
            f"Curvature against {test.against[0].name}: {self.name} minus its prediction is about "
            f"{low}, {middle} and {high} at low, middle and high values."
        )

    def calibration(self, test: Test) -> str:
        thirds = self._thirds(test.against[0].values)
        observed, predicted = (
            ", ".join(percent(values[rows].mean()) for rows in thirds)
            for values in (self.y, self.battery.predicted)
        )
        return (
            f"Miscalibrated probabilities: where the model gives {self.name} chances of "
            f"{predicted}, the observed shares are {observed}."
        )

    def spread(self, test: Test) -> str:
        low, _, high = (
            number(self._spread_ratio(rows)) for rows in self._thirds(test.against[0].values)
        )
        return (
            f"Changing spread (heteroscedasticity) against {test.against[0].name}: {self.name} "
            f"varies {low} times as much as the model says at low values, and {high} at high ones."
        )

    def interaction(self, test: Test) -> str:
        first, second = test.against
        opposed, _, together = self._errors_by_third(
            stat.unit(first.values) * stat.unit(second.values)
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
        first, _, last = self._errors_by_third(test.against[0].values)
        return (
            f"Drift along {test.against[0].name}: {self.name} minus its prediction is about "
            f"{first} in the first third and {last} in the last."
        )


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
