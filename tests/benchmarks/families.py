"""Correct models with weak priors, their data, and posterior draws that need no compiling."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
from fits import hierarchy_draws, tree
from scipy import optimize, special, stats

DRAWS = 2000
PRIOR = 5.0


def design(n, rng):
    """Two covariates that the models use, and a covariate and a grouping that they do not."""
    columns = dict(zip(("x1", "x2", "unused"), rng.normal(size=(3, n)), strict=True))
    return columns | {"group": rng.permutation(n) % min(10, n // 5), "end": rng.exponential(4, n)}


@dataclass(frozen=True)
class Regression:
    """`scipy` and `pymc` give one distribution from the linear predictor and a positive scale."""

    scipy: Callable
    pymc: Callable
    has_scale: bool = False
    is_censored: bool = False

    @property
    def truth(self):
        return np.array([0.5, 0.6, -0.4, 0.5][: 3 + self.has_scale])

    def eta(self, theta, x):
        return theta[..., :1] + theta[..., 1:2] * x["x1"] + theta[..., 2:3] * x["x2"]

    def given(self, theta, x):
        return self.scipy(self.eta(theta, x), np.exp(theta[..., -1:]))

    def simulate(self, theta, x, rng):
        y = self.given(theta, x).rvs(random_state=rng)
        return np.minimum(y, x["end"]) if self.is_censored else y

    def pointwise(self, theta, x, y):
        made = self.given(theta, x)
        terms = made.logpmf(y) if y.dtype.kind == "i" else made.logpdf(y)
        return np.where(y < x["end"], terms, made.logsf(y)) if self.is_censored else terms

    def draws(self, x, y, rng):
        """By independence Metropolis, from a Student-t at the mode."""

        def density(theta):
            return self.pointwise(theta, x, y).sum(-1) - (theta**2).sum(-1) / (2 * PRIOR**2)

        steps = np.eye(len(self.truth))

        def slope(theta):
            return np.subtract(*np.split(density(theta + np.r_[-steps, steps] * 1e-4), 2)) / 2e-4

        mode = optimize.minimize(lambda theta: -density(theta), self.truth, jac=slope, tol=1e-3).x
        hessian = np.array([slope(mode + step) - slope(mode - step) for step in steps / 100]) * 50
        covariance = np.linalg.inv((hessian + hessian.T) / 2)
        for thin in (1, 8):  # A skewed posterior gets a wider proposal and a longer chain.
            proposal = stats.multivariate_t(mode, covariance * thin**0.3, df=12 / thin**0.7)
            tried = proposal.rvs(DRAWS * thin, rng)
            ratios = np.nan_to_num(density(tried) - proposal.logpdf(tried), nan=-np.inf)
            if ratios.max() < np.median(ratios) + 1:
                break
        at = [int(np.argsort(ratios)[len(ratios) // 2])]
        for new, chance in enumerate(np.log(rng.random(len(tried)))):
            at.append(new if chance < ratios[new] - ratios[at[-1]] else at[-1])
        return tried[at[thin::thin]]

    def fitted(self, x, y, rng):
        """A fit with every group that ArviZ needs, and its model."""
        theta = self.draws(x, y, rng)
        with pm.Model() as model:
            data = {name: pm.Data(name, values) for name, values in x.items() if name != "end"}
            own = pm.Normal("theta", 0, PRIOR, shape=len(self.truth))
            made = self.pymc(
                own[0] + own[1] * data["x1"] + own[2] * data["x2"], pm.math.exp(own[-1])
            )
            if self.is_censored:
                pm.Censored("y", made[0].dist(**made[1]), None, x["end"], observed=y)
            else:
                made[0]("y", **made[1], observed=y)
        return tree(
            posterior={"theta": theta},
            log_likelihood={"y": self.pointwise(theta, x, y)},
            log_prior={"theta": stats.norm.logpdf(theta, 0, PRIOR)},
            posterior_predictive={"y": self.simulate(theta, x, rng)},
            observed_data={"y": y},
        ), model

    def correct(self, n, rng):
        x = design(n, rng)
        return self.fitted(x, self.simulate(self.truth, x, rng), rng)


class Hierarchy:
    """Groups of five normal values with a known noise of 1, around normal effects."""

    def fitted(self, x, y, rng):
        group = x["group"]
        means = np.bincount(group, y) / 5
        draws = hierarchy_draws(means, np.full(len(means), 5**-0.5), DRAWS, rng, PRIOR, PRIOR, 15)
        with pm.Model() as model:
            mu, tau = pm.Normal("mu", 0, PRIOR), pm.HalfNormal("tau", PRIOR)
            theta = mu + tau * pm.Normal("z", shape=len(means))
            pm.Normal("y", theta[pm.Data("group", group)], 1, observed=y)
        priors = {"mu": stats.norm(0, PRIOR), "tau": stats.halfnorm(0, PRIOR)}
        return tree(
            posterior={name: draws[name] for name in ("mu", "tau", "z")},
            log_likelihood={"y": stats.norm.logpdf(y, draws["theta"][:, group])},
            log_prior={name: prior.logpdf(draws[name]) for name, prior in priors.items()},
            posterior_predictive={"y": rng.normal(draws["theta"][:, group])},
            observed_data={"y": y},
        ), model

    def correct(self, n, rng):
        group = rng.permutation(n) // 5
        return self.fitted({"group": group}, rng.normal(rng.normal(size=n // 5)[group]), rng)


class Autoregression(Regression):
    """`pm.AR` of order one with a constant, from a first value whose distribution is known."""

    truth = np.array([0.5, 0.6, 0.5])

    def steps(self, theta, y):
        mean = theta[..., :1] + theta[..., 1:2] * y[:-1]
        start = np.zeros_like(mean[..., :1])
        scale = np.concatenate([start + 2, 0 * mean + np.exp(theta[..., 2:])], axis=-1)
        return stats.norm(np.concatenate([start, mean], axis=-1), scale)

    def pointwise(self, theta, x, y):
        return self.steps(theta, y).logpdf(y)

    def correct(self, n, rng):
        y = np.exp(self.truth[2]) * rng.normal(size=n)
        y[0] = rng.normal(0, 2)
        for t in range(1, n):
            y[t] += self.truth[0] + self.truth[1] * y[t - 1]
        theta = self.draws(None, y, rng)
        with pm.Model() as model:
            own, start = pm.Normal("theta", 0, PRIOR, shape=3), pm.Normal.dist(0, 2)
            pm.AR("y", own[:2], exp(own[2]), constant=True, init_dist=start, observed=y)
        return stored(theta, self.pointwise(theta, None, y), self.steps(theta, y), y, rng), model


class RareEvents(Regression):
    """A logistic regression on ten times the rows, of which about 2% are events."""

    truth = np.array([-4.2, 0.6, -0.4])

    def pointwise(self, theta, x, y):
        return -np.log1p(np.exp((1 - 2 * y) * self.eta(theta, x)))

    def simulate(self, theta, x, rng):
        chance = special.expit(self.eta(theta, x))
        return (rng.random(chance.shape) < chance).astype(int)

    def correct(self, n, rng):
        return super().correct(10 * n, rng)


class CensoredByPotential(Regression):
    """An exponential regression whose events are observed, and whose other rows are a Potential."""

    def correct(self, n, rng):
        x = design(n, rng)
        y = self.simulate(self.truth, x, rng)
        theta, event = self.draws(x, y, rng), y < x["end"]
        with pm.Model() as model:
            own = pm.Normal("theta", 0, PRIOR, shape=3)
            rate = exp(
                -(own[0] + own[1] * pm.Data("x1", x["x1"]) + own[2] * pm.Data("x2", x["x2"]))
            )
            pm.Exponential("y", rate[event], observed=y[event])
            pm.Potential("censored", pm.logccdf(pm.Exponential.dist(rate[~event]), y[~event]))
        events = self.given(theta, {name: values[event] for name, values in x.items()})
        return stored(theta, events.logpdf(y[event]), events, y[event], rng), model


def stored(theta, log_likelihood, predictive, y, rng):
    """A fit with every group that ArviZ needs."""
    return tree(
        posterior={"theta": theta},
        log_likelihood={"y": log_likelihood},
        log_prior={"theta": stats.norm.logpdf(theta, 0, PRIOR)},
        posterior_predictive={"y": predictive.rvs(random_state=rng)},
        observed_data={"y": y},
    )


exp = pm.math.exp
FAMILIES = {
    "normal": Regression(stats.norm, lambda m, s: (pm.Normal, {"mu": m, "sigma": s}), True),
    "Student-t": Regression(
        lambda m, s: stats.t(4, m, s),
        lambda m, s: (pm.StudentT, {"nu": 4, "mu": m, "sigma": s}),
        True,
    ),
    "gamma": Regression(
        lambda m, s: stats.gamma(s, scale=np.exp(m)),
        lambda m, s: (pm.Gamma, {"alpha": s, "beta": exp(-m)}),
        True,
    ),
    "logistic": Regression(
        lambda m, s: stats.bernoulli(special.expit(m)), lambda m, s: (pm.Bernoulli, {"logit_p": m})
    ),
    "binomial": Regression(
        lambda m, s: stats.binom(12, special.expit(m)),
        lambda m, s: (pm.Binomial, {"n": 12, "logit_p": m}),
    ),
    "Poisson": Regression(
        lambda m, s: stats.poisson(np.exp(m)), lambda m, s: (pm.Poisson, {"mu": exp(m)})
    ),
    "censored exponential": Regression(
        lambda m, s: stats.expon(scale=np.exp(m)),
        lambda m, s: (pm.Exponential, {"lam": exp(-m)}),
        is_censored=True,
    ),
    "hierarchical normal": Hierarchy(),
    "autoregression": Autoregression(None, None),
}
FAMILIES["rare events"] = RareEvents(**vars(FAMILIES["logistic"]))
FAMILIES["censoring by Potential"] = CensoredByPotential(**vars(FAMILIES["censored exponential"]))
