"""The words for a change of likelihood, which depend on the one that the model has."""

from bayescheck.common.remedies import Remedy
from bayescheck.graph.regression.description import Regression

CHECK = "Check that row for a mistake."
MISSING = "Look for a missing predictor or grouping"


def likelihood_advice(remedy: Remedy, regression: Regression) -> str | None:
    """None for a remedy that leaves the likelihood and its link as they are."""
    match remedy.kind:
        case "negative_binomial" if regression.support == "unknown":
            return "Use a negative binomial (a beta-binomial for proportions), or random effects."
        case "negative_binomial":
            return "Use a negative binomial, or add random effects."
        case "beta_binomial":
            return "Use a beta-binomial, or add random effects."
        case "student_t":
            return (
                "Check the extreme values for mistakes. If they are real, use a heavier-tailed "
                "likelihood such as Student-t."
            )
        case "check_rows":
            return _check_rows(regression)
        case "skew" | "left_skew":
            return _skew(regression, is_right=remedy.kind == "skew")
        case "mixture" if regression.is_mixture:
            return f"{MISSING}; else give the mixture another component."
        case "mixture":
            return f"{MISSING}; else use a mixture."
        case "zero_inflation" | "hurdle":
            return _zeros(regression, is_excess=remedy.kind == "zero_inflation")
        case "bounded":
            return _bounded(regression)
        case "free_scale" | "narrower":
            return _overall_scale(regression, is_excess=remedy.kind == "free_scale")
        case "modelled_scale":
            return _modelled_scale(regression, remedy.columns)
        case "link":
            return _link(regression)
    return None


def _check_rows(regression: Regression) -> str:
    if regression.family == "Poisson":
        return f"{CHECK} If it is real, use a negative binomial."
    if regression.family == "Binomial":
        return f"{CHECK} If it is real, use a beta-binomial."
    return (
        f"{CHECK} If it is real, find what sets it apart, and report the fit with and without it."
    )


def _skew(regression: Regression, is_right: bool) -> str:
    if regression.is_discrete or regression.support in ("unit", "angle"):
        return f"{MISSING} that sets the {'high' if is_right else 'low'} values apart."
    if regression.support == "positive":
        options = ["LogNormal"] if is_right else ["Gamma", "Weibull"]
        names = {"LogNormal": "log-normal", "Gamma": "gamma", "Weibull": "Weibull"}
        if regression.family in options[-1:]:
            return "Use a more flexible family, such as a generalised gamma, or a mixture."
        others = " or a ".join(names[f] for f in options if f != regression.family)
        return f"Use a family with a {'longer' if is_right else 'shorter'} right tail: a {others}."
    if regression.family == "SkewNormal":
        return "Widen the prior on the skewness, or use a skewed Student-t."
    if is_right and regression.can_be_logged:
        return "Use a skewed likelihood (log-normal, gamma), or model the outcome's logarithm."
    side = "right" if is_right else "left"
    return f"Use a likelihood that can be skewed to the {side}, such as a skew-normal."


def _zeros(regression: Regression, is_excess: bool) -> str:
    if regression.zeros == "hurdle" or (regression.zeros and is_excess):
        return "Widen the prior on the share of zeros, or let that share depend on the predictors."
    if is_excess:
        wider = ", or a negative binomial if counts vary too much"
        return (
            f"Use a zero-inflated or hurdle likelihood{wider * (regression.family == 'Poisson')}."
        )
    if regression.support in ("real", "positive", "unit"):
        return "Give the zeros a probability of their own with a hurdle, or treat them as censored."
    return "Use a hurdle likelihood, or a truncated one if zeros cannot be observed."


def _bounded(regression: Regression) -> str:
    if regression.support == "count":
        return "Use a likelihood with that bound: a binomial, or a truncated count."
    if regression.can_be_logged:
        return "Use a likelihood with that bound: log-normal, gamma, beta, truncated or censored."
    return "Use a likelihood with that bound: censored if values pile up there, or else truncated."


def _overall_scale(regression: Regression, is_excess: bool) -> str:
    if regression.support == "category":
        return f"{MISSING}."
    if regression.family == "Exponential":
        return "An exponential has no free spread: use a Weibull or a gamma."
    if regression.is_discrete and not is_excess:
        if regression.family in ("Poisson", "NegativeBinomial") and regression.scale != "fixed":
            return (
                "Use a likelihood that can be narrower than a Poisson: a binomial if the counts "
                "have a maximum, or a generalised Poisson."
            )
        if regression.scale == "none":
            return "Check the numbers of trials, or model the counts as ordered categories."
    what = "dispersion" if regression.is_discrete else "noise scale"
    if regression.scale == "fixed":
        return f"The {what} is fixed: estimate it."
    if regression.scale == "none":
        return f"Estimate the {what}, or widen its prior."
    return f"Widen the prior on the {what}, which holds it away from the data."


def _modelled_scale(regression: Regression, columns: tuple[str, ...]) -> str:
    on = columns[0] if columns else "the mean"
    if regression.support in ("binary", "category"):
        return f"Let the chance of each category depend on {on} more flexibly."
    wider = {"Poisson": "negative binomial", "Binomial": "beta-binomial", "Exponential": "gamma"}
    if regression.family in wider:
        return f"Use a {wider[regression.family]}, and let its dispersion depend on {on}."
    what = "noise scale" if regression.support in ("real", "unknown") else "dispersion"
    also = " also" * (regression.scale == "modelled")
    pooled = ", with partial pooling" * (regression.kinds.get(on) == "group")
    words = f"Let the {what}{also} depend on {on}{pooled}."
    if regression.can_be_logged:
        words += " If the spread grows with the mean, try the logarithm of the outcome first."
    return words


def _link(regression: Regression) -> str:
    start = "The relation is nonlinear: add splines or interactions of the predictors"
    if regression.support in ("binary", "trials"):
        other = "logit" if regression.link == "cloglog" else "complementary log-log"
        return f"{start}, try the {other} link, or allow for a floor or a ceiling."
    if regression.can_be_logged:
        return f"{start}, or try a log link."
    if regression.link not in ("", "identity"):
        return f"{start}, or try another link than the {regression.link}."
    return f"{start}, or allow for a floor or a ceiling."
