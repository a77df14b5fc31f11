"""Stacking weights (Yao, Vehtari, Simpson and Gelman, 2018)."""

import numpy as np
from scipy import optimize

# A judgement: enough EM steps for the optimiser to start near the optimum.
EM_STEPS = 50
# Keeps the loss and its gradient finite where a weight reaches zero.
MIN_DENSITY = 1e-12
# A weight under this is the optimiser's rounding of zero.
ZERO_WEIGHT = 1e-10


def stacking_weights(elpd: np.ndarray) -> np.ndarray:
    """Weights on the simplex for pointwise elpd laid out as (observation, model)."""
    # Each row is relative to its best model, so a point that all predict badly cannot underflow.
    density = np.exp(elpd - elpd.max(axis=1, keepdims=True))
    n_models = density.shape[1]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        mixture = np.maximum(density @ weights, MIN_DENSITY)
        return -np.log(mixture).mean(), -(density.T @ (1 / mixture)) / len(density)

    # EM steps never leave the simplex, and bring the optimiser close enough to finish.
    weights = np.full(n_models, 1 / n_models)
    for _ in range(EM_STEPS):
        weights *= -loss(weights)[1]
    found = optimize.minimize(
        loss,
        weights,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * n_models,
        constraints=optimize.LinearConstraint(np.ones(n_models), 1, 1),
        options={"ftol": 1e-14},
    )
    weights = (
        np.where(found.x < ZERO_WEIGHT, 0, found.x) if found.fun <= loss(weights)[0] else weights
    )
    return weights / weights.sum()
