"""Draws charts with Matplotlib. Marks differ in shape as well as in colour."""

import hashlib
import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from bayescheck.common.charts import Chart, Mark
from bayescheck.common.text import printable

COLOURS = {"main": "#1f5f99", "alarm": "#c2410c", "guide": "#6b7280"}
SERIES = ("#1f5f99", "#b45309", "#047857", "#7e22ce", "#be123c", "#374151")
DASHES = ("-", "--", "-.", ":")
MARKERS = "os^Dv"
WIDTH = 5.2
POINTS_PER_INCH = 72
RASTER_DPI = 130
"""Sharp on a screen, and small enough to embed in a page."""
LONGEST = {"title": 52, "xlabel": 60, "ylabel": 40, "legend": 40, "row": 28}
"""The characters that fit in each place on a chart of this width."""
CROWDED = 100
"""From this many points, markers shrink so that they stay apart."""
OVERLAPPING = 200
"""From this many points, marks hide each other unless they are thin or translucent."""
MAX_VECTOR_POINTS = 300
"""More points take less space as an image."""
WIDE_LOG_RANGE = 300
"""On a log axis whose ends differ by this factor, ticks at 2 and 5 would collide."""

_drawing = threading.RLock()


class ShowableFigure(Figure):
    """Shows in a notebook without pyplot, which would display it twice and keep it alive."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        with _rendering():
            self.savefig(buffer, format="png", dpi=100)
        return buffer.getvalue()


class _PageRenderer(RendererSVG):
    """Keeps text as text, and ids the same each time.

    Matplotlib offers both only through rcParams, which every thread of the user's program shares.
    """

    def _draw_text_as_path(self, *args: Any, **kwargs: Any) -> None:
        self._draw_text_as_text(*args, **kwargs)  # type: ignore[attr-defined]

    def _make_id(self, prefix: str, content: object) -> str:
        return prefix + hashlib.sha256(str(content).encode()).hexdigest()[:10]


def figure(charts: Sequence[Chart]) -> Figure:
    """The charts in two columns, on a figure that pyplot does not know."""
    columns = min(2, max(1, len(charts)))
    rows = max(1, -(-len(charts) // columns))
    height = max([3.2, *(1.3 + 0.22 * len(chart.rows) for chart in charts)])
    canvas = ShowableFigure(figsize=(WIDTH * columns, height * rows), layout="constrained")
    for position, chart in enumerate(charts, 1):
        _draw(canvas.add_subplot(rows, columns, position), chart)
    if not charts:
        canvas.text(0.5, 0.5, "Nothing to plot: see the findings.", ha="center")
    return canvas


def svg(chart: Chart) -> bytes:
    """The chart as SVG, the same from any thread."""
    text = io.StringIO()
    with _rendering():
        drawn = figure([chart])
        FigureCanvasSVG(drawn)  # The layout measures text with the figure's canvas.
        drawn.set_dpi(POINTS_PER_INCH)
        width, height = drawn.get_size_inches()
        vector = _PageRenderer(
            width * POINTS_PER_INCH,
            height * POINTS_PER_INCH,
            text,
            image_dpi=RASTER_DPI,
            metadata={"Date": None, "Creator": None},
        )
        renderer: Any = MixedModeRenderer(drawn, width, height, RASTER_DPI, vector)
        drawn.draw(renderer)
        renderer.finalize()
    return text.getvalue().encode()


@contextmanager
def _rendering() -> Iterator[None]:
    """One thread at a time: neither Matplotlib nor the warning filters are thread-safe."""
    with _drawing, warnings.catch_warnings():
        # The browser draws the text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _literal(text: str, place: str) -> str:
    most = LONGEST[place]
    text = printable(text)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def _draw(axes: Axes, chart: Chart) -> None:
    legend = []
    series = 0
    for item in chart.marks:
        handle = _draw_mark(axes, item, series)
        series += item.tone == "series"
        if item.label:
            legend.append((handle, _literal(item.label, "legend")))
    axes.set_title(_literal(chart.title, "title"), loc="left", fontsize=10.5)
    axes.set(xlabel=_literal(chart.xlabel, "xlabel"), ylabel=_literal(chart.ylabel, "ylabel"))
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    if chart.log_x:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        low, high = axes.get_xlim()
        axes.xaxis.set_major_locator(
            LogLocator(subs=(1, 2, 5) if high < WIDE_LOG_RANGE * low else (1,))
        )
    if chart.rows:
        axes.set_yticks(range(len(chart.rows)), [_literal(row, "row") for row in chart.rows])
        axes.set_ylim(len(chart.rows) - 0.4, -0.6)
    if legend:
        handles, labels = zip(*legend, strict=True)
        axes.legend(handles, labels, fontsize=8, framealpha=0.9, edgecolor="#9ca3af")


def _draw_mark(axes: Axes, item: Mark, series: int) -> Any:
    x, y, end = (np.array(values, dtype=float) for values in (item.x, item.y, item.end))
    colour = COLOURS.get(item.tone, SERIES[series % len(SERIES)])
    dash = {"guide": "--", "series": DASHES[series % len(DASHES)]}.get(item.tone, "-")
    marker = {"alarm": "X", "series": MARKERS[series % len(MARKERS)]}.get(item.tone, "o")
    match item.kind:
        case "line":
            width = 0.6 if item.tone == "series" and x.size >= OVERLAPPING else 1.5
            return axes.plot(x, y, color=colour, linestyle=dash, linewidth=width)[0]
        case "points":
            size = 6 if item.tone == "alarm" else 4.5 if x.size < CROWDED else 2.2
            style: dict[str, Any] = {
                "markersize": size,
                "alpha": 0.8 if x.size < OVERLAPPING else 0.45,
            }
            return axes.plot(
                x, y, marker, color=colour, rasterized=x.size > MAX_VECTOR_POINTS, **style
            )[0]
        case "bars":
            width = 0.92 * (x[1] - x[0]) if x.size > 1 else 0.9
            return axes.bar(x, y, width, color=colour, alpha=0.45)
        case "band":
            return axes.fill_between(x, y, end, color=colour, alpha=0.2, linewidth=0)
        case "ranges":
            return axes.hlines(y, x, end, color=colour, linewidth=1.5)
        case "hline":
            return axes.axhline(y[0], color=colour, linestyle=dash, linewidth=1.1)
        case "vline":
            return axes.axvline(x[0], color=colour, linestyle=dash, linewidth=1.4)
