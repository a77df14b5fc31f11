"""Under flat priors, some data cannot be predicted from the rest at all."""

from collections.abc import Sequence

import numpy as np

from bayescheck.graph.draws import Draws, take
from bayescheck.graph.model import ModelGraph

# The singular value decomposition of a larger matrix would take longer than LOO itself.
MAX_CELLS = 2 * 10**7
# Central differences of this many posterior standard deviations are accurate to about its square.
STEP = 1e-4
# So a smaller singular value is their error, and a leverage this near to one is one.
MIN_SINGULAR_VALUE, FULL_LEVERAGE = 1e-5, 1 - 1e-9


def leverages(model: ModelGraph, draws: Draws, names: Sequence[str]) -> np.ndarray | None:
    """An orthonormal basis, as (observation, direction), for how flat-prior variables act on data.

    Held-out rows that span a whole direction by themselves leave it without any information.
    """
    # A variable with group effects below it is informed through them.
    above = {
        parent for name in model.roles.named("group") for parent in model.dependencies.parents(name)
    }
    flat = [model.space.parts[name] for name in model.roles.improper if name not in above]
    coordinates = [at for part in flat for at in range(part.start, part.stop)]
    terms = [
        name for name in [*names, *model.roles.likelihood] if model.likelihood(name).factorises
    ]
    terms = list(dict.fromkeys(terms))
    rows = sum(int(np.prod(model.likelihood(name).shape)) for name in terms)
    if not coordinates or not set(names) <= set(terms) or rows * len(coordinates) > MAX_CELLS:
        return None
    trial = model.space.flatten(take(draws, slice(50)))
    steps = np.zeros((len(coordinates), trial.shape[1]))
    steps[np.arange(len(coordinates)), coordinates] = STEP * (trial.std(axis=0) + 1e-8)[coordinates]
    moved = model.space.constrain(trial[-1] + np.vstack([steps, -steps]))[0]
    values = np.hstack(
        [
            model.likelihood(name).pointwise.over(moved)[0].reshape(2 * len(steps), -1)
            for name in terms
        ]
    )
    scores = np.nan_to_num(np.subtract(*np.split(values, 2))).T
    scores /= np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1e-300)
    basis, sizes, _ = np.linalg.svd(scores, full_matrices=False)
    return basis[:, sizes > MIN_SINGULAR_VALUE]


def is_alone(basis: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the other rows leave some direction undetermined."""
    own = basis[rows]
    return bool(np.sum(own**2) > FULL_LEVERAGE and np.linalg.norm(own, 2) > FULL_LEVERAGE)
