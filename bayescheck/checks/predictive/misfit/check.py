"""Predictive checks that name the fault, under one false-alarm budget."""

from dataclasses import dataclass

import pandas as pd

from bayescheck.checks.predictive.dependence.selection import untested_dependence
from bayescheck.checks.predictive.misfit.causes import by_cause
from bayescheck.checks.predictive.misfit.findings import (
    has_power,
    misfit_findings,
    no_misfit,
    optional_findings,
    significant,
    worth_adding,
)
from bayescheck.checks.predictive.misfit.multiplicity import AdjustedTest, adjust
from bayescheck.checks.predictive.misfit.plots import charts
from bayescheck.checks.predictive.misfit.subjects import effect_subjects, observed_subjects
from bayescheck.checks.predictive.outcomes.discrete import discrete_findings
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.common.findings import skipped
from bayescheck.common.result import Result
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.data.reading import TableLike
from bayescheck.fit.inference_data import FitLike
from bayescheck.graph.opening import ModelLike


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Misfit(Result):
    """The result of `misfit`.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each test, worst first, indexed by variable: the `test`, what it was run
        `against`, its `z` and `p`, `p_adjusted` for all the other tests, and the `size` of the
        misfit in residual standard deviations. A test is `optional` if it is about a predictor
        that only `data` has; those are adjusted among themselves, and give notes.
    findings : list of Finding
        Each likely cause, followed by its symptoms. Each carries a `remedy`.

    Examples
    --------
    >>> bc.misfit(null_fit, null_model).table.iloc[0][["test", "against"]].tolist()
    ['trend', 'x']
    """

    title = "Predictive fit"


@checks_order
def misfit(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    *,
    data: TableLike | None = None,
    seed: int = SEED,
    thresholds: Thresholds = DEFAULT,
) -> Misfit:
    """Test every observed variable for the usual faults, with one false-alarm rate for them all.

    The tests suit the kind of outcome: its spread, tails, skew, zeros and bounds; patterns against
    the fitted values, each covariate, groups and row order; and the shape of the group effects.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model, optional
        The fitted model. Without it, the fit must store its data and posterior predictive draws.
    data : DataFrame or path, optional
        A row for each observation. Its columns are tested against, and name what is found. A plain
        predictor that the model's data lack gets a note; groups, times and places can alarm.
    seed : int, default 0
        Seeds the replicates and the breaking of ties.
    thresholds : Thresholds, optional
        The false-alarm rate, and the sizes at which a misfit warns and fails.

    Returns
    -------
    Misfit
        Every test, and a finding with a remedy for each fault.

    Raises
    ------
    Unavailable
        If no variable has both observed values and predictions.

    References
    ----------
    Dunn, P. K. and Smyth, G. K. (1996). Randomized quantile residuals. Journal of Computational
    and Graphical Statistics 5, 236-244.

    Examples
    --------
    >>> finding = bc.misfit(null_fit, null_model).findings[0]
    >>> finding.remedy
    Remedy(kind='term', variable='y', columns=('x',))
    >>> finding.advice.split(" In PyMC")[0]
    'Add the missing term: x as a predictor.'
    """
    fitted = FittedModel.of(fit, model, thresholds, data)
    fitted.check_plain()
    subjects, unavailable = observed_subjects(fitted, seed)
    tests = adjust([*subjects, *effect_subjects(fitted, seed)])
    faults = misfit_findings(fitted, tests)
    # A test that nearly rejects is no sign that the variable could be checked.
    faulted = {f.variable for f in faults} - {s.name for s in subjects if not has_power(s)}
    faulted |= {finding.variable for finding in faults if finding.is_alarm}
    findings = [
        *faults,
        *optional_findings(fitted, tests),
        *(f for s in subjects for f in untested_dependence(s.name, s.battery)),
        *(skipped("predictive.fit", why) for why in unavailable),
        *(no_misfit(subject, tests) for subject in subjects if subject.name not in faulted),
        *(f for s in subjects for f in discrete_findings(fitted, s.name, s.battery)),
    ]
    shown = [item for family in by_cause(significant(tests, fitted.thresholds)) for item in family]
    shown += worth_adding(tests, fitted.thresholds)
    return Misfit(findings=findings, table=_table(tests), charts=charts(fitted, subjects, shown))


def _table(tests: list[AdjustedTest]) -> pd.DataFrame:
    rows = [
        (
            item.subject.name,
            item.test.kind,
            " and ".join(covariate.name for covariate in item.test.against),
            item.test.z,
            item.test.p,
            item.p_adjusted,
            item.size,
            item.is_optional,
        )
        for item in tests
        if item.test.informative or item.p_adjusted < 1
    ]
    columns = ["variable", "test", "against", "z", "p", "p_adjusted", "size", "optional"]
    return pd.DataFrame(rows, columns=columns).set_index("variable")
