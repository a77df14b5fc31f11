"""Evaluates a (draw, observation) matrix in tiles, so that it is never held whole."""

from collections.abc import Iterator

import numpy as np

from bayescheck.common.parallel import plain_blas, spans, threaded
from bayescheck.common.progress import track
from bayescheck.engine.points import Point, count, take
from bayescheck.engine.program import Graph
from bayescheck.fit.draws import TILE_CELLS
from bayescheck.numerics.pointwise import Tile


def tiles(graph: Graph, point: Point, shape: tuple[int, ...]) -> Iterator[Tile]:
    total = int(np.prod(shape))
    width = _strip_width(graph, point, total) if len(shape) == 1 else total
    heights = spans(count(point), max(64, 2 * TILE_CELLS // width))
    pieces = [(draws, strip) for strip in spans(total, width) for draws in heights]
    for draws, strip in track(pieces, "Log-likelihood", len(pieces)):
        yield draws, strip, _tile(graph, take(point, draws), strip, total)


def _tile(graph: Graph, point: Point, strip: slice, total: int) -> np.ndarray:
    tile = np.empty((count(point), strip.stop - strip.start))
    rows = (strip, total) if tile.shape[1] < total else None

    def fill(at: slice) -> None:
        tile[at] = graph(take(point, at), rows=rows)[0].reshape(-1, tile.shape[1])

    with plain_blas():
        list(threaded(fill, spans(len(tile), graph.program.block * (total // tile.shape[1]))))
    return tile


def _strip_width(graph: Graph, point: Point, total: int) -> int:
    """How many observations to evaluate together: all, unless a trial shows them separable."""
    width = max(4096, 4 * sum(values[0].size for values in point.values()))
    if total <= 2 * width:
        return total
    trial = take(point, slice(2))
    try:
        strips = [graph(trial, rows=(part, total))[0] for part in spans(total, width)]
        same = np.allclose(np.hstack(strips), graph(trial)[0], rtol=1e-10, atol=1e-12)
    except (ValueError, IndexError):
        return total
    return width if same else total
