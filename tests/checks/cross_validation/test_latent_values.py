"""LOO and the criteria where rows have latent values, or bound the posterior."""

import numpy as np
import pymc as pm
import pytest
from fits import Regression, hierarchy_draws, normal_mean, said, tree
from scipy import special, stats

import bayescheck as bc

DRAWS = 2000


def on_grid(grid, log_density, rng):
    return rng.choice(grid, DRAWS, p=special.softmax(log_density))


def exact_loo(whole, rests):
    """From log densities on a grid: with all the data, and as (grid, unit) without each unit."""
    return special.logsumexp(whole) - special.logsumexp(rests, axis=0)


def test_a_state_that_several_surveys_share():
    rng, grid = np.random.default_rng(0), np.linspace(0.001, 0.999, 999)
    y = rng.binomial(1, 0.5 * rng.binomial(1, 0.6, (40, 1)), (40, 3))

    def sites(seen, p):
        return np.log(
            0.6 * stats.bernoulli.pmf(seen, p[:, None, None]).prod(2) + 0.4 * ~seen.any(1)
        )

    whole = sites(y, grid).sum(axis=1)
    changes = np.stack([sites(np.delete(y, j, 1), grid) - sites(y, grid) for j in range(3)], -1)
    p = on_grid(grid, whole, rng)
    z = rng.random((DRAWS, 40)) > 0.4 * ~y.any(1) / np.exp(sites(y, p))
    with pm.Model() as model:
        state = pm.Bernoulli("z", 0.6, shape=40)
        pm.Bernoulli("y", state[:, None] * pm.Beta("p", 1, 1), observed=y)
    fit = tree(posterior={"p": p, "z": z.astype(int)})
    found = bc.loo(fit, model, repair=False)
    exact = exact_loo(whole, whole[:, None, None] + changes)
    np.testing.assert_allclose(found.pointwise, exact, atol=0.02)
    assert found.reliable
    assert (found.method == "integrated psis").all()
    by_site = bc.loo(fit, model, groups=np.repeat(np.arange(40), 3).reshape(40, 3))
    exact = exact_loo(whole, whole[:, None] - sites(y, grid))
    np.testing.assert_allclose(by_site.pointwise, exact, atol=0.03)


def test_a_count_that_each_survey_bounds():
    y, counts = np.array([[9, 2], [8, 1], [3, 10]]), np.arange(80)
    each = stats.binom.logpmf(y, counts[:, None, None], 0.5)
    prior, rng = stats.poisson.logpmf(counts, 6)[:, None], np.random.default_rng(0)
    whole = prior + each.sum(axis=2)
    n = np.column_stack([on_grid(counts, column, rng) for column in whole.T])
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("n", 6, shape=3)[:, None], 0.5, observed=y)
    rests = special.logsumexp(prior[..., None] + each[..., ::-1], axis=0)
    found = bc.loo(tree(posterior={"n": n}), model, repair=False)
    np.testing.assert_allclose(found.pointwise, special.logsumexp(whole, 0)[:, None] - rests, 1e-6)
    assert found.reliable


def test_explicit_states_score_as_their_mixture():
    rng, grid = np.random.default_rng(0), np.linspace(1, 5, 2000)
    y = rng.normal(3 * rng.binomial(1, 0.5, 40))
    mixed = np.logaddexp(stats.norm.logpdf(y), stats.norm.logpdf(y, grid[:, None]))
    mu = on_grid(grid, mixed.sum(axis=1) + stats.norm.logpdf(grid, 3), rng)
    odds = stats.norm.logpdf(y, mu[:, None]) - stats.norm.logpdf(y)
    with pm.Model() as explicit:
        pm.Normal("y", pm.Normal("mu", 3) * pm.Bernoulli("z", 0.5, shape=40), observed=y)
    with pm.Model() as mixture:
        pm.NormalMixture("y", [0.5, 0.5], pm.Normal("mu", 3) * np.arange(2), 1, observed=y)
    fit = tree(posterior={"mu": mu, "z": rng.binomial(1, special.expit(odds))})
    found = bc.criteria(fit, explicit).table[["value", "p"]]
    expected = bc.criteria(tree(posterior={"mu": mu}), mixture).table
    np.testing.assert_allclose(found, expected[["value", "p"]], atol=1e-3, equal_nan=False)


