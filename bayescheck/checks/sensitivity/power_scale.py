"""How much would the posterior move if the prior, or the likelihood, were slightly stronger?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayescheck.checks.sensitivity.conflict import diagnose, sensitivity_findings, unreliable
from bayescheck.checks.sensitivity.priors import log_priors
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.quantities import Quantities, evaluated
from bayescheck.common.charts import Chart, mark, scatter
from bayescheck.common.errors import InputError, Unavailable
from bayescheck.common.result import Result
from bayescheck.common.tables import Table
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.graph.opening import ModelLike
from bayescheck.numerics.psis import k_limit
from bayescheck.numerics.sensitivity import scaling_weights, sensitivity

# A judgement: with fewer, the Pareto fit that vouches for the weights has under 20 draws.
MIN_DRAWS = 100


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PowerScale(Result):
    """How much each quantity depends on the priors and on the likelihood.

    Attributes
    ----------
    table : pandas.DataFrame
        Each quantity's sensitivities, their Monte Carlo errors and a diagnosis.
    scaled : list of str
        The priors that were scaled.
    pareto_k : dict of float
        The Pareto shape of the importance weights, for the "prior" and the "likelihood".
    reliable : bool
        Whether both shapes are small enough for the weights to be trusted.
    by_prior : pandas.DataFrame
        With `each=True`, the sensitivity to each prior alone.
    """

    title = "Sensitivity to the prior and the likelihood"

    scaled: list[str]
    pareto_k: dict[str, float]
    reliable: bool
    by_prior: pd.DataFrame

    def shown_table(self) -> Table:
        """Give the table as it is displayed.

        Returns
        -------
        Table
            The quantities that depend most on the prior come first.
        """
        return Table.of(self.table.sort_values("prior", ascending=False))


@checks_order
def power_scale(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    *,
    var_names: Names = None,
    priors: Names = None,
    quantities: Quantities | None = None,
    each: bool = False,
    thresholds: Thresholds = DEFAULT,
) -> PowerScale:
    """Measure the sensitivity to raising the priors, or the likelihood, to a power near 1.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model, optional
        The model that was fitted. Without it, the fit must store `log_prior` and `log_likelihood`.
    var_names : str or list of str, optional
        The variables to measure. By default all, except Deterministics of over 2,000 elements.
    priors : str or list of str, optional
        The priors to scale. By default the top-level ones.
    quantities : dict of callable, optional
        Further functions of one draw to measure, such as ``{"gap": lambda p: p["a"] - p["b"]}``.
    each : bool, default False
        Also scale the priors one at a time.
    thresholds : Thresholds, optional
        `sensitivity` marks a quantity as sensitive, and `false_alarm` sets how far in its prior's
        tail the data must lie for a conflict to warn.

    Returns
    -------
    PowerScale
        `table` has the sensitivities; see also `scaled`, `by_prior`, `pareto_k` and `reliable`.

    Raises
    ------
    Unavailable
        If a density is missing, there are under 100 draws, or the draws are tempered.

    References
    ----------
    Kallioinen, Paananen, Bürkner and Vehtari (2024). Detecting and diagnosing prior and likelihood
    sensitivity with power-scaling. Statistics and Computing 34, 57.

    Examples
    --------
    >>> bc.power_scale(fit, model).table.loc["b", "diagnosis"]
    '✓'
    """
    fitted = FittedModel.of(fit, model, thresholds)
    fitted.check_plain()
    if fitted.fit.n_draws < MIN_DRAWS:
        raise Unavailable(
            f"{fitted.fit.n_draws} draws are too few for power-scaling.", "Sample more."
        )
    terms = log_priors(fitted, priors)
    densities = {"prior": sum(terms.values(), np.zeros(fitted.fit.n_draws))}
    densities["likelihood"] = fitted.log_likelihood
    components = [*densities.items(), *(terms.items() if each else ())]
    weights, ks = zip(*(scaling_weights(_finite(name, v)) for name, v in components), strict=True)
    labels, variables, value, error = _measure(
        fitted, var_names, quantities or {}, np.stack(weights)
    )
    index = pd.Index(labels, name="parameter")
    table = pd.DataFrame({"prior": value[0], "likelihood": value[1]}, index)
    reliable = max(ks[:2]) <= k_limit(fitted.fit.n_draws)
    table["diagnosis"] = (
        diagnose(table, fitted.thresholds.sensitivity) if reliable else "unreliable"
    )
    table = table.assign(prior_mcse=error[0], likelihood_mcse=error[1])
    pareto_k = {"prior": ks[0], "likelihood": ks[1]}
    # An offset means nothing by itself, and the centred form of the model has none.
    auxiliary = fitted.model.roles.named("offset", "imputed") if fitted.model else []
    graded = table[~np.isin(variables, auxiliary)]
    return PowerScale(
        table=table,
        scaled=list(terms),
        pareto_k=pareto_k,
        reliable=reliable,
        by_prior=pd.DataFrame(value[2:].T, index, list(terms) if each else []),
        findings=sensitivity_findings(fitted, graded, list(terms))
        if reliable
        else [unreliable(pareto_k)],
        charts=[_chart(graded, fitted.thresholds.sensitivity)],
    )


def _finite(name: str, density: np.ndarray) -> np.ndarray:
    if bad := np.count_nonzero(~np.isfinite(density)):
        raise InputError(
            f"The log density of the {name} is NaN or infinite in {bad:,} draws. "
            "Check the draws, and that they lie in its support."
        )
    return density


def _measure(
    fitted: FittedModel, var_names: Names, quantities: Quantities, weights: np.ndarray
) -> tuple[list[str], list[str], np.ndarray, np.ndarray]:
    """Each element's label and variable, and its sensitivities and their errors."""
    fit = fitted.fit
    sets = [(name, fit.labels(name), fit.matrix(name)) for name in fitted.diagnosed(var_names)]
    if quantities:
        derived = evaluated(quantities, {name: fit.values(name) for name in fit.posterior})
        sets.append(("", list(derived), np.array(list(derived.values()))))
    results = [sensitivity(draws, weights, fit.r_eff) for _, _, draws in sets]
    value, error = (np.hstack(parts) for parts in zip(*results, strict=True))
    labels = [label for _, elements, _ in sets for label in elements]
    return labels, [name for name, elements, _ in sets for _ in elements], value, error


def _chart(table: pd.DataFrame, threshold: float) -> Chart:
    prior, likelihood = table["prior"].to_numpy(), table["likelihood"].to_numpy()
    marks = [
        *scatter(likelihood, prior, prior >= threshold, "depends on the prior"),
        mark("hline", y=threshold, tone="guide"),
        mark("vline", threshold, tone="guide"),
    ]
    caption = (
        "Healthy: below the horizontal line. Upper right is a conflict between prior and "
        "data; upper left, a prior that the data do not overcome."
    )
    return Chart(
        "Sensitivity of each quantity", caption, "to the likelihood", "to the prior", marks
    )
