"""Puts a remedy into words. It sees no estimates, so a blinded report can show its advice."""

from bayescheck.common.remedies import Remedy, RemedyKind
from bayescheck.graph.regression import Regression

# For a remedy without columns.
GENERAL: dict[RemedyKind, str] = {
    "negative_binomial": (
        "Use a negative binomial (a beta-binomial for proportions), or add random effects."
    ),
    "free_scale": (
        "Estimate the noise scale, or widen its prior. An exponential has none: use a Weibull or "
        "a gamma."
    ),
    "narrower": "Estimate the noise scale, or use a narrower likelihood, such as a binomial.",
    "check_rows": "Check that value. If it is real, use a heavier-tailed likelihood.",
    "student_t": (
        "Check the extreme values. If they are real, use a heavier-tailed likelihood such as "
        "Student-t."
    ),
    "skew": "Use a skewed likelihood (log-normal, gamma, skew-normal), or transform the outcome.",
    "mixture": (
        "Look for a missing grouping variable; else use a mixture, or a bounded likelihood if the "
        "values have limits."
    ),
    "zero_inflation": (
        "Use a zero-inflated or hurdle likelihood, or a negative binomial if counts vary too much."
    ),
    "hurdle": "Use a hurdle likelihood, or a truncated one if zeros cannot be observed.",
    "bounded": "Use a likelihood with that bound: log-normal, gamma, beta, truncated or censored.",
    "modelled_scale": (
        "Let the noise scale depend on the mean, or model the logarithm of the outcome."
    ),
    "intercept": "Add an intercept, or widen a prior that holds the level away from the data.",
    "widen_prior": "Widen the priors on the slopes, or estimate a slope that is fixed.",
    "link": (
        "The relation is nonlinear: change the link, add nonlinear terms, or allow for a floor or "
        "a ceiling."
    ),
    "autoregression": "Add an autoregressive term or a latent trend, or group neighbouring rows.",
    "step": "Find what changed there, and add a change point or a batch effect.",
    "trend": "Add a time trend or a random walk.",
    "season": "Add a seasonal term.",
    "spatial_field": "Add a spatial field.",
    "scale_in_time": "Let the noise scale change with time.",
    "correlated_outcomes": "Model the outcomes jointly, with correlated errors.",
    "time_varying_effect": "Let the effect change with time.",
    "rounding": "Model each value as the interval that was rounded to it.",
    "robust_effects": "Give the effects a Student-t or a mixture, or add a group-level predictor.",
}
# For a remedy with columns, which fill the braces.
FOR_COLUMNS: dict[RemedyKind, str] = {
    "term": "Add the missing term: {0} as a predictor.",
    "widen_prior": "Give {0} a slope of its own, or widen the prior on that slope.",
    "bend": "The relation is nonlinear: add a quadratic or a spline in {0}, or change the link.",
    "interaction": "Add the product of {0} and {1} as a predictor.",
    "modelled_scale": (
        "Let the noise scale depend on {0} (with partial pooling, if it is a grouping), or model "
        "the logarithm of the outcome."
    ),
    "group_intercepts": "Add a group effect for {0}, with partial pooling.",
    "group_slopes": "Let the slope on {1} vary by {0}.",
    "group_predictor": "Add {0} as a group-level predictor.",
    "autoregression": "Add an autoregressive term or a latent trend along {0}.",
    "step": "Find what changed there, and add a change point in {0} or a batch effect.",
    "trend": "Add a trend or a random walk along {0}.",
}


def advise(remedy: Remedy, regression: Regression | None = None) -> str:
    """What to try, for a remedy that `choose_remedy` gave."""
    if remedy.columns and remedy.kind in FOR_COLUMNS:
        return FOR_COLUMNS[remedy.kind].format(*remedy.columns)
    return GENERAL[remedy.kind]
