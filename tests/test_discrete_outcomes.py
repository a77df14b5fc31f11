"""Binary outcomes, counts and unordered categories."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from fits import tree
from scipy import optimize, special, stats

import bayescheck as bc
from bayescheck.checks.predictive.outcomes.discrete import rootogram
from bayescheck.graph.opening import open_model
from bayescheck.numerics.choices import Choices
from bayescheck.numerics.classification import calibration_curve

CODINGS = [[1, 0, 2], [0, 1, 2], [0, 2, 1]]
MODES = np.array(["bus", "car", "train"])


def alarms(result):
    return [finding for finding in result.findings if finding.is_alarm]


def coded(result, code):
    return [finding for finding in result.findings if finding.code == f"predictive.{code}"]


def chart(result, title):
    return next(c for c in result.charts if c.title.startswith(title))


def choose(utility, rng):
    return (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)


def logit_draws(design, y, rng, draws=1000):
    """A conditional logit's draws under N(0, 2) priors, resampled from a Student-t at the mode."""

    def density(theta):
        logs = special.log_softmax(np.einsum("rkj,...j->...rk", design, theta), axis=-1)
        return logs[..., np.arange(len(y)), y].sum(-1) - (theta**2).sum(-1) / 8

    mode = optimize.minimize(lambda theta: -density(theta), np.zeros(design.shape[-1])).x
    p = special.softmax(design @ mode, axis=1)
    centred = design - np.einsum("rk,rkj->rj", p, design)[:, None]
    information = np.einsum("rk,rki,rkj->ij", p, centred, centred) + np.eye(len(mode)) / 4
    proposal = stats.multivariate_t(mode, np.linalg.inv(information), df=20)
    tried = proposal.rvs(2 * draws, rng)
    return rng.choice(tried, draws, p=special.softmax(density(tried) - proposal.logpdf(tried)))


def shares_only(raw, coding=(0, 1, 2), **columns):
    """Exact draws for a model that gives every row the same chances."""
    y, order = np.array(coding)[raw], np.argsort(coding)
    with pm.Model(coords={"mode": MODES[order]}) as model:
        for name, values in columns.items():
            pm.Data(name, values)
        pm.Categorical("choice", pm.Dirichlet("p", np.ones(3), dims="mode"), observed=y)
    draws = np.random.default_rng(0).dirichlet(1 + np.bincount(raw), 1000)[:, order]
    return tree(posterior={"p": draws}), model


def test_an_omitted_covariate_is_named_with_its_category_under_any_coding():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    raw = choose(np.outer(x, [0, 1, 0]), rng)
    results = [bc.misfit(*shares_only(raw, coding, income=x)) for coding in CODINGS]
    for result in results:
        first = alarms(result)[0]
        assert (first.code, first.variable) == ("predictive.trend", "choice")
        assert first.remedy == bc.Remedy("term", "choice", ("income",))
        assert "choice is car" in first.message
        assert not {"skew", "spread", "dispersion", "tails", "zeros"} & set(result.table["test"])
        np.testing.assert_allclose(result.table["z"], results[0].table["z"], atol=1e-6)


def test_groups_that_differ_in_one_category_are_found():
    rng = np.random.default_rng(1)
    town = rng.integers(8, size=400)
    raw = choose(np.outer(town == 5, [0, 2.5, 0]), rng)
    found = coded(bc.misfit(*shares_only(raw, town=town)), "groups")[0]
    assert found.is_alarm
    assert "choice is car" in found.message
    assert "town is 5" in found.message


def test_small_groups_with_uneven_chances_raise_no_alarm():
    group, x = np.arange(60) % 6, np.zeros(60)
    x[0], y = 7, np.zeros(60, int)
    # One row of the first group is nearly sure of category 1, and three others take it by chance.
    y[[0, 6, 12, 18, 1, 2]], y[42:] = 1, 2
    with pm.Model() as model:
        pm.Data("town", group)
        utility = (
            np.outer(x, [0, 1, 0]) + np.array([0, -2.6, -1]) + pm.Normal("a", 0, 0.01, shape=3)
        )
        pm.Categorical("y", logit_p=utility, observed=y)
    fit = tree(posterior={"a": np.random.default_rng(0).normal(0, 0.01, (1000, 3))})
    assert bc.misfit(fit, model).table.query("test == 'groups'")["z"].max() < 2


def test_the_tables_column_for_the_outcome_names_the_categories():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    y = choose(np.outer(x, [0, 1, 0]), rng)
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("p", np.ones(3)), observed=y)
    fit = tree(posterior={"p": rng.dirichlet(1 + np.bincount(y), 1000)})
    result = bc.misfit(fit, model, data=pd.DataFrame({"mode": MODES[[2, 0, 1]][y], "income": x}))
    assert not alarms(result)
    assert "y is bus" in coded(result, "trend")[0].message
    assert "mode" not in set(result.table["against"])


def test_sorting_by_category_or_storing_its_dummy_is_no_fault():
    raw = np.sort(np.random.default_rng(2).choice(3, 300, p=[0.2, 0.5, 0.3]))
    assert not alarms(bc.misfit(*shares_only(raw, is_car=1.0 * (raw == 1))))


