"""What is tested: each observed variable, and each set of group effects."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from bayescheck.checks.predictive.dependence.selection import across_outcomes, dependence_tests
from bayescheck.checks.predictive.misfit.battery import MIN_VALUES, Battery
from bayescheck.checks.predictive.misfit.row_names import row_name
from bayescheck.checks.predictive.misfit.tests import Test
from bayescheck.checks.predictive.outcomes.nominal import nominal_tests
from bayescheck.checks.predictive.outcomes.rounded import rounding_tests
from bayescheck.checks.predictive.outcomes.survival import survival_tests
from bayescheck.checks.shared.covariates import covariates, predictors
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.residuals import Residuals, prior_scores, residuals
from bayescheck.common.errors import Unavailable
from bayescheck.fit.labels import element_label
from bayescheck.fit.outcomes import Outcome


@dataclass(frozen=True, eq=False)
class Subject:
    """An observed variable or a set of group effects, with its tests."""

    name: str
    layout: xr.DataArray
    battery: Battery
    tests: list[Test]
    is_effect: bool = False
    in_table: Callable[[int], str] | None = None
    """The table's name for the element at a position."""

    def label(self, row: int) -> str:
        """The label of the element that has this residual."""
        position, own = int(self.battery.residuals.positions[row]), self.battery.residuals.labels
        if position in own:
            return own[position]
        label = element_label(self.name, self.layout, position)
        named = self.in_table and self.in_table(position)
        return f"{label} ({named})" if named else label


def observed_subjects(fitted: FittedModel, seed: int) -> tuple[list[Subject], list[Unavailable]]:
    """The observed variables that can be tested, at least one, and why the others cannot."""
    subjects, reasons = [], []
    for outcome in fitted.tested:
        try:
            subjects.append(_observed(fitted, outcome, seed))
        except Unavailable as why:
            reasons.append(why)
    if not subjects:
        fitted.with_data(next(iter(fitted.outcomes), None))
        raise reasons[0]
    shared = across_outcomes([(s.name, s.layout, s.battery) for s in subjects])
    for subject, tests in zip(subjects, shared, strict=True):
        subject.tests.extend(tests)
    return subjects, reasons


def _observed(fitted: FittedModel, outcome: Outcome, seed: int) -> Subject:
    if outcome.data is None:
        raise Unavailable(
            f"{outcome.name} has a log-likelihood but no observed values to check.",
            "Write it as a distribution with observed=.",
        )
    if nominal := nominal_tests(fitted, outcome, seed):
        return Subject(outcome.name, outcome.data, *nominal)
    found = residuals(fitted, outcome, seed)
    battery = Battery(found, predictors(fitted, outcome), outcome.data.shape)
    tests = [*battery.tests(), *dependence_tests(battery), *rounding_tests(battery)]
    tests += survival_tests(fitted, outcome.name, battery)
    in_table = partial(row_name, fitted, outcome.name)
    return Subject(outcome.name, outcome.data, battery, tests, in_table=in_table)


def effect_subjects(fitted: FittedModel, seed: int) -> Iterator[Subject]:
    """Given each draw's hyperparameters, that draw's effects should look freshly drawn."""
    if fitted.model is None:
        return
    variables = fitted.model.variables
    for name in fitted.model.roles.effects:
        size = variables.size(name)
        if size < MIN_VALUES or (z := prior_scores(fitted, name, seed)) is None:
            continue
        layout = variables.layout(name, variables.shapes[name])
        battery = Battery(Residuals(z.mean(axis=0), np.arange(size), z, z), [], (size,))
        tests = list(battery.distribution())
        if layout.ndim == 1 and size not in map(variables.size, variables.observed):
            for covariate in covariates(fitted, name, layout):
                tests += [test for test in battery.against(covariate) if test.kind == "trend"]
        yield Subject(name, layout, battery, tests, is_effect=True)
