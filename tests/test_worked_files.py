"""Each file in models/ shows the effect that it describes."""

import numpy as np
import pytest
from fits import ROOT, model_file, statuses

import bayescheck as bc


@pytest.mark.parametrize("path", sorted((ROOT / "models").glob("*.py")), ids=lambda path: path.stem)
def test_every_file_defines_a_model(path):
    assert "likelihood" in set(bc.roles(model_file(path.stem)["model"]).table["role"])


@pytest.mark.parametrize(
    ("name", "sign"), [("decay_lengths", -1), ("eddington", 1), ("missing_not_at_random", 1)]
)
@pytest.mark.slow
def test_ignoring_a_selection_biases_the_answer(name, sign):
    naive, right = (found.table.iloc[0] for found in model_file(name)["check"]())
    assert sign * naive["bias"] > 5 * naive["bias_mcse"]
    assert naive["coverage"] < 0.8
    assert right["coverage"] == pytest.approx(0.9, abs=3 * right["mcse"])


@pytest.mark.parametrize("name", ["neyman_scott", "homogeneity", "bump_hunt"])
@pytest.mark.slow
def test_wilks_rejects_a_true_null_far_too_often(name):
    found = model_file(name)["check"]()
    assert found.wilks_holds is False
    assert found.wilks_p < 0.1 < found.p_value


def test_pairs_give_half_the_variance():
    names = model_file("neyman_scott")
    ratio = np.mean(names["pairs"].var(axis=1))
    assert ratio == pytest.approx(0.5, abs=0.1)
    found = bc.lrt(names["paired"](True), names["model"], n_sims=0)
    assert found.statistic == pytest.approx(100 * (ratio - 1 - np.log(ratio)), abs=1e-3)


def test_poststratification_finds_the_populations_mean():
    names = model_file("poststratification")
    report, *estimates = names["check"]()
    assert statuses(report, "predictive.trend") == {"fail"}
    naive, right = (found.table.loc["mean"] for found in estimates)
    assert right["5%"] < names["population"].mean() < right["95%"] < naive["5%"]
