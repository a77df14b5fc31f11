import numpy as np
import pymc as pm
import pytest
from fits import Regression, line, tree
from scipy import stats

import bayescheck as bc
from bayescheck.checks.shared.fitted import FittedModel

ROWS = np.arange(40)


@pytest.fixture(scope="module")
def outlier():
    """One far outlier at high leverage. Sharing the case shares its compiled model."""
    x, y = line()
    x[25, 1], y[25] = 5, -15
    exact = Regression(x, y)
    return exact, FittedModel(exact.fit, exact.model)


def test_evidence_and_bayes_factors(outlier):
    exact, case = outlier
    found = bc.evidence(case)
    assert found.log_evidence == pytest.approx(exact.log_evidence(ROWS), abs=4 * found.mcse)
    wider = Regression(exact.x, exact.y, scale=10.0)
    assert found.table.loc[2.0, "log_evidence"] == pytest.approx(wider.log_evidence(ROWS), abs=0.02)
    table = bc.compare({"a": case, "b": (wider.fit, wider.model)}, bayes_factors=True).table
    factor = table.loc["b", "log_bayes_factor"] - table.loc["a", "log_bayes_factor"]
    assert factor == pytest.approx(wider.log_evidence(ROWS) - exact.log_evidence(ROWS), abs=0.02)


def test_evidence_normalises_a_prior_that_a_potential_cuts():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Potential("tilt", -(mu**2) / 2)
        pm.Normal("y", mu, 1, observed=[1.0, 2.0])
    fit = tree(posterior={"mu": rng.normal(0.75, 0.5, 4000)})
    exact = stats.multivariate_normal(cov=0.5 + np.eye(2)).logpdf([1, 2])
    assert bc.evidence(fit, model).log_evidence == pytest.approx(exact, abs=0.02)
