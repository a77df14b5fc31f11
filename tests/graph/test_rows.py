"""What belongs to one row: its missing entries, its latent values and its Jacobian."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from fits import tree
from scipy import optimize, special, stats

import bayescheck as bc
from bayescheck.common.errors import InputError, Unavailable
from bayescheck.graph.opening import open_model
from bayescheck.graph.simulation import simulate_experiment

COV = 0.3 * np.eye(3) + 0.7
rng = np.random.default_rng(0)
Z, MU = rng.normal(3, 1, 30), rng.normal(size=2000)


def waic_of(pointwise):
    lppd = special.logsumexp(pointwise, axis=0) - np.log(len(pointwise))
    return np.sum(lppd - pointwise.var(axis=0, ddof=1))


def partly_missing(nu=None):
    y = np.random.default_rng(1).multivariate_normal(np.zeros(3), COV, 12)
    y[:3, 1] = y[2:5, 2] = y[-1] = np.nan
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        mu = pm.Normal("mu", 0, 3) * np.ones(3)
        if nu:
            pm.MvStudentT("y", nu=nu, mu=mu, scale=COV, observed=y)
        else:
            pm.MvNormal("y", mu, COV, observed=y)
    return y, model


@pytest.mark.parametrize("nu", [None, 5])
def test_missing_entries_are_integrated_out(nu):
    y, model = partly_missing(nu)

    def pointwise(mu):
        family = stats.multivariate_t if nu else stats.multivariate_normal
        rows = [(row[seen], COV[seen][:, seen]) for row in y[:-1] for seen in [~np.isnan(row)]]
        shape = {"df": nu} if nu else {}
        return np.array([family(0 * v, c, **shape).logpdf(v - mu[:, None]) for v, c in rows]).T

    mu = 0.25 * MU[:400]
    fit = tree(posterior={"mu": mu, "y_unobserved": MU[: 3600 // 2].repeat(2).reshape(400, 9)})
    table = bc.criteria(fit, model).table["value"]
    least = optimize.minimize(lambda m: -2 * pointwise(m).sum(), [0.0]).fun
    assert table["WAIC"] == pytest.approx(-2 * waic_of(pointwise(mu)), abs=0.02)
    assert table["BIC"] == pytest.approx(least + np.log(11), abs=1e-3)
    assert np.isfinite(table).all()


def test_missing_entries_are_simulated_with_the_observed():
    draws = {"mu": np.zeros(2000), "y_unobserved": np.zeros((2000, 9))}
    new, _ = simulate_experiment(open_model(partly_missing()[1]), draws, np.random.default_rng(0))
    found = np.corrcoef(new["y_observed"][:, 0], new["y_unobserved"][:, 0])[0, 1]
    assert found == pytest.approx(0.7, abs=0.05)


def measured(slope=True, scale=1):
    rng = np.random.default_rng(4)
    true = rng.normal(size=40)
    w, y = rng.normal(true, 0.6), rng.normal(1 + 0.8 * true, 0.5)
    with pm.Model() as model:
        x = pm.Normal("x", 0, scale, shape=40)
        pm.Normal("w", x, 0.6, observed=w)
        a = pm.Normal("a", 0, 3)
        pm.Normal("y", a + pm.Normal("b", 0, 3) * x if slope else a, 0.5, observed=y)
    return model, w, y


def test_true_covariates_are_latent_in_both_hypotheses():
    model, w, y = measured()

    def deviance(a, b):
        spread = np.sqrt(0.25 + b**2 * 0.36 / 1.36)
        return -2 * stats.norm.logpdf(y, a + b * w / 1.36, spread).sum()

    exact = deviance(y.mean(), 0) - optimize.minimize(lambda p: deviance(*p), [1, 1]).fun
    found = bc.lrt(measured(slope=False)[0], model, n_sims=0)
    assert found.statistic == pytest.approx(exact, abs=0.01)


def test_values_that_could_be_fixed_effects_are_asked_about():
    model = measured(scale=5)[0]
    fit = tree(posterior={"a": MU, "b": MU[::-1], "x": np.outer(MU, np.ones(40))})
    with pytest.raises(Unavailable, match="latent values or fixed effects"):
        bc.lrt(measured(False, 5)[0], model, n_sims=0)
    with pytest.raises(Unavailable, match="latent values or fixed effects"):
        bc.bootstrap(fit, model)
    with pytest.raises(Unavailable, match="its own parameter"):
        bc.bootstrap(fit, bc.roles(model, {"x": "prior"}))


@pytest.mark.parametrize("is_long", [False, True])
def test_abilities_are_latent_and_item_parameters_are_not(is_long):
    person, item = (index.ravel() if is_long else index for index in np.indices((30, 4)))
    with pm.Model() as model:
        theta, b = pm.Normal("theta", shape=30), pm.Normal("b", shape=4)
        logit = pm.Normal("a", shape=4)[item] * (theta[person] - b[item])
        pm.Bernoulli("y", logit_p=logit, observed=(person + item) % 2)
    assert [bc.roles(model)[name] for name in ("theta", "a", "b")] == ["group", "prior", "prior"]


def test_a_separate_jacobian_is_joined_to_its_rows():
    y, tables = np.exp(Z / 3), []
    fit = tree(posterior={"mu": 1 + 0.05 * MU, "power": 0.05 * MU[::-1] + 1e-3})
    for is_joined in (False, True):
        with pm.Model() as model:
            mu, power = pm.Normal("mu"), pm.Normal("power")
            density = pm.logp(pm.Normal.dist(mu, 0.4), (y**power - 1) / power)
            jacobian = (power - 1) * np.log(y)
            for at, term in enumerate([density + jacobian] if is_joined else [density, jacobian]):
                pm.Potential(f"term{at}", term)
        roles = bc.roles(model, {term.name: "likelihood" for term in model.potentials})
        tables.append(bc.criteria(fit, roles).table["value"])
    np.testing.assert_allclose(*tables, atol=1e-4)


def normal_mean(potential=None):
    precision = 30 + 1 / 25
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 5)
        pm.Normal("z", mu, 1, observed=Z)
        if potential:
            pm.Potential("term", pt.as_tensor(potential(mu)))
    return tree(posterior={"mu": Z.sum() / precision + MU / precision**0.5}), model


def test_a_constant_jacobian_counts_in_the_scores():
    plain = stats.multivariate_normal.logpdf(Z, np.zeros(30), np.eye(30) + 25)
    fit, model = normal_mean(lambda mu: -Z)
    assert bc.roles(model)["term"] == "likelihood"
    assert bc.evidence(fit, model).log_evidence == pytest.approx(plain - Z.sum(), abs=0.02)
    assert bc.loo(fit, model).elpd == pytest.approx(bc.loo(*normal_mean()).elpd - Z.sum())
    with pytest.raises(InputError, match="different constant"):
        bc.lrt(normal_mean()[1], model)
    model = normal_mean(lambda mu: -Z.sum())[1]
    assert bc.roles(model)["term"] == "unknown"
    for role, exact in {"likelihood": plain - Z.sum(), "prior": plain}.items():
        found = bc.evidence(fit, bc.roles(model, {"term": role}))
        assert found.log_evidence == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("size", [(), 30])
def test_a_truncation_is_not_counted_as_observations(size):
    bound, times = np.full(size, -1.0), 1 if size else 30
    fit, model = normal_mean(lambda mu: -times * pm.logccdf(pm.Normal.dist(mu, 1), bound))
    table = bc.criteria(fit, model).table
    assert np.isnan(table.loc["BIC", "value"]) and "truncation" in table.loc["BIC", "note"]
    assert np.isfinite(table.loc["AIC", "value"])
