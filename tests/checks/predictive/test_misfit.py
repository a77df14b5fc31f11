import numpy as np
import pandas as pd
import pymc as pm
import pytest
from families import FAMILIES, design
from faults import FAULTS
from fits import normal_mean, said, statuses, straight_line, tree

import bayescheck as bc
from bayescheck.checks.predictive.advice.words import advise

# About one and a half times the sizes in docs/error-rates.md.
CLEAR = dict(
    zip(
        FAULTS,
        (
            0.45,
            2.2,
            0.42,
            9,
            0.38,
            0.47,
            0.35,
            0.48,
            1.5,
            1.2,
            0.46,
            0.6,
            0.65,
            0.41,
            0.42,
            0.3,
            3,
            0.88,
        ),
        strict=True,
    )
)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_correct_model_has_no_failure(name):
    found = bc.misfit(*FAMILIES[name].correct(100, np.random.default_rng(0)))
    assert "fail" not in statuses(found, "predictive")
    assert len(found.table) >= 8


@pytest.mark.parametrize("name", FAULTS)
def test_a_clear_fault_leads_the_report(name):
    fault, rng = FAULTS[name], np.random.default_rng(0)
    report = bc.audit(
        *FAMILIES[fault.family].fitted(*fault.data(CLEAR[name], rng), rng), only="predictive"
    )
    assert report.findings[0].is_alarm
    assert report.findings[0].code == f"predictive.{fault.code}"


def test_spread_by_group():
    rng = np.random.default_rng(0)
    x = design(200, rng)
    found = bc.misfit(*FAMILIES["normal"].fitted(x, rng.normal(0, 1 + 2 * (x["group"] % 2)), rng))
    assert "fail" in statuses(found, "predictive.group_spread")


def test_bounds_and_bias():
    y = np.random.default_rng(0).exponential(size=100)
    assert statuses(bc.misfit(*normal_mean(y)), "predictive.bounds") == {"fail"}
    assert statuses(bc.misfit(*normal_mean(y, prior=(0, 0.01))), "predictive.bias") == {"fail"}


def test_sorting_by_the_outcome_is_no_drift_but_time_reveals_one():
    noise = np.random.default_rng(0).normal(size=100)
    assert bc.audit(*normal_mean(np.sort(noise))).verdict == "pass"
    y = noise + np.linspace(-1, 1, 100)
    order = np.argsort(y)
    fit = normal_mean(y[order], sigma=y.std())[0]
    fit["constant_data"] = fit.observed_data.dataset.assign(
        when=("y_dim_0", pd.date_range("2020", periods=100)[order])
    )[["when"]]
    assert "along when" in said(bc.misfit(fit))


def test_a_real_but_trivial_misfit_is_a_note():
    y = np.random.default_rng(0).normal(0, 1.01, 300_000)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=y)
    fit = tree(posterior={"mu": np.random.default_rng(1).normal(y.mean(), len(y) ** -0.5, 400)})
    assert statuses(bc.misfit(fit, model), "predictive.dispersion") == {"note"}


def test_a_finding_holds_its_data_and_its_advice_comes_from_its_remedy():
    finding = bc.misfit(*straight_line(slope=False)).findings[0]
    assert finding.remedy == bc.Remedy("term", "y", ("x",))
    assert (finding.variable, finding.columns, finding.direction) == ("y", ("x",), 1)
    assert finding.size > 0.5
    assert advise(finding.remedy) == "Add the missing term: x as a predictor."
    line = 'mu += pm.Normal("b_x", 0, prior_sd) * x'
    assert finding.advice == f"{advise(finding.remedy)} In PyMC: {line}"


def test_thresholds_set_the_status():
    fit, model = normal_mean(np.random.default_rng(0).normal(0, 1.4, 100))
    p = bc.misfit(fit, model).table.set_index("test").loc["dispersion", "p_adjusted"]
    for options, status in (
        ({"false_alarm": 20 * p}, "fail"),
        ({"false_alarm": 20 * p, "misfit_fail": 5}, "warn"),
        ({"false_alarm": 2 * p}, "warn"),
        ({"false_alarm": 1.1 * p}, "note"),
    ):
        found = bc.misfit(fit, model, thresholds=bc.Thresholds(**options))
        assert statuses(found, "predictive.dispersion") == {status}
