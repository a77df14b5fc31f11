"""Puts a remedy into words. It sees no estimates, so a blinded report can show its advice."""

from bayescheck.checks.predictive.advice.bambi_lines import bambi_line
from bayescheck.checks.predictive.advice.likelihoods import likelihood_advice
from bayescheck.checks.predictive.advice.pymc_lines import pymc_line
from bayescheck.common.remedies import Remedy, RemedyKind
from bayescheck.graph.regression.description import Regression

# For a remedy without columns.
GENERAL: dict[RemedyKind, str] = {
    "intercept": "Add an intercept, or widen a prior that holds the level away from the data.",
    "term": (
        "Find what the rows are sorted by, and add it as a predictor. If that is time, give it a "
        "column in the table."
    ),
    "bend": "The relation is nonlinear: add a spline in a predictor.",
    "interaction": "Add the product of the predictors that act together.",
    "group_intercepts": (
        "Find what neighbouring rows share, such as a subject, a site or a batch, and add a group "
        "effect for it. If they are in order of time, give the time a column in the table."
    ),
    "group_slopes": "Let the slopes vary by group.",
    "group_predictor": "Add a group-level predictor.",
    "robust_effects": "Give the effects a Student-t or a mixture, or add a group-level predictor.",
    "autoregression": (
        "If the rows are in order of time, add an autoregressive term or a latent trend. If not, "
        "find what neighbouring rows share, and add a group effect for it."
    ),
    "step": "Find what changed there, and add a change point or a batch effect.",
    "trend": (
        "If the rows are in order of time, add a trend or a random walk. If not, add what they are "
        "sorted by as a predictor."
    ),
    "season": "Add a seasonal term: a sine and a cosine with that period.",
    "spatial_field": "Add a spatial field, such as a Gaussian process over the places.",
    "scale_in_time": (
        "If the rows are in order of time, let the noise scale change with time. If not, find what "
        "neighbouring rows share, and let the noise scale depend on that."
    ),
    "correlated_outcomes": "Model the outcomes jointly, with correlated errors or a shared effect.",
    "time_varying_effect": "Let the effects change with time.",
    "rounding": "Model each value as the interval that was rounded to it.",
    "widen_prior": "Widen the priors on the slopes, or estimate a slope that is fixed.",
    "narrow_prior": "Narrow the priors to values that are plausible.",
    "justify_prior": "Say why the prior was chosen, and report the result under another.",
    "non_centred": "Write the group effects in the non-centred form.",
    "target_accept": "Sample again with a higher target_accept.",
    "more_draws": "Sample for longer.",
    "reparameterise": "Reparameterise the model, and centre and scale its predictors.",
    "refit": "Refit the model, in place of reweighting its draws.",
    "temper": "Temper the likelihood with bc.temper.",
}
# For a remedy with columns: {first}, {last} and {all} of them, the one that is a
# {time}, and the groups {within} which it runs.
FOR_COLUMNS: dict[RemedyKind, str] = {
    "term": "Add the missing term: {first} as a predictor.",
    "widen_prior": "Give {first} a slope of its own, or widen the prior on that slope.",
    "bend": "The relation is nonlinear: add a quadratic or a spline in {first}.",
    "interaction": "Add the product of {first} and {last} as a predictor.",
    "group_intercepts": "Add a group effect for {first}, with partial pooling.",
    "group_slopes": "Let the slope on {last} vary by {first}.",
    "group_predictor": "Add {first} as a group-level predictor.",
    "autoregression": "Add an autoregressive term or a latent trend along {time}{within}.",
    "step": "Find what changed there, and add a change point in {time} or a batch effect.",
    "trend": "Add a trend or a random walk along {time}.",
    "season": ("Add a seasonal term in {time}: a sine and a cosine with that period, in {unit}."),
    "spatial_field": "Add a spatial field, such as a Gaussian process over {all}.",
    "scale_in_time": "Let the noise scale change along {time}.",
    "correlated_outcomes": (
        "Model {name} jointly with {all}, with correlated errors or a shared effect."
    ),
    "time_varying_effect": (
        "Let the effect of {first} change with time: give each period its own slope, or let the "
        "shape of the hazard depend on {first}."
    ),
}


def advise(remedy: Remedy, regression: Regression | None = None) -> str:
    """What to try and, where the model is known, the line of Bambi or PyMC to write."""
    known = regression or Regression(remedy.variable)
    words = (
        likelihood_advice(remedy, known) or _beside_terms(remedy, known) or _plain(remedy, known)
    )
    if regression is None:
        return words
    if regression.formula:
        line = bambi_line(remedy, regression)
        return f"{words} In Bambi, with your other arguments: {line}" if line else words
    line = pymc_line(remedy, regression)
    return f"{words} In PyMC: {line}" if line else words


def _plain(remedy: Remedy, regression: Regression) -> str:
    columns = remedy.columns
    if not columns or remedy.kind not in FOR_COLUMNS:
        return GENERAL[remedy.kind]
    time = regression.time_among(columns)
    others = " and ".join(column for column in columns if column != time)
    return FOR_COLUMNS[remedy.kind].format(
        name=remedy.variable,
        first=columns[0],
        last=columns[-1],
        all=" and ".join(columns),
        time=time,
        unit="days" if time in regression.dates else f"the units of {time}",
        within=f", within each {others}" if others else "",
    )


def _beside_terms(remedy: Remedy, regression: Regression) -> str | None:
    """The advice where the model already has a term of the kind that would be added."""
    first = remedy.columns[0] if remedy.columns else ""
    match remedy.kind:
        case "autoregression" if regression.is_autoregressive:
            return (
                "The model's dependence on the past is too short or too weak: add a further lag "
                "or a moving-average term, or widen the prior on the lag that it has."
            )
        case "scale_in_time" if regression.is_discrete:
            return "Let the dispersion change with time, or add a latent trend."
        case "bend" if first in regression.splines:
            return f"The curve in {first} is too stiff: give it more basis functions."
        case "bend" if regression.is_curved(first):
            return f"The curve in {first} has the wrong shape: use a spline in its place."
        case "widen_prior" if first in regression.groups:
            return (
                f"The effects of {first} are held too close together: widen the prior on their "
                "spread, or give them heavier tails."
            )
        case "group_intercepts" if regression.kinds.get(first) == "category":
            return f"Add a group effect for {first}: an intercept for each of its levels."
    return None