def test_runs_of_one_category_are_found():
    rng = np.random.default_rng(3)
    raw = np.repeat(rng.integers(3, size=100), 3)
    found = coded(bc.misfit(*shares_only(raw)), "autocorrelation")[0]
    assert found.is_alarm
    assert any(mode in found.message for mode in MODES)


def travel(bend, order=(0, 1, 2, 3), seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, 4, 2))
    raw = choose(x @ [-1, 0.6] + [0.5, -0.3, 0.2, 0] - bend * x[..., 0] ** 2, rng)
    draws = logit_draws(np.dstack([x, np.tile(np.eye(4), (300, 1, 1))]), raw, rng)
    order = list(order)
    coords = {"alt": np.array(list("abcd"))[order], "attr": ["price", "quality"], "obs": range(300)}
    with pm.Model(coords=coords) as model:
        design = pm.Data("X", x[:, order], dims=("obs", "alt", "attr"))
        utility = design @ pm.Normal("beta", 0, 2, dims="attr") + pm.Normal("alpha", 0, 2, shape=4)
        pm.Categorical("y", logit_p=utility, observed=np.argsort(order)[raw], dims="obs")
    return tree(posterior={"beta": draws[:, :2], "alpha": draws[:, 2:][:, order]}), model


def test_a_correct_choice_model_passes():
    result = bc.misfit(*travel(0))
    assert not alarms(result)
    assert {"X[price]", "X[quality]"} <= set(result.table["against"])
    assert sorted(chart(result, "Categories").rows) == list("abcd")


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 3, 1)])
def test_a_bend_in_an_attribute_is_named(order):
    first = alarms(bc.misfit(*travel(2, order)))[0]
    assert (first.code, first.columns) == ("predictive.curvature", ("X[price]",))
    assert "logarithm" not in first.advice


def test_a_matrix_is_an_attribute_only_along_the_categories():
    rng = np.random.default_rng(4)
    cost, other = rng.normal(size=(2, 300, 3))
    y = choose(-cost, rng)
    with pm.Model(coords={"mode": MODES}) as model:
        pm.Data("cost", cost, dims=("row", "mode"))
        pm.Data("other", other)
        pm.Categorical("y", pm.Dirichlet("p", np.ones(3), dims="mode"), observed=y)
    result = bc.misfit(tree(posterior={"p": rng.dirichlet(1 + np.bincount(y), 1000)}), model)
    assert (alarms(result)[0].columns, alarms(result)[0].direction) == (("cost",), -1)
    tested = set(result.table["against"])
    assert "other[0]" in tested
    assert not {"other", "cost[bus]"} & tested


@pytest.mark.parametrize("bend", [0, 2])
def test_bambi_names_the_category_that_bends(bend):
    bmb = pytest.importorskip("bambi")
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = choose(np.outer(x, [0, 1, -1]) + np.outer(bend * (x**2 - 1), [0, 1, 0]), rng)
    priors = {name: bmb.Prior("Normal", mu=0, sigma=2) for name in ("Intercept", "x")}
    frame = pd.DataFrame({"x": x, "y": MODES[y]})
    model = bmb.Model("y ~ x", frame, family="categorical", priors=priors, center_predictors=False)
    model.build()
    own = np.tile(np.eye(3)[:, 1:], (300, 1, 1))
    draws = logit_draws(np.dstack([own, own * x[:, None, None]]), y, rng)
    found = alarms(bc.misfit(tree(posterior={"Intercept": draws[:, :2], "x": draws[:, 2:]}), model))
    assert bool(found) == bool(bend)
    if bend:
        assert (found[0].code, found[0].columns) == ("predictive.curvature", ("x",))
        assert "y is car" in found[0].message


def test_only_chances_built_from_their_neighbours_are_ordered():
    x, y = np.linspace(-1, 1, 9), np.arange(9) % 3
    with pm.Model() as model:
        b, cuts = pm.Normal("b", shape=4), np.array([-1.0, 1.0])
        pm.OrderedLogistic("logistic", b[0] * x, cuts, observed=y)
        pm.OrderedProbit("probit", b[0] * x, cuts, observed=y)
        utility = x[:, None] * (2 * b)[1:]
        pm.Categorical("softmax", logit_p=utility, observed=y)
        pm.Categorical("ratio", pt.exp(utility) / pt.exp(utility).sum(1, keepdims=True), observed=y)
    graph = open_model(model)
    names = ("logistic", "probit", "softmax", "ratio")
    assert [graph.distribution(n).is_unordered for n in names] == [False, False, True, True]


@pytest.mark.parametrize("family", ["cumulative", "sratio"])
def test_bambis_ordinal_families_are_ordered(family):
    bmb = pytest.importorskip("bambi")
    y = pd.Categorical(np.arange(12) % 4, ordered=True)
    model = bmb.Model("y ~ x", pd.DataFrame({"x": np.linspace(0, 1, 12), "y": y}), family=family)
    model.build()
    assert not open_model(model).distribution("y").is_unordered


