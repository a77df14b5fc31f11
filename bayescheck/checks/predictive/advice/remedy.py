"""Chooses the change to the model that a failed test calls for."""

from weakref import WeakKeyDictionary

from bayescheck.checks.predictive.misfit.subjects import Subject
from bayescheck.checks.predictive.misfit.tests import Test
from bayescheck.checks.shared.covariates import predictors
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.remedies import Remedy, RemedyKind
from bayescheck.data.covariates import follows
from bayescheck.graph.regression.description import Regression

# The kinds of test that have one remedy, whatever their direction and the type of the outcome.
FIXED: dict[str, RemedyKind] = {
    "bias": "intercept",
    "bounds": "bounded",
    "calibration": "link",
    "interaction": "interaction",
    "spread": "modelled_scale",
    "group_spread": "modelled_scale",
    "groups": "group_intercepts",
    "group_slopes": "group_slopes",
    "autocorrelation": "autoregression",
    "shift": "step",
    "drift": "trend",
}
# The family that adds a free spread to one that has none.
WIDER: dict[str, RemedyKind] = {
    "Poisson": "negative_binomial",
    "Geometric": "negative_binomial",
    "Binomial": "beta_binomial",
}
_DESCRIBED: WeakKeyDictionary[FittedModel, dict[str, Regression]] = WeakKeyDictionary()


def describe_regression(fitted: FittedModel, name: str) -> Regression | None:
    """What the model says of an observed variable. None for any other, or without a model."""
    outcome = fitted.outcomes.get(name)
    if fitted.model is None or outcome is None or name not in fitted.model.variables.observed:
        return None
    from bayescheck.graph.regression.reading import read_regression

    known = _DESCRIBED.setdefault(fitted, {})
    if name not in known:
        known[name] = read_regression(fitted.model, name, predictors(fitted, outcome), fitted.data)
    return known[name]


def choose_remedy(subject: Subject, test: Test, regression: Regression | None = None) -> Remedy:
    """The remedy for a failed test.

    It has no columns if the test was against the fitted values or the row order. For group slopes
    they are the grouping and then the covariate.
    """
    if subject.is_effect:
        kind: RemedyKind = "group_predictor" if test.against else "robust_effects"
        return Remedy(kind, subject.name, test.columns)
    regression = regression or Regression(subject.name)
    kind = (
        test.evidence.remedy
        if test.evidence
        else _for_noise(test, regression, subject.battery.is_integer) or _for_mean(test, regression)
    )
    return _given_the_terms(Remedy(kind, subject.name, test.columns), test, regression)


def _for_noise(test: Test, regression: Regression, is_integer: bool) -> RemedyKind | None:
    excess, wider = test.z > 0, WIDER.get(regression.family)
    is_unknown = regression.support == "unknown"
    if is_unknown and is_integer:
        wider = "negative_binomial"
    could_be_t = regression.family == "Normal" or (is_unknown and not is_integer)
    match test.kind:
        case "dispersion":
            return (wider or "free_scale") if excess else "narrower"
        case "outlier":
            return "student_t" if could_be_t else "check_rows"
        case "tails" if excess:
            return "student_t" if could_be_t else wider or "mixture"
        case "tails":
            return "mixture"
        case "skew":
            return (wider or "skew") if excess else "left_skew"
        case "zeros":
            return "zero_inflation" if excess and is_integer else "hurdle"
    return None


def _for_mean(test: Test, regression: Regression) -> RemedyKind:
    match test.kind:
        case "trend" if test.columns and not test.against[0].used:
            return "term"
        case "trend" if test.columns and _is_transformed(test.columns[0], regression):
            return "bend"
        case "trend":
            return "widen_prior"
        case "curvature":
            return "bend" if test.columns else "link"
    return FIXED[test.kind]


def _is_transformed(column: str, regression: Regression) -> bool:
    """Whether the model reads a measurement, but has no straight line in it."""
    is_read = regression.formula is not None and bool(regression.formula.terms_in(column))
    return (
        is_read and regression.kinds.get(column) == "measurement" and not regression.degrees[column]
    )


def _given_the_terms(remedy: Remedy, test: Test, regression: Regression) -> Remedy:
    """A remedy must not repeat a term that is there, or build on one that is itself built."""
    name, columns = remedy.variable, remedy.columns
    bases = tuple(dict.fromkeys(regression.powers.get(column, column) for column in columns))
    match remedy.kind:
        case "bend":
            return Remedy("bend", name, bases)
        case "interaction" if len(columns) == 2 and (len(bases) == 1 or _are_one_column(test)):
            return Remedy("bend", name, bases[:1])
        case "group_intercepts" if columns and columns[0] in regression.groups:
            return Remedy("widen_prior", name, columns)
        # Rows that share something are alike, so only an order in time makes them alternate.
        case "autoregression" if not columns and regression.is_cross_section and test.z > 0:
            return Remedy("group_intercepts", name)
        case "trend" | "step" if not columns and regression.is_cross_section:
            return Remedy("term", name)
    return remedy


def _are_one_column(test: Test) -> bool:
    first, second = test.against
    return follows(first, second) and follows(second, first)
