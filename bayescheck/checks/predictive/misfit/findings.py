"""Grades the tests and turns them into findings."""

from bayescheck.checks.predictive.advice.remedy import choose_remedy, describe_regression
from bayescheck.checks.predictive.advice.words import advise
from bayescheck.checks.predictive.misfit.causes import by_cause, cause_of
from bayescheck.checks.predictive.misfit.multiplicity import AdjustedTest, strongest
from bayescheck.checks.predictive.misfit.sizes import elpd_gain
from bayescheck.checks.predictive.misfit.subjects import Subject
from bayescheck.checks.predictive.misfit.wording import describe
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common import grading
from bayescheck.common.findings import Finding
from bayescheck.common.grading import Status
from bayescheck.common.text import number, p_is, plural
from bayescheck.common.thresholds import Thresholds

# A judgement: fewer values show nothing of a distribution's shape, and little of its spread.
FEWEST_VALUES = 4


def significant(tests: list[AdjustedTest], thresholds: Thresholds) -> list[AdjustedTest]:
    """The strongest of the tests that reject the model, largest z first."""
    alpha = thresholds.budget("misfit")
    return strongest(item for item in tests if item.p_adjusted < alpha and not item.is_optional)


def worth_adding(tests: list[AdjustedTest], thresholds: Thresholds) -> list[AdjustedTest]:
    """The strongest of the optional tests that show a pattern, largest z first."""
    alpha = thresholds.budget("misfit")
    return strongest(item for item in tests if item.p_adjusted < alpha and item.is_optional)


def misfit_findings(fitted: FittedModel, tests: list[AdjustedTest]) -> list[Finding]:
    """Each likely cause and then its symptoms; last, the tests that nearly reject the model."""
    thresholds = fitted.thresholds
    rejections, findings = significant(tests, thresholds), []
    for family in by_cause(rejections):
        cause = cause_of(family, rejections)
        findings += [
            _finding(fitted, item, status, cause)
            for item, status in zip(family, _statuses(family, thresholds), strict=True)
        ]
    alpha = thresholds.budget("misfit")
    near = (t for t in tests if alpha <= t.p_adjusted < thresholds.false_alarm)
    for item in strongest(t for t in near if not t.is_optional):
        cause = cause_of([item], [*rejections, item])
        findings.append(_finding(fitted, item, _status(item, thresholds), cause))
    return findings


def optional_findings(fitted: FittedModel, tests: list[AdjustedTest]) -> list[Finding]:
    """A note for each pattern against a predictor that only the table has."""
    status = grading.of_fact(grading.Consequence.HARMLESS)
    return [
        _finding(fitted, item, status, cause_of([item], [item]))
        for item in worth_adding(tests, fitted.thresholds)
    ]


def _status(item: AdjustedTest, thresholds: Thresholds) -> Status:
    return grading.of_test(
        item.p_adjusted,
        thresholds.budget("misfit"),
        nominal=thresholds.false_alarm,
        size=grading.of_size(item.size, thresholds),
    )


def _statuses(family: list[AdjustedTest], thresholds: Thresholds) -> list[Status]:
    """A cause is as grave as its worst symptom, unless it is too small to matter."""
    cause, *symptoms = (_status(item, thresholds) for item in family)
    return [cause if cause == "note" else grading.worst(cause, *symptoms), *symptoms]


def _finding(fitted: FittedModel, item: AdjustedTest, status: Status, cause: str) -> Finding:
    regression = describe_regression(fitted, item.subject.name)
    remedy = choose_remedy(item.subject, item.test, regression)
    return Finding(
        f"predictive.{item.kind}",
        status,
        _message(item, fitted.thresholds),
        advise(remedy, regression),
        item.p_adjusted,
        cause,
        variable=item.subject.name,
        columns=item.test.columns,
        direction=item.test.direction,
        size=item.size,
        remedy=remedy,
    )


def _message(item: AdjustedTest, thresholds: Thresholds) -> str:
    message = describe(item.subject, item.test)
    if item.is_optional:
        message += f" {_gain(item)}"
    elif item.p_adjusted >= thresholds.budget("misfit"):
        message += " This may be chance."
    elif grading.of_size(item.size, thresholds) == "note":
        message += " This is real, but too small to matter."
    return (
        f"{message} (z = {item.test.z:.1f}; {p_is(item.p_adjusted)}, allowing for all the tests.)"
    )


def _gain(item: AdjustedTest) -> str:
    names = [c.name for c in item.test.against if c.only_in_table and not c.used]
    choice = f"The model leaves out {' and '.join(names)}, which may be deliberate"
    # The gain is known for a term of the outcome, whose score test the z-score is.
    if item.subject.is_effect or item.test.evidence:
        return f"{choice}."
    gain = float(f"{elpd_gain(item.test):.2g}")
    return (
        f"{choice}; the missing term would gain about {gain:,.{int(gain < 10)}f} or more in elpd."
    )


def has_power(subject: Subject) -> bool:
    """Whether some test could have rejected the model."""
    return subject.battery.n >= FEWEST_VALUES and any(test.informative for test in subject.tests)


def no_misfit(subject: Subject, tests: list[AdjustedTest]) -> Finding:
    """The finding for a variable that no test rejects. It passes only if some test could have."""
    own = [item for item in tests if item.subject is subject and not item.is_optional]
    n_tests = sum(item.test.informative for item in own)
    if not has_power(subject):
        message = (
            f"{subject.name} has too few values or events, for its parameters, to contradict the "
            "model: no test has enough power."
        )
        # A lone measurement beside the data, such as a calibration, is all that there can be.
        is_aside = subject.battery.n < FEWEST_VALUES and any(
            has_power(item.subject) for item in tests if not item.subject.is_effect
        )
        status: Status = "note" if is_aside else "skipped"
        advice = "Check the model on more data."
        return Finding("predictive.fit", status, message, advice, variable=subject.name)
    smallest = own[0].p_adjusted
    message = (
        f"No misfit found in {subject.name} by {plural(n_tests, 'test')} on "
        f"{plural(subject.battery.n, 'value')} (smallest adjusted p = {number(smallest)})."
    )
    return Finding("predictive.fit", "pass", message, value=smallest, variable=subject.name)