def test_the_attribute_score_keeps_its_level_in_the_tail_of_a_skewed_pattern():
    rng = np.random.default_rng(5)
    p = rng.dirichlet(np.ones(3), 40)
    chosen = (rng.random((200_000, 40, 1)) > p.cumsum(axis=1)[:, :2]).sum(axis=2)
    chances = np.stack([p, p])
    weights = Choices(chosen[0], chances).unit(rng.normal(size=(40, 3)) ** 2)
    totals = weights[np.arange(40), chosen].sum(axis=1)
    assert totals.std() == pytest.approx(1, abs=0.01)
    z, informative = Choices(chosen[np.argsort(totals)[-200]], chances).along(weights)
    assert informative
    assert z == pytest.approx(stats.norm.isf(1e-3), abs=0.1)


def rates(group, y, prior=1.0):
    """Exact draws of a rate for each group, and the exact leave-one-out probabilities."""
    ones, sizes = np.bincount(group, y), np.bincount(group)
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", prior, prior, shape=len(sizes))[group], observed=y)
    draws = np.random.default_rng(0).beta(prior + ones, prior + sizes - ones, (4000, len(sizes)))
    draws = draws.clip(1e-12, 1 - 1e-12)
    exact = (prior + ones[group] - y) / (2 * prior + sizes[group] - 1)
    return bc.misfit(tree(posterior={"p": draws}), model), exact


def test_auc_and_brier_score_match_exact_leave_one_out():
    group = np.repeat(np.arange(4), 30)
    y = 1 * (np.tile(np.arange(30), 4) < np.array([5, 12, 18, 26])[group])
    result, exact = rates(group, y)
    (found,) = coded(result, "discrimination")
    # Left out together, two rows of one group tie, and those of two groups keep their order.
    area = stats.mannwhitneyu(group[y == 1], group[y == 0]).statistic / (y.sum() * (1 - y).sum())
    assert (found.status, found.value) == ("note", pytest.approx(area))
    score = float(found.message.split("Brier score of ")[1].split(",")[0])
    assert score == pytest.approx(np.mean((y - exact) ** 2), abs=0.002)
    assert f"against {y.var():.3g}" in found.message
    curve = chart(result, "Calibration").marks[-1]
    assert (curve.y[0], curve.y[-1]) == pytest.approx((5 / 30, 26 / 30))


@pytest.mark.parametrize("with_model", [True, False])
def test_the_auc_of_two_arms_is_not_spoilt_by_their_ties(with_model):
    arm, rng = np.arange(1000) % 2, np.random.default_rng(0)
    y = 1 * (np.arange(1000) // 2 < np.where(arm, 350, 150))
    p = rng.beta([151, 351], [351, 151], (1000, 2))
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=2)[arm], observed=y)
    fit = tree(
        posterior={"p": p},
        log_likelihood={"y": stats.bernoulli.logpmf(y, p[:, arm])},
        posterior_predictive={"y": rng.binomial(1, p[:, arm])},
    )
    fit["observed_data"] = xr.Dataset({"y": (fit.log_likelihood["y"].dims[2:], y)})
    (found,) = coded(bc.misfit(fit, model if with_model else None), "discrimination")
    assert found.value == pytest.approx(0.7, abs=0.005)


def test_unreliable_leave_one_out_gives_no_auc():
    result, _ = rates(np.arange(60), np.random.default_rng(6).integers(2, size=60), prior=0.1)
    (found,) = coded(result, "discrimination")
    assert "unreliable" in found.message
    assert found.value is None or np.isnan(found.value)
    assert not any(c.title.startswith("Calibration") for c in result.charts)


@pytest.mark.parametrize(("slope", "is_inside"), [(1, True), (0.4, False)])
def test_the_calibration_band_holds_only_true_probabilities(slope, is_inside):
    rng = np.random.default_rng(7)
    odds = rng.normal(0, 2, 2000)
    y = 1.0 * (rng.random(2000) < special.expit(slope * odds))
    _, observed, (low, high) = calibration_curve(y, special.expit(odds), rng)
    assert (np.mean((low <= observed) & (observed <= high)) > 0.8) == is_inside


def test_the_rootogram_shows_extra_zeros():
    rng = np.random.default_rng(8)
    y = rng.poisson(4, 500) * (rng.random(500) > 0.2)
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 1, 1), observed=y)
    fit = tree(posterior={"rate": rng.gamma(1 + y.sum(), 1 / 501, 1000)})
    band, bars, _ = chart(bc.misfit(fit, model), "Rootogram").marks
    expected = 500 * stats.nbinom.pmf(0, 1 + y.sum(), 501 / 502)
    assert bars.y[0] == pytest.approx(np.sqrt(np.sum(y == 0)) - np.sqrt(expected), abs=0.15)
    assert bars.y[0] > band.end[0]


def test_a_rootogram_of_large_counts_has_few_bars_inside_its_band():
    y, *replicates = np.random.default_rng(9).negative_binomial(2, 1e-6, (201, 500))
    band, bars, _ = rootogram("y", y, np.array(replicates)).marks
    assert len(bars.x) == 40
    assert np.mean((np.array(band.y) <= bars.y) & (np.array(bars.y) <= band.end)) > 0.85
