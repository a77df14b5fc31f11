"""Ridges are sought among the variables that were sampled."""

import numpy as np
import pandas as pd
import pytest
from fits import Regression, line, tree
from scipy import special

import bayescheck as bc
from bayescheck.graph.opening import open_model


def has_ridge(*arguments, **options):
    findings = bc.estimates(*arguments, **options).findings
    return "sensitivity.identifiability" in [finding.code for finding in findings]


def test_coefficients_that_are_computed_from_centred_ones_are_no_ridge():
    rng = np.random.default_rng(0)
    x = rng.normal(100, 5, 200)
    table = pd.DataFrame({"x": x, "y": rng.binomial(1, special.expit((x - 100) / 5))})
    model = bc.models.logistic("y ~ x", table)
    graph = open_model(model)
    shapes = {name: (1000, *graph.variables.shapes[name]) for name in graph.variables.free}
    draws = {name: rng.normal(0.5, 0.2, shape) for name, shape in shapes.items()}
    draws |= graph.expressions.derive(["coef"], draws)
    assert np.corrcoef(draws["coef"].T)[0, 1] < -0.99
    assert not has_ridge(tree(posterior=draws), model, data=table)


@pytest.mark.parametrize("groups", [{}, {"observed_data": {"y": np.zeros(40)}}])
def test_stored_fitted_means_are_no_ridge(groups):
    x, _ = line()
    beta = np.random.default_rng(0).normal(1, 0.1, (2000, 2))
    assert not has_ridge(tree(posterior={"beta": beta, "mu": np.exp(beta @ x.T)}, **groups))


def test_a_real_ridge_is_reported_with_or_without_the_model():
    x, y = line()
    case = Regression(np.column_stack([x, x[:, 1]]), y)
    assert has_ridge(case.fit, case.model)
    assert has_ridge(case.fit)
