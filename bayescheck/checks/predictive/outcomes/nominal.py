"""Tests for unordered categories. None of them depends on how the categories are numbered."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayescheck.checks.predictive.dependence.selection import dependence_tests, untested_dependence
from bayescheck.checks.predictive.misfit.battery import MIN_VALUES, Battery
from bayescheck.checks.predictive.misfit.sizes import misfit_size
from bayescheck.checks.predictive.misfit.tests import ROW_ORDER, Test
from bayescheck.checks.predictive.outcomes.categories import (
    Categories,
    CategoryBattery,
    category_predictors,
    unordered,
)
from bayescheck.checks.predictive.outcomes.category_evidence import OfCategory, Shares
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.data.covariates import Covariate, fingerprint
from bayescheck.fit.outcomes import Outcome
from bayescheck.numerics.choices import Choices

# Judgements of speed and power: so many of the commonest categories are tested against the
# covariates, and for dependence. A fault in the rarer ones takes its share from these.
MAX_TESTED, MAX_FOR_DEPENDENCE = 20, 4


def nominal_tests(
    fitted: FittedModel, outcome: Outcome, seed: int
) -> tuple[Battery, list[Test]] | None:
    """One category's battery, and the tests of them all. None for another kind of outcome."""
    categories = unordered(fitted, outcome)
    if categories is None or outcome.data is None:
        return None
    attributes = _attributes(fitted, outcome.name, categories)
    covariates = _without_columns_of(
        attributes, category_predictors(fitted, outcome, categories.chosen), len(categories.labels)
    )
    rng = np.random.default_rng(seed)
    batteries = [
        CategoryBattery(categories, code, covariates, outcome.data.shape, rng)
        for code in categories.by_frequency[:MAX_TESTED]
    ]
    tests = [_named(battery, test) for battery in batteries for test in battery.tests()]
    if any(covariate.used for covariate in covariates):
        # Bends and products cover the fitted probability, and say which covariate is at fault.
        tests = [test for test in tests if test.kind != "calibration"]
    tests += _attribute_tests(categories, attributes)
    # Sorting by outcome shows in the first and last categories, and spoils the order for them all.
    ends = [
        CategoryBattery(categories, code, covariates, outcome.data.shape, rng)
        for code in categories.chosen[[0, -1]]
    ]
    in_order = next((b for b in ends if untested_dependence(outcome.name, b)), None)
    tests += [
        _named(battery, test)
        for battery in batteries[:MAX_FOR_DEPENDENCE]
        for test in dependence_tests(battery)
        if in_order is None or all(c.name != ROW_ORDER for c in test.against)
    ]
    return in_order or batteries[0], tests


def _named(battery: CategoryBattery, test: Test) -> Test:
    if test.evidence:
        return replace(test, evidence=OfCategory(test.evidence, battery.label))
    size = misfit_size(battery, test)
    return replace(test, evidence=Shares(test, battery.label, battery.y, battery.chance, size))


def _attributes(fitted: FittedModel, name: str, categories: Categories) -> list[Covariate]:
    """Covariates with a value for each alternative of each row."""
    from bayescheck.graph.outcomes.categories import attributes

    if fitted.restated(name) or len(categories.chosen) < MIN_VALUES:
        return []
    size = len(categories.labels)
    is_chosen = categories.chosen[:, None] == np.arange(size)
    found: dict[bytes, Covariate] = {}
    for title, values, used in attributes(fitted.need_model("This check"), name, size):
        if not (np.isfinite(values).all() and np.ptp(values, axis=1).any()):
            continue
        marks_choice = not (np.ptp(values[is_chosen]) or np.ptp(values[~is_chosen]))
        if np.ptp(values, axis=0).any() and (used or not marks_choice):
            found.setdefault(fingerprint(values.ravel()), Covariate(title, values.ravel(), used))
    return list(found.values())


def _without_columns_of(
    attributes: list[Covariate], covariates: list[Covariate], size: int
) -> list[Covariate]:
    """An attribute is one covariate, and not one for each alternative."""
    columns = (column for a in attributes for column in a.values.reshape(-1, size).T)
    taken = {fingerprint(column) for column in columns if np.ptp(column)}
    return [c for c in covariates if fingerprint(c.values) not in taken]


def _attribute_tests(categories: Categories, attributes: list[Covariate]) -> Iterator[Test]:
    """The chosen alternative's attribute against the expected one, and the same for its square."""
    choices = Choices(categories.chosen, categories.chances)
    p = choices.typical
    is_chosen = (categories.chosen[:, None] == np.arange(p.shape[1])).ravel().astype(float)
    # For two alternatives this is the count of rows that sizes a binary outcome's misfit.
    rows = max(2 * float(np.sum(p * (1 - p))), 1)
    for attribute in attributes:
        values = (attribute.values - attribute.values.mean()).reshape(p.shape)
        line = choices.unit(values)
        for kind, weights in (("trend", line), ("curvature", choices.unit(values**2, line))):
            test = Test(kind, *choices.along(weights), against=(attribute,))
            size = abs(test.z) / np.sqrt(rows)
            yield replace(test, evidence=Shares(test, None, is_chosen, p.ravel(), size))
