"""The size and power of the checks that simulate, over repeated runs."""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np
import pymc as pm
from fits import model_file, normal_mean
from scipy import stats
from speed import row

import bayescheck as bc


@cache
def regression(centre=0.0, noise=1.0, slope=1.0):
    with pm.Model() as model:
        mean = pm.Normal("a", centre) + pm.Normal("b") * np.linspace(-1, 1, 12)
        pm.Normal("y", slope * mean, noise, observed=np.zeros(12))
    return model


def sbc_rejects(fitted, true, n_sims, seed):
    simulator = regression(**true) if fitted or true else None
    return not bc.sbc(regression(**fitted), n_sims, simulator, seed=seed).passed


def p_values_of_the_mean(seed):
    rng = np.random.default_rng([seed, 1])
    fit, model = normal_mean(rng.normal(rng.normal(), 1, 10), prior=(0, 1), seed=seed)
    found = bc.ppp(fit, "mean", model, "prior", n_sims=50, seed=seed)
    return found.table[["raw_p_value", "p_value"]].iloc[0].tolist()


def bagged_intervals_cover(seed):
    fit, model = normal_mean(np.random.default_rng([seed, 1]).normal(0, 3, 50), seed=seed)
    both = (fit, bc.bag(fit, model, n_boot=50, seed=seed).fit)
    return [0.05 < float((draws.posterior["mu"] < 0).mean()) < 0.95 for draws in both]


def boundary_test(seed):
    y, models = np.random.default_rng([seed, 1]).poisson(4, 10), []
    for signal in (False, True):
        with pm.Model() as model:
            extra = pm.HalfNormal("s", 3) * (np.arange(10) < 3) if signal else 0
            pm.Poisson("y", pm.Gamma("b", 2, 0.5) + extra, observed=y)
        models.append(model)
    found = bc.lrt(*models, n_sims=299, seed=seed)
    return found.p_value <= 0.05, found.wilks_p <= 0.05, not found.wilks_holds


def split_test(seed):
    y = np.random.default_rng([seed, 1]).normal(size=100)
    with pm.Model() as one:
        pm.Normal("y", pm.Normal("mu"), 1, observed=y)
    with pm.Model() as two:
        pm.NormalMixture("y", pm.Dirichlet("w", [1, 1]), pm.Normal("mu", shape=2), 1, observed=y)
    return bc.lrt(one, two, n_sims=0, seed=seed).split_p <= 0.05


def bump_hunt(seed):
    names = model_file("bump_hunt")
    counts = np.random.default_rng([seed, 1]).poisson(np.exp(5 - names["mass"] / 30))
    models = [names["spectrum"](counts, bump) for bump in (False, True)]
    found = bc.lrt(*models, scan={"place": names["PLACES"][::3]}, n_sims=39, seed=seed)
    return found.wilks_p, found.p_value


def shares(values):
    return ", ".join(f"{share:.1%}" for share in np.atleast_1d(values.mean(axis=0)))


def uniformity(values):
    return ", ".join(f"{stats.kstest(column, 'uniform').pvalue:.2g}" for column in values.T)


STUDIES = {
    "SBC rejects a correct model": (partial(sbc_rejects, {}, {}, 60), 300, shares),
    "SBC rejects noise 40% too low": (partial(sbc_rejects, {}, {"noise": 1.4}, 300), 30, shares),
    "SBC rejects a prior 1 sd off": (partial(sbc_rejects, {}, {"centre": 1}, 300), 30, shares),
    "SBC rejects a model that ignores its data": (
        partial(sbc_rejects, {"slope": 0}, {}, 300),
        30,
        shares,
    ),
    "Uniformity (KS p) of raw and calibrated p-values": (p_values_of_the_mean, 60, uniformity),
    "Coverage of plain and bagged 90% intervals": (bagged_intervals_cover, 200, shares),
    "Boundary null: bootstrap rejects, Wilks rejects, Wilks flagged": (boundary_test, 200, shares),
    "Split test rejects one component for two": (split_test, 150, shares),
    "Uniformity (KS p) of local and global p-values of a bump": (bump_hunt, 100, uniformity),
}

if __name__ == "__main__":
    row("study", "runs", "result")
    with ProcessPoolExecutor() as pool:
        for name, (once, runs, summary) in STUDIES.items():
            if all(word in name for word in sys.argv[1:]):
                row(name, runs, summary(np.array(list(pool.map(once, range(runs))))))
