"""A report as Markdown, for a pull request or a lab book. It has no plots."""

import re
from collections.abc import Iterable

from bayescheck.common.display import rows_left_out
from bayescheck.common.findings import Finding, worst_first
from bayescheck.common.tables import Table
from bayescheck.common.text import printable
from bayescheck.report.document import Document
from bayescheck.report.methods import paragraph, references

MAX_ROWS = 30
# An underscore inside a word is not markup.
MARKUP = re.compile(r"[\\`*\[\]|$~#@]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.")


def _literal(text: str) -> str:
    entities = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return MARKUP.sub(lambda match: "\\" + match.group(), entities)


def _findings(findings: Iterable[Finding]) -> str:
    return "\n".join(
        f"- **{item.status.upper()}** {_literal(item.message)} ({_literal(item.code)})"
        + (f"\n  Try: {_literal(item.advice)}" if item.advice else "")
        for item in findings
    )


def _table(table: Table) -> str:
    if not table.rows:
        return ""
    rule = ["---:" if numeric else "---" for numeric in table.numeric]
    head, *body = (
        [_literal(cell) for cell in row] for row in (table.columns, *table.shown(MAX_ROWS))
    )
    lines = [f"| {' | '.join(row)} |" for row in (head, rule, *body)]
    return "\n".join([*lines, "", rows_left_out(table, MAX_ROWS)]).rstrip()


def markdown(report: Document) -> str:
    blocks = [
        f"# {_literal(report.title)}: {report.banner}",
        report.headline,
        _findings(finding for group in report.leading for finding in group),
    ]
    for section in report.sections:
        blocks += [
            f"## {_literal(section.title)}",
            _findings(worst_first(section.findings)),
            _table(section.table),
        ]
    record = [
        f"- {_literal(key)}: {_literal(value)}"
        for key, value in (report.about | report.versions).items()
    ]
    cited = [f"- {_literal(reference)}" for reference in references(report)]
    blocks += [
        "## Methods",
        _literal(paragraph(report)),
        "\n".join(cited),
        "## Record",
        "\n".join(record),
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"
