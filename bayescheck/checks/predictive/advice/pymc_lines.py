"""Writes a line of PyMC that applies a remedy.

`data` stands for the user's table, `prior_sd` for a scale that suits the term, and `eta` for the
linear predictor of a model with a link.
"""

from bayescheck.checks.predictive.advice.bambi_lines import is_plain_name, quoted
from bayescheck.common.remedies import Remedy
from bayescheck.graph.regression.description import Regression

ALPHA, PSI = 'alpha=pm.Exponential("alpha", 0.1)', 'psi=pm.Beta("psi", 1, 1)'
SKEW_NORMAL = "SkewNormal", 'mu={mu}, sigma=sigma, alpha=pm.Normal("skewness", 0, 4)'
WEIBULL = "Weibull", 'alpha=pm.LogNormal("shape"), beta=1 / lam'
# For a remedy and the family that the model has: the new distribution and its arguments.
LIKELIHOODS = {
    ("negative_binomial", "Poisson"): ("NegativeBinomial", f"mu={{mu}}, {ALPHA}"),
    ("beta_binomial", "Binomial"): ("BetaBinomial", "n=n, alpha=p * kappa, beta=(1 - p) * kappa"),
    ("zero_inflation", "Poisson"): ("ZeroInflatedPoisson", f"{PSI}, mu={{mu}}"),
    ("zero_inflation", "Binomial"): ("ZeroInflatedBinomial", f"{PSI}, n=n, p=p"),
    ("zero_inflation", "NegativeBinomial"): (
        "ZeroInflatedNegativeBinomial",
        f"{PSI}, mu={{mu}}, alpha=alpha",
    ),
    ("hurdle", "Poisson"): ("HurdlePoisson", f"{PSI}, mu={{mu}}"),
    ("student_t", "Normal"): ("StudentT", 'nu=pm.Gamma("nu", 2, 0.1), mu={mu}, sigma=sigma'),
    ("skew", "Normal"): SKEW_NORMAL,
    ("left_skew", "Normal"): SKEW_NORMAL,
    ("free_scale", "Exponential"): WEIBULL,
    ("narrower", "Exponential"): WEIBULL,
}


def pymc_line(remedy: Remedy, regression: Regression) -> str | None:
    """None where no short line would be right."""
    if (remedy.kind, regression.family) in LIKELIHOODS:
        return _likelihood(remedy, regression)
    if remedy.kind in ("free_scale", "narrower") and regression.support == "real":
        is_fixed = regression.scale == "fixed"
        return 'sigma = pm.HalfNormal("sigma", prior_sd)' if is_fixed else None
    values = [_values(column, regression) for column in remedy.columns]
    if not values or None in values or regression.support in ("category", "unknown"):
        return None
    if remedy.kind == "modelled_scale":
        effect = _effect(remedy.columns[0], regression, "sigma_")
        return f"sigma = sigma * pm.math.exp({effect})" if regression.support == "real" else None
    term = _term(remedy, regression)
    if regression.link == "identity":
        return term and f"{_mean(regression)} += {term}"
    return term and f"eta += {term}, where eta is the linear predictor."


def _mean(regression: Regression) -> str:
    return regression.mean if is_plain_name(regression.mean) else "mu"


def _likelihood(remedy: Remedy, regression: Regression) -> str | None:
    if (
        regression.is_censored
        or regression.is_truncated
        or regression.is_mixture
        or regression.zeros
    ):
        return None
    family, arguments = LIKELIHOODS[remedy.kind, regression.family]
    if remedy.kind == "skew" and regression.can_be_logged:
        family, arguments = "LogNormal", "mu={mu}, sigma=sigma"
    arguments = arguments.format(mu=_mean(regression))
    line = f"pm.{family}({quoted(regression.name)}, {arguments}, observed=...)"
    if family == "LogNormal":
        return f"{line}, with priors on the log scale."
    return f'kappa = pm.Exponential("kappa", 0.02); {line}' if family == "BetaBinomial" else line


def _values(column: str, regression: Regression) -> str | None:
    """The code for a column's numbers, if it has a name in the model or the table."""
    if column in regression.containers:
        return column if is_plain_name(column) else f"model[{quoted(column)}]"
    if column not in regression.table:
        return None
    values = f"data[{quoted(column)}]"
    if column in regression.dates:
        values = f'(pd.to_datetime({values}).pipe(lambda t: t - t.min()) / pd.Timedelta("1D"))'
    return f"{values}.to_numpy()"


def _slope(name: str, values: str | None) -> str:
    return f"pm.Normal({quoted(name)}, 0, prior_sd) * {values}"


def _by_level(name: str, column: str, regression: Regression) -> str:
    values = _values(column, regression)
    source = f"{values}.eval()" if column in regression.containers else values
    spread = f"pm.HalfNormal({quoted(f'{name}_sd')}, prior_sd)"
    effects = f"pm.Normal({quoted(name)}, 0, {spread}, shape=len(set({source})))"
    return f"{effects}[pd.factorize({source})[0]]"


def _effect(column: str, regression: Regression, prefix: str = "") -> str:
    if regression.kinds.get(column) in ("group", "category"):
        return _by_level(f"{prefix}by_{column}", column, regression)
    return _slope(f"{prefix}b_{column}", _values(column, regression))


def _term(remedy: Remedy, regression: Regression) -> str | None:
    first, last = remedy.columns[0], remedy.columns[-1]
    time = regression.time_among(remedy.columns)
    x, z, t = (_values(column, regression) for column in (first, last, time))
    has_levels = any(regression.kinds.get(c) in ("group", "category") for c in (first, last))
    match remedy.kind:
        case "term":
            return _effect(first, regression)
        case "bend" if not regression.is_curved(first):
            line = "" if regression.degrees.get(first) else f"{_effect(first, regression)} + "
            return line + _slope(f"b_{first}_squared", f"{x} ** 2")
        case "interaction" if not has_levels:
            return _slope(f"b_{first}_{last}", f"{x} * {z}")
        case "group_intercepts":
            return _by_level(f"by_{first}", first, regression)
        case "group_slopes" if regression.kinds.get(last) != "category":
            return f"{_by_level(f'{last}_by_{first}', first, regression)} * {z}"
        case "trend" if not regression.degrees.get(time):
            return _slope(f"b_{time}", t)
        case "step" if time not in regression.dates:
            return _slope("step", f"({t} >= change_point)")
        case "season":
            waves = ((f, f"pm.math.{f}(2 * np.pi * {t} / period)") for f in ("sin", "cos"))
            return " + ".join(_slope(f"season_{f}", wave) for f, wave in waves)
    return None
