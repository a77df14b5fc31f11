"""The uncompiled evaluator against PyMC's own compiled log density."""

import numpy as np
import pytest
from zoo import ZOO

from bayescheck.graph.opening import open_model
from bayescheck.refit.target import AS_FITTED


@pytest.mark.slow
@pytest.mark.parametrize("name", ZOO)
def test_the_log_density_is_pymcs(name):
    source = ZOO[name]()
    graph = open_model(source)
    model, space = graph.bambi.backend.model if graph.bambi else source, graph.space
    steps = np.random.default_rng(0).normal(size=(5, space.size))
    vectors = space.origin + (steps / 2 if space.is_smooth else np.round(steps))
    start, compiled = model.initial_point(), model.compile_logp()
    keys = {rv.name: model.rvs_to_values[rv].name for rv in model.free_RVs}
    expected = [
        compiled(
            {
                key: vector[space.parts[rv]].reshape(start[key].shape).astype(start[key].dtype)
                for rv, key in keys.items()
            }
        )
        for vector in vectors
    ]
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(graph.density(vectors, AS_FITTED), expected, rtol=1e-8)
