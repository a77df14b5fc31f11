"""Says what a failed test means in the data's own terms, and what usually cures it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayescheck.checks.predictive.misfit.battery import Battery, Test
from bayescheck.common.text import number, percent
from bayescheck.numerics import discrepancy as stat


class Words:
    """Each method returns the message and the advice for one kind of test."""

    def __init__(self, battery: Battery, name: str, label: Callable[[int], str]) -> None:
        self.battery, self.name, self.label = battery, name, label
        self.y, self.replicates = battery.y, battery.residuals.replicates
        self.typical = battery.residuals.typical
        self.standard = stat.unit(self.typical) * np.sqrt(battery.n)
        self.gap = self.y - battery.predicted
        # Where the noise varies widely, a few rows would decide a plain mean, even its sign.
        low, middle, high = np.quantile(self.replicates.std(axis=0), [0.1, 0.5, 0.98])
        if high > 4 * low and not battery.is_binary:
            self.gap = self.typical * middle

    def _ratio(self, rows: np.ndarray | slice = slice(None)) -> float:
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

    def _gaps(self, values: np.ndarray) -> list[str]:
        return [_signed(self.gap[rows].mean()) for rows in self._thirds(values)]

    def bias(self, test: Test) -> tuple[str, str]:
        side = "above" if test.z > 0 else "below"
        return (
            f"{self.name} lies {side} its predictions: by about {number(abs(self.gap.mean()))}.",
            "Add an intercept, or widen a prior that holds the level away from the data.",
        )

    def dispersion(self, test: Test) -> tuple[str, str]:
        spread = f"its spread around the predictions is {number(self._ratio())} times the model's"
        if test.z < 0:
            return (
                f"Underdispersion: {self.name} varies less than the model says; {spread}.",
                "Estimate the noise scale, or use a narrower likelihood, such as a binomial.",
            )
        counts = "Use a negative binomial (a beta-binomial for proportions), or add random effects."
        return (
            f"Overdispersion: {self.name} varies more than the model allows; {spread}.",
            counts
            if self.battery.is_whole
            else (
                "Estimate the noise scale, or widen its prior. An exponential has none: use a "
                "Weibull or a gamma."
            ),
        )

    def outlier(self, test: Test) -> tuple[str, str]:
        sizes = np.abs(self.typical)  # They are capped, so the gap settles a tie.
        worst = int(np.lexsort([np.abs(self.y - self.battery.predicted), sizes])[-1])
        low, high = np.quantile(self.replicates[:, worst], [0.025, 0.975])
        return (
            f"Outlier: {self.label(worst)} is {number(self.y[worst])}, where the model expects "
            f"{number(low)} to {number(high)}.",
            "Check that value. If it is real, use a heavier-tailed likelihood such as Student-t.",
        )

    def skew(self, test: Test) -> tuple[str, str]:
        above, below = (np.count_nonzero(sign * self.standard > 2) for sign in (1, -1))
        return (
            f"Skew: {self.name} has a longer {'right' if test.z > 0 else 'left'} tail than the "
            f"model; {above:,} residuals are over two standard deviations high, and {below:,} low.",
            "Use a skewed likelihood (log-normal, gamma, skew-normal), or transform the outcome.",
        )

    def tails(self, test: Test) -> tuple[str, str]:
        limit, share = (3, 0.0027) if test.z > 0 else (1.96, 0.05)
        beyond = np.mean(np.abs(self.standard) > limit)
        outside = (
            f"{percent(beyond)} of the residuals lie beyond {limit:.1f} of their standard "
            f"deviations, where {percent(share)} should"
        )
        if test.z > 0:
            return (
                f"Heavy tails: {self.name} has more extreme values than the model; {outside}.",
                "Use a heavier-tailed likelihood, such as Student-t or a mixture.",
            )
        return (
            f"Light tails: {self.name} is flatter than the model, or has two modes; {outside}.",
            "Look for a missing grouping variable; else use a bounded likelihood or a mixture.",
        )

    def zeros(self, test: Test) -> tuple[str, str]:
        expected = np.count_nonzero(self.replicates == 0) / len(self.replicates)
        return (
            f"Too {'many' if test.z > 0 else 'few'} zeros: {self.name} has "
            f"{np.count_nonzero(self.y == 0):,}, where the model expects {number(expected)}.",
            "Use a zero-inflated or hurdle likelihood, or a negative binomial if counts vary too "
            "much."
            if test.z > 0
            else "Use a hurdle likelihood, or a truncated one if zeros cannot be observed.",
        )

    def bounds(self, test: Test) -> tuple[str, str]:
        bound, expected = self.battery.beyond
        return (
            f"Bounds: {self.name} never passes {number(bound)}, but the model puts "
            f"{number(expected)} of its {len(self.y):,} values beyond that.",
            "Use a likelihood with that bound: log-normal, gamma, beta, truncated or censored.",
        )

    def trend(self, test: Test) -> tuple[str, str]:
        covariate = test.against[0]
        low, _, high = self._gaps(covariate.values)
        return (
            f"Trend against {covariate.name}: {self.name} minus its prediction is about {low} at "
            f"low values and {high} at high ones.",
            f"Give {covariate.name} a slope of its own, or widen the prior on that slope."
            if covariate.used
            else f"Add the missing term: {covariate.name} as a predictor.",
        )

    def curvature(self, test: Test) -> tuple[str, str]:
        low, middle, high = self._gaps(test.against[0].values)
        return (
            f"Curvature against {test.against[0].name}: {self.name} minus its prediction is about "
            f"{low}, {middle} and {high} at low, middle and high values.",
            "The relation is nonlinear: add a quadratic term or a spline, or change the link.",
        )

    def calibration(self, test: Test) -> tuple[str, str]:
        thirds = self._thirds(test.against[0].values)
        seen, said = (
            ", ".join(percent(values[rows].mean()) for rows in thirds)
            for values in (self.y, self.battery.predicted)
        )
        return (
            f"Miscalibrated probabilities: where the model gives {self.name} chances of {said}, "
            f"the observed shares are {seen}.",
            "Add nonlinear terms, change the link, or allow for a floor or ceiling on the chance.",
        )

    def spread(self, test: Test) -> tuple[str, str]:
        low, _, high = (number(self._ratio(rows)) for rows in self._thirds(test.against[0].values))
        return (
            f"Changing spread (heteroscedasticity) against {test.against[0].name}: {self.name} "
            f"varies {low} times as much as the model says at low values, and {high} at high ones.",
            "Let the noise scale depend on it, or model the logarithm of the outcome.",
        )

    def interaction(self, test: Test) -> tuple[str, str]:
        first, second = test.against
        opposed, _, together = self._gaps(stat.unit(first.values) * stat.unit(second.values))
        return (
            f"Interaction of {first.name} and {second.name}: {self.name} minus its prediction "
            f"is about {together} where they move together, and {opposed} where they are opposed.",
            "Add their product as a predictor.",
        )

    def _worst_group(self, test: Test, scores: np.ndarray) -> tuple[str, np.ndarray]:
        codes = test.against[0].distinct[1]
        worst = int(np.argmax(np.bincount(codes, scores) ** 2 / np.bincount(codes)))
        return test.against[0].level(worst), codes == worst

    def groups(self, test: Test) -> tuple[str, str]:
        level, rows = self._worst_group(test, self.typical)
        return (
            f"Structure by group: {self.name} differs between levels of {test.against[0].name} "
            f"more than the model says; level {level} is off by {_signed(self.gap[rows].mean())}.",
            f"Add a group effect for {test.against[0].name}, with partial pooling.",
        )

    def group_spread(self, test: Test) -> tuple[str, str]:
        sizes = np.abs(self.typical)
        level, rows = self._worst_group(test, sizes - sizes.mean())
        return (
            f"Spread differs by group: in level {level} of {test.against[0].name}, {self.name} "
            f"varies {number(self._ratio(rows))} times as much as the model says.",
            "Give each group its own noise scale, with partial pooling.",
        )

    def group_slopes(self, test: Test) -> tuple[str, str]:
        group, covariate = test.against
        level, rows = self._worst_group(test, self.typical * stat.unit(covariate.values))
        x = covariate.values[rows] - covariate.values[rows].mean()
        slope = x @ self.gap[rows] / max(x @ x, 1e-300)
        return (
            f"Slopes differ by group: in level {level} of {group.name}, the slope of {self.name} "
            f"on {covariate.name} is off by {_signed(slope)}.",
            f"Let the slope on {covariate.name} vary by {group.name}.",
        )

    def autocorrelation(self, test: Test) -> tuple[str, str]:
        scores = stat.unit(self.typical[np.argsort(test.against[0].values)])
        return (
            f"Autocorrelation along {test.against[0].name}: neighbouring residuals of {self.name} "
            f"have a correlation of {scores[1:] @ scores[:-1]:.2f}.",
            "Add an autoregressive term or a latent trend, or group neighbouring rows.",
        )

    def shift(self, test: Test) -> tuple[str, str]:
        order = np.argsort(test.against[0].values)
        edge = max(2, len(order) // 20)
        at = (
            edge
            + 1
            + int(np.abs(stat.shift_profile(self.typical[None, order])[0, edge:-edge]).argmax())
        )
        step = self.gap[order[at:]].mean() - self.gap[order[:at]].mean()
        return (
            f"Shift along {test.against[0].name}: from about {self.label(int(order[at]))} on, "
            f"{self.name} moves by {_signed(step)} against its predictions.",
            "Find what changed there, and add a change point or a batch effect.",
        )

    def drift(self, test: Test) -> tuple[str, str]:
        first, _, last = self._gaps(test.against[0].values)
        return (
            f"Drift along {test.against[0].name}: {self.name} minus its prediction is about "
            f"{first} in the first third and {last} in the last.",
            "Add a time trend or a random walk.",
        )


def _signed(value: float) -> str:
    return ("+" if value > 0 else "") + number(float(value))


def effect_words(test: Test, name: str, worst: str) -> tuple[str, str]:
    if test.against:
        covariate = test.against[0].name
        return (
            f"The group effects {name} follow {covariate} ({test.kind}), which their prior "
            "ignores.",
            f"Add {covariate} as a group-level predictor.",
        )
    fault = {"outlier": "have an outlier", "skew": "are skewed"}.get(
        test.kind, "have heavy tails" if test.z > 0 else "fall into clusters"
    )
    return (
        f"The group effects {name} do not look like fresh draws from their distribution: they "
        f"{fault}. The most extreme is {worst}.",
        "Use a Student-t or a mixture for the effects, or add a group-level predictor.",
    )


class Kind(NamedTuple):
    share: float
    """Its part of the false-alarm budget, which its tests divide equally."""
    cause: str


NOISE, MEAN, ORDER = "the shape of the noise", "the predictors", "the order of the data"
KINDS = {
    "bias": Kind(0.3, MEAN),
    "dispersion": Kind(1, NOISE),
    "outlier": Kind(0.7, NOISE),
    "skew": Kind(1, NOISE),
    "tails": Kind(0.7, NOISE),
    "zeros": Kind(1, NOISE),
    "bounds": Kind(0.3, NOISE),
    "trend": Kind(1.5, MEAN),
    "curvature": Kind(2, MEAN),
    "calibration": Kind(2, MEAN),
    "interaction": Kind(1.8, MEAN),
    "spread": Kind(2.2, NOISE),
    "groups": Kind(1, MEAN),
    "group_spread": Kind(0.7, NOISE),
    "group_slopes": Kind(1.9, MEAN),
    "autocorrelation": Kind(1, ORDER),
    "shift": Kind(1, ORDER),
    "drift": Kind(0.8, ORDER),
    "effects": Kind(3, "the group effects"),
}
