"""Findings and tables for a terminal or a notebook cell. Users' text is never read as markup."""

import html
import io
from collections.abc import Iterable

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from bayescheck.common.findings import Finding
from bayescheck.common.tables import Table
from bayescheck.common.text import printable

MAX_ROWS = 20
STYLES = {"fail": "bold red", "warn": "bold yellow", "pass": "green", "incomplete": "bold yellow"}
COLOURS = {"fail": "#dc2626", "warn": "#b45309", "pass": "#15803d"}


def finding_lines(findings: Iterable[Finding]) -> RenderableType:
    grid = Grid.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for finding in findings:
        body = Text.assemble(printable(finding.message), (f" [{finding.code}]", "dim"))
        if finding.advice:
            body.append(f"\nTry: {printable(finding.advice)}", "italic")
        grid.add_row(Text(finding.status.upper(), STYLES.get(finding.status, "dim")), body)
    return grid


def table_lines(table: Table) -> RenderableType:
    grid = Grid(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name, numeric in zip(table.columns, table.numeric, strict=True):
        side = "right" if numeric else "left"
        grid.add_column(Text(printable(name)), justify=side, overflow="fold")  # type: ignore[arg-type]
    for row in table.shown(MAX_ROWS):
        grid.add_row(*map(Text, row))
    return Group(grid, Text(rows_left_out(table, MAX_ROWS), "dim")) if table.rows else Group()


def rows_left_out(table: Table, most: int) -> str:
    return f"The first {most} of {table.n_rows:,} rows." if table.n_rows > most else ""


def plain_text(renderable: RenderableType) -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=100, color_system=None, force_jupyter=False).print(renderable)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines()).rstrip()


def escape(text: str) -> str:
    # A notebook would typeset text between two dollar signs in one element as mathematics.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def findings_html(findings: Iterable[Finding]) -> str:
    return "".join(
        f'<p style="margin:.4em 0"><b style="color:{COLOURS.get(item.status, "#6b7280")}">'
        f"{item.status.upper()}</b> {escape(item.message)} <code>{escape(item.code)}</code>"
        + (f"<br><i>Try: {escape(item.advice)}</i>" if item.advice else "")
        + "</p>"
        for item in findings
    )


def table_html(table: Table, most: int = MAX_ROWS) -> str:
    if not table.rows:
        return ""
    sides = ["right" if numeric else "left" for numeric in table.numeric]

    def line(tag: str, cells: list[str]) -> str:
        pairs = zip(sides, map(escape, cells), strict=True)
        return "".join(f'<{tag} style="text-align:{side}">{text}</{tag}>' for side, text in pairs)

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in table.shown(most))
    head = f"<thead><tr>{line('th', table.columns)}</tr></thead>"
    return f"<table>{head}<tbody>{body}</tbody></table><small>{rows_left_out(table, most)}</small>"
