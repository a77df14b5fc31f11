import numpy as np
import pandas as pd
import pymc as pm
import pytest
from families import FAMILIES
from fits import Regression, line, linear, normal_mean, tree
from scipy import stats

import bayescheck as bc


@pytest.fixture(scope="module")
def found():
    rng = np.random.default_rng(0)
    y = rng.normal(size=60)
    columns = {
        "arm": rng.choice(["placebo", "drug", None], 60),
        "date": pd.date_range("2021-03-01", periods=60, freq="W"),
        "fitted": rng.normal(size=60),
        "y": y,
    }
    table = pd.DataFrame(columns, index=rng.integers(40, size=60))
    return bc.residuals(*normal_mean(y), data=table), table


def test_normal_residuals_are_the_studentised_ones():
    x, y = line(30)
    made = Regression(x, y, scale=1e3)
    hat = x @ np.linalg.pinv(x)
    table = bc.residuals(made.fit, made.model).table
    assert table["fitted"].to_numpy() == pytest.approx(hat @ y, abs=0.05)
    expected = (y - hat @ y) / np.sqrt(1 - np.diag(hat))
    assert table["residual"].to_numpy() == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("family", ["logistic", "Poisson", "censored exponential"])
def test_residuals_of_tied_values_are_standard_normal(family):
    fit, model = FAMILIES[family].correct(1000, np.random.default_rng(0))
    for given in (model, None):
        assert stats.kstest(bc.residuals(fit, given).table["residual"], "norm").pvalue > 0.01


def test_a_wrong_model_has_wide_residuals():
    y = np.random.default_rng(0).normal(0, 2, 200)
    assert bc.residuals(*normal_mean(y)).table["residual"].std() == pytest.approx(y.std(), 0.02)


def test_the_table_keeps_its_index_and_columns(found):
    result, table = found
    kept = result.table.iloc[:, 3:].rename(columns={"fitted_data": "fitted"})
    pd.testing.assert_frame_equal(kept, table)
    assert result.table["observed"].tolist() == table["y"].tolist()


def test_plots_show_levels_and_dates(found):
    result = found[0]
    assert result.plot().axes[0].get_xlabel() == "fitted"
    levels = result.plot(against="arm").axes[0].get_yticklabels()
    assert {label.get_text() for label in levels} == {"placebo", "drug"}
    figure = result.plot(against="date")
    figure.draw_without_rendering()
    assert "2022" in [label.get_text() for label in figure.axes[0].child_axes[0].get_xticklabels()]


def test_numbered_subjects_are_plotted_as_levels():
    table = pd.DataFrame({"subject": np.repeat([308, 309, 372], 10)})
    result = bc.residuals(*linear(np.random.default_rng(0).normal(size=30)), data=table)
    levels = result.plot(against="subject").axes[0].get_yticklabels()
    assert {label.get_text() for label in levels} == {"308", "309", "372"}


def test_an_unknown_column_gets_the_choices(found):
    with pytest.raises(bc.InputError, match=r"'age' is not one of: residual, .*arm, date"):
        found[0].plot(against="age")


def test_a_missing_value_keeps_its_row_and_a_matrix_repeats_it():
    rng = np.random.default_rng(0)
    y, table = rng.normal(size=(30, 2)), pd.DataFrame({"row": np.arange(30) * 3.5})
    fit = normal_mean(y[:, 0])[0]
    fit["observed_data"]["y"][4] = np.nan
    found = bc.residuals(fit, data=table).table
    assert found.index[found["residual"].isna()].tolist() == [4]
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=y)
    fit = tree(posterior={"mu": rng.normal(y.mean(), 61**-0.5, 400)})
    found = bc.residuals(fit, model, data=table).table
    assert found.loc[7, "observed"].tolist() == y[7].tolist()
    assert found.loc[7, "row"].tolist() == [24.5, 24.5]


def test_rows_that_a_potential_censors_return_to_their_places():
    rng = np.random.default_rng(0)
    times, ends = rng.exponential(size=(2, 80))
    y, event = np.minimum(times, ends), times < ends
    with pm.Model() as model:
        rate = pm.Gamma("rate", 1, 1)
        pm.Exponential("y", rate, observed=y[event])
        pm.Potential("censored", pm.logccdf(pm.Exponential.dist(rate), y[~event]))
    fit = tree(posterior={"rate": rng.gamma(1 + event.sum(), 1 / (1 + y.sum()), 400)})
    found = bc.residuals(fit, model, data=pd.DataFrame({"y": y, "event": event})).table
    assert found["observed"].tolist() == found["y"].tolist()
