"""The same model, written another way, gets the same answer or a refusal."""

from functools import cache

import numpy as np
import pytest
from equivalents import PAIRS

import bayescheck as bc

# Two estimates may differ by this many of their joint Monte Carlo errors.
ERRORS = 4


@cache
def forms(name):
    return PAIRS[name]()


def log_density(form, value):
    return value + form.n * np.log(form.unit)


def elpd(check, **options):
    def measure(form):
        found = check(form.fit, form.model, **options)
        if not found.reliable:
            raise bc.Unavailable("unreliable")
        return log_density(form, found.elpd), found.mcse, found.task

    return measure


def evidence(form):
    found = bc.evidence(form.fit, form.model)
    assert found.reliable
    return log_density(form, found.log_evidence), found.mcse, ""


def aic(form):
    value = bc.criteria(form.fit, form.model).table.loc["AIC", "value"]
    if np.isnan(value):
        raise bc.Unavailable("undefined")
    return log_density(form, -value / 2), 0.005, ""


def sensitivity(form):
    row = bc.power_scale(form.fit, form.model, var_names="theta").table.loc["theta"]
    return row["prior"], row["prior_mcse"], ""


def tempered_sd(form):
    found = bc.temper(form.fit, form.model, likelihood=0.7)
    return np.log(found.table.loc["theta", "sd"] / form.unit), 0.02, ""


def power(form):
    found = bc.choose_power(form.fit, form.model, var_names="theta")
    return np.log(found.power), 0.03, ""


def p_value(form):
    found = bc.ppp(form.fit, "sd", form.model)
    return found.p_value, found.mcse, ""


def bootstrap_error(method):
    def measure(form):
        options = {"method": method, "n_boot": 300, "studentise": False, "var_names": "theta"}
        found = bc.bootstrap(form.fit, form.model, **options)
        return np.log(found.table.loc["theta", "se"] / form.unit), 600**-0.5, ""

    return measure


def bagged_sd(form):
    found = bc.bag(form.fit, form.model, n_boot=60, var_names="theta")
    return np.log(found.table.loc["theta", "sd"] / form.unit), 0.05, ""


def coverage(form):
    truth = {"theta": float(form.fit.posterior["theta"].mean())}
    found = bc.coverage(form.model, truth, n_sims=60, var_names="theta", draws=400)
    row = found.table.loc["theta"]
    return np.log(row["width"] / form.unit), row["width_mcse"] / row["width"], ""


def refusable(measure):
    """A statistic of one of several variables is another quantity, which the check asks for."""

    def tried(form):
        try:
            return measure(form)
        except bc.InputError as error:
            if "several observed variables" in str(error):
                raise bc.Unavailable(str(error)) from error
            raise

    return tried


QUICK = {
    "loo": elpd(bc.loo),
    "waic": elpd(bc.waic),
    "evidence": evidence,
    "aic": aic,
    "sensitivity": sensitivity,
    "power": power,
    "p_value": refusable(p_value),
}
REFITTING = {
    "tempered_sd": tempered_sd,
    "bootstrap": bootstrap_error("nonparametric"),
    "parametric_bootstrap": bootstrap_error("parametric"),
    "bagged_sd": bagged_sd,
    "coverage": coverage,
}


def agreeing(name, measures):
    """The checks that answered for both forms. Each must agree."""
    answered = []
    for check, measure in measures.items():
        try:
            (first, first_error, task), (second, second_error, other) = map(measure, forms(name))
        except bc.Unavailable:
            continue
        if task == other:
            error = np.hypot(first_error, second_error)
            assert abs(first - second) <= ERRORS * error + 1e-9, (check, first, second, error)
            answered.append(check)
    return answered


@pytest.mark.parametrize("name", PAIRS)
def test_checks_of_the_fit_agree(name):
    assert len(agreeing(name, QUICK)) >= 3


@pytest.mark.slow
@pytest.mark.parametrize("name", PAIRS)
def test_checks_that_refit_agree(name):
    # Step methods, and a covariance's gradient, take minutes over a coverage study's refits.
    left_out = "coverage" if name.endswith(("mixture", "normal_vector")) else ""
    assert agreeing(name, {key: value for key, value in REFITTING.items() if key != left_out})


@pytest.mark.parametrize("name", PAIRS)
def test_neither_form_raises_an_alarm_or_crashes(name):
    for form in forms(name):
        findings = bc.audit(form.fit, form.model, "quick").findings
        assert [f.code for f in findings if f.is_alarm or f.code.endswith(".crashed")] == []


def test_compare_ties_two_forms_or_refuses_other_tasks():
    def compared(name):
        return bc.compare({f"form {at}": form[:2] for at, form in enumerate(forms(name))})

    assert compared("ar_or_lags").table["elpd_diff"].abs().max() < 0.1
    with pytest.raises(bc.InputError, match="predict different things"):
        compared("ar_or_one_normal_vector")
