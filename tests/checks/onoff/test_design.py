"""On/off sets against direct sums, quadrature and published values."""

from functools import cache

import numpy as np
import pytest
from fits import statuses
from scipy import integrate, stats

import bayescheck as bc

FIVE_SIGMA = 2.87e-7


@cache
def design(ratio=1, background=(1, 150), **options):
    return bc.OnOff(ratio=ratio, background=background, **options)


def test_discovery_starts_at_47_over_a_known_20():
    known = design(background=20)
    assert 0 in known.confidence_set(on=46)
    assert 0 not in known.confidence_set(on=47)
    assert known.power(0) == pytest.approx(1.90e-7, rel=0.005)


@pytest.mark.parametrize("ratio", [0.25, 1, 4])
def test_coverage_between_grid_points(ratio):
    rng = np.random.default_rng(0)
    signals, backgrounds = np.exp(rng.uniform(-3, 5.5, 60)), np.r_[1, rng.uniform(1, 150, 28), 150]
    found = design(ratio).coverage(signals[:, None], backgrounds)
    assert found.min() >= 0.95
    assert found.mean() <= 0.96
    assert design(ratio).coverage(signals[:, None], rng.uniform(1, 8, 20)).min() >= 0.95


@pytest.mark.parametrize(
    ("ratio", "background", "b", "signals"),
    [
        (1, (1, 150), 3.3, [0, 0.01, 2.2, 9.7]),
        (0.25, (1, 150), 7.7, [0.4, 6.1]),
        (1, 2.5, 2.5, [0, 1.1, 7.9]),
    ],
)
def test_the_stated_coverage_is_that_of_the_sets(ratio, background, b, signals):
    made, total = design(ratio, background), np.zeros(len(signals))
    offs = range(22) if background != b else [None]
    for on, off in ((on, off) for on in range(48) for off in offs):
        found = made.confidence_set(on=on, off=off)
        chance = stats.poisson.pmf(on, b + np.array(signals))
        chance *= 1 if off is None else stats.poisson.pmf(off, ratio * b)
        total += chance * [signal in found for signal in signals]
    np.testing.assert_allclose(made.coverage(signals, b), total, atol=1e-9)


@pytest.mark.parametrize("ratio", [0.25, 1, 4])
def test_discovery_is_safe_and_never_weaker_than_the_binomial_test(ratio):
    least, backgrounds = design(ratio).thresholds, np.linspace(1, 150, 700)[:, None]
    off, on = least.index.to_numpy(), least.to_numpy()
    rates = stats.poisson.pmf(off, ratio * backgrounds) * stats.poisson.sf(on - 1, backgrounds)
    assert 0.95 * FIVE_SIGMA < rates.sum(axis=1).max() <= FIVE_SIGMA
    assert (stats.binom.sf(on - 2, on - 1 + off, 1 / (1 + ratio)) > stats.norm.sf(5)).all()
    assert (np.diff(on) >= 0).all()
    assert design(ratio).confidence_set(on[30], off[30]).discovery
    assert not design(ratio).confidence_set(on[30] - 1, off[30]).discovery


@pytest.mark.parametrize(
    ("off", "on", "li_ma", "exact"),
    [
        (100, 130, 1.981, 1.914),
        (100, 150, 3.173, 3.108),
        (100, 190, 5.329, 5.267),
        (3, 12, 2.405, 2.107),
    ],
)
def test_significances(off, on, li_ma, exact):
    found = design().confidence_set(on=on, off=off)
    assert (found.li_ma_sigma, found.binomial_sigma) == pytest.approx((li_ma, exact), abs=6e-4)
    assert found.discovery == (exact > 5)


def test_the_posterior_matches_quadrature():
    s, b = np.linspace(0, 80, 1601)[:, None], np.linspace(0, 40, 801)[1:]
    background = stats.poisson.pmf(3, b) * stats.gamma.pdf(b, 0.5, scale=300)
    likelihood = stats.poisson.pmf(12, s + b) @ background
    mass = integrate.cumulative_trapezoid(likelihood * stats.expon.pdf(s[:, 0], scale=50), s[:, 0])
    found = design().confidence_set(on=12, off=3)
    assert found.bayes_factor == pytest.approx(mass[-1] / likelihood[0], rel=1e-3)
    assert found.probability_zero == pytest.approx(1 / (1 + found.bayes_factor))
    assert found.credible_limit == pytest.approx(np.interp(0.95, mass / mass[-1], s[1:, 0]), 1e-3)


@pytest.mark.parametrize(
    ("level", "sigma", "background"), [(0.68, 3, (0, 12)), (0.999, 4, (5, 40))]
)
def test_other_levels(level, sigma, background):
    made = design(2, background, level=level, discovery_sigma=sigma, signal_scale=5)
    backgrounds = np.linspace(*background, 23)
    found = made.coverage(np.geomspace(0.003, 60, 31)[:, None], backgrounds)
    assert level <= found.min() < level + (1 - level) / 10
    assert 0.8 < made.power(0, backgrounds).max() / stats.norm.sf(sigma) <= 1


def test_tens_of_thousands_of_counts():
    made = design(background=(24_000, 26_000), signal_scale=10_000)
    found, sd = made.confidence_set(on=30_000, off=25_000), np.sqrt(55_000)
    assert found.discovery
    assert (found.low, found.high) == pytest.approx(
        (5000 - 1.96 * sd, 5000 + 1.96 * sd), abs=sd / 8
    )
    assert 0.95 <= made.coverage(5123.4, 24_567.8) <= 0.96
    far = design().confidence_set(on=20_000, off=100)
    assert 19_900 in far
    assert far.binomial_sigma == pytest.approx(far.li_ma_sigma, rel=1e-3)


def test_sensitivity_matches_the_sets():
    known = design(background=20)
    found = known.sensitivity()
    assert found.upper_limit == known.confidence_set(on=20).high
    assert stats.poisson.sf(46, 20 + found.discoverable) == pytest.approx(0.5, abs=1e-4)
    assert all(result.plot().axes for result in (found, known, known.confidence_set(30)))


def test_counts_that_do_not_fit_the_background():
    with pytest.raises(bc.InputError, match="does not fit a background from 1 to 150"):
        design().confidence_set(on=500, off=400)
    assert statuses(design().confidence_set(on=200, off=200), "input") == {"warn"}
    assert statuses(design(background=20).confidence_set(on=2), "input") == {"warn"}
    assert not statuses(design().confidence_set(on=150, off=160), "input")
    for bad in ({"background": (9, 1)}, {"background": 1e7}, {"ratio": 0}, {"level": 95}):
        with pytest.raises(bc.InputError):
            bc.OnOff(**bad)
