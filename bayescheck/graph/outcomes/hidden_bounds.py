"""Censoring bounds that were made from the outcome, as in `upper = where(event, inf, t)`."""

import numpy as np

from bayescheck.common.errors import Unavailable
from bayescheck.common.text import listing
from bayescheck.graph.model import ModelGraph


def censored_by_outcome(model: ModelGraph) -> list[str]:
    """The observed variables in which a row has a real bound only if it was censored."""
    found = []
    for name, observed in model.variables.observed.items():
        if (distribution := model.distribution(name)).is_censored:
            anywhere = model.space.constrain(model.space.origin[None])[0]
            low, high = (bound.ravel() for bound in distribution.bounds(anywhere))
            if _are_hidden(observed.ravel(), high) or _are_hidden(-observed.ravel(), -low):
                found.append(name)
    return found


def _are_hidden(observed: np.ndarray, upper: np.ndarray) -> bool:
    """The other rows' bounds are one value beyond all the data, or their own value plus a step."""
    censored = observed >= upper
    if censored.all() or not censored.any():
        return False
    others = upper[~censored]
    if others.min() == others.max() > observed.max():
        return True
    steps = others - observed[~censored]
    return bool(others.min() < others.max() and np.allclose(steps, steps[0], atol=0))


def check_repeatable(source: ModelGraph) -> None:
    """Refuse where simulated data would not come from the experiment that was run."""
    if names := censored_by_outcome(source):
        raise Unavailable(
            f"The censoring bounds of {listing(names)} were made from the outcome: only the "
            "censored rows have one. Data simulated at these bounds would be censored less than "
            "the real data were.",
            "Give every row the bound at which it would have been censored, such as the end of "
            "its follow-up.",
        )
