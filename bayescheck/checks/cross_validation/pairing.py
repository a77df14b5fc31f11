"""Lines up two models' pointwise elpds, and refuses those that are not about the same data."""

from collections.abc import Mapping

import numpy as np

from bayescheck.checks.cross_validation.elpd import Elpd
from bayescheck.common.errors import InputError
from bayescheck.common.text import listing
from bayescheck.fit.labels import aligned

# Data that agree this closely are the same, even if one copy was stored in single precision.
SAME_DATA = 1e-6


def paired(results: dict[str, Elpd], name: str, best: str) -> np.ndarray:
    """One model's pointwise values in the best model's order, if both predict the same data."""
    candidate, reference, both = results[name], results[best], f"{name} and {best}"
    if not np.isfinite(candidate.elpd):
        raise InputError(f"{name} has no elpd, because its refits failed.")
    if candidate.task != reference.task:
        raise InputError(
            f"{both} predict different things: {candidate.task} and {reference.task}. "
            "Cross-validate them in the same way."
        )
    if (
        not (candidate.has_jacobian or reference.has_jacobian)
        and candidate.observed
        and reference.observed
    ):
        for own, other in _matched(candidate.observed, reference.observed, both):
            if not np.allclose(own, other, rtol=SAME_DATA, atol=0, equal_nan=True):
                raise InputError(
                    f"{both} were fitted to different data, so their elpds cannot be compared. If "
                    "one models a transform of the other, pass bc.loo(fit, log_jacobian=...) for "
                    "it."
                )
    values, others = (
        np.concatenate(side)
        for side in zip(*_matched(candidate.parts, reference.parts, both), strict=True)
    )
    if not np.array_equal(np.isnan(values), np.isnan(others)):
        raise InputError(f"{both} leave out different observations. Fit both to the same rows.")
    return values[~np.isnan(values)]


def _matched(
    candidate: Mapping, reference: Mapping, both: str
) -> list[tuple[np.ndarray, np.ndarray]]:
    if len(candidate) == len(reference) == 1:
        candidate = dict(zip(reference, candidate.values(), strict=True))
    if set(candidate) != set(reference):
        raise InputError(
            f"{both} score different variables: {listing(candidate)} and {listing(reference)}. "
            "Choose the shared ones with bc.loo(fit, var_names=...)."
        )
    return [
        (
            aligned(candidate[key], like, f"The observations of {both}").to_numpy().ravel(),
            like.to_numpy().ravel(),
        )
        for key, like in reference.items()
    ]
