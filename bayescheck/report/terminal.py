"""A report in a terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from bayescheck.common.display import STYLES, finding_lines, table_lines
from bayescheck.report.document import Document


def summary(report: Document) -> RenderableType:
    verdict = Text.assemble(
        (report.banner, STYLES[report.verdict]), "  ", (report.headline, "bold")
    )
    leading = [finding for group in report.leading for finding in group]
    rest = [finding for finding in report.findings if finding not in leading]
    tables = [table_lines(section.table) for section in report.sections if section.key == "compare"]
    blocks = [finding_lines(findings) for findings in (leading, rest) if findings]
    return Group(verdict, *(part for block in (*tables, *blocks) for part in ("", block)))
