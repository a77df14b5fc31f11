"""A variable that the likelihood does not read leaves the evidence as it is."""

import numpy as np
import pymc as pm
import pytest
from fits import tree
from pymc.distributions import transforms
from scipy import stats

import bayescheck as bc
from bayescheck.common.errors import Unavailable

SIZE, RNG = 2000, np.random.default_rng(0)
RING = np.roll(np.eye(4, dtype=int), 1, 0) + np.roll(np.eye(4, dtype=int), -1, 0)
NORMAL = RNG.normal(size=(SIZE, 4))
SD = pm.Exponential.dist(1, shape=3)


def slow(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("make", "draws"),
    [
        pytest.param(lambda: pm.VonMises("v", 3, 4), RNG.vonmises(3, 4, SIZE), id="angle"),
        pytest.param(
            lambda: pm.CAR("v", np.zeros(4), RING, 0.5, 1.0),
            NORMAL @ np.linalg.cholesky(np.linalg.inv(2 * np.eye(4) - 0.5 * RING)).T,
            id="car",
        ),
        pytest.param(
            lambda: pm.CustomDist(
                "v", logp=lambda v: -(v**2) / 2, random=lambda rng, size: rng.normal(size=size)
            ),
            NORMAL[:, 0],
            id="no constant",
        ),
        slow(
            lambda: pm.Normal("v", 0, 10, shape=4, transform=transforms.ZeroSumTransform([-1])),
            10 * (NORMAL - NORMAL.mean(1, keepdims=True)),
            id="zero sum",
        ),
        slow(
            lambda: pm.Exponential("v", 1, shape=4, default_transform=transforms.simplex),
            RNG.dirichlet(np.ones(4), SIZE),
            id="simplex",
        ),
    ],
)
def test_the_evidence_divides_by_the_priors_mass(make, draws):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=0.5)
        make()
    mu = np.random.default_rng(1).normal(0.25, 0.5**0.5, SIZE)
    found = bc.evidence(tree(posterior={"mu": mu, "v": draws}), model)
    assert found.reliable
    assert found.log_evidence == pytest.approx(stats.norm.logpdf(0.5, 0, 2**0.5), abs=0.03)


def test_a_likelihood_without_its_constant_has_no_evidence():
    with pm.Model() as model:
        pm.CAR("y", np.zeros(4), RING, 0.5, pm.Gamma("tau", 2, 1), observed=np.zeros(4))
    with pytest.raises(Unavailable, match="leaves a constant out"):
        bc.evidence(tree(posterior={"tau": stats.gamma(4).rvs(SIZE, random_state=0)}), model)
