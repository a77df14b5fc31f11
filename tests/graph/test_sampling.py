"""Samples that are not plain give the answers of the plain models that they stand for."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from fits import said, statuses, tree
from scipy import optimize, special, stats

import bayescheck as bc
from bayescheck.checks.shared.covariates import predictors
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.residuals import residuals
from bayescheck.common.errors import Unavailable
from bayescheck.graph.opening import open_model
from bayescheck.numerics.exposure import ends_at_events
from bayescheck.refit.target import Target


def draws_of(logp, size, n=1000):
    """Draws under flat priors, by resampling from a widened normal approximation."""
    rng = np.random.default_rng(1)
    mode = optimize.minimize(lambda v: -logp(v), np.zeros(size), method="Nelder-Mead").x
    mode = optimize.minimize(lambda v: -logp(v), mode).x
    hessian = optimize.approx_fprime(mode, lambda v: optimize.approx_fprime(v, logp, 1e-5), 1e-4)
    proposal = stats.multivariate_normal(
        mode, -3 * np.linalg.inv(np.atleast_2d(hessian + hessian.T))
    )
    points = proposal.rvs(4 * n, rng).reshape(-1, size)
    weights = special.softmax([*map(logp, points)] - proposal.logpdf(points))
    return points[rng.choice(len(points), n, p=weights)].T


def alarms(result):
    return [finding.code for finding in result.findings if finding.is_alarm]


class Survival:
    """Weibull times whose log scale is a + b x, with a fit whose shape is free or one."""

    def __init__(self, shape=1.5, bend=0.0, is_free=True, n=300):
        rng = np.random.default_rng(0)
        self.x = x = rng.normal(size=n)
        times = np.exp(0.5 + 0.5 * x + bend * (x**2 - 1)) * rng.weibull(shape, n)
        limits = rng.uniform(0.5, 4, n)
        self.t, self.event, self.is_free = np.minimum(times, limits), times < limits, is_free

        def logp(v):
            k = np.exp(v[2]) if is_free else 1
            z = k * (np.log(self.t) - v[0] - v[1] * x)
            return np.sum(self.event * (np.log(k) + z) - np.exp(z))

        a, b, *k = draws_of(logp, 2 + is_free)
        self.fit = tree(posterior={"a": a, "b": b} | ({"k": np.exp(k[0])} if is_free else {}))

    def model(self, form):
        x, t, seen = self.x, self.t, self.event
        with pm.Model() as model:
            a, b = pm.Normal("a", 0, 10), pm.Normal("b", 0, 10)
            k = pm.LogNormal("k", 0, 10) if self.is_free else 1.0
            scale = pt.exp(a + b * pm.Data("x", x))
            if form == "censored":
                upper = np.where(seen, np.inf, t)
                pm.Censored("y", pm.Weibull.dist(k, scale), None, upper, observed=t)
            elif form == "poisson":
                pm.Poisson("y", pm.Data("exposure", t) / scale, observed=seen.astype(int))
            elif form == "offset":
                pm.Poisson("y", pt.exp(np.log(t) - a - b * x), observed=seen.astype(int))
            elif form == "intervals":
                exposure = np.clip(t[:, None] - np.arange(4), 0, 1)
                died = (t.astype(int)[:, None] == np.arange(4)) & seen[:, None]
                pm.Poisson("y", exposure / scale[:, None], observed=died.astype(int))
            else:
                own = pt.exp(a + b * x[seen]) if form == "split" else scale[seen]
                pm.Weibull("y", k, own, observed=t[seen])
                terms = {
                    "split": -((t[~seen] / pt.exp(a + b * x[~seen])) ** k),
                    "masked": pm.logccdf(pm.Weibull.dist(k, scale[~seen]), t[~seen]),
                    "summed": -pt.sum((t[~seen] / scale[~seen]) ** k),
                    "switched": pt.switch(seen, 0, -((t / scale) ** k)),
                    "another": -pt.log1p((t[~seen] / scale[~seen]) ** k),
                }
                pm.Potential("rest", terms[form])
                return bc.roles(model, {"rest": "likelihood"})
        return model


@pytest.fixture(scope="module")
def weibull():
    return Survival()


@pytest.fixture(scope="module")
def exponential():
    return Survival(shape=1, is_free=False)


@pytest.mark.parametrize("form", ["split", "masked", "summed", "switched"])
def test_censored_rows_in_a_potential_are_tested_with_the_observed_ones(weibull, form):
    fitted = FittedModel(weibull.fit, weibull.model(form))
    found, order = residuals(fitted, fitted.outcomes["y"], 0), np.argsort(weibull.t)
    assert found.y == pytest.approx(weibull.t[order])
    (covariate,) = predictors(fitted, fitted.outcomes["y"])
    assert covariate.values == pytest.approx(weibull.x[order])
    a, b, k = (fitted.draws[name][0] for name in "abk")
    exact = special.ndtri(stats.weibull_min.cdf(weibull.t, k, scale=np.exp(a + b * weibull.x)))
    seen = weibull.event[order]
    assert found.z[0, seen] == pytest.approx(exact[order][seen], abs=1e-6)
    assert (found.z[0, ~seen] >= exact[order][~seen]).all()
    assert [outcome.name for outcome in fitted.tested] == ["y"]
    assert f"holds {np.sum(~seen)} censored rows of y" in said(fitted)
    result = bc.misfit(fitted)
    assert not alarms(result)
    assert "pass" in statuses(result, "predictive.fit")


@pytest.mark.parametrize("form", ["masked", "poisson", "intervals"])
def test_a_wrong_shape_and_a_bend_are_caught_under_censoring(form):
    shaped, bent = Survival(shape=2, is_free=False), Survival(shape=1, bend=0.5, is_free=False)
    # Over intervals, a hazard that rises shows as a drift from the first to the last.
    symptom = "predictive.drift" if form == "intervals" else "predictive.dispersion"
    assert symptom in alarms(bc.misfit(shaped.fit, shaped.model(form)))
    assert "predictive.curvature" in alarms(bc.misfit(bent.fit, bent.model(form)))


def test_a_row_censored_far_in_the_tail_is_an_outlier():
    data = Survival()
    data.t[np.flatnonzero(~data.event)[2]] = 200
    fitted = FittedModel(data.fit, data.model("split"))
    found = residuals(fitted, fitted.outcomes["y"], 0)
    assert found.typical.max() > 6
    assert found.labels[found.positions[found.typical.argmax()]] == "rest[2]"


def test_a_potential_that_is_not_shown_to_censor_skips_the_tests(weibull):
    with pytest.raises(Unavailable, match="selected sample"):
        bc.misfit(weibull.fit, weibull.model("another"))


@pytest.mark.parametrize(("form", "reason"), [("masked", "selected"), ("poisson", "survival")])
def test_what_needs_replicates_is_refused(exponential, form, reason):
    fit, model = exponential.fit, exponential.model(form)
    with pytest.raises(Unavailable, match=reason):
        bc.ppp(fit, "mean", model)
    with pytest.raises(Unavailable, match=reason):
        bc.loo_pit(fit, model)
    with pytest.raises(Unavailable, match=reason):
        open_model(model).likelihood("y").simulate({}, np.random.default_rng(0))


def test_a_summed_potential_is_scored_as_its_rows(weibull):
    summed, plain = (bc.loo(weibull.fit, weibull.model(f)) for f in ("summed", "censored"))
    assert (summed.pointwise.size, summed.elpd) == (300, pytest.approx(plain.elpd))


def lifetimes(term, limit=1.5):
    """Sixty exponential times, censored at one limit, with a Weibull or exponential model."""
    rng = np.random.default_rng(0)
    t = rng.exponential(2, 60)
    seen, k = t[t < limit], int(np.sum(t >= limit))
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 2)
        pm.Exponential("y", rate, observed=seen)
        pm.Potential("rest", term(k, rate, limit))
    rate = rng.gamma(2 + len(seen), 1 / (2 + seen.sum() + k * limit), 2000)
    return tree(posterior={"rate": rate}), bc.roles(model, {"rest": "likelihood"}), seen


def test_a_count_times_a_log_survival_is_that_many_rows():
    fit, model, seen = lifetimes(
        lambda k, rate, c: k * pm.math.log1mexp(pm.logcdf(pm.Exponential.dist(rate), c))
    )
    t = np.append(seen, np.full(60 - len(seen), 1.5))
    event = np.arange(60) < len(seen)
    a, b = 2 + len(seen) - event, 2 + t.sum() - t
    exact = a * np.log(b / (b + t)) + event * np.log(a / (b + t))
    result = bc.loo(fit, model)
    assert (result.pointwise.size, result.elpd) == (60, pytest.approx(exact.sum(), abs=0.15))
    assert "on 60 values" in said(bc.misfit(fit, model))
    assert not alarms(bc.misfit(fit, model))


def test_a_written_formula_times_a_count_is_that_many_rows():
    with pm.Model() as model:
        k, scale = pm.LogNormal("k"), pm.LogNormal("scale")
        pm.Weibull("y", k, scale, observed=[0.5, 1.0])
        pm.Potential("rest", -7 * (2.0 / scale) ** k)
    assert open_model(bc.roles(model, {"rest": "likelihood"})).likelihood("rest").shape == (7,)


@pytest.mark.parametrize(
    ("term", "reason"),
    [
        (lambda k, rate, c: -k * rate * c, "how many observations"),
        (lambda k, rate, c: -k * pm.logcdf(pm.Exponential.dist(rate), c), "truncation"),
    ],
)
def test_rows_that_cannot_be_counted_are_neither_scored_nor_tested(term, reason):
    fit, model, _ = lifetimes(term)
    with pytest.raises(Unavailable, match=reason):
        bc.loo(fit, model)
    with pytest.raises(Unavailable, match="selected sample"):
        bc.misfit(fit, model)


def test_left_censored_rows_are_completed():
    y = np.random.default_rng(0).normal(0.3, 1, 200)
    seen, k = y[y > 0], int(np.sum(y <= 0))
    (mu,) = draws_of(lambda v: stats.norm.logpdf(seen, v[0]).sum() + k * special.log_ndtr(-v[0]), 1)
    with pm.Model() as model:
        mean = pm.Normal("mu", 0, 10)
        pm.Normal("y", mean, 1, observed=seen)
        pm.Potential("low", pm.logcdf(pm.Normal.dist(mean, 1), np.zeros(k)))
    result = bc.misfit(tree(posterior={"mu": mu}), bc.roles(model, {"low": "likelihood"}))
    assert not alarms(result)
    assert "on 200 values" in said(result)


@pytest.mark.parametrize("form", ["poisson", "offset", "intervals"])
def test_the_poisson_trick_passes_by_its_times(exponential, form):
    fitted = FittedModel(exponential.fit, exponential.model(form))
    assert "read as survival data" in said(fitted)
    result = bc.misfit(fitted)
    assert not alarms(result)
    assert statuses(result, "predictive.fit") == {"pass"}


@pytest.mark.parametrize("rate", [0.02, 0.3])
def test_exposure_that_ends_at_events_is_told_from_fixed_exposure(rate):
    rng, n, read = np.random.default_rng(0), 1000, []
    for _ in range(30):
        x = rng.normal(size=n)
        # Rows at high risk are watched for less time, which must not pass for early events.
        limit, hazard = rng.uniform(1, 3, n) * np.exp(-x / 2), rate * np.exp(x / 2)
        t = rng.exponential(1 / hazard)
        counts = np.minimum(rng.poisson(0.02 * np.exp(x / 2) * limit), 1)
        times = ends_at_events(1 * (t < limit), np.minimum(t, limit), [x])
        read.append((times, ends_at_events(counts, limit, [x])))
    assert np.sum(read, axis=0).tolist() == [30, 0]


def test_rare_counts_with_a_fixed_exposure_are_tested_as_counts():
    rng = np.random.default_rng(0)
    x, exposure = rng.integers(2, size=5000), rng.uniform(0.5, 1.5, 5000)
    y = np.minimum(rng.poisson(exposure * np.where(x, 0.04, 0.004)), 1)
    with pm.Model() as model:
        pm.Data("x", x)
        pm.Poisson("y", pm.Gamma("rate", 1, 1) * exposure, observed=y)
    fit = tree(posterior={"rate": rng.gamma(1 + y.sum(), 1 / (1 + exposure.sum()), 1000)})
    assert FittedModel(fit, model).sampled("y") is None
    assert 0.2 < bc.ppp(fit, "mean", model, draws=200).p_value < 0.8


class Frequencies:
    """Counts in two arms, and the table of their distinct rows."""

    def __init__(self, spread=0.0):
        rng = np.random.default_rng(0)
        arm = rng.integers(2, size=600)
        y = rng.poisson(np.exp(1 + 0.4 * arm + spread * rng.normal(size=600)))
        (self.arm, self.y), self.w = np.unique([arm, y], axis=1, return_counts=True)
        rates = rng.gamma(1 + np.bincount(arm, y), 1 / (1 + np.bincount(arm)), (1000, 2))
        self.fit = tree(posterior={"rate": rates})

    def model(self, form, scale=1):
        def logp(value, mean):
            return scale * self.w * pm.logp(pm.Poisson.dist(mean), value)

        def dist(mean, size):
            return pm.Poisson.dist(mean, size=size)

        with pm.Model() as model:
            rate = pm.Gamma("rate", 1, 1, shape=2)
            if form == "expanded":
                pm.Poisson("y", rate[self.arm.repeat(self.w)], observed=self.y.repeat(self.w))
                return model
            pm.Data("w", self.w)
            mean = rate[pm.Data("arm", self.arm)]
            if form == "custom":
                pm.CustomDist("y", mean, logp=logp, dist=dist, observed=self.y)
                return model
            dotted = pt.dot(self.w, pm.logp(pm.Poisson.dist(mean), self.y))
            pm.Potential("y", dotted if form == "dot" else logp(self.y, mean).sum())
        return bc.roles(model, {"y": "likelihood"})


@pytest.mark.parametrize("form", ["custom", "potential", "dot"])
def test_frequency_weights_score_as_the_expanded_rows(form):
    table = Frequencies()
    weighted, expanded = (bc.loo(table.fit, table.model(f)) for f in (form, "expanded"))
    assert np.asarray(weighted.pointwise) == pytest.approx(np.asarray(expanded.pointwise))
    fitted = [FittedModel(table.fit, table.model(f)) for f in (form, "expanded")]
    target = Target(weights={"y": np.arange(600) % 3})
    first, second = (f.model.density(f.posterior.vectors[:3], target) for f in fitted)
    assert first == pytest.approx(second)


def test_frequency_weights_are_tested_as_the_expanded_rows():
    right, wrong = Frequencies(), Frequencies(spread=0.5)
    fitted = FittedModel(right.fit, right.model("custom"))
    assert [c.name for c in predictors(fitted, fitted.outcomes["y"])] == ["arm"]
    assert not alarms(bc.misfit(fitted)) + alarms(bc.loo_pit(fitted))
    assert "on 600 values" in said(bc.misfit(fitted))
    assert "predictive.dispersion" in alarms(bc.misfit(wrong.fit, wrong.model("custom")))
    for statistic in ("var", "deviance"):
        weighted, expanded = (
            bc.ppp(right.fit, statistic, right.model(form), groups=groups).table
            for form, groups in (("custom", "arm"), ("expanded", right.arm.repeat(right.w)))
        )
        assert list(weighted["observed"]) == pytest.approx(list(expanded["observed"]))
        assert list(weighted["p_value"]) == pytest.approx(list(expanded["p_value"]), abs=0.07)


@pytest.mark.parametrize(("scale", "reason"), [(0.3, "not whole numbers"), (10**4, "over")])
def test_weights_that_cannot_be_expanded_are_refused(scale, reason):
    table = Frequencies()
    for check in (bc.loo, bc.misfit, bc.loo_pit):
        with pytest.raises(Unavailable, match=reason):
            check(table.fit, table.model("custom", scale))


def test_total_size_scales_the_posterior_and_not_the_scores():
    rng = np.random.default_rng(0)
    y = rng.normal(size=50)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=y, total_size=500)
    mu = rng.normal(10 * y.sum() / 501, 501**-0.5, 1000)
    each = stats.norm.logpdf(y, mu[:, None])
    fitted = FittedModel(tree(posterior={"mu": mu}, log_likelihood={"y": 10 * each}), model)
    exact = -special.logsumexp(-each, axis=0, b=1 / 1000).sum()
    assert bc.loo(fitted).elpd == pytest.approx(exact, abs=0.02)
    assert fitted.log_likelihood == pytest.approx(10 * each.sum(axis=1))
    density = fitted.model.density(mu[:, None], Target())
    assert density == pytest.approx(10 * each.sum(axis=1) + stats.norm.logpdf(mu))
    assert not alarms(bc.misfit(fitted))
