"""Harmonic regression of residuals on time, and the search for an unknown period."""

import numpy as np
from scipy import fft, special

from bayescheck.numerics.discrepancy import MAX_ABSORBED, MIN_VARIANCE

# A judgement: a wave that the times sample with less than this share of its variance is unseen.
MIN_SAMPLED = 0.05
# A judgement: fewer cycles than this are a wandering level, unless the period is known.
MIN_CYCLES = 3
# Frequencies tried for each Fourier frequency. A peak between two of them loses under 6%.
OVERSAMPLING = 4
# A judgement: a lag-one correlation of so many standard errors is allowed for.
CLEAR_LAG = 2.5
# Keeps a perfect fit's score finite.
MAX_SHARE = 1 - 1e-6


def harmonics(cycles: np.ndarray, count: int, roots: np.ndarray) -> np.ndarray:
    """An orthonormal basis of waves without a constant, for sums over `roots**2` rows each."""
    angles = 2 * np.pi * np.outer(cycles % 1, np.arange(1, count + 1))
    waves = np.hstack([np.cos(angles), np.sin(angles)]) * roots[:, None]
    waves -= np.outer(roots, roots @ waves) / (roots @ roots)
    variances, rotation = np.linalg.eigh(waves.T @ waves)
    kept = variances > MIN_SAMPLED * (roots @ roots) / 2
    return waves @ (rotation[:, kept] / np.sqrt(variances[kept]))


def lag_one(values: np.ndarray) -> float:
    """The correlation of a centred series with its last value."""
    return float(values[1:] @ values[:-1] / max(values @ values, 1e-100))


def red_noise(values: np.ndarray, smoothness: np.ndarray | float) -> np.ndarray:
    """By how much AR(1) noise like this inflates a wave with this lag-one correlation."""
    r = lag_one(values)
    r *= abs(r) * np.sqrt(len(values)) > CLEAR_LAG
    return np.maximum((1 - r * r) / (1 - 2 * r * smoothness + r * r), 1)


def log_tail(share: float, waves: int, dof: int) -> float:
    """The log chance that so many waves explain this share of the variance (Bartlett, 1938)."""
    half = -(dof - (waves + 2) / 2) * np.log1p(-min(share, MAX_SHARE)) / 2
    # The chi-squared tail in closed form. An odd number of waves is rounded up.
    terms = np.arange((waves + 1) // 2)
    return float(special.logsumexp(special.xlogy(terms, half) - special.gammaln(terms + 1)) - half)


def cycle_test(z: np.ndarray, basis: np.ndarray, pooled: bool) -> tuple[float, bool]:
    """The log p-value of the waves, and whether the data inform it.

    `z` is (draw, time), centred and of length one at most. If `pooled`, its first row is the
    data's and the others are replicates'.
    """
    dof, projections = z.shape[1] - 1, z @ basis
    if pooled:
        typical, informative = z[0], True
        effects = projections[0] - projections[1:].mean(axis=0)
        variances = np.maximum(dof * projections[1:].var(axis=0).mean(), 1)
    else:
        typical, effects = z.mean(axis=0), projections.mean(axis=0)
        absorbed = dof * projections.var(axis=0, ddof=1)
        variances = np.maximum(1 - absorbed * (1 - np.sqrt(2 / len(z))), MIN_VARIANCE)
        informative = bool(absorbed.mean() < MAX_ABSORBED)
    wave = basis @ (typical @ basis)
    seen = wave @ wave / max(typical @ typical, 1e-100)
    share = min(np.sum(effects**2 / variances), seen, MAX_SHARE)
    odds = share / (1 - share) / float(red_noise(typical - wave, lag_one(wave)))
    return log_tail(odds / (1 + odds), basis.shape[1], dof), informative


def strongest_frequency(values: np.ndarray, slots: np.ndarray) -> tuple[float, int]:
    """The peak of the periodogram above red noise, in cycles a slot; and how many were tried."""
    length = int(slots.max()) + 1
    size = fft.next_fast_len(OVERSAMPLING * length, real=True)
    power = np.abs(fft.rfft(np.bincount(slots, values), size)) ** 2
    frequencies = fft.rfftfreq(size)
    tried = frequencies >= MIN_CYCLES / length
    noise = red_noise(values, np.cos(2 * np.pi * frequencies[tried] * length / len(values)))
    return float(frequencies[tried][np.argmax(power[tried] / noise)]), int(tried.sum())