@pytest.mark.parametrize("tau", [0.6, 2.0])
@pytest.mark.parametrize("groups", [None, np.arange(60)])
def test_an_effect_for_each_row_under_a_fixed_prior(tau, groups):
    rng = np.random.default_rng(0)
    y, shrink = rng.normal(0, np.hypot(tau, 1), 60), 1 / (1 + tau**-2)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("u", 0, tau, shape=60), observed=y)
    fit = tree(posterior={"u": rng.normal(shrink * y, shrink**0.5, (DRAWS, 60))})
    found = bc.loo(fit, model, groups=groups, repair=False)
    np.testing.assert_allclose(found.pointwise, stats.norm.logpdf(y, 0, np.hypot(tau, 1)), 1e-4)
    assert found.reliable


def test_groups_of_a_hierarchy_are_integrated_unless_far_out():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(20), 5)
    y = rng.normal(rng.normal(0, 1, 20)[groups]).reshape(20, 5)
    posterior = hierarchy_draws(y.mean(axis=1), np.full(20, 5**-0.5), DRAWS, rng, 5, 3, 20)
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 3), shape=20)
        pm.Normal("y", theta[groups], 1, observed=y.ravel())
    mu, tau = np.linspace(-2, 2, 81), np.linspace(0.02, 4, 100)
    each = np.vstack(
        [stats.multivariate_normal(cov=t**2 + np.eye(5)).logpdf(y - mu[:, None, None]) for t in tau]
    )
    whole = each.sum(axis=1) - (tau[:, None] ** 2 / 18 + mu**2 / 50).ravel()
    found = bc.loo(tree(posterior=posterior), model, groups=groups, max_refits=0)
    errors = np.abs(found.pointwise - exact_loo(whole, whole[:, None] - each))
    assert (errors < 4 * found.pointwise_mcse + 0.005).all()
    assert np.flatnonzero(found.unreliable).tolist() == [np.abs(y.mean(axis=1)).argmax()]
    assert (bc.loo(tree(posterior=posterior), model, repair=False).method == "psis").all()


def test_a_prior_that_its_transform_cuts_off_is_not_taken_for_whole():
    with pm.Model() as model:
        u = pm.Normal("u", shape=3, transform=pm.distributions.transforms.log, initval=np.ones(3))
        pm.Normal("y", u, observed=np.zeros(3))
    fit = tree(posterior={"u": np.abs(np.random.default_rng(0).normal(0, 0.5**0.5, (DRAWS, 3)))})
    found = bc.loo(fit, model, groups=np.arange(3), repair=False)
    np.testing.assert_allclose(found.pointwise, stats.norm.logpdf(0, 0, 2**0.5), atol=0.15)


@pytest.mark.filterwarnings("ignore:Data in")
def test_imputed_values_are_integrated_out_of_dic_and_waic():
    rng, grid = np.random.default_rng(0), np.linspace(0, 4, 4000)
    x = rng.normal(size=40)
    y, x[:12] = rng.normal(2 * x), np.nan

    def rows(b):
        b = np.reshape(b, (-1, 1))
        return stats.norm.logpdf(y, b * np.nan_to_num(x), np.hypot(1, b * np.isnan(x)))

    b = on_grid(grid, rows(grid).sum(axis=1) + stats.norm.logpdf(grid, 0, 5), rng)
    spread = (1 + b[:, None] ** 2) ** -0.5
    missing = rng.normal(b[:, None] * y[:12] * spread**2, spread)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", 0, 5) * pm.Normal("x", observed=x), observed=y)
    table = bc.criteria(tree(posterior={"b": b, "x_unobserved": missing}), model).table
    known = stats.norm.logpdf(x[12:]).sum()
    dic = 2 * rows(b.mean()).sum() - 4 * rows(b).sum(axis=1).mean() - 2 * known
    waic = np.sum(special.logsumexp(rows(b), 0, 1 / DRAWS) - rows(b).var(axis=0, ddof=1)) + known
    np.testing.assert_allclose(table.loc[["DIC", "WAIC"], "value"], [dic, -2 * waic], atol=0.01)
    aic = 2 - 2 * (rows(grid).sum(axis=1).max() + known)
    assert table.loc["AIC", "value"] == pytest.approx(aic, abs=0.01)


