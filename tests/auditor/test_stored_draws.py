import numpy as np
import pytest
from fits import normal_mean, said, tree

import bayescheck as bc


@pytest.fixture
def fit():
    return normal_mean()[0]


def test_the_clean_fit_passes_and_is_left_alone(fit):
    before = fit.copy(deep=True)
    assert bc.audit(fit).verdict == "pass"
    assert fit.identical(before)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_nonfinite_likelihood_is_named(fit, bad):
    fit["log_likelihood"]["y"][0, :2, 7] = bad
    for check in (bc.loo, bc.waic):
        with pytest.raises(bc.InputError, match=r"y\[7\].* 2 of 2,000"):
            check(fit)
    assert bc.audit(fit).verdict == "fail"


@pytest.mark.parametrize("with_nan", [False, True])
def test_separate_chains_fail_and_taint_the_rest(fit, with_nan):
    fit["posterior"]["mu"][0] += 2
    if with_nan:
        fit["posterior"]["mu"][1, 5] = np.nan
    report = bc.audit(fit)
    assert report.verdict == "fail"
    assert report.findings[0].family == "convergence"
    later = [f for f in report.findings if f.family in ("predictive", "loo")]
    assert later
    assert not any(f.trusted or f.status == "pass" for f in later)


def test_draws_alone_are_incomplete():
    report = bc.audit(tree(posterior={"mu": np.random.default_rng(0).normal(size=2000)}))
    assert report.verdict == "incomplete"
    assert "Pass the model" in said(report)
