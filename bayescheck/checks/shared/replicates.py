"""Replicated data, from the model or as the fit stores them."""

from dataclasses import dataclass

import numpy as np

from bayescheck.checks.shared.fitted import GIVE_MODEL, FittedModel
from bayescheck.common.errors import Unavailable
from bayescheck.fit.labels import SAMPLE, aligned
from bayescheck.fit.outcomes import Outcome, counterpart
from bayescheck.graph.draws import evenly_spaced, take


@dataclass(frozen=True)
class Replicates:
    """Replicated data as (draw, ...), and the posterior draws that they belong to, if known."""

    values: np.ndarray
    rows: np.ndarray | None


def replicate(
    fitted: FittedModel,
    outcome: Outcome,
    max_draws: int,
    seed: int,
    group: str = "posterior_predictive",
) -> Replicates:
    """Replicated data, at evenly spaced draws. The model is preferred to stored replicates."""
    model = fitted.model
    if model is None:
        return _stored(fitted, outcome, max_draws, group)
    rows, likelihood = (
        evenly_spaced(fitted.fit.n_draws, max_draws),
        model.likelihood(outcome.name),
    )
    blocks = model.expressions.blocks(likelihood.replicate, take(fitted.draws, rows), seed)
    return Replicates(np.concatenate(list(blocks)), rows)


def unpaired() -> Unavailable:
    """The error for a check that needs to know each stored replicate's posterior draw."""
    return Unavailable(
        "The stored replicates cannot be paired with posterior draws.",
        "Pass the model, or replicate the data at every draw.",
    )


def _stored(fitted: FittedModel, outcome: Outcome, max_draws: int, group: str) -> Replicates:
    assert outcome.data is not None
    array = counterpart(fitted.fit.group(group), outcome.name, outcome.data, len(fitted.outcomes))
    if array is None or not set(SAMPLE) <= set(array.dims):
        call = f"pm.sample_{group}()"
        raise Unavailable(
            f"The fit has no {group} draws of {outcome.name}.",
            f"{GIVE_MODEL}; or store them with {call}.",
        )
    paired = fitted.fit.paired(array) if group == "posterior_predictive" else None
    array = array if paired is None else paired
    array = aligned(array, outcome.data, f"The replicates of {outcome.name} and its data")
    chains, per_chain = array.shape[:2]
    step = -(-chains * per_chain // max_draws)
    rows = np.arange(chains * per_chain).reshape(chains, per_chain)[:, ::step].ravel()
    values = fitted.fit.read(array.isel(draw=slice(None, None, step)))
    return Replicates(values, None if paired is None else rows)
