"""Finds parameters that the data do not fix, alone or apart from one another."""

import numpy as np

from bayescheck.checks.shared import residuals
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.findings import Finding
from bayescheck.common.remedies import Remedy
from bayescheck.common.text import listing
from bayescheck.fit.inference_data import Names
from bayescheck.graph.draws import evenly_spaced
from bayescheck.numerics.discrepancy import midranks, unit

# A judgement: a posterior is still its prior if it keeps this share of the prior's width...
PRIOR_WIDTH = 0.9
# ...and its centre moved by less than this many prior standard deviations.
PRIOR_SHIFT = 0.25
# A judgement: at this variance inflation a combination is known ten times better than its parts.
MAX_INFLATION = 100
# An eigenvalue under this is rounding: the dependence is a constraint, as in a simplex.
EXACT = 1e-10
# A judgement: a smaller loading gives under 4% of an eigenvector's squared length.
MIN_LOADING = 0.2
# More draws than this cost time, and barely sharpen a correlation matrix.
MAX_DRAWS = 2000
# With fewer draws for each element, chance alone gives small eigenvalues.
DRAWS_PER_ELEMENT = 5
# A judgement: a vector is computed from fewer values if most of its eigenvalues are under this.
DERIVED = 1e-8


def uninformed(fitted: FittedModel) -> list[Finding]:
    """A note on parameters whose posterior is as wide as their prior, and in the same place."""
    labels = []
    for name in fitted.model.roles.named("prior") if fitted.model else ():
        if (z := residuals.prior_scores(fitted, name)) is not None and name in fitted.fit.posterior:
            is_prior = (z.std(axis=0) > PRIOR_WIDTH) & (np.abs(z.mean(axis=0)) < PRIOR_SHIFT)
            elements = fitted.fit.labels(name)
            labels += [elements[at] for at in np.flatnonzero(is_prior)]
    if not labels:
        return []
    message = f"The data did not inform {listing(labels)}: the posterior is still the prior."
    advice = "Do not report these as estimates. Check that they enter the likelihood."
    return [
        Finding("sensitivity.uninformed", "note", message, advice, len(labels), variable=labels[0])
    ]


def sampled_elements(
    fitted: FittedModel, var_names: Names, most: int
) -> tuple[list[str], np.ndarray]:
    """Labels and draws, as (element, draw), of the leading variables that were sampled.

    Quantities that are computed from those lie along ridges however well the data fix them.
    """
    fit, model, names = fitted.fit, fitted.model, fitted.leading(var_names)
    if model is None:
        names = [name for name in names if var_names is not None or not _is_derived(fitted, name)]
        return fitted.varying(names, most) if names else ([], np.empty((0, fit.n_draws)))
    free = [name for name in model.variables.free if name in fit.posterior]
    if var_names is None and not set(names) <= set(free):
        names = model.roles.named("prior")
    names = [name for name in names if name in free]
    # The model's own draws: Bambi samples a centred intercept, and stores it uncentred.
    series = {
        label: values
        for name in names
        for label, values in zip(
            fit.labels(name)[:most], fitted.draws[name].reshape(fit.n_draws, -1).T, strict=False
        )
        if np.isfinite(values).all() and np.ptp(values)
    }
    labels = list(series)[:most]
    return labels, np.array([series[label] for label in labels], float).reshape(-1, fit.n_draws)


def _is_derived(fitted: FittedModel, name: str) -> bool:
    """Without the model: whether it has a value for each observation, or few free directions."""
    draws = fitted.varying([name])[1]
    if len(draws) < 2:
        return False
    shape = fitted.fit.posterior[name].shape[2:]
    if any(shape == outcome.points.shape for outcome in fitted.outcomes.values()):
        return True
    scores = unit(draws[:, evenly_spaced(draws.shape[1], MAX_DRAWS)])
    return bool(np.median(np.linalg.eigvalsh(scores @ scores.T)) < DERIVED)


def collinearity(labels: list[str], draws: np.ndarray) -> list[Finding]:
    """A note on elements whose draws, as (element, draw), lie along a ridge."""
    eigenvalues = _ridges(labels, draws[:, evenly_spaced(draws.shape[1], MAX_DRAWS)])
    if not eigenvalues:
        return []
    factor, first = min(eigenvalues.values()) ** -0.5, next(iter(eigenvalues))
    message = (
        f"Nearly not identifiable: the data fix a combination of {listing(eigenvalues)} about "
        f"{factor:,.0f} times better than they fix each one."
    )
    advice = "Centre the predictors, drop a redundant term, or report the combination."
    remedy = Remedy("reparameterise", first)
    return [
        Finding(
            "sensitivity.identifiability",
            "note",
            message,
            advice,
            factor,
            variable=first,
            size=factor,
            remedy=remedy,
        )
    ]


def _ridges(labels: list[str], draws: np.ndarray) -> dict[str, float]:
    """Each element that loads on a small eigenvalue of the correlations, with that eigenvalue."""
    if not 1 < len(labels) < draws.shape[1] / DRAWS_PER_ELEMENT:
        return {}
    found: dict[str, float] = {}
    for values in (draws, midranks(draws)):  # Ranks reveal a curved ridge, such as a product.
        eigenvalues, eigenvectors = np.linalg.eigh(unit(values) @ unit(values).T)
        for eigenvalue, loadings in zip(eigenvalues, np.abs(eigenvectors.T), strict=True):
            if EXACT < eigenvalue < 1 / MAX_INFLATION:
                found |= {labels[at]: eigenvalue for at in np.flatnonzero(loadings > MIN_LOADING)}
        if eigenvalues[0] <= EXACT:
            break
    return found
