"""Mass that a weaker likelihood opens, away from the mode that refits and reweighting stay in."""

from functools import partial
from typing import Any

import numpy as np

from bayescheck.common.errors import Unavailable
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.simulation import forward_prior
from bayescheck.numerics.far_mass import Weighted, far_mass
from bayescheck.numerics.periodic import one_period
from bayescheck.refit.config import Initialisation
from bayescheck.refit.target import Target

# A judgement: in more dimensions, importance sampling would find nothing.
MAX_SEARCHED = 32
# A judgement of speed: each round evaluates about CELLS observations, within these many draws.
CELLS, MIN_DRAWS, MAX_DRAWS = 10**6, 1000, 5000
# Enough for the quartiles of the prior.
PRIOR_DRAWS = 200
# A judgement: a prior that cannot be drawn from is taken to be this many times the posterior.
UNKNOWN_WIDTH = 50
# A vague prior is searched within this many times the posterior's width, so that squares of
# distances stay finite.
MAX_WIDTH = 1e8
IMPORTANCE = "importance sampling"
MISSED = "missed mass far from the fit's mode, which could not be weighed"


def can_search(model: ModelGraph) -> bool:
    """Whether the model is continuous, and small enough."""
    return model.space.is_smooth and model.space.size <= MAX_SEARCHED


def other_modes(model: ModelGraph, target: Target, found: np.ndarray, seed: Any) -> Weighted | None:
    """Weighted draws from the whole target, if the vectors in `found` miss a part that matters."""
    if not can_search(model):
        return None
    rng, found = np.random.default_rng(seed), found[np.isfinite(found).all(axis=1)]
    if len(found) <= model.space.size or not np.ptp(found, axis=0).all():
        return None
    density, found = one_period(partial(model.density, target=target), found, model.space.periodic)
    cells = max(map(model.variables.size, model.variables.shapes))
    size = int(np.clip(CELLS // cells, MIN_DRAWS, MAX_DRAWS))
    with np.errstate(all="ignore"):
        return far_mass(density, found, _prior(model, found, rng), size, rng)


def _prior(model: ModelGraph, found: np.ndarray, rng: np.random.Generator) -> Initialisation:
    own = Initialisation.around(found, dense=False)
    try:
        vectors = model.space.flatten(forward_prior(model, PRIOR_DRAWS, rng, {}))
    except (Unavailable, ValueError):
        return own._replace(scale=UNKNOWN_WIDTH * own.scale)
    reach = MAX_WIDTH * own.scale
    vectors = np.clip(np.nan_to_num(vectors), own.centre - reach, own.centre + reach)
    return Initialisation.around(vectors, dense=False)