def bounded(largest):
    """Uniform(0, theta), and the exact held-out density of the largest of 30 points."""
    y = np.r_[np.linspace(0.02, 1, 29), largest]
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("theta", 1, 0.1), observed=y)
    theta = largest * (1 + np.random.default_rng(0).pareto(31, DRAWS))
    return tree(posterior={"theta": theta}), model, np.log(30 / 31) - 31 * np.log(largest)


@pytest.mark.parametrize(("largest", "status"), [(1.02, "note"), (3.0, "warn")])
@pytest.mark.parametrize("repair", [False, "match"])
def test_a_point_that_bounds_the_posterior_is_unreliable(largest, status, repair):
    found = bc.loo(*bounded(largest)[:2], repair=repair)
    assert np.flatnonzero(found.unreliable).tolist() == [29]
    assert found.findings[0].status == status
    assert "no draw reaches" in said(found)


@pytest.mark.slow
@pytest.mark.parametrize("largest", [1.02, 3.0])
def test_a_point_that_bounds_the_posterior_is_refitted(largest):
    fit, model, exact = bounded(largest)
    found = bc.loo(fit, model)
    assert (found.reliable, found.method[29]) == (True, "refit")
    assert found.pointwise[29] == pytest.approx(exact, abs=0.15)


def test_each_groups_bound_is_found():
    rng, y = np.random.default_rng(0), np.tile(np.r_[np.linspace(0.1, 1, 9), 1.5], (12, 1))
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("theta", 1, 0.1, shape=12)[:, None], observed=y)
    fit = tree(posterior={"theta": 1.5 * (1 + rng.pareto(11, (DRAWS, 12)))})
    np.testing.assert_array_equal(bc.loo(fit, model, repair=False).unreliable, y == 1.5)


def test_a_point_that_alone_settles_a_sign_is_unreliable():
    rng, grid = np.random.default_rng(0), np.linspace(1, 3, 4000)
    y = rng.normal(4, 1, 30)
    with pm.Model() as model:
        mu = pm.Normal("mu", -1, 2)
        pm.Normal("y", mu**2, observed=y)
        pm.Normal("sign", mu, 0.5, observed=[2.0])
    density = stats.norm.logpdf(y, grid[:, None] ** 2).sum(axis=1) + stats.norm.logpdf(grid, -1, 2)
    fit = tree(posterior={"mu": on_grid(grid, density + stats.norm.logpdf(2, grid, 0.5), rng)})
    assert np.flatnonzero(bc.loo(fit, model, repair=False).unreliable).tolist() == [30]
    assert bc.loo(*normal_mean(), repair=False).reliable


def test_a_count_that_bounds_a_discrete_parameter_is_unreliable():
    rng, trials = np.random.default_rng(0), np.arange(1, 41)
    y = np.r_[rng.binomial(6, 0.5, 20), 9]
    with pm.Model() as model:
        pm.Binomial("y", pm.DiscreteUniform("n", 1, 40), 0.5, observed=y)
    n = on_grid(trials, stats.binom.logpmf(y, trials[:, None], 0.5).sum(axis=1), rng)
    found = bc.loo(tree(posterior={"n": n}), model, repair=False)
    assert np.flatnonzero(found.unreliable).tolist() == [20]


def test_a_repair_drops_only_the_steps_own_term():
    y = np.random.default_rng(0).normal(size=41)
    y[20:22] = 9, -9
    exact, steps = Regression(y[:-1, None], y[1:]), np.arange(40)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("beta", 0, 5, shape=1) * y[:-1], observed=y[1:])
    found = bc.loo(exact.fit, model, repair="match")
    assert (found.method == "moment matching").any()
    expected = [exact.held_out(step, np.delete(steps, step)) for step in steps]
    np.testing.assert_allclose(found.pointwise, expected, atol=0.15)


def test_dic_is_not_scaled_by_total_size():
    rng = np.random.default_rng(0)
    y, mu = rng.normal(size=20), rng.normal(0, 0.07, DRAWS)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), observed=y - y.mean(), total_size=200)
    found = bc.criteria(tree(posterior={"mu": mu}), model).table.loc["DIC", "p"]
    assert found == pytest.approx(20 * mu.var())


def test_many_high_ks_warn():
    values = -np.random.default_rng(0).exponential(2, (DRAWS, 50))
    assert bc.loo(tree(log_likelihood={"y": values})).findings[0].status == "warn"
