"""Group effects and top-level priors, in centred and non-centred form."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import zoo
from fits import SCHOOLS, Regression, hierarchy_draws, statuses, tree

import bayescheck as bc

T, GROUP = np.tile(np.linspace(0, 3, 4), 15), np.repeat(np.arange(15), 4)
W = np.linspace(-1, 1, 15)

# Functions of 15 standard normals and a positive parameter.
OFFSETS = {
    "scaled, then indexed": lambda z, tau: (tau * z)[GROUP],
    "slopes": lambda z, tau: z[GROUP] * (tau * T),
    "decay, then a scale": lambda z, tau: z[GROUP] * pt.exp(-T / tau) * pm.HalfNormal("s"),
    "scale with a group's covariate": lambda z, tau: z[GROUP] * pt.exp(tau * W[GROUP]),
    "horseshoe": lambda z, tau: (z * tau * pm.HalfCauchy("local", 1, shape=15))[GROUP],
    "random walk": lambda z, tau: (z.cumsum() * tau)[GROUP],
    "basis": lambda z, tau: (np.ones((60, 15)) * pt.exp(-tau * W**2)) @ z,
    "process": lambda z, tau: (pt.linalg.cholesky(pt.exp(-abs(W - W[:, None]) / tau)) @ z)[GROUP],
}
COEFFICIENTS = {
    "decay": lambda z, tau: z[GROUP] * pt.exp(-T / tau),
    "decay in small units": lambda z, tau: z[GROUP] * pt.exp(-(1 + T) * 1e4 / tau),
    "decay by broadcasting": lambda z, tau: (z[:, None] * pt.exp(-T[:4] / tau)).ravel(),
    "saturation": lambda z, tau: z[GROUP] * T / (tau + T),
    "bumps": lambda z, tau: pt.exp(-((T[:, None] - W) ** 2) / tau) @ z,
}


@pytest.mark.parametrize("name", OFFSETS | COEFFICIENTS)
def test_an_offset_needs_a_scale_that_is_constant_along_its_data(name):
    with pm.Model() as model:
        mean = (OFFSETS | COEFFICIENTS)[name](pm.Normal("z", shape=15), pm.HalfNormal("tau"))
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=T)
    assert bc.roles(model)["z"] == ("offset" if name in OFFSETS else "prior")


@pytest.mark.parametrize(
    "name", ["hilbert_process", "correlated_slopes", "named_dimensions", "bambi_hierarchy"]
)
def test_the_offsets_that_libraries_write_are_found(name):
    assert list(bc.roles(zoo.ZOO[name]()).table["role"]).count("offset") == 1


def test_the_prior_of_amplitudes_is_scaled():
    rng, t, g = np.random.default_rng(0), np.linspace(0, 3, 60), np.arange(60) % 2
    y = rng.normal(np.array([1.0, 1.2])[g] * np.exp(-t / 2), 0.5)
    exact = Regression(np.eye(2)[g] * np.exp(-t / 2)[:, None], y, 0.5, 0.2)
    with pm.Model() as model:
        amplitude, tau = pm.Normal("A", 0, 0.2, shape=2), pm.LogNormal("tau", np.log(2), 0.001)
        pm.Normal("y", amplitude[g] * pt.exp(-t / tau), 0.5, observed=y)
    draws = exact.fit.posterior["beta"].to_numpy().reshape(-1, 2)
    fit = tree(posterior={"A": draws, "tau": rng.lognormal(np.log(2), 0.001, 4000)})
    found, linear = bc.power_scale(fit, model), bc.power_scale(exact.fit, exact.model)
    assert found.table["prior"].max() == pytest.approx(linear.table["prior"].max(), abs=0.02)
    assert found.table["prior"].max() == pytest.approx(0.38, abs=0.04)
    assert statuses(found, "sensitivity.conflict") == {"warn"}


@pytest.mark.parametrize("is_centred", [True, False])
@pytest.mark.parametrize("kind", ["conjugate", "shared variance", "second study"])
def test_only_the_noise_scale_leaves_a_prior_at_the_top_level(kind, is_centred):
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma")
        mean, scale, noise = 0, 10 * sigma, sigma
        if kind == "shared variance":
            share = pm.Beta("share", 2, 2)
            scale, noise = sigma * pt.sqrt(share), sigma * pt.sqrt(1 - share)
        if kind == "second study":
            mean, scale = pm.Normal("mu"), pm.HalfNormal("tau")
            pm.Normal("effects", mean, scale, observed=W)
        if is_centred:
            effect = pm.Normal("b", mean, scale, shape=15)
        else:
            effect = mean + scale * pm.Normal("b", shape=15)
        pm.Normal("y", effect[GROUP], noise, observed=T)
    effect_role = "group" if is_centred else "offset"
    assert bc.roles(model)["b"] == ("prior" if kind == "conjugate" else effect_role)


@pytest.mark.parametrize("effect", ["theta", "z"])
def test_a_hierarchy_written_as_a_potential_has_the_same_sensitivity(effect):
    draws = hierarchy_draws(*SCHOOLS, 4000, np.random.default_rng(0), 50, 50)
    fit = tree(posterior={name: draws[name] for name in ("mu", "tau", effect)})
    found = []
    for is_potential in (True, False):
        with pm.Model() as model:
            mu, tau = pm.Normal("mu", 0, 50), pm.HalfNormal("tau", 50)
            above = (mu, tau) if effect == "theta" else (0, 1)
            if is_potential:
                values = pm.Flat(effect, shape=8)
                pm.Potential("pooling", pm.logp(pm.Normal.dist(*above), values))
            else:
                values = pm.Normal(effect, *above, shape=8)
            theta = values if effect == "theta" else mu + tau * values
            pm.Normal("y", theta, SCHOOLS[1], observed=SCHOOLS[0])
        found.append(bc.power_scale(fit, model))
    assert found[0].scaled == found[1].scaled == ["mu", "tau"]
    assert found[0].table["prior"].to_numpy() == pytest.approx(found[1].table["prior"].to_numpy())
