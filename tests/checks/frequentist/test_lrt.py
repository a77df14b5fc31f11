import numpy as np
import pymc as pm
import pytest
from fits import said
from scipy import stats

import bayescheck as bc


def shifted(y, prior):
    with pm.Model() as model:
        pm.Normal("y", prior("mu") if prior else 0, pm.HalfNormal("sigma"), observed=y)
    return model


@pytest.mark.parametrize(("prior", "holds"), [(pm.Normal, True), (pm.HalfNormal, False)])
def test_likelihood_ratio_against_the_t_test(prior, holds):
    y = np.random.default_rng(0).normal(0.1, 1, 100)
    test = stats.ttest_1samp(y, 0, alternative="two-sided" if holds else "greater")
    found = bc.lrt(shifted(y, None), shifted(y, prior), n_sims=2000)
    assert found.statistic == pytest.approx(100 * np.log1p(test.statistic**2 / 99), abs=1e-4)
    assert found.p_value == pytest.approx(test.pvalue, abs=3 * found.mcse)
    assert found.wilks_holds is holds
    assert ("boundary" in said(found)) is not holds


def test_the_split_test_tells_one_component_from_two():
    def models(y):
        with pm.Model() as one:
            pm.Normal("y", pm.Normal("mu"), 1, observed=y)
        with pm.Model() as two:
            pm.NormalMixture(
                "y", pm.Dirichlet("w", [1, 1]), pm.Normal("mu", shape=2), 1, observed=y
            )
        return one, two

    noise = np.random.default_rng(0).normal(size=200)
    assert bc.lrt(*models(noise), n_sims=0).split_p > 0.05
    assert bc.lrt(*models(noise + np.resize([-1.2, 1.2], 200)), n_sims=0).split_p < 0.001
    with pytest.raises(bc.InputError, match="null first"):
        bc.lrt(*models(noise)[::-1])
