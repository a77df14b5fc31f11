"""Evaluates a (draw, observation) matrix in tiles, so that it is never held whole."""

from collections.abc import Iterator

import numpy as np

from bayescheck.common.parallel import plain_blas, spans, threaded
from bayescheck.common.progress import track
from bayescheck.fit.inference_data import TILE_CELLS
from bayescheck.graph.draws import Draws, count, take
from bayescheck.graph.expressions import Expression
from bayescheck.numerics.pointwise import Tile


def tiles(graph: Expression, sample: Draws, shape: tuple[int, ...]) -> Iterator[Tile]:
    total = int(np.prod(shape))
    width = _strip_width(graph, sample, total) if len(shape) == 1 else total
    heights = spans(count(sample), max(64, 2 * TILE_CELLS // width))
    pieces = [(draws, strip) for strip in spans(total, width) for draws in heights]
    for draws, strip in track(pieces, "Log-likelihood", len(pieces)):
        yield draws, strip, _tile(graph, take(sample, draws), strip, total)


def _tile(graph: Expression, draws: Draws, strip: slice, total: int) -> np.ndarray:
    tile = np.empty((count(draws), strip.stop - strip.start))
    rows = (strip, total) if tile.shape[1] < total else None

    def fill(at: slice) -> None:
        tile[at] = graph(take(draws, at), rows=rows)[0].reshape(-1, tile.shape[1])

    with plain_blas():
        list(threaded(fill, spans(len(tile), graph.expressions.block * (total // tile.shape[1]))))
    return tile


def _strip_width(graph: Expression, draws: Draws, total: int) -> int:
    """How many observations to evaluate together: all, unless a trial shows them separable."""
    width = max(4096, 4 * sum(values[0].size for values in draws.values()))
    if total <= 2 * width:
        return total
    trial = take(draws, slice(2))
    try:
        strips = [graph(trial, rows=(part, total))[0] for part in spans(total, width)]
        same = np.allclose(np.hstack(strips), graph(trial)[0], rtol=1e-10, atol=1e-12)
    except (ValueError, IndexError):
        return total
    return width if same else total
