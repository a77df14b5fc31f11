import arviz as az
import numpy as np
import pytest
from fits import Regression, line

import bayescheck as bc
from bayescheck.checks.shared.fitted import FittedModel


@pytest.fixture(scope="module")
def outlier():
    """One far outlier at high leverage. Sharing the case shares its compiled model."""
    x, y = line()
    x[25, 1], y[25] = 5, -15
    exact = Regression(x, y)
    return exact, FittedModel(exact.fit, exact.model)


@pytest.mark.parametrize(
    ("likelihood", "prior", "method"),
    [
        (0.05, 1, "refit"),
        (0.3, 1, "refit"),
        (0.9, 1, "reweight"),
        (4, 1, "refit"),
        (1, 0.5, "reweight"),
        (1, 400, "refit"),
    ],
)
def test_tempering(outlier, likelihood, prior, method):
    exact, case = outlier
    found = bc.temper(case, likelihood=likelihood, prior=prior)
    mean, covariance = exact.posterior(likelihood, prior)
    summary, sd = az.summary(found.fit, round_to="none"), np.sqrt(np.diag(covariance))
    assert np.all(np.abs(summary["mean"] - mean) < 0.05 * sd)
    np.testing.assert_allclose(summary["sd"], sd, rtol=0.05)
    assert found.method == method
    assert found.samplers == ({found.fit.attrs["sampler"]: 1} if method == "refit" else {})
    with pytest.raises(bc.InputError, match="not the model's own posterior"):
        bc.loo(found.fit, exact.model)


def test_the_power_at_which_a_conclusion_flips(outlier):
    exact, case = outlier
    mean, covariance = exact.posterior(0.4)
    cut = mean[0] - 1.645 * covariance[0, 0] ** 0.5
    found = bc.temper_path(case, conclusion=lambda p: p["beta"][0] > cut)
    assert found.flip == pytest.approx(0.4, rel=0.15)
    assert bc.temper_path(case, powers=[0.5], conclusion=lambda p: p["beta"][0] > -9).flip is None
