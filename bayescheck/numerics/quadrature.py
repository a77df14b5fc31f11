"""Adaptive Gauss-Hermite quadrature of many small integrals at once (Liu and Pierce, 1994)."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

LogIntegrand = Callable[[np.ndarray], np.ndarray]
"""From points as (..., dimension) to the logarithm of each integrand there."""

# Newton's method doubles its digits at each step; the rest of these are for steps that overshoot.
MAX_STEPS = 60
# The rule needs the mode only roughly: to this many standard deviations.
MODE_TOLERANCE = 0.05
# Differences are taken over this many standard deviations, which also smooths a kink.
DIFFERENCE = 0.5
# A step is at most this many standard deviations, and the scale changes by at most this factor.
MAX_STEP, MAX_RESCALING = 10.0, 30.0
# The trapezoid rule reaches sinh of this many standard deviations: about 200.
REACH = 6.0


class Laplace(NamedTuple):
    """Each integrand's mode, and a matrix that maps a standard normal to its spread there."""

    mode: np.ndarray
    scale: np.ndarray

    def at(self, standard: np.ndarray) -> np.ndarray:
        """The points at these standardised coordinates."""
        return self.mode + np.matvec(self.scale, standard)


def laplace(integrand: LogIntegrand, start: np.ndarray, scale: np.ndarray) -> Laplace:
    """By Newton's method on differences, from these points and rough standard deviations."""
    size = start.shape[-1]
    found = Laplace(start, np.broadcast_to(scale, start.shape)[..., None] * np.eye(size))
    value, radius = integrand(start), np.full(start.shape[:-1], MAX_STEP)
    for _ in range(MAX_STEPS):
        gradient, hessian = _derivatives(integrand, found, value)
        curvatures, axes = _eigen(-hessian)
        # Where the integrand is convex its curvature says nothing of its width.
        widths = np.where(curvatures > 0, np.abs(curvatures), 1.0)
        widths = np.clip(widths, MAX_RESCALING**-2, MAX_RESCALING**2) ** -0.5
        root = axes * widths[..., None, :]
        step = np.vecmat(gradient, root)
        length = np.linalg.norm(step, axis=-1)
        step *= np.minimum(1, radius / np.maximum(length, 1e-300))[..., None]
        found = Laplace(found.mode, found.scale @ root)
        tried = found.at(step)
        length, after = np.minimum(length, radius), integrand(tried)
        better = after >= value
        radius = np.where(better, np.minimum(2 * radius, MAX_STEP), length / 4)
        found = found._replace(mode=np.where(better[..., None], tried, found.mode))
        value = np.where(better, after, value)
        settled = (length < MODE_TOLERANCE) & (np.abs(np.log(widths)).max(axis=-1) < np.log(2))
        if (settled | ~np.isfinite(value)).all():
            break
    return found


def _eigen(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if matrices.shape[-1] == 1:  # LAPACK's cost for each matrix would dominate.
        return matrices[..., 0], np.ones(matrices.shape)
    return np.linalg.eigh(matrices)


def _derivatives(
    integrand: LogIntegrand, around: Laplace, value: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """In standardised coordinates. Beyond the support the integrand counts as falling steeply."""
    size = around.mode.shape[-1]
    floor = -((MAX_RESCALING * DIFFERENCE) ** 2)

    def rise(step: np.ndarray) -> np.ndarray:
        change = integrand(around.at(step)) - value
        return np.clip(np.nan_to_num(change, nan=0.0), floor, -floor)

    steps = DIFFERENCE * np.eye(size)
    up, down = (np.stack([rise(sign * step) for step in steps], axis=-1) for sign in (1, -1))
    hessian = (up + down)[..., None] * np.eye(size)
    for i, j in itertools.combinations(range(size), 2):
        both = rise(steps[i] + steps[j]) + rise(-steps[i] - steps[j])
        hessian[..., i, j] = hessian[..., j, i] = (
            both - hessian[..., i, i] - hessian[..., j, j]
        ) / 2
    return (up - down) / (2 * DIFFERENCE), hessian / DIFFERENCE**2


class Rule(NamedTuple):
    """Nodes in standard deviations from the mode, and the logarithms of their weights."""

    nodes: np.ndarray
    log_weights: np.ndarray


def hermite(order: int) -> Rule:
    """The Gauss-Hermite rule, for smooth integrands."""
    nodes, weights = special.roots_hermitenorm(order)
    return Rule(nodes, np.log(weights) + nodes**2 / 2)


def trapezoid(order: int) -> Rule:
    """Even steps in asinh: slower to converge, but it copes with kinks and heavy tails."""
    steps, width = np.linspace(-REACH, REACH, order, retstep=True)
    return Rule(np.sinh(steps), np.log(np.cosh(steps) * width))


def log_integral(integrand: LogIntegrand, around: Laplace, rule: Rule) -> np.ndarray:
    """By the product of the rule over the dimensions."""
    nodes, log_weights = rule
    total = np.full(around.mode.shape[:-1], -np.inf)
    for at in map(list, itertools.product(range(len(nodes)), repeat=around.mode.shape[-1])):
        total = np.logaddexp(total, integrand(around.at(nodes[at])) + log_weights[at].sum())
    return total + np.linalg.slogdet(around.scale)[1]
