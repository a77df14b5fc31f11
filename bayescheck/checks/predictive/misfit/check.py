"""Predictive checks that name the fault, under one false-alarm budget."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescheck.checks.predictive.misfit import plots
from bayescheck.checks.predictive.misfit.battery import FITTED, MIN_VALUES, Battery, Test
from bayescheck.checks.predictive.misfit.causes import explains
from bayescheck.checks.predictive.misfit.wording import KINDS, Words, effect_words
from bayescheck.checks.shared import residuals as source
from bayescheck.checks.shared.covariates import covariates, predictors
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.common.charts import Chart
from bayescheck.common.errors import Unavailable
from bayescheck.common.findings import Finding, skipped, worst_first
from bayescheck.common.grading import Status
from bayescheck.common.result import Result
from bayescheck.common.text import number, p_is, plural
from bayescheck.fit.inference_data import FitLike
from bayescheck.fit.labels import element_label
from bayescheck.fit.outcomes import Outcome
from bayescheck.graph.draws import take

DECISIVE = 0.002
MAX_OF_A_KIND = 3


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Misfit(Result):
    """`table` has every test, worst first. `p_adjusted` allows for all the others."""

    title = "Predictive fit"


@dataclass(frozen=True, eq=False)
class Subject:
    """An observed variable or a set of group effects, with its tests."""

    name: str
    layout: xr.DataArray
    battery: Battery
    tests: list[Test]
    is_effect: bool = False

    def label(self, row: int) -> str:
        return element_label(self.name, self.layout, int(self.battery.residuals.positions[row]))


@dataclass(frozen=True, eq=False)
class Scored:
    subject: Subject
    test: Test
    kind: str
    adjusted: float

    @property
    def size(self) -> float:
        """About how many residual standard deviations the misfit amounts to."""
        return abs(self.test.z) / np.sqrt(self.subject.battery.n)


def misfit(fit: FitLike | FittedModel, model: Any = None, *, seed: int = SEED) -> Misfit:
    """Test every observed variable for the usual faults, with one false-alarm rate for them all.

    The tests suit the kind of outcome: its spread, tails, skew, zeros and bounds; patterns against
    the fitted values, each covariate, groups and row order; and the shape of the group effects.
    """
    fitted = FittedModel.of(fit, model)
    fitted.check_plain()
    subjects, findings = _observed(fitted, seed)
    scored = _scored([*subjects, *_effects(fitted, seed)])
    alarms = _strongest(
        [item for item in scored if item.adjusted < fitted.thresholds.budget("misfit")]
    )
    families = _families(alarms)
    findings = [f for family in families for f in _findings(fitted, family, alarms)] + findings
    alarms = [item for family in families for item in family]
    for subject in subjects:
        if not any(item.subject is subject for item in alarms):
            findings.append(_passed(subject, [item for item in scored if item.subject is subject]))
    return Misfit(findings=findings, table=_table(scored), charts=_charts(fitted, subjects, alarms))


def _observed(fitted: FittedModel, seed: int) -> tuple[list[Subject], list[Finding]]:
    subjects, findings, reasons = [], [], []
    for outcome in fitted.outcomes.values():
        try:
            subjects.append(_subject(fitted, outcome, seed))
        except Unavailable as why:
            reasons.append(why)
            continue
        if subjects[-1].battery.sequence is None and subjects[-1].battery.n >= 12:
            why_not = Unavailable(
                f"The rows of {outcome.name} are sorted by outcome, so their order was not tested.",
                "Keep the rows in the order of collection, or add a time coordinate.",
            )
            findings.append(skipped("predictive.order", why_not))
    if not subjects:
        fitted.with_data(next(iter(fitted.outcomes), None))
        raise reasons[0]
    return subjects, findings + [skipped("predictive.fit", why) for why in reasons]


def _subject(fitted: FittedModel, outcome: Outcome, seed: int) -> Subject:
    if outcome.data is None:
        raise Unavailable(
            f"{outcome.name} has a log-likelihood but no observed values to check.",
            "Write it as a distribution with observed=.",
        )
    residuals = source.residuals(fitted, outcome, seed)
    battery = Battery(residuals, predictors(fitted, outcome), outcome.data.shape)
    return Subject(outcome.name, outcome.data, battery, list(battery.tests()))


def _effects(fitted: FittedModel, seed: int) -> Iterator[Subject]:
    """Given each draw's hyperparameters, that draw's effects should look freshly drawn."""
    model = fitted.model
    for name in model.roles.effects if model else ():
        assert model is not None
        size = model.variables.size(name)
        if size < MIN_VALUES or (z := source.prior_scores(fitted, name, seed)) is None:
            continue
        layout = model.variables.layout(name, model.variables.shapes[name])
        battery = Battery(source.Residuals(z.mean(axis=0), np.arange(size), z, z), [], (size,))
        tests = list(battery.distribution())
        if layout.ndim == 1 and size not in map(model.variables.size, model.variables.observed):
            for covariate in covariates(fitted, name, layout):
                tests += [test for test in battery.against(covariate) if test.kind == "trend"]
        yield Subject(name, layout, battery, tests, is_effect=True)


def _scored(subjects: list[Subject]) -> list[Scored]:
    """Weighted Bonferroni. A test that the parameters absorb cannot fire, and costs nothing."""
    pairs = [(s, t, "effects" if s.is_effect else t.kind) for s in subjects for t in s.tests]
    counts = Counter(kind for _, test, kind in pairs if test.informative)
    total = max(1.0, sum(KINDS[kind].share for kind in counts))
    scored = [
        Scored(
            subject, test, kind, min(1.0, test.p * total * max(1, counts[kind]) / KINDS[kind].share)
        )
        for subject, test, kind in pairs
    ]
    return sorted(scored, key=lambda item: (item.adjusted, -abs(item.test.z)))


def _strongest(alarms: list[Scored]) -> list[Scored]:
    """A few of each kind."""
    seen: Counter = Counter()
    kept = []
    for item in sorted(alarms, key=lambda item: -abs(item.test.z)):
        seen[item.subject.name, item.kind] += 1
        if seen[item.subject.name, item.kind] <= MAX_OF_A_KIND:
            kept.append(item)
    return kept


def _explains(cause: Scored, symptom: Scored) -> bool:
    if cause.subject is symptom.subject:
        return explains(cause.subject.battery, cause.test, symptom.test)
    # Effects of the wrong shape are shrunk unevenly, which shows against the fitted values.
    return cause.subject.is_effect and [c.name for c in symptom.test.against] == [FITTED]


def _families(alarms: list[Scored]) -> list[list[Scored]]:
    """Each likely cause, followed by its symptoms. The strongest family is first."""
    families: dict[Scored, list[Scored]] = {}
    for item in alarms:
        chain = [item]
        while cause := next(
            (c for c in alarms if c not in chain and _explains(c, chain[-1])), None
        ):
            chain.append(cause)
        root = next((link for link in chain if link in families), chain[-1])
        families.setdefault(root, [root]).extend([item] * (item is not root))
    return list(families.values())


def _findings(fitted: FittedModel, family: list[Scored], alarms: list[Scored]) -> list[Finding]:
    """A cause is as grave as its worst symptom. A gross fault sets off weak alarms of any kind."""
    root = family[0]
    first = next(other for other in alarms if other.subject is root.subject)
    source = first if abs(first.test.z) > 2.5 * max(abs(i.test.z) for i in family) else root
    cause = f"{source.subject.name}: {KINDS[source.kind].cause}"
    lead, *rest = findings = [_finding(fitted, item, cause) for item in family]
    return [replace(lead, status=worst_first(findings)[0].status) if lead.is_alarm else lead, *rest]


def _finding(fitted: FittedModel, item: Scored, cause: str) -> Finding:
    subject, test = item.subject, item.test
    if subject.is_effect:
        worst = subject.label(int(np.abs(subject.battery.residuals.typical).argmax()))
        message, advice = effect_words(test, subject.name, worst)
    else:
        words = Words(subject.battery, subject.name, subject.label)
        message, advice = getattr(words, test.kind)(test)
    status: Status = "warn"
    if item.size < fitted.thresholds.misfit_warn:
        status, message = "note", f"{message} This is real, but too small to matter."
    elif item.size >= fitted.thresholds.misfit_fail and item.adjusted < DECISIVE:
        status = "fail"
    message += f" (z = {test.z:.1f}; {p_is(item.adjusted)}, allowing for all the tests.)"
    return Finding(f"predictive.{item.kind}", status, message, advice, item.adjusted, cause)


def _passed(subject: Subject, scored: list[Scored]) -> Finding:
    n_tests = sum(item.test.informative for item in scored)
    if not n_tests:
        reason = (
            f"{subject.name} has too few values, for so many parameters, to contradict the "
            "model: no test has any power."
        )
        return Finding("predictive.fit", "note", reason, "Check the model on more data.")
    least = scored[0].adjusted
    message = (
        f"No misfit found in {subject.name} by {plural(n_tests, 'test')} on "
        f"{plural(subject.battery.n, 'value')} (smallest adjusted p = {number(least)})."
    )
    return Finding("predictive.fit", "pass", message, value=least)


def _table(scored: list[Scored]) -> pd.DataFrame:
    rows = [
        (
            item.subject.name,
            item.test.kind,
            " and ".join(c.name for c in item.test.against),
            item.test.z,
            item.test.p,
            item.adjusted,
            item.size,
        )
        for item in scored
        if item.test.informative or item.adjusted < 1
    ]
    columns = ["variable", "test", "against", "z", "p", "p_adjusted", "size"]
    return pd.DataFrame(rows, columns=columns).set_index("variable")


def _charts(fitted: FittedModel, subjects: list[Subject], alarms: list[Scored]) -> list[Chart]:
    charts = [
        plots.pattern(item.subject.battery, item.subject.name, item.test)
        if item.test.against
        else plots.quantiles(item.subject.battery, item.subject.name)
        for item in alarms[:8]
    ]
    for subject in subjects[:4]:
        battery, name = subject.battery, subject.name
        if battery.residuals.is_censored:
            charts += _survival(fitted, subject)
        if not battery.is_binary:
            charts += [plots.overlay(battery, name), plots.quantiles(battery, name)]
        patterned = [test for test in subject.tests if test.against]
        charts += [plots.pattern(battery, name, test) for test in patterned[:1]]
    return list({(chart.title, chart.ylabel): chart for chart in charts}.values())


def _survival(fitted: FittedModel, subject: Subject) -> list[Chart]:
    distribution = fitted.need_model("This plot").distribution(subject.name)
    draws = take(source.some_draws(fitted, subject.battery.n), slice(None, None, 5))
    low, high = (bound[0].ravel() for bound in distribution.bounds(draws))
    y = subject.battery.y
    uncensored = distribution.uncensored(draws, np.random.default_rng(SEED)).reshape(-1, len(y))
    return (
        []
        if (y <= low).any()
        else [plots.survival(subject.battery, subject.name, y < high, uncensored)]
    )
