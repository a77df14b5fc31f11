"""Everything that LOO and WAIC need from a log-likelihood matrix, in one streaming pass.

The matrix arrives in tiles of any shape and order. Each observation keeps running sums and its
largest importance ratios, so memory does not grow with the number of draws.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np
from scipy import special

from bayescheck.common.parallel import spans, threaded
from bayescheck.numerics.psis import smooth_tails, tail_length

Tile = tuple[slice, slice, np.ndarray]
"""Draws, observations and their values."""

# Values worked on at a time: 2 MB, which stays in a core's cache.
CACHE_CELLS = 2**18
# The square of a ratio overflows once its logarithm passes 354.
MAX_SAFE_LOG = 340
# The tails of all the observations together may fill 1.6 GB.
MAX_TAIL_CELLS = 2 * 10**8


@dataclass(frozen=True)
class Pointwise:
    """One value for each observation, except `total`, which has one for each draw."""

    elpd: np.ndarray
    mcse: np.ndarray
    k: np.ndarray
    log_cap: np.ndarray
    """The largest smoothed log ratio."""
    lppd: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    invalid: np.ndarray
    """How many draws were NaN or infinite. The other fields mean nothing where this is not 0."""
    total: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Pointwise"]) -> "Pointwise":
        """The observations of several variables, end to end."""
        arrays = {f.name: [getattr(part, f.name) for part in parts] for f in fields(cls)}
        total = np.sum(arrays.pop("total"), axis=0)
        return cls(total=total, **{name: np.concatenate(each) for name, each in arrays.items()})


def summarise(tiles: Iterable[Tile], n_draws: int, n_points: int, r_eff: float) -> Pointwise:
    """PSIS-LOO and the moments of each observation's log-likelihood."""
    sums = _Sums(n_draws, n_points, r_eff)
    total = np.zeros(n_draws)
    for draws, points, values in tiles:
        total[draws] += sums.add(points.start, values)
    elpd, mcse, k, log_cap, lppd = np.hstack(list(threaded(sums.finish, spans(n_points, 512))))
    return Pointwise(
        elpd=elpd + sums.centre,
        mcse=mcse / np.sqrt(r_eff),
        k=k,
        log_cap=log_cap - sums.centre,
        lppd=lppd + sums.centre,
        mean=sums.centre - sums.first / n_draws,
        variance=np.maximum(sums.second - sums.first**2 / n_draws, 0) / max(1, n_draws - 1),
        invalid=sums.invalid,
        total=total,
    )


def unit_sums(
    sources: Iterable[tuple[Iterable[Tile], np.ndarray]], wanted: np.ndarray, n_draws: int
) -> np.ndarray:
    """Sums over the observations of each wanted unit, as (draw, unit).

    Each source is a matrix and the unit of each of its observations. `wanted` is ascending.
    """
    found = np.zeros((n_draws, len(wanted)))
    for tiles, units in sources:
        for draws, points, values in tiles:
            inside = np.flatnonzero(np.isin(units[points], wanted))
            inside = inside[np.argsort(units[points][inside], kind="stable")]
            present, starts = np.unique(units[points][inside], return_index=True)
            if len(inside):
                sums = np.add.reduceat(values[:, inside], starts, axis=1, dtype=float)
                found[draws, np.searchsorted(wanted, present)] += sums
    return found


