"""The confidence belt for positive signals.

Signals are cut into narrow cells. A cell accepts the counts for which its posterior density is
above a threshold. The threshold depends on the off count, and is tuned until the summed chance of
missing is low enough at every signal in the cell and every background in the range.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from bayescheck.common.parallel import threaded
from bayescheck.numerics.counting import loops
from bayescheck.numerics.counting.experiment import Experiment, likely_counts

CELL = 0.05
"""The width of a cell, in standard errors of the signal."""
SIGMAS = 5.5
"""The reach of the Poisson tables. The mass beyond, under 1e-7, is counted as missed."""
OFF_SIGMAS = 7.5
"""The reach of the off counts that have a row, which leaves out about 1e-13."""
KNOT_STEP = 0.2
"""Between knots, in the root of the off count: 0.4 of its standard deviation."""
SLACK, COARSE_SLACK, MANY_ROWS = 0.015, 0.06, 2000
"""The share of alpha held back for backgrounds off the grid. Many rows get a coarser grid."""
FITTING_ROUNDS = 6
"""A judgement: rounds that share alpha among the rows. They affect width, never coverage."""
MAX_ATTEMPTS = 200
"""Rounds of cuts until coverage holds. The cuts grow, and by then each halves what is spent."""
CACHED_LIMITS, MIN_CACHED_CELLS = 2 * 10**7, 200
"""The cache holds about 160 MB of limits, and always the cells of a few searches."""
MAX_SPENT = 6
"""No row may leave out more than this many times alpha."""
PREPARED_WORK = 5 * 10**8
"""Operations that `prepare` may spend: about a second."""
Limits = tuple[np.ndarray, np.ndarray]


class Belt:
    """The on counts that accept each cell, in a row for each off count in `offs`."""

    def __init__(self, experiment: Experiment, level: float) -> None:
        self.experiment, self.alpha = experiment, 1 - level
        exposure = experiment.exposure
        self.offs = likely_counts(exposure * experiment.low, exposure * experiment.high, OFF_SIGMAS)
        self.offs = self.offs[:1] if experiment.is_known else self.offs
        # The limits change smoothly with the off count, so only some rows need working out.
        roots = np.arange(np.sqrt(self.offs[0]), np.sqrt(self.offs[-1]), KNOT_STEP)
        self.knots = np.unique(np.r_[np.ceil(roots**2 - 1e-6), self.offs[-1]].astype(int))
        self.slack = self.alpha * (SLACK if len(self.offs) < MANY_ROWS else COARSE_SLACK)
        self.backgrounds = self._backgrounds()
        firsts, width = _windows(exposure * self.backgrounds)
        self.off_pmf = loops.poisson_rows(exposure * self.backgrounds, firsts, width)
        stops = np.minimum(firsts + _widths(exposure * self.backgrounds), self.offs[-1] + 1)
        self.off_spans = np.column_stack([firsts, stops]) - self.offs[0]
        self.nearest = np.searchsorted((self.knots[1:] + self.knots[:-1]) / 2, self.offs)
        self.step = CELL * (self.alpha / 0.05) ** 0.25 / 2
        self.root = np.sqrt(0.25 + experiment.low * min(4, 1 + (exposure and 1 / exposure)))
        self.limits = lru_cache(max(MIN_CACHED_CELLS, CACHED_LIMITS // len(self.offs)))(
            self._limits
        )

    def _curvature(self, information: np.ndarray | float, rate: float) -> np.ndarray:
        """A bound on the second derivative of a chance up to alpha, by Cauchy and Schwarz.

        Near a mean of zero the bound on second differences of an indicator is the tighter.
        """
        return np.minimum(np.sqrt(2 * self.alpha * (1 - self.alpha)) * information, 2 * rate**2)

    def _backgrounds(self) -> np.ndarray:
        """So close together that the chance of missing rises by at most `slack` between them."""
        grid, rate = [self.experiment.low], 1 + self.experiment.exposure
        while grid[-1] < self.experiment.high:
            curvature = self._curvature(rate / max(grid[-1], 1e-9), rate)
            grid.append(min(grid[-1] + np.sqrt(8 * self.slack / curvature), self.experiment.high))
        return np.array(grid, dtype=float)

    def edge(self, cell: float) -> float:
        """Where a cell begins."""
        return float(cell * self.step * (cell * self.step + 2 * self.root))

    def cell(self, signal: float) -> int:
        """The cell that holds this signal."""
        return int((np.sqrt(signal + self.root**2) - self.root) / self.step)

    def prepare(self, signal: float) -> None:
        """Work out the cells up to this signal now, if that is quick."""
        cells = self.cell(signal)
        rows = len(self.knots) * 15 * self.experiment.spread(signal, self.offs[-1])
        if cells * (self.off_pmf.size + rows) < PREPARED_WORK:
            self.limits(0)
            list(threaded(self.limits, range(1, cells)))

    def _limits(self, cell: int) -> Limits:
        """The least and the greatest accepted on count, for each off count."""
        ends = self.edge(cell), self.edge(cell + 1)
        limits_for, miss_rate = self._acceptance(sum(ends) / 2), self._miss_rate(ends)
        curvature = self._curvature(1 / np.maximum(ends[0] + self.backgrounds, 1e-9), 1)
        allowed = self.alpha - (ends[1] - ends[0]) ** 2 / 8 * np.append(
            curvature[0], curvature[:-1]
        )
        allowed -= self.slack * (len(allowed) > 1)
        spent = np.full(len(self.knots), self.alpha)
        for _ in range(0 if self.experiment.is_known else FITTING_ROUNDS):
            missed, leverage = miss_rate(limits_for(spent))
            room = allowed / np.maximum(missed, self.alpha / 3)
            spent *= (room @ leverage + 1e-9) / (leverage.sum(axis=0) + 1e-9)
            spent = np.clip(spent, self.alpha / 4, min(0.75, MAX_SPENT * self.alpha))
        for attempt in range(1, MAX_ATTEMPTS):
            limits = limits_for(spent)
            missed, leverage = miss_rate(limits)
            if not (over := missed > allowed).any():
                return limits
            cuts = np.minimum(1 - allowed[over] / missed[over] + 0.003 * attempt, 0.5)
            shares = leverage[over] / (leverage[over].max(axis=1, keepdims=True) + 1e-300)
            spent *= 1 - (shares * cuts[:, None]).max(axis=0)
        raise ArithmeticError(f"The belt could not be calibrated at a signal of {ends[0]:g}.")

    def _acceptance(self, signal: float) -> Callable[[np.ndarray], Limits]:
        """From the chance that each knot may spend, to limits for every off count."""
        c, p = self.experiment.background_law(self.knots)
        mean, sd = signal + c / (1 - p), np.sqrt(signal + c / (1 - p) ** 2)
        firsts = np.maximum(mean - 7 * sd, 0).astype(int)
        sizes = (mean + 6 * sd + 12 / (1 - p)).astype(int) - firsts
        dropped, from_below = loops.peel(signal, self.experiment.q, c, p, firsts, sizes)
        rows = np.arange(len(c))
        ascending = (dropped + 2 * rows[:, None]).ravel()

        def limits_for(spent: np.ndarray) -> Limits:
            steps = np.searchsorted(ascending, spent + 2 * rows, "right") - 1 - rows * sizes.max()
            below = from_below[rows, steps]
            ends = np.where(below, firsts + below, 0), firsts + sizes - 1 - (steps - below)
            low, high = (np.rint(np.interp(self.offs, self.knots, end)) for end in ends)
            return low.astype(np.int32), high.astype(np.int32)

        return limits_for

    def _miss_rate(
        self, signals: tuple[float, float]
    ) -> Callable[[Limits], tuple[np.ndarray, np.ndarray]]:
        """From limits to the worse chance of missing these signals, at each background."""
        tables = []
        for signal in signals:
            firsts, width = _windows(signal + self.backgrounds)
            pmf = loops.poisson_rows(signal + self.backgrounds, firsts, width)
            tables.append((np.cumsum(pmf, axis=1, out=pmf), firsts))

        def summed(limits: Limits) -> tuple[np.ndarray, np.ndarray]:
            leverage = np.zeros((len(self.backgrounds), len(self.knots)))
            rows = (*limits, self.off_pmf, self.off_spans)
            each = [loops.misses(*rows, *table, self.nearest, leverage) for table in tables]
            return np.max(each, axis=0), leverage

        return summed

    def _outermost(self, side: int, cell: int, rows: np.ndarray) -> np.ndarray:
        """The lowest lower limit from this cell up (side 0), or highest upper limit from it down.

        Tuning makes the limits ragged. Taking these fills the holes that would leave in a set.
        """
        sign = 1 - 2 * side
        best = sign * self.limits(cell)[side][rows]
        margin = self._raggedness(self.edge(cell), rows)
        while (cell := cell + sign) >= 0:
            other = sign * self.limits(cell)[side][rows]
            if (other > best + margin).all():
                break
            best = np.minimum(best, other)
        return sign * best

    def _raggedness(self, signal: float, rows: np.ndarray | int) -> np.ndarray:
        off = self.offs[rows]
        background = (
            self.experiment.low if self.experiment.is_known else off / self.experiment.ratio
        )
        spread = self.experiment.spread(signal + background, off)
        return 1 + np.minimum(spread / 2, 3 / self.experiment.ratio + spread / 8)

    def accepted(self, signal: float, rows: np.ndarray) -> Limits:
        """The on counts whose sets hold this signal."""
        cell = self.cell(signal)
        return self._outermost(0, cell, rows), self._outermost(1, cell, rows)

    def interval(self, on: int, off: int) -> tuple[float, float]:
        """From the first cell that accepts these counts to the last."""
        row = off - self.offs[0]
        beyond = self.cell(on + 8 * np.sqrt(on) + 50)
        cells = range(beyond)
        first = bisect_left(cells, True, key=lambda cell: self.limits(cell)[1][row] >= on)
        last = bisect_left(cells, True, key=lambda cell: self.limits(cell)[0][row] > on) - 1
        first, last = self._farthest(1, first, on, row), self._farthest(0, max(last, 0), on, row)
        return self.edge(first), self.edge(last + 1)

    def _farthest(self, side: int, cell: int, on: int, row: int) -> int:
        sign, found = 1 - 2 * side, cell
        margin = float(self._raggedness(self.edge(cell), row))
        while (cell := cell + sign) >= 0:
            outside = sign * (int(self.limits(cell)[side][row]) - on)
            if outside > margin:
                break
            found = cell if outside <= 0 else found
        return found


def _widths(means: np.ndarray) -> np.ndarray:
    return (2 * SIGMAS * np.sqrt(means) + SIGMAS**2 / 2).astype(int)


def _windows(means: np.ndarray) -> tuple[np.ndarray, int]:
    return np.maximum(means - SIGMAS * np.sqrt(means), 0).astype(int), int(_widths(means).max())
