"""Chooses the change to the model that a failed test calls for."""

from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.misfit.subjects import Subject
from bayescheck.checks.predictive.misfit.tests import Test
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.remedies import Remedy, RemedyKind
from bayescheck.graph.regression import Regression

# The kinds of test that have one remedy, whatever their direction and the type of the outcome.
FIXED: dict[str, RemedyKind] = {
    "bias": "intercept",
    "skew": "skew",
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


def describe_regression(fitted: FittedModel, name: str) -> Regression | None:
    """What the model says of an observed variable. None for any other, or without a model."""
    if fitted.model is None or name not in fitted.model.variables.observed:
        return None
    return Regression(name)


def choose_remedy(subject: Subject, test: Test, regression: Regression | None = None) -> Remedy:
    """The remedy for a failed test.

    It has no columns if the test was against the fitted values or the row order. For group slopes
    they are the grouping and then the covariate.
    """
    kind = _for_effects(test) if subject.is_effect else _for_outcome(subject.battery, test)
    return Remedy(kind, subject.name, test.columns)


def _for_effects(test: Test) -> RemedyKind:
    return "group_predictor" if test.against else "robust_effects"


def _for_outcome(battery: Battery, test: Test) -> RemedyKind:
    if test.evidence:
        return test.evidence.remedy
    excess, counts = test.z > 0, battery.is_integer
    match test.kind:
        case "dispersion" if excess:
            return "negative_binomial" if counts else "free_scale"
        case "dispersion":
            return "narrower"
        case "outlier":
            return "check_rows" if counts else "student_t"
        case "tails":
            return "student_t" if excess and not counts else "mixture"
        case "zeros":
            return "zero_inflation" if excess and counts else "hurdle"
        case "trend" if test.columns:
            return "widen_prior" if test.against[0].used else "term"
        case "trend":
            return "widen_prior"
        case "curvature":
            return "bend" if test.columns else "link"
    return FIXED[test.kind]
