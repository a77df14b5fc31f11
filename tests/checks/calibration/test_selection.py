import numpy as np
import pymc as pm
import pytest
from fits import Regression, line

import bayescheck as bc


@pytest.mark.slow
def test_intervals_after_selection_under_cover():
    """BIC chooses among ten covariates that are correlated with the protected first one."""
    rng, n = np.random.default_rng(0), 250
    others = rng.normal(size=(n, 10))
    x = np.column_stack([others.sum(axis=1) + 0.7 * rng.normal(size=n), others])
    beta = np.r_[0.0, np.full(10, 0.12)]
    subsets = np.c_[np.ones(1024), (np.arange(1024)[:, None] >> np.arange(10)) & 1]
    gram = subsets[:, :, None] * (x.T @ x) * subsets[:, None]
    inverse = np.linalg.pinv(gram, hermitian=True)

    def best(y):
        explained = inverse @ (x.T @ y) @ (x.T @ y)
        return np.argmax(explained - np.log(n) * subsets.sum(axis=1))

    direct = []
    for y in rng.normal(x @ beta, 1, (3000, n)):
        chosen = inverse[best(y)]
        direct.append(abs(chosen[0] @ x.T @ y) < 1.96 * np.sqrt(chosen[0, 0]))
    with pm.Model() as model:
        slopes = pm.Normal("beta", 0, 10, shape=11) * pm.Data("kept", np.ones(11))
        pm.Normal("y", x @ slopes, 1, observed=np.zeros(n))
    found = bc.coverage(
        model,
        {"beta": beta},
        0.95,
        150,
        select=lambda data: {"kept": subsets[best(data["y"])]},
        draws=600,
    )
    row = found.table.loc["beta[0]"]
    assert row["coverage"] == pytest.approx(np.mean(direct), abs=3 * row["mcse"])
    assert row["coverage"] < 0.95 - 3 * row["mcse"]


@pytest.mark.slow
def test_a_selection_step_can_return_a_model():
    full = Regression(*line(), draws=4)
    row = bc.coverage(
        full.model, {"beta": [0, 1]}, n_sims=60, select=lambda data: full.model
    ).table.iloc[0]
    assert row["coverage"] == pytest.approx(0.9, abs=0.12)
