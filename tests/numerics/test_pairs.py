"""Moran's I and harmonic regression, against dense algebra and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm

from bayescheck.numerics import cycles, pairs


def test_the_moments_are_those_of_simulated_ratios():
    rng, blocks = np.random.default_rng(0), np.arange(24) // 4
    first = np.flatnonzero(np.diff(blocks) == 0)
    short_series = pairs.Pairs(first, first + 1, rng.uniform(0.5, 1, len(first)), blocks)
    for found in (short_series, pairs.nearest(rng.random((24, 2)))):
        scores = found.scores(rng.normal(size=(100_000, 24)))
        assert [scores.mean(), scores.std()] == pytest.approx([0, 1], abs=0.015)
        skewness = found.skewness(np.resize([-1.0, 1.0], 24))
        assert np.mean(scores**3) == pytest.approx(skewness, abs=0.06)


def test_the_far_tail_of_a_spatial_score_is_not_too_heavy():
    rng = np.random.default_rng(0)
    found = pairs.nearest(rng.random((40, 2)))
    far = np.quantile(found.scores(rng.normal(size=(100_000, 40))), 0.999)
    assert far > 3.7
    assert 2.8 < pairs.without_skew(far, found.skewness(np.resize([-1.0, 1.0], 40))) < 3.2


def test_places_across_the_date_line_are_near():
    a, b = pairs.on_sphere(np.array([60.0, 60]), np.array([179.0, -179]))
    assert np.degrees(np.arccos(a @ b)) == pytest.approx(1, abs=1e-3)


def test_a_wave_has_the_p_value_of_its_f_test():
    rng = np.random.default_rng(0)
    turns = np.sort(rng.uniform(0, 5, 60))
    y = rng.normal(size=60) + np.sin(2 * np.pi * turns)
    waves = np.column_stack([f(2 * np.pi * turns) for f in (np.sin, np.cos)])
    reference = sm.OLS(y, sm.add_constant(waves)).fit()
    basis, centred = cycles.harmonics(turns, 1, np.ones(60)), y - y.mean()
    share = np.sum((centred @ basis) ** 2) / (centred @ centred)
    assert cycles.log_tail(share, 2, 59) == pytest.approx(np.log(reference.f_pvalue))
