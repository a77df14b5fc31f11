"""Draws charts with Matplotlib. Marks differ in shape as well as in colour."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from bayescheck.common.charts import Chart, Mark
from bayescheck.common.text import printable

COLOURS = {"main": "#1f5f99", "alarm": "#c2410c", "guide": "#6b7280"}
SERIES = ("#1f5f99", "#b45309", "#047857", "#7e22ce", "#be123c", "#374151")
DASHES = ("-", "--", "-.", ":")
MARKERS = "os^Dv"
WIDTH = 5.2


class ShowableFigure(Figure):
    """Shows in a notebook without pyplot, which would display it twice and keep it alive."""

    def _repr_png_(self) -> bytes:
        return _saved(self, format="png", dpi=100)


def figure(charts: Sequence[Chart]) -> Figure:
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
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bayescheck"}):
        return _saved(
            figure([chart]), format="svg", dpi=130, metadata={"Date": None, "Creator": None}
        )


def _saved(canvas: Figure, **options: Any) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The browser draws the text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas.savefig(buffer, **options)
    return buffer.getvalue()


def _literal(text: str, most: int = 60) -> str:
    text = printable(text)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def _draw(axes: Axes, chart: Chart) -> None:
    legend = []
    series = 0
    for item in chart.marks:
        handle = _draw_mark(axes, item, series)
        series += item.tone == "series"
        if item.label:
            legend.append((handle, _literal(item.label, 40)))
    axes.set_title(_literal(chart.title, 52), loc="left", fontsize=10.5)
    axes.set(xlabel=_literal(chart.xlabel), ylabel=_literal(chart.ylabel, 40))
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    if chart.log_x:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        low, high = axes.get_xlim()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    if chart.rows:
        axes.set_yticks(range(len(chart.rows)), [_literal(row, 28) for row in chart.rows])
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
            width = 0.6 if item.tone == "series" and x.size > 200 else 1.5
            return axes.plot(x, y, color=colour, linestyle=dash, linewidth=width)[0]
        case "points":
            size = 6 if item.tone == "alarm" else 4.5 if x.size < 100 else 2.2
            style: dict[str, Any] = {"markersize": size, "alpha": 0.8 if x.size < 200 else 0.45}
            return axes.plot(x, y, marker, color=colour, rasterized=x.size > 300, **style)[0]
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