class _Sums:
    """Log ratios are taken against each observation's first draw, which keeps them small."""

    def __init__(self, n_draws: int, n_points: int, r_eff: float) -> None:
        # Autocorrelation lengthens the tail, but only as far as memory allows.
        affordable = max(tail_length(n_draws), MAX_TAIL_CELLS // n_points)
        self.kept = min(tail_length(n_draws, r_eff), affordable) + 1
        self.n_draws = n_draws
        self.highest = np.empty((n_points, self.kept))
        self.seen, self.invalid = np.zeros((2, n_points), dtype=int)
        self.centre, self.first, self.second = np.zeros((3, n_points))
        self.body = np.full((3, n_points), -np.inf)
        """The `_log_sums` of the log ratios that are not among the highest."""

    def add(self, first: int, values: np.ndarray) -> np.ndarray:
        """Take in one tile and return its sum for each draw."""

        def work(part: slice) -> np.ndarray:
            with np.errstate(all="ignore"):
                return self._add(slice(first + part.start, first + part.stop), values[:, part])

        parts = spans(values.shape[1], max(16, CACHE_CELLS // (len(values) + self.kept)))
        return sum(threaded(work, parts), np.zeros(len(values)))

    def _add(self, at: slice, values: np.ndarray) -> np.ndarray:
        held = min(self.seen[at.start], self.kept)
        merged = np.empty((values.shape[1], len(values) + held))
        incoming = merged[:, : len(values)]
        for part in spans(len(values), 256):  # A transpose in pieces stays in the cache.
            incoming[:, part] = values[part].T
        merged[:, len(values) :] = self.highest[at, self.kept - held :]
        if not held:
            self.centre[at] = np.where(np.isfinite(incoming[:, 0]), incoming[:, 0], 0)
        total = incoming.sum(axis=0)
        np.subtract(self.centre[at, None], incoming, out=incoming)
        if not np.isfinite(total).all():
            bad = ~np.isfinite(incoming)
            self.invalid[at] += bad.sum(axis=1)
            incoming[bad] = 0
        self.first[at] += incoming.sum(axis=1)
        self.second[at] += np.vecdot(incoming, incoming)
        self.seen[at] += len(values)
        self._keep_highest(at, merged)
        return total

    def _keep_highest(self, at: slice, merged: np.ndarray) -> None:
        if (spare := merged.shape[1] - self.kept) > 0:
            merged.partition(spare, axis=1)
            sums = _log_sums(merged[:, :spare], float(self.second[at].max()) < MAX_SAFE_LOG**2)
            self.body[:, at] = np.logaddexp(self.body[:, at], sums)
        self.highest[at, -merged.shape[1] :] = merged[:, -self.kept :]

    def finish(self, at: slice) -> np.ndarray:
        """Rows of elpd, its error, k, the largest smoothed log ratio, and lppd."""
        tails = np.sort(self.highest[at], axis=1)
        cutoff = tails[:, 0]
        body, body2 = 1 + np.exp(self.body[:2, at] - [cutoff, 2 * cutoff])
        smoothed, k = smooth_tails(tails, body)
        top = smoothed.max(axis=1, initial=0.0)
        shrink = np.exp(-top)
        weights = np.exp(smoothed - top[:, None])
        mass = body * shrink + weights.sum(axis=1)
        # Weight times likelihood is 1 for every draw that was not smoothed.
        plain, log_densities = self.n_draws - self.kept + 1, cutoff[:, None] - tails
        with np.errstate(all="ignore"):
            products = np.exp(smoothed + log_densities[:, 1:])
            product = plain + products.sum(axis=1)
            deviations = products / product[:, None] - weights / mass[:, None]
            scale = shrink / mass
            error = np.vecdot(deviations, deviations) + plain / product**2
            error += body2 * scale**2 - 2 * body * scale / product
            elpd = np.log(product / mass) - top - cutoff
        density = np.logaddexp(self.body[2, at], np.log(np.exp(log_densities).sum(axis=1)) - cutoff)
        lppd = density - np.log(self.n_draws)
        return np.stack([elpd, np.sqrt(np.maximum(error, 0)), k, top + cutoff, lppd])


def _log_sums(log_ratios: np.ndarray, cannot_overflow: bool) -> np.ndarray:
    """Of the ratios, their squares and their reciprocals. Where none can overflow, by one exp."""
    if not cannot_overflow:
        return np.array([special.logsumexp(power * log_ratios, axis=1) for power in (1, 2, -1)])
    ratios = np.exp(log_ratios, out=log_ratios)
    sums = [ratios.sum(axis=1), np.vecdot(ratios, ratios)]
    return np.log([*sums, np.divide(1, ratios, out=ratios).sum(axis=1)])
