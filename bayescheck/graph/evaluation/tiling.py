"""Evaluates a (draw, observation) matrix in tiles, so that it is never held whole."""

from collections.abc import Iterator

import numpy as np

from bayescheck.common.parallel import plain_blas, spans, threaded
from bayescheck.common.progress import track
from bayescheck.fit.inference_data import TILE_CELLS
from bayescheck.graph.draws import Draws, count, take
from bayescheck.graph.expressions import Expression
from bayescheck.numerics.pointwise import Tile

# Smaller tiles cost more in calls than they save in memory.
MIN_DRAWS, MIN_WIDTH = 64, 4096


def tiles(expression: Expression, draws: Draws, shape: tuple[int, ...]) -> Iterator[Tile]:
    """The values of an expression that has this shape at each draw."""
    total = int(np.prod(shape))
    width = _strip_width(expression, draws, total) if len(shape) == 1 else total
    blocks = spans(count(draws), max(MIN_DRAWS, 2 * TILE_CELLS // width))
    pieces = [(rows, strip) for strip in spans(total, width) for rows in blocks]
    for rows, strip in track(pieces, "Log-likelihood", len(pieces)):
        yield rows, strip, _tile(expression, take(draws, rows), strip, total)


def _tile(expression: Expression, draws: Draws, strip: slice, total: int) -> np.ndarray:
    tile = np.empty((count(draws), strip.stop - strip.start))
    rows = (strip, total) if tile.shape[1] < total else None

    def fill(at: slice) -> None:
        tile[at] = expression(take(draws, at), rows=rows)[0].reshape(-1, tile.shape[1])

    with plain_blas():
        list(
            threaded(
                fill, spans(len(tile), expression.expressions.block * (total // tile.shape[1]))
            )
        )
    return tile


def _strip_width(expression: Expression, draws: Draws, total: int) -> int:
    """How many observations to evaluate together: all, unless a trial shows them separable."""
    width = max(MIN_WIDTH, 4 * sum(values[0].size for values in draws.values()))
    if total <= 2 * width:
        return total
    trial = take(draws, slice(2))
    try:
        strips = [expression(trial, rows=(part, total))[0] for part in spans(total, width)]
        same = np.allclose(np.hstack(strips), expression(trial)[0], rtol=1e-10, atol=1e-12)
    except (ValueError, IndexError):
        return total
    return width if same else total
