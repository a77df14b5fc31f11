import numpy as np
import pytest
from fits import normal_mean

import bayescheck as bc

Z = np.array([8406, 2342, 8187, 8459, 4795, 3516, 4796, 10238])
Y = np.array([-1200, 2601, -2705, 1982, -1290, 351, -638, -2719])


def test_bioequivalence():
    """The values are those of R's boot, for the data of Efron and Tibshirani (1993)."""
    row = bc.bootstrap((Y, Z), lambda y, z: y.mean() / z.mean()).table.iloc[0]
    assert row["estimate"] == pytest.approx(-0.0713, abs=5e-5)
    assert row["se"] == pytest.approx(0.102, abs=0.003)
    ends = row[["percentile_low", "percentile_high", "bca_low", "bca_high"]]
    np.testing.assert_allclose(ends, [-0.231, 0.164, -0.223, 0.186], atol=0.012)


@pytest.mark.parametrize("method", ["nonparametric", "parametric", "jackknife"])
def test_errors_of_a_models_estimate(method):
    y = np.random.default_rng(0).normal(1, 3, 50)
    row = bc.bootstrap(*normal_mean(y), method=method).table.loc["mu"]
    exact = {"nonparametric": y.std(), "parametric": 1, "jackknife": y.std(ddof=1)}[
        method
    ] / 50**0.5
    assert row["estimate"] == pytest.approx(y.mean(), abs=1e-4)
    assert row["se"] == pytest.approx(exact, rel=1e-3 if method == "jackknife" else 0.07)
    if method != "jackknife":
        assert row["studentised_high"] - row["studentised_low"] == pytest.approx(
            3.92 * exact, rel=0.1
        )
