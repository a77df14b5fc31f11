"""Roles are settled by a term's form, or asked for."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from fits import said, statuses, tree
from scipy import special, stats

import bayescheck as bc
from bayescheck.graph.opening import open_model

RNG = np.random.default_rng(0)
X, TIMES = RNG.normal(size=40), RNG.exponential(size=40)
LEFT, RIGHT = RNG.integers(5, size=(2, 40))
normal = pm.Normal.dist

# Functions of a real number, a positive one, and a vector of five.
CONSTRAINTS = {
    "bound": lambda a, s, b: pt.switch(a > 0, 0, -np.inf),
    "bound along a covariate": lambda a, s, b: pt.switch(a + s * X < 0, -np.inf, 0.0).sum(),
    "log of an indicator": lambda a, s, b: pt.log(pt.switch(a > s, 1, 0)),
}
PRIORS = {
    "density": lambda a, s, b: pm.logp(normal(3, 2), a),
    "density of a ratio": lambda a, s, b: pm.logp(pm.Gamma.dist(3, 2), pt.exp(a) / s),
    "density with settings": lambda a, s, b: pm.logp(pm.StudentT.dist(4, mu=X[:5], sigma=s), b),
    "edges": lambda a, s, b: pm.logp(normal(0, s), b[LEFT] - b[RIGHT]).sum(),
    "edges by hand": lambda a, s, b: -s / 2 * ((b[LEFT] - b[RIGHT]) ** 2).sum() + 2 * pt.log(s),
    "weighted edges": lambda a, s, b: -(TIMES * pt.sqr(b[LEFT] - b[RIGHT])).sum(),
    "density of predictions": lambda a, s, b: pm.logp(normal(0, 3), a + b[0] * X),
    "quadratic form": lambda a, s, b: -0.5 * b @ np.eye(5) @ b,
    "lasso": lambda a, s, b: -7 * abs(b).sum(),
    "soft sum to zero": lambda a, s, b: -100 * b.sum() ** 2,
    "reference": lambda a, s, b: -2.5 * pt.log(s),
    "steep wall": lambda a, s, b: pt.switch(a > 3, 0, -1e10),
}
LIKELIHOODS = {
    "density": lambda a, s, b: pm.logp(normal(a, s), X).sum(),
    "fewer rows than parameters": lambda a, s, b: pm.logp(normal(b[:2], s), X[:2]),
    "weighted counts": lambda a, s, b: TIMES * pm.logp(pm.Poisson.dist(s), LEFT),
    "residuals": lambda a, s, b: pm.logp(normal(0, s), X - a),
    "by hand": lambda a, s, b: -0.5 * (((X - a) / s) ** 2).sum() - 40 * pt.log(s),
    "survival": lambda a, s, b: pm.logccdf(pm.LogNormal.dist(a, s), TIMES),
    "censored at one value": lambda a, s, b: 9 * pm.logcdf(normal(a, s), -2.0),
}
OPEN = {
    "measurement": lambda a, s, b: pm.logp(normal(a, 1), 73.0),
    "measurement by hand": lambda a, s, b: -0.5 * (a - 73) ** 2,
    "exposure": lambda a, s, b: -31 * 1.5 * s,
    "squared hazard": lambda a, s, b: -((TIMES * s) ** 2),
    "contests": lambda a, s, b: pt.log(pt.sigmoid(b[LEFT] - b[RIGHT])),
    "soft bound along a covariate": lambda a, s, b: -pt.softplus(-50 * (a + s * X)),
    "both at once": lambda a, s, b: pm.logp(normal(a, s), X).sum() - (b**2).sum(),
}
KINDS = [("prior", CONSTRAINTS), ("prior", PRIORS), ("likelihood", LIKELIHOODS), ("unknown", OPEN)]


@pytest.mark.parametrize(
    ("write", "role"),
    [pytest.param(w, role, id=f"{role}: {n}") for role, forms in KINDS for n, w in forms.items()],
)
def test_a_potential_has_the_role_of_its_form(write, role):
    with pm.Model() as model:
        a, s, b = pm.Normal("a"), pm.HalfNormal("s"), pm.Normal("b", shape=5)
        pm.Normal("y", a + b[LEFT], s, observed=X)
        pm.Potential("term", write(a, s, b))
    assert bc.roles(model)["term"] == role
    assert open_model(model).roles.constraints == ["term"] * (write in CONSTRAINTS.values())


def test_a_bound_on_imputed_censored_values_is_asked_about():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Normal("y", mu, observed=X)
        pm.Potential("above", pt.switch(pm.Normal("late", mu, shape=3) > 2, 0, -np.inf))
    assert bc.roles(model)["above"] == "unknown"


def test_weibull_survival_written_by_hand_is_likelihood():
    with pm.Model() as model:
        k, scale = pm.LogNormal("k"), pm.LogNormal("scale")
        pm.Weibull("t", k, scale, observed=TIMES[:20])
        pm.Potential("censored", -((TIMES[20:] / scale) ** k))
    assert bc.roles(model)["censored"] == "likelihood"


def test_a_sparse_gaussian_process_leaves_its_priors_plain():
    with pm.Model() as model:
        kernel = pm.HalfNormal("eta") ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("ell", 8, 4))
        process = pm.gp.MarginalApprox(cov_func=kernel, approx="FITC")
        process.marginal_likelihood("y", X[:, None], X[:6, None], TIMES, pm.HalfNormal("sigma"))
    roles = open_model(model).roles
    assert roles.likelihood == model.potentials[0].name.split()
    assert all(map(roles.has_plain_prior, ["eta", "ell", "sigma"]))


def censored_at_one_time(log_survival):
    rng = np.random.default_rng(0)
    t = rng.exponential(2.0, 60)
    seen, k = t[t < 1.5], int((t >= 1.5).sum())
    with pm.Model() as model:
        lam = pm.Gamma("lam", 2, 2)
        pm.Exponential("t", lam, observed=seen)
        pm.Potential("censored", k * log_survival(lam))
    a, b = 2 + len(seen), 2 + seen.sum() + 1.5 * k
    exact = 2 * np.log(2) + special.gammaln(a) - a * np.log(b)
    return tree(posterior={"lam": rng.gamma(a, 1 / b, 4000)}), model, exact


def test_the_evidence_counts_rows_censored_at_one_time():
    fit, model, exact = censored_at_one_time(
        lambda lam: pm.math.log1mexp(pm.logcdf(pm.Exponential.dist(lam), 1.5))
    )
    assert exact == pytest.approx(-54.53, abs=0.01)
    assert bc.evidence(fit, model).log_evidence == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize(
    "check",
    [
        *(bc.power_scale, bc.evidence, bc.loo, bc.waic, bc.prior_predictive),
        lambda fit, model: bc.temper(fit, model, likelihood=0.5),
        lambda fit, model: bc.sbc(model),
    ],
)
def test_checks_that_rest_on_an_open_role_ask(check):
    fit, model, _ = censored_at_one_time(lambda lam: -1.5 * lam)
    with pytest.raises(bc.Unavailable, match="--role censored=prior"):
        check(fit, model)


def test_an_open_role_leaves_the_audit_incomplete_until_it_is_answered():
    fit, model, exact = censored_at_one_time(lambda lam: -1.5 * lam)
    report = bc.audit(fit, model, "quick")
    assert report.verdict == "incomplete"
    assert statuses(report, "input.roles") == {"skipped"}
    assert statuses(report, "convergence.rhat") == {"pass"}
    assert "crashed" not in said(report)
    answered = bc.roles(model, {"censored": "likelihood"})
    assert bc.evidence(fit, answered).log_evidence == pytest.approx(exact, abs=0.02)


def test_an_edge_list_is_not_scored_as_data():
    rng, cells = np.random.default_rng(0), np.arange(36).reshape(6, 6)
    one = np.r_[cells[:, :-1].ravel(), cells[:-1].ravel()]
    other = np.r_[cells[:, 1:].ravel(), cells[1:].ravel()]
    y = 1.2 * rng.normal(size=36)
    with pm.Model() as model:
        phi = pm.Normal("phi", 0, 10, shape=36)
        pm.Potential("icar", pm.logp(normal(0, 20**-0.5), phi[one] - phi[other]))
        pm.Normal("y", phi, 1, observed=y)
    edges = np.eye(36)[one] - np.eye(36)[other]
    prior = 20 * edges.T @ edges + np.eye(36) / 100
    covariance = np.linalg.inv(prior + np.eye(36))
    fit = tree(posterior={"phi": rng.multivariate_normal(covariance @ y, covariance, 4000)})
    precision = np.linalg.inv(np.linalg.inv(prior) + np.eye(36))
    sd = np.diag(precision) ** -0.5
    found = bc.loo(fit, model, repair=False)
    assert found.pointwise.size == 36
    assert found.elpd == pytest.approx(
        stats.norm.logpdf(precision @ y * sd**2, 0, sd).sum(), abs=0.2
    )
