"""The estimates, and what is odd about the posterior itself."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayescheck.checks.sensitivity.heavy_tails import has_heavy_tails, heavy_tails
from bayescheck.checks.sensitivity.identifiability import collinearity, sampled_elements, uninformed
from bayescheck.checks.sensitivity.influence import influence
from bayescheck.checks.sensitivity.separation import separation
from bayescheck.checks.shared.angles import with_angles_centred
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.quantities import estimates_chart, interval_table
from bayescheck.common.errors import Unavailable
from bayescheck.common.result import Result
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.opening import ModelLike

# Elements that are summarised: the table stays small enough to store in a report.
MAX_LISTED = 5000
# Elements that are searched for collinearity, which costs the cube of their number.
MAX_CORRELATED = 200
# Elements on which influence is measured, each at the cost of a pass over the log-likelihood.
MAX_INFLUENCED = 30
# A judgement: with fewer, the 5% quantile rests on under five draws.
MIN_DRAWS = 100
# The plot shows the leading parameters, and fills up to this many rows with others.
MIN_PLOTTED = 8


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Estimates(Result):
    """A summary of the posterior.

    Attributes
    ----------
    table : pandas.DataFrame
        Each element's `mean`, `sd`, `5%`, `median` and `95%`. Where the tails are too heavy for a
        mean, `mean` and `sd` are NaN and the quantiles stand. An angle is summarised around its
        circular mean, so its interval may reach past pi.
    """

    title = "Estimates"


@checks_order
def estimates(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    *,
    var_names: Names = None,
    data: pd.DataFrame | None = None,
    thresholds: Thresholds = DEFAULT,
) -> Estimates:
    """Summarise the posterior, and look for separation, heavy tails, collinearity and influence.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model, optional
        The model that was fitted. Without it, separation and uninformed parameters are not sought.
    var_names : str or list of str, optional
        The variables to summarise. By default all but non-centred offsets, top-level ones first.
    data : pandas.DataFrame, optional
        A row for each observation. Its columns name the predictors that separate an outcome.
    thresholds : Thresholds, optional
        The limits to grade against, as in `audit`.

    Returns
    -------
    Estimates
        `table` has each element's mean, standard deviation and quantiles.

    Raises
    ------
    Unavailable
        If there are under 100 draws, or nothing varies.

    References
    ----------
    Konis (2007). Linear programming algorithms for detecting separated data in binary logistic
    regression models. DPhil thesis, University of Oxford.

    Giordano and Broderick (2023). The Bayesian infinitesimal jackknife for variance.
    arXiv:2305.06466.

    Examples
    --------
    >>> round(bc.estimates(fit, model).table.loc["b", "mean"])
    2
    """
    fitted = with_angles_centred(FittedModel.of(fit, model, thresholds, data))
    leading = fitted.leading(var_names)
    others = _others(fitted, leading) if var_names is None else []
    labels, draws = fitted.varying(leading + others, MAX_LISTED)
    if not labels or fitted.fit.n_draws < MIN_DRAWS:
        raise Unavailable("There are too few usable draws to summarise.", "Sample at least 1,000.")
    table = interval_table(dict(zip(labels, draws, strict=True)))
    heavy = table.index[has_heavy_tails(draws)]
    table.loc[heavy, ["mean", "sd"]] = np.nan
    findings = [
        *separation(fitted, has_heavy_tails=not heavy.empty),
        *heavy_tails(table.loc[heavy]),
        *uninformed(fitted),
        *collinearity(*sampled_elements(fitted, var_names, MAX_CORRELATED)),
    ]
    labels, draws = fitted.varying(leading, MAX_CORRELATED)
    if labels:
        findings += influence(fitted, labels[:MAX_INFLUENCED], draws[:MAX_INFLUENCED])
    chart = estimates_chart("Estimates", table.iloc[: max(len(labels), MIN_PLOTTED)])
    return Estimates(table=table, findings=findings, charts=[chart])


def _others(fitted: FittedModel, leading: list[str]) -> list[str]:
    offsets = fitted.model.roles.named("offset") if fitted.model else []
    return [name for name in fitted.fit.posterior if name not in leading + offsets]
