import numpy as np
import pymc as pm
import pytest
from fits import straight_line

import bayescheck as bc


def test_roles_follow_the_model_after_set_data():
    fit, model = straight_line()
    with_roles = bc.roles(model, {"a": "prior"})
    before = bc.waic(fit, with_roles).elpd
    pm.set_data({"x": np.zeros(100)}, model=model)
    after = bc.waic(fit, with_roles).elpd
    assert after == pytest.approx(bc.waic(fit, model).elpd)
    assert after < before - 50
