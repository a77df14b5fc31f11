import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from fits import (
    line,
    sample,
    statuses,
    tree,
)
from scipy import stats

import bayescheck as bc

Y = np.random.default_rng(0).normal(1, 1, 30)


def test_changed_data_or_the_wrong_model_is_caught_first():
    def built(scale):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("b", 0, scale) * pm.Data("x", np.ones(30)), observed=Y)
        return model

    model = built(10)
    fit = sample(model)
    assert statuses(bc.audit(fit, model, "quick"), "input.model") == {"pass"}
    with pytest.raises(bc.InputError, match="log density differs"):
        bc.audit(fit, built(0.5))
    pm.set_data({"x": np.full(30, 2.0)}, model=model)
    for check in (bc.audit, bc.loo, bc.power_scale):
        with pytest.raises(bc.InputError, match="its x differs"):
            check(fit, model)


def test_bambis_centred_intercept():
    x, y = line(100)
    model = bmb.Model("y ~ x", pd.DataFrame({"x": x[:, 1] + 50, "y": y}))
    fit = model.fit(chains=4, cores=1, random_seed=0, progressbar=False)
    assert bc.power_scale(fit, model).table["prior"].max() < 0.01
    draws = {name: a.to_numpy().reshape(-1, 1) for name, a in fit.posterior.items()}
    by_hand = stats.norm.logpdf(y, draws["Intercept"] + draws["x"] * (x[:, 1] + 50), draws["sigma"])
    expected = bc.waic(tree(log_likelihood={"y": by_hand}))
    assert bc.waic(fit, model).elpd == pytest.approx(expected.elpd)
    with pytest.raises(bc.InputError, match="pass the Bambi model"):
        bc.loo(fit, model.backend.model)


def test_a_bound_that_depends_on_another_parameter():
    y = np.r_[np.random.default_rng(0).normal(2, 1, 7), 12]
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mu", 0, pm.Gamma("top", 2, 0.3)), 1, observed=y)
    rng = np.random.default_rng(1)
    # With top integrated out, mu is exponential; top lies an exponential distance above it.
    mu = rng.normal(y.mean() - 0.3 / 8, 8**-0.5, 4000)
    fit = tree(posterior={"top": mu + rng.exponential(1 / 0.3, 4000), "mu": mu})
    exact = stats.norm.logpdf(y, (y.sum() - y - 0.3) / 7, np.sqrt(8 / 7))
    found = bc.loo(fit, model)
    assert found.reliable
    assert found.method[-1] != "psis"
    assert found.elpd == pytest.approx(exact.sum(), abs=0.2)
