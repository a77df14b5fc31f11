import numpy as np
import pytest
from fits import normal_mean, said, statuses

import bayescheck as bc


@pytest.fixture
def fit():
    return normal_mean()[0]


@pytest.mark.parametrize("n", [1, 2, 3])
def test_a_few_rows_are_incomplete(n):
    fit, model = normal_mean(np.array([0.3, 1.4, -0.6])[:n])
    assert bc.audit(fit, model, "quick").verdict == bc.audit(fit).verdict == "incomplete"


def test_muted_bad_input_is_incomplete(fit):
    fit["log_likelihood"]["y"][0, 0, 7] = np.nan
    report = bc.audit(fit, mute="input")
    assert report.verdict == "incomplete"
    assert "y[7]" in repr(report)


@pytest.mark.parametrize("option", ["only", "mute"])
def test_an_unknown_code_is_refused_with_the_nearest(fit, option):
    with pytest.raises(bc.InputError, match=r"nearest are loo\.elpd"):
        bc.audit(fit, **{option: ["convergence", "loo.eldp"]})


def test_a_code_that_no_check_of_ones_own_gives_is_incomplete(fit):
    extra = [lambda *_: bc.Finding("physics.sign", "pass", "Positive.")]
    assert bc.audit(fit, only="physics.sign", extra=extra).verdict == "pass"
    assert bc.audit(fit, only="physics.sing", extra=extra).verdict == "incomplete"


@pytest.mark.parametrize("only", ["convergence", "predictive.bias", "loo"])
def test_the_verdict_is_on_what_was_chosen_and_says_so(fit, only):
    report = bc.audit(fit, only=only)
    assert (report.verdict, report.about["only"]) == ("pass", only)
    assert f"Only these were checked: {only}" in report.headline


@pytest.mark.parametrize(
    "only", ["calibration", "convergence.divergences", "convergence.energy", "input"]
)
def test_a_chosen_check_that_cannot_run_is_incomplete(fit, only):
    assert bc.audit(fit, only=["convergence.rhat", only]).verdict == "incomplete"


@pytest.mark.parametrize("choice", [{"only": "loo"}, {"mute": "convergence"}])
def test_failed_chains_cannot_be_set_aside(fit, choice):
    fit["posterior"]["mu"][0] += 2
    report = bc.audit(fit, **choice)
    assert report.verdict == "incomplete"
    assert "chains disagree" in said(report)
    assert "pass" not in statuses(report, "loo")


def test_one_unchecked_variable_of_several_is_incomplete(fit):
    fit["observed_data"]["w"] = ("row", np.arange(20.0))
    fit["log_likelihood"]["w"] = (
        fit["log_likelihood"]["y"][..., :20].rename(y_dim_0="row").drop_vars("row")
    )
    report = bc.audit(fit)
    assert statuses(report, "predictive.fit") == {"pass", "skipped"}
    assert report.verdict == "incomplete"


def test_an_open_question_about_a_role_is_incomplete(fit):
    extra = [lambda *_: bc.Finding("input.roles", "skipped", "Prior or likelihood?")]
    assert bc.audit(fit, extra=extra).verdict == "incomplete"
