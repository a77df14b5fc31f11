"""Models as people write them, each with data that it could have made."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
from scipy import special, stats

N = 120
ZOO = {}


def entry(write):
    def build():
        rng = np.random.default_rng(0)
        with pm.Model() as model:
            own = write(rng, rng.normal(size=N))
        return own or model

    ZOO[write.__name__] = build


def linear(x, scale=2):
    return pm.Normal("a", 0, scale) + pm.Normal("b", 0, scale) * x


@entry
def mixture(rng, x):
    mu = pm.Normal("mu", [-2, 2], 2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    y = x + rng.choice([-2.5, 2.5], N, p=[0.4, 0.6])
    pm.NormalMixture("y", pm.Dirichlet("w", [2, 2]), mu, pm.HalfNormal("sigma", 2), observed=y)


@entry
def ordinal(rng, x):
    cuts = pm.Normal("cuts", [-1, 0, 1], 2, transform=pm.distributions.transforms.ordered)
    y = np.searchsorted([-1, 0.2, 1.5], x + rng.logistic(size=N))
    pm.OrderedLogistic("y", pm.Normal("b", 0, 2) * x, cuts, observed=y)


@entry
def zero_inflated(rng, x):
    y = rng.poisson(np.exp(1 + x / 2)) * (rng.random(N) < 0.7)
    pm.ZeroInflatedPoisson("y", pm.Beta("psi", 2, 2), pt.exp(linear(x)), observed=y)


@entry
def hurdle(rng, x):
    y = rng.lognormal(x / 2, 0.6) * (rng.random(N) < 0.7)
    pm.HurdleLogNormal("y", pm.Beta("psi", 2, 2), linear(x), pm.HalfNormal("sigma"), observed=y)


@entry
def survival(rng, x):
    life, end = np.exp(x / 2) * rng.weibull(1.5, N), rng.exponential(2, N)
    t, event = np.minimum(life, end), life < end
    base = pm.Weibull.dist(pm.LogNormal("shape", 0, 0.5), pt.exp(linear(x)))
    pm.Censored("t", base, lower=None, upper=np.where(event, np.inf, t), observed=t)


@entry
def tobit(rng, x):
    base = pm.Normal.dist(linear(x), pm.HalfNormal("sigma", 2))
    pm.Censored("y", base, lower=0, upper=None, observed=np.maximum(rng.normal(x + 0.3), 0))


@entry
def gaussian_process(rng, x):
    x = np.linspace(0, 10, 30)[:, None]
    y = rng.multivariate_normal(0 * x[:, 0], np.exp(-((x - x.T) ** 2) / 8) + 0.09 * np.eye(30))
    kernel = pm.LogNormal("eta", 0, 0.5) ** 2 * pm.gp.cov.ExpQuad(1, pm.LogNormal("ell", 0.7, 0.4))
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x, y, pm.HalfNormal("sigma"))


@entry
def hilbert_process(rng, x):
    kernel = pm.LogNormal("eta", 0, 0.3) ** 2 * pm.gp.cov.ExpQuad(1, pm.LogNormal("ell", 0, 0.2))
    f = pm.gp.HSGP([12], c=2, cov_func=kernel).prior("f", x[:, None])
    pm.Normal("y", f, pm.HalfNormal("sigma", 2), observed=rng.normal(np.sin(x)))


@entry
def autoregression(rng, x):
    for t in range(1, N):
        x[t] += 0.6 * x[t - 1]
    rho, start = pm.Uniform("rho", -1, 1, shape=1), pm.Normal.dist(0, 2)
    pm.AR("y", rho, pm.HalfNormal("sigma", 2), init_dist=start, observed=x)


@entry
def random_walk(rng, x):
    start = pm.Normal.dist(0, 1)
    level = pm.GaussianRandomWalk("level", 0, 0.3, init_dist=start, shape=30)
    pm.Poisson("y", pt.exp(1.5 + level), observed=rng.poisson(np.exp(1.5 + 0.3 * x[:30].cumsum())))


@entry
def correlated_slopes(rng, x):
    g = rng.integers(15, size=N)
    own = rng.multivariate_normal([0, 1], [[0.5, 0.2], [0.2, 0.4]], 15)[g]
    chol, *_ = pm.LKJCholeskyCov("chol", eta=2, n=2, sd_dist=pm.HalfNormal.dist(1))
    effects = pm.Normal("mean", 0, 2, shape=2) + (chol @ pm.Normal("z", shape=(2, 15))).T
    y = rng.normal(own[:, 0] + own[:, 1] * x)
    pm.Normal("y", effects[g, 0] + effects[g, 1] * x, pm.HalfNormal("sigma", 2), observed=y)


@entry
def bivariate(rng, x):
    chol, *_ = pm.LKJCholeskyCov("chol", eta=2, n=2, sd_dist=pm.HalfNormal.dist(2))
    y = rng.multivariate_normal([0, 1], [[1, 0.6], [0.6, 2]], N)
    pm.MvNormal("y", pm.Normal("mu", 0, 5, shape=2), chol=chol, observed=y)


@entry
def custom_generator(rng, x):
    def shifted(lam, size):
        return 1 + pm.Exponential.dist(lam, size=size)

    pm.CustomDist("y", pm.LogNormal("lam"), dist=shifted, observed=1 + rng.exponential(2, N))


@entry
def custom_density(rng, x):
    pm.CustomDist(
        "y",
        pm.Normal("mu", 0, 5),
        logp=lambda y, mu: -np.log(2) - abs(y - mu),
        observed=rng.laplace(size=N),
    )


@entry
def truncated(rng, x):
    y = stats.truncnorm.rvs(-1, np.inf, 1, 1, N, random_state=rng)
    pm.TruncatedNormal("y", pm.Normal("mu", 1, 1), pm.HalfNormal("sigma", 2), lower=0, observed=y)


@entry
def zero_truncated(rng, x):
    mean = np.exp(1 + x / 2)
    y = stats.poisson.ppf(rng.uniform(np.exp(-mean), 1), mean).astype(int)
    pm.Truncated("y", pm.Poisson.dist(pt.exp(linear(x, 0.7))), lower=1, observed=y)


@entry
def skew_normal(rng, x):
    y = stats.skewnorm.rvs(4, x, 1, random_state=rng)
    pm.SkewNormal("y", alpha=4, mu=linear(x), sigma=pm.HalfNormal("sigma", 2), observed=y)


@entry
def named_dimensions(rng, x):
    pm.modelcontext(None).add_coords({"row": range(N), "site": list("abcdef")})
    site = pmd.Data("site_of", np.arange(N) % 6, dims=("row",))
    level = pmd.Deterministic("level", pmd.HalfNormal("tau") * pmd.Normal("z", dims=("site",)))
    y = pmd.Data("data", x + rng.normal(size=6)[np.arange(N) % 6], dims=("row",))
    pmd.Normal("y", level.isel(site=site), pmd.HalfNormal("sigma", 2), observed=y, dims=("row",))


@entry
def item_response(rng, x):
    model = pm.modelcontext(None)
    model.add_coords({"person": [f"p{i}" for i in range(20)], "item": list("abcdef")})
    skill, ease = pm.Normal("skill", dims="person"), pm.Normal("ease", 0, 2, dims="item")
    y = rng.random((20, 6)) < special.expit(x[:20, None] + x[-6:])
    pm.Bernoulli("y", logit_p=skill[:, None] + ease, observed=y, dims=("person", "item"))


@entry
def softmax(rng, x):
    y = np.argmax(np.outer(x, [0, 1, -1]) + rng.gumbel(size=(N, 3)), axis=1)
    a, b = (pm.ZeroSumNormal(name, 2, shape=3) for name in "ab")
    pm.Categorical("y", logit_p=a + b * x[:, None], observed=y)


@entry
def multinomial(rng, x):
    y = rng.multinomial(20, [0.2, 0.3, 0.5], 40)
    pm.Multinomial("y", 20, pm.Dirichlet("p", np.ones(3)), observed=y)


@entry
def proportions(rng, x):
    mu = special.expit(x / 2)
    y = rng.beta(10 * mu, 10 - 10 * mu)
    pm.Beta("y", mu=pm.math.sigmoid(linear(x)), nu=pm.Gamma("nu", 2, 0.1), observed=y)


@entry
def two_outcomes(rng, x):
    eta = linear(x)
    pm.StudentT("y", pm.Gamma("nu", 2, 0.2), mu=eta, sigma=1, observed=x / 2 + rng.standard_t(5, N))
    counts = rng.negative_binomial(3, 3 / (3 + np.exp(x / 2)))
    pm.NegativeBinomial("k", pt.exp(eta), pm.LogNormal("alpha", 1, 1), observed=counts)


@entry
def change_point(rng, x):
    when, year = pm.DiscreteUniform("when", 0, 39), np.arange(40)
    rate = pt.switch(year < when, pm.Exponential("early", 0.2), pm.Exponential("late", 0.2))
    pm.Poisson("y", rate, observed=rng.poisson(np.where(year < 15, 8, 2)))


@entry
def bambi_hierarchy(rng, x):
    g = rng.integers(12, size=N)
    y = rng.normal(x + rng.normal(size=12)[g])
    return bmb.Model("y ~ x + (1|g)", pd.DataFrame({"x": 50 + x, "y": y, "g": g.astype(str)}))


@entry
def bambi_logistic(rng, x):
    kind = rng.choice(list("abc"), N)
    y = rng.binomial(1, special.expit(x + (kind == "b")))
    return bmb.Model(
        "y ~ x + kind", pd.DataFrame({"x": x, "y": y, "kind": kind}), family="bernoulli"
    )
