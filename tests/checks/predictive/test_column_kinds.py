"""The battery follows each column's kind, and a plain predictor in the table never alarms."""

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, design
from fits import Regression, line, normal_mean, said, statuses
from scipy import stats

import bayescheck as bc
from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.shared.residuals import Residuals
from bayescheck.data.covariates import Covariate
from bayescheck.numerics import discrepancy as stat


def battery(covariates, n=120):
    rng = np.random.default_rng(0)
    y = rng.normal(size=n)
    z = y + rng.normal(0, 0.05, (50, 1))
    return Battery(Residuals(y, np.arange(n), z, rng.normal(size=(50, n))), covariates, (n,))


def alarms(result):
    return [(f.code, f.columns) for f in result.findings if f.is_alarm]


def named(codes):
    return np.char.add("S", codes.astype(str))


def test_clustering_is_the_analysis_of_variance_without_lone_rows():
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(12), [1, 1, 2, 2, 2, 3, 9, 1, 4, 2, 20, 2])
    z = rng.normal(rng.normal(size=12)[codes])
    groups = [z[codes == code] for code in range(12) if np.sum(codes == code) > 1]
    expected = stats.norm.isf(stats.f_oneway(*groups).pvalue)
    assert stat.clustering(z[None], codes)[0] == pytest.approx(expected)


def test_labels_and_outcomes_are_not_tested_and_times_are_not_multiplied():
    kinds = {"id": "label", "copy": "outcome", "t": "time", "date": "time", "x": "measurement"}
    values = np.random.default_rng(1).normal(size=(5, 120))
    columns = [Covariate(n, v, kind=k) for (n, k), v in zip(kinds.items(), values, strict=True)]
    assert {test.columns for test in battery(columns).tests()} == {
        (),
        ("t",),
        ("date",),
        ("x",),
        ("t", "x"),
        ("date", "x"),
    }


@pytest.mark.parametrize("kind", ["category", "group"])
@pytest.mark.parametrize("levels", [2, 5, 60])
def test_the_codes_of_levels_do_not_matter(kind, levels):
    rng = np.random.default_rng(1)
    codes, x = rng.permutation(120) % levels, Covariate("x", rng.normal(size=120))
    first, second = (
        list(battery([x, Covariate("g", values.astype(float), kind=kind)]).tests())
        for values in (codes, (7 * rng.permutation(levels) if levels > 2 else np.r_[9, 2])[codes])
    )
    assert sum("g" in test.columns for test in first) >= 2
    assert [(t.kind, t.direction) for t in first] == [(t.kind, t.direction) for t in second]
    assert [t.z for t in first] == pytest.approx([t.z for t in second])


@pytest.mark.parametrize("family", ["normal", "Poisson", "logistic"])
@pytest.mark.parametrize("sizes", [[2], [1, 1, 2, 3, 8]])
def test_small_clusters_in_the_table_alarm_in_any_order(family, sizes):
    rng, made = np.random.default_rng(0), FAMILIES[family]
    subject = rng.permutation(np.repeat(np.arange(300), np.resize(sizes, 300))[:450])
    x = design(450, rng)
    effects = rng.normal(0, {"normal": 1.5, "Poisson": 0.7, "logistic": 2.5}[family], 300)
    y = made.scipy(made.eta(made.truth, x) + effects[subject], 1.5).rvs(random_state=rng)
    table = pd.DataFrame({"subject": named(subject), "clinic": named(rng.permutation(subject))})
    found = alarms(bc.misfit(*made.fitted(x, y, rng), data=table))
    assert ("predictive.groups", ("subject",)) in found
    assert ("predictive.groups", ("clinic",)) not in found


def test_a_predictor_in_the_table_gets_a_note_with_its_gain():
    x, y = line(300)
    rng = np.random.default_rng(1)
    height = rng.normal(size=300)
    y = y + 0.35 * height
    without, full = (Regression(columns, y, 1.05) for columns in (x, np.c_[x, height]))
    found = bc.misfit(without.fit, without.model, data=pd.DataFrame({"height": height}))
    assert not alarms(found)
    assert statuses(found, "predictive.fit") == {"pass"}
    (note,) = (f for f in found.findings if f.columns == ("height",))
    assert (note.code, note.status) == ("predictive.trend", "note")
    gain = bc.loo(full.fit, full.model).elpd - bc.loo(without.fit, without.model).elpd
    assert float(note.message.split("gain about ")[1].split()[0]) == pytest.approx(gain, rel=0.15)


def test_predictors_in_the_table_take_nothing_from_the_alarms():
    rng = np.random.default_rng(0)
    fit, model = FAMILIES["normal"].correct(200, rng)
    table = pd.DataFrame(rng.normal(size=(200, 300))).add_prefix("m")
    table["sex"] = rng.choice(["f", "m"], 200)
    plain, wide = (bc.misfit(fit, model, data=data).table for data in (None, table))
    assert wide["optional"].sum() > 600
    pd.testing.assert_frame_equal(wide[~wide["optional"]], plain)


@pytest.mark.parametrize("sd", [0.6, 3.0])
def test_rounding_is_neither_zeros_nor_a_bound(sd):
    y = np.round(np.random.default_rng(0).normal(0, sd, 300))
    for shift in (0, 100, -y.min()):
        found = bc.misfit(*normal_mean(y + shift, prior=(0, 1e3), sigma=y.std()))
        assert not statuses(found, "predictive.zeros") | statuses(found, "predictive.bounds")


def test_a_pile_of_zeros_in_rounded_data_is_found():
    rng = np.random.default_rng(0)
    y = np.round(rng.normal(2, 5, 300)) * (rng.random(300) > 0.25)
    assert "Too many zeros" in said(bc.misfit(*normal_mean(y, sigma=y.std())))


def test_a_plot_against_groups_names_their_levels():
    rng = np.random.default_rng(0)
    site = rng.permutation(120) % 6
    y = rng.normal(3.0 * (site == 4))
    found = bc.misfit(*normal_mean(y, sigma=y.std()), data=pd.DataFrame({"site": named(site)}))
    assert next(chart for chart in found.charts if chart.ylabel == "site").rows[0] == "S4"
