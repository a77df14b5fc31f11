import numpy as np
import pymc as pm
import pytest
from fits import statuses, tree
from scipy import stats

import bayescheck as bc
from bayescheck.numerics.events import Events, saddlepoint


def one_rate(y, x, family, rng):
    """A model that leaves x out, with exact draws."""
    is_binary, events = family is pm.Bernoulli, y.sum()
    with pm.Model() as model:
        pm.Data("x", x)
        family("y", (pm.Beta if is_binary else pm.Gamma)("rate", 1, 1), observed=y)
    if is_binary:
        return tree(posterior={"rate": rng.beta(1 + events, 1 + len(y) - events, 400)}), model
    return tree(posterior={"rate": rng.gamma(1 + events, 1 / (1 + len(y)), 400)}), model


@pytest.mark.parametrize("family", [pm.Bernoulli, pm.Poisson])
@pytest.mark.parametrize("slope", [0, 0.8])
def test_an_omitted_predictor_of_rare_events(family, slope):
    rng = np.random.default_rng(0)
    x = rng.normal(size=30_000)
    y = rng.binomial(1, np.exp(-6 + slope * x))
    found = bc.misfit(*one_rate(y, x, family, rng))
    assert any(finding.is_alarm for finding in found.findings) == bool(slope)
    if slope:
        first = found.findings[0]
        assert (first.code, first.status, first.columns) == ("predictive.trend", "fail", ("x",))
        assert 2 * first.size == pytest.approx(slope, rel=0.25)


def test_rare_events_in_stored_replicates():
    rng = np.random.default_rng(0)
    x = rng.normal(size=10_000)
    y = rng.binomial(1, np.exp(-5.5 + 0.8 * x))
    rate = rng.beta(1 + y.sum(), len(y) - y.sum(), 200)
    replicates = rng.binomial(1, rate[:, None], (200, len(y)))
    fit = tree(
        posterior={"rate": rate}, posterior_predictive={"y": replicates}, observed_data={"y": y}
    )
    fit["constant_data"] = fit.observed_data.dataset.assign(x=("y_dim_0", x))[["x"]]
    assert statuses(bc.misfit(fit), "predictive.trend") == {"fail"}


@pytest.mark.parametrize("count", [4, 8])
def test_the_saddlepoint_tail_is_the_binomial_one(count):
    null = stats.binom(500, 0.002)
    z = saddlepoint((count - null.mean()) / null.std(), np.ones(500), np.full(500, 0.002))
    assert null.sf(count) < stats.norm.sf(z) < null.sf(count - 1)


def test_a_handful_of_events_and_a_skewed_covariate_keep_the_level():
    rng = np.random.default_rng(0)
    x, z = rng.lognormal(size=400), []
    for y in rng.random((1000, 400)) < 0.01:
        rate = rng.beta(1 + y.sum(), 401 - y.sum(), (50, 1))
        z.append(Events(1.0 * y, rate * np.ones(400)).along(x - x.mean())[0])
    assert np.sum(np.abs(z) > stats.norm.isf(0.005)) <= stats.binom.isf(0.01, 1000, 0.01)


def test_a_lone_gross_outlier_among_many_rows_is_an_alarm():
    rng = np.random.default_rng(0)
    y = np.append(rng.normal(size=150_000), 12)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=y)
    fit = tree(posterior={"mu": rng.normal(y.mean(), len(y) ** -0.5, 400)})
    assert statuses(bc.misfit(fit, model), "predictive.outlier") == {"fail"}
