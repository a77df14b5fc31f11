"""A report as HTML. Jinja escapes all text, and plots are images, so nothing in them can run."""

import base64

from jinja2 import Environment, PackageLoader

from bayescheck.common import display
from bayescheck.common.charts import Chart
from bayescheck.common.findings import worst_first
from bayescheck.common.text import printable
from bayescheck.report.document import Document
from bayescheck.report.methods import paragraph, references

MAX_ROWS = 30
WORST_FIRST = ("convergence", "predictive", "sensitivity", "sbc")
"""Sections whose tables need only their first few rows."""
SIGNS = {"fail": "✖", "warn": "▲", "incomplete": "?", "skipped": "○", "note": "●", "pass": "✔"}


def _image(chart: Chart) -> str:
    from bayescheck.common.drawing import svg  # Matplotlib is slow to import.

    return "data:image/svg+xml;base64," + base64.b64encode(svg(chart)).decode()


def html(report: Document) -> str:
    pages = Environment(
        loader=PackageLoader("bayescheck.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    pages.filters.update(image=_image, worst_first=worst_first)
    pages.filters["table"] = lambda s: display.table_html(
        s.table, 10 if s.key in WORST_FIRST else MAX_ROWS
    )
    homes = {id(f): at for at, section in enumerate(report.sections, 1) for f in section.findings}
    return pages.get_template("report.html").render(
        report=report,
        methods=paragraph(report),
        signs=SIGNS,
        references=references(report),
        home=lambda f: homes[id(f)],
    )


def notebook(report: Document) -> str:
    leading = [finding for group in report.leading for finding in group]
    rest = [finding for finding in report.findings if finding not in leading]
    colour = display.COLOURS.get(report.verdict, "#b45309")
    charts = [s.charts[0] for s in report.sections if s.charts and s.status in ("fail", "warn")][:2]
    images = "".join(f'<img src="{_image(chart)}" alt="Plot" width="420">' for chart in charts)
    return (
        f'<div><h3><span style="color:{colour}">{report.banner}</span> '
        f"{display.escape(report.headline)}</h3>{display.findings_html(leading)}{images}"
        f"<details{'' if leading else ' open'}><summary>{len(rest)} other findings</summary>"
        f"{display.findings_html(rest)}</details></div>"
    )
