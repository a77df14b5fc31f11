"""Lines up two models' pointwise elpds, and refuses those that are not about the same data."""

from collections.abc import Mapping

import numpy as np

from bayescheck.checks.cross_validation.elpd import Elpd
from bayescheck.common.errors import InputError
from bayescheck.common.text import listing
from bayescheck.fit.labels import aligned
from bayescheck.graph.likelihood.base import GIVEN_THE_REST, ONE_STEP_AHEAD

# Data that agree this closely are the same, even if one copy was stored in single precision.
SAME_DATA = 1e-6


def paired(results: dict[str, Elpd], name: str, best: str) -> np.ndarray:
    """One model's pointwise values in the best model's order, if both predict the same data."""
    candidate, reference, both = results[name], results[best], f"{name} and {best}"
    if not np.isfinite(candidate.elpd):
        raise InputError(f"{name} has no elpd, because its refits failed.")
    for rival, result in results.items():
        if not _is_same_task(candidate.task, result.task):
            raise InputError(
                f"{name} and {rival} predict different things: {candidate.task}; and "
                f"{result.task}. Cross-validate them in the same way; for a series, by bc.lfo."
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


def _is_same_task(first: str, second: str) -> bool:
    """Independent observations go with either way of conditioning, and `lfo` imposes its own."""
    own, other = set(first.split(", ")), set(second.split(", "))
    ways = {ONE_STEP_AHEAD, GIVEN_THE_REST}
    if own - ways != other - ways:
        return False
    return "steps" in own or own == other or not (own & ways and other & ways)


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
