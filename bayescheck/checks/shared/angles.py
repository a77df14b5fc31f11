"""Draws of angles, laid out so that the cut at pi does not split them."""

from copy import copy

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.numerics.periodic import around_mean


def with_angles_centred(fitted: FittedModel) -> FittedModel:
    """For summaries: the fit's angles lie around their circular means. `draws` is unchanged."""
    if fitted.model is None:
        return fitted
    from bayescheck.graph.outcomes.circular import angles

    fit = fitted.fit
    moved = {
        name: array.copy(data=around_mean(fit.values(name)).reshape(array.shape))
        for name in angles(fitted.model.variables)
        if (array := fit.posterior.get(name)) is not None
    }
    if not moved:
        return fitted
    centred = copy(fitted)
    centred.draws, centred.fit = fitted.draws, copy(fit)
    centred.fit.posterior = fit.posterior | moved
    return centred
