"""What can change about a posterior without changing its graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Target:
    """Exact LOO, K-fold, tempering, bagging and SBC differ only in these."""

    data: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Values in place of the observed ones."""
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)
    """A weight for each observation of a likelihood term. Zero drops the observation."""
    likelihood: float = 1.0
    prior: float = 1.0
    """The power of the top-level priors."""
    extra: Mapping[str, np.ndarray] = field(default_factory=dict)
    """A second data set, which counts beside the first."""


AS_FITTED = Target()
