"""Series are scored one step ahead and simulated step by step, however they are written."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from fits import Regression, statuses, tree
from pymc.pytensorf import collect_default_updates
from scipy import signal, stats

import bayescheck as bc
from bayescheck.common.errors import Unavailable
from bayescheck.graph.opening import open_model

N = 60
RHO = {"rho": np.full(4000, 0.7)}


def series(n=N, rho=0.7, seed=0, noise=1.0):
    return signal.lfilter([1], [1, -rho], noise * np.random.default_rng(seed).normal(size=n + 1))


def likelihood(write, *data):
    with pm.Model() as model:
        write(pm.Normal("rho", 0, 1), *data)
    return open_model(model).likelihood("y")


def sliced(rho, y):
    data = pm.Data("data", y)
    pm.Normal("y", rho * data[:-1], 1, observed=data[1:])


def scaled_column(rho, y):
    design = np.column_stack([np.ones(N), np.cos(np.arange(N)), (y[:-1] - 3) / 2])
    pm.Normal("y", design @ (rho * np.array([3, 0, 2])), 1, observed=y[1:])


def scanned(rho, y, shifted=False):
    def dist(rho, size):
        def step(last, rho):
            new = rho * last + pm.Normal.dist(0, 1) if shifted else pm.Normal.dist(rho * last, 1)
            return new, collect_default_updates([new])

        start = [pt.as_tensor(y[0])]
        return pytensor.scan(step, outputs_info=start, non_sequences=[rho], n_steps=len(y) - 1)[0]

    pm.CustomDist("y", rho, dist=dist, observed=y[1:])


def autoregression(rho, y):
    pm.AR("y", rho[None], 1, ar_order=1, init_dist=pm.Normal.dist(0, 100), observed=y)


def diffusion(rho, y):
    drift, start = lambda x, rho: ((rho - 1) * x, 1.0), pm.Normal.dist(0, 100)
    pm.EulerMaruyama("y", 1.0, drift, (rho,), init_dist=start, observed=y)


LAGGED = {
    "constant": lambda rho, y: pm.Normal("y", rho * y[:-1], 1, observed=y[1:]),
    "sliced": sliced,
    "scaled column": scaled_column,
    "shifted in the model": lambda rho, y: pm.Normal("y", (rho * y)[:-1], 1, observed=y[1:]),
}
PROCESSES = {
    "AR": autoregression,
    "diffusion": diffusion,
    "scan": scanned,
    "scan with added noise": lambda rho, y: scanned(rho, y, shifted=True),
}
FORMS = LAGGED | PROCESSES


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_has_the_same_steps(form):
    y, one, rng = series(), {"rho": np.array([0.7])}, np.random.default_rng(0)
    found, exact = likelihood(FORMS[form], y), stats.norm(0.7 * y[:-1])
    assert not found.is_exchangeable
    np.testing.assert_allclose(found.pointwise(one)[0][0, -N:], exact.logpdf(y[1:]))
    step = found.conditional
    assert step.event_ndim == 0
    np.testing.assert_allclose(step.cdf(one, np.array(0.5))[1][0, -N:], exact.cdf(0.5))
    np.testing.assert_allclose(step.mean(one, rng)[0, -N:], exact.mean(), atol=1e-9)
    noise = step.replicate(RHO, rng)[:, -N:] - exact.mean()
    np.testing.assert_allclose(noise.T @ noise / len(noise), np.eye(N), atol=0.1)
    weights = np.arange(found.shape[0]) != 20
    assert np.flatnonzero(found.masked(weights) == 0).tolist() == [20, 21]


@pytest.mark.parametrize("form", [*LAGGED, pytest.param("AR", marks=pytest.mark.slow)])
def test_new_series_carry_their_own_lags(form):
    y = series()
    found = likelihood(FORMS[form], y)
    new = found.replicate(RHO, np.random.default_rng(0))
    whole = np.column_stack([np.full(len(new), y[0]), new[:, -N:]])
    noise = whole[:, 1:] - 0.7 * whole[:, :-1]
    np.testing.assert_allclose(noise.T @ noise / len(noise), np.eye(N), atol=0.1)
    scored = found.pointwise(RHO | {"y": new})[0][:, -N:]
    np.testing.assert_allclose(scored, stats.norm.logpdf(noise))


@pytest.mark.parametrize("layout", ["by unit", "by time", "shuffled", "reversed", "wide"])
def test_lags_within_panels(layout):
    y = np.array([series(6, seed=seed) for seed in range(10)])
    cells = np.arange(60).reshape(10, 6)
    order = {
        "by unit": cells.ravel(),
        "by time": cells.T.ravel(),
        "shuffled": np.random.default_rng(0).permutation(60),
        "reversed": cells.ravel()[::-1],
        "wide": cells,
    }[layout]
    lag, now = y[:, :-1].ravel()[order], y[:, 1:].ravel()[order]
    found = likelihood(lambda rho: pm.Normal("y", rho * lag, 1e-9, observed=now))
    new = found.simulate({"rho": np.array([0.5])}, np.random.default_rng(0))[0]
    np.testing.assert_allclose(new, (y[:, :1] * 0.5 ** np.arange(1, 7)).ravel()[order], atol=1e-7)


@pytest.mark.parametrize("family", ["binary", "counts"])
def test_lags_of_discrete_panels(family):
    rng = np.random.default_rng(0)
    y, new = rng.integers(2 if family == "binary" else 6, size=(2, 12, 11))
    new[:, 0] = y[:, 0]
    lag, now = np.log1p(y[:, :-1]).ravel(), y[:, 1:].ravel()
    found = likelihood(lambda rho: pm.Poisson("y", pt.exp(rho * lag), observed=now))
    scored = found.pointwise({"rho": np.array([0.5]), "y": new[:, 1:].reshape(1, -1)})[0][0]
    np.testing.assert_allclose(
        scored, stats.poisson.logpmf(new[:, 1:], (1 + new[:, :-1]) ** 0.5).ravel()
    )
    zeros = found.conditional.pmf({"rho": np.array([0.5])}, np.zeros(1))[0]
    np.testing.assert_allclose(zeros, np.exp(-np.exp(0.5 * lag)))


@pytest.mark.parametrize("n", [6, 12, 40, 200])
def test_chance_and_sorting_make_no_lags(n):
    rng = np.random.default_rng(n)
    for y in (rng.integers(2, size=n), np.arange(n) >= n // 2, np.cumsum(rng.random(n))):
        noisy = np.where(rng.random((n, 20)) < 0.1, 1 - y[:, None], y[:, None])
        steps = np.arange(n)[:, None] >= np.arange(n)
        x = np.column_stack([rng.integers(2, size=(n, 50)), noisy, steps, np.arange(n)])
        found = likelihood(
            lambda rho, x, y: pm.Normal("y", x @ (rho * np.ones(len(x.T))), observed=y), x, y
        )
        assert found.is_exchangeable


DERIVED = {
    "moving average": lambda y, x: [(y[:-3] + y[1:-2] + y[2:-1]) / 3, x],
    "change": lambda y, x: [y[2:-1], y[2:-1] - y[1:-2]],
    "interaction": lambda y, x: [y[2:-1], x, (y[2:-1] - 1) * x],
    "square": lambda y, x: [y[2:-1], y[2:-1] ** 2],
}


@pytest.mark.parametrize("kind", DERIVED)
def test_columns_computed_from_lags_follow_new_data(kind):
    y, x = series(), series(seed=1)[3:]
    new = np.append(y[:3], series(seed=2)[3:])
    design, fresh = (np.column_stack(DERIVED[kind](values, x)) for values in (y, new))
    found = likelihood(lambda rho: pm.Normal("y", (design * rho).sum(axis=1), 1, observed=y[3:]))
    scored = found.pointwise({"rho": np.array([0.5]), "y": new[None, 3:]})[0][0]
    np.testing.assert_allclose(scored, stats.norm.logpdf(new[3:], fresh.sum(axis=1) / 2))


def test_a_running_total_of_the_outcome_is_not_simulated():
    y = series()
    found = likelihood(lambda rho: pm.Normal("y", rho * y[:-1], 1, observed=np.diff(y)))
    with pytest.raises(Unavailable, match="earlier values"):
        found.simulate(RHO, np.random.default_rng(0))


def test_a_lag_under_an_unknown_transform_is_not_simulated():
    y = series()
    found = likelihood(lambda rho: pm.Normal("y", rho * np.tanh(y[:-1]), 1, observed=y[1:]))
    with pytest.raises(Unavailable, match="unknown transform"):
        found.simulate(RHO, np.random.default_rng(0))


def walk(rho, y):
    noise, start = pm.StudentT.dist(5, mu=rho, sigma=2), pm.Normal.dist(0, 3)
    pm.RandomWalk("y", init_dist=start, innovation_dist=noise, observed=y)


def second_order(rho, y):
    start = pm.MvNormal.dist(np.zeros(2), [[2, 1], [1, 2]])
    rhos = rho * np.array([[0.2, 1, -0.3], [0, 0.5, 0.1], [1, 0.2, 0.2]])
    pm.AR("y", rhos, np.array([1.0, 2, 3]), constant=True, ar_order=2, init_dist=start, observed=y)


def garch(rho, y):
    pm.GARCH11("y", 0.5, 0.2, rho, 1.0, observed=y)


@pytest.mark.parametrize("write", [walk, second_order, pytest.param(garch, marks=pytest.mark.slow)])
def test_the_steps_of_several_series_add_up_to_pymcs_density(write):
    y, one = np.array([series(seed=seed) for seed in range(3)]), {"rho": np.array([0.7])}
    found = likelihood(write, y)
    np.testing.assert_allclose(
        found.pointwise(one)[0].sum(axis=-1), found.expressions.term("y")(one)[0]
    )
    np.testing.assert_array_equal(found.steps, np.indices(y.shape)[1])
    new = found.conditional.replicate({"rho": np.full(200, 0.7)}, np.random.default_rng(0))
    ranks = found.conditional.cdf({"rho": np.full(200, 0.7)}, new)[1][..., 2:]
    assert stats.kstest(ranks.ravel(), "uniform").pvalue > 0.001


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("fault", [None, "jump", "noisier"])
@pytest.mark.parametrize("form", ["AR", "scan", "walk"])
def test_misfit_is_judged_one_step_ahead(form, fault):
    noise = np.random.default_rng(0).normal(size=151)
    noise[70] += 12 * (fault == "jump")
    noise[75:] *= 4 if fault == "noisier" else 1
    y = np.cumsum(noise) if form == "walk" else signal.lfilter([1], [1, -0.8], noise)
    x, target = (np.ones(150), np.diff(y)) if form == "walk" else (y[:-1], y[1:])
    exact = Regression(x[:, None], target, scale=1.0, draws=2000)
    fit = tree(posterior={"rho": exact.fit.posterior["beta"].to_numpy().ravel()})
    with pm.Model() as model:
        rho = pm.Normal("rho", 0, 1)
        if form == "walk":
            pm.GaussianRandomWalk("y", rho, 1, init_dist=pm.Normal.dist(0, 100), observed=y)
        else:
            FORMS[form](rho, y)
    found = statuses(bc.audit(fit, model, "quick", only="predictive"), "predictive")
    assert bool(found & {"warn", "fail"}) == bool(fault)
    if not fault:
        assert "skipped" not in found
        rows = np.arange(150)
        expected = [exact.held_out(row, np.delete(rows, row)) for row in rows[:20]]
        np.testing.assert_allclose(bc.loo(fit, model).pointwise[-150:][:20], expected, atol=0.02)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scan_with_other_state_is_not_tested_as_independent_rows():
    def dist(rho, size):
        def step(last, level, rho):
            level = rho * level + last
            new = pm.Normal.dist(level / 4, 1)
            return (new, level), collect_default_updates([new])

        start = [pt.zeros(()), pt.zeros(())]
        return pytensor.scan(step, outputs_info=start, non_sequences=[rho], n_steps=N + 1)[0][0]

    found = likelihood(lambda rho: pm.CustomDist("y", rho, dist=dist, observed=series()))
    with pytest.raises(Unavailable, match="cannot be read"):
        _ = found.conditional
