"""The widely applicable information criterion."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayescheck.checks.cross_validation.elpd import (
    MIN_DRAWS,
    Elpd,
    Layout,
    missing_values,
    sentence,
    unit_jacobians,
)
from bayescheck.checks.cross_validation.integrated import Integrated
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.types import LogJacobian
from bayescheck.checks.shared.units import Units
from bayescheck.common.charts import Chart, mark, scatter
from bayescheck.common.errors import InputError
from bayescheck.common.findings import Finding, graded
from bayescheck.common.grading import Consequence, of_fact
from bayescheck.common.text import plural
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.opening import ModelLike
from bayescheck.numerics.psis import k_limit

# Above this penalty for one observation, Vehtari, Gelman and Gabry (2017) found WAIC unreliable.
LARGE_PENALTY = 0.4


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Waic(Elpd):
    """WAIC on the elpd scale.

    Attributes
    ----------
    elpd, se, p, mcse : float
        The estimate, its standard error, the penalty used and the Monte Carlo error.
    reliable : bool
        Whether every observation's penalty and Pareto k are small.
    pointwise, pointwise_mcse : xarray.DataArray
        Each observation's term, and its Monte Carlo error.
    lppd : float
        The log pointwise predictive density, before the penalty.
    p_waic1, p_waic2 : float
        The penalties from differences and from variances.
    """

    title = "WAIC"

    lppd: float
    p_waic1: float
    p_waic2: float


@checks_order
def waic(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    *,
    var_names: Names = None,
    penalty: int = 2,
    log_jacobian: LogJacobian | None = None,
    by_row: bool = False,
    thresholds: Thresholds = DEFAULT,
) -> Waic:
    """Estimate predictive accuracy by the widely applicable information criterion.

    With the model, discrete states and an observation's own imputed values are integrated out.
    Group effects are not.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model, optional
        The model that was fitted.
    var_names : str or list of str, optional
        The observed variables to score; by default all.
    penalty : {1, 2}, default 2
        Whether the penalty comes from differences (1) or from variances (2).
    log_jacobian : array_like or dict of array_like, optional
        For a model of transformed data, log |d transformed / d original| at each observation.
        With several variables, give it by name.
    by_row : bool, default False
        Whether the same row of every variable counts as one observation.
    thresholds : Thresholds, optional
        The cut-offs to grade against.

    Returns
    -------
    Waic
        On the elpd scale. Multiply by -2 for the deviance scale.

    Raises
    ------
    Unavailable
        If there is neither a model nor a stored log-likelihood.

    References
    ----------
    Watanabe (2010). Asymptotic equivalence of Bayes cross validation and widely applicable
    information criterion in singular learning theory. Journal of Machine Learning Research.

    Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
    cross-validation and WAIC. Statistics and Computing.

    Examples
    --------
    >>> round(bc.waic(fit, model).p)
    3
    """
    if penalty not in (1, 2):
        raise InputError(f"penalty must be 1 (differences) or 2 (variances); got {penalty!r}.")
    fitted = FittedModel.of(fit, model, thresholds)
    units = Units(fitted, var_names, by_row=by_row)
    units.check_several()
    likelihood = Integrated(units)
    likelihood.without_imputed()
    sums = likelihood.sums
    penalties = {1: 2 * (sums.lppd - sums.mean), 2: sums.variance}
    lppd = sums.lppd + unit_jacobians(units, log_jacobian)
    # The errors of a mean and of a variance, the latter for a chi-squared shape to be safe.
    mcse = np.sqrt(
        (sums.variance + 14 * sums.variance**2) / (fitted.fit.n_draws * fitted.fit.r_eff)
    )
    fields = Layout(units).fields(lppd - penalties[penalty], penalties[penalty], mcse)
    large = (sums.variance > LARGE_PENALTY) | (sums.k > k_limit(fitted.fit.n_draws))
    reliable = not large.any() and fitted.fit.n_draws >= MIN_DRAWS
    return Waic(
        **fields,
        reliable=reliable,
        has_jacobian=log_jacobian is not None or units.has_jacobian,
        lppd=float(lppd.sum()),
        p_waic1=float(penalties[1].sum()),
        p_waic2=float(penalties[2].sum()),
        findings=[_finding(fields, reliable, int(large.sum())), *missing_values(units)],
        charts=[_chart(sums.variance, large)],
    )


def _finding(fields: dict[str, Any], reliable: bool, n_large: int) -> Finding:
    """An unreliable WAIC is a note: it is no fault of the model, and LOO can replace it."""
    status, message = of_fact(Consequence.HARMLESS, not reliable), sentence("WAIC", fields)
    if n_large:
        message += (
            f" It is unreliable: {plural(n_large, 'observation')} with a penalty above "
            f"{LARGE_PENALTY} or a high Pareto k."
        )
    elif not reliable:
        message += " It is unreliable: too few draws."
    return graded("loo.waic", status, message, "Use LOO instead.", fields["elpd"])


def _chart(penalties: np.ndarray, large: np.ndarray) -> Chart:
    marks = [
        *scatter(np.arange(len(penalties)), penalties, large, "too large"),
        mark("hline", y=LARGE_PENALTY, tone="guide"),
    ]
    caption = "Healthy: every penalty lies below the line."
    return Chart("WAIC's penalty for each observation", caption, "observation", "penalty", marks)
