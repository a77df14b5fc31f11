"""Reports as strict JSON. `schema.json` beside this file describes the format."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bayescheck.common.charts import Chart, Mark
from bayescheck.common.errors import InputError, check_choice
from bayescheck.common.findings import Finding, worst_first
from bayescheck.common.limits import check_limit
from bayescheck.common.remedies import Remedy
from bayescheck.common.tables import Table
from bayescheck.report.document import Document, Section

SCHEMA_VERSION = 2
# Version 1 lacks the fields of a finding from `variable` on, which then take their defaults.
READABLE = (1, 2)


def dumps(report: Document) -> str:
    stored = {
        "schema_version": SCHEMA_VERSION,
        "verdict": report.verdict,
        "findings": [asdict(finding) for finding in worst_first(report.findings)],
        "title": report.title,
        "about": report.about,
        "versions": report.versions,
        "sections": report.sections,
    }
    return json.dumps(stored, allow_nan=False, default=vars) + "\n"


def load(path: Path) -> Document:
    try:
        check_limit("bytes of text", path.stat().st_size, "it", "No report is so large")
        stored = json.loads(path.read_bytes())
        if stored["schema_version"] not in READABLE:
            raise InputError(
                f"its schema version is {stored['schema_version']!r}; upgrade bayescheck"
            )
        check_choice("verdict", stored["verdict"], ("pass", "warn", "fail", "incomplete"))
        sections = [_section(section) for section in stored["sections"]]
        return Document(
            stored["title"], stored["verdict"], sections, stored["about"], stored["versions"]
        )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"Cannot read {path} as a bayescheck report: {cause}.") from error


def _section(stored: dict[str, Any]) -> Section:
    charts = [
        Chart(**chart | {"marks": [Mark(**m) for m in chart["marks"]]})
        for chart in stored["charts"]
    ]
    findings = [_finding(finding) for finding in stored["findings"]]
    return Section(stored["key"], stored["title"], findings, Table(**stored["table"]), charts)


def _finding(stored: dict[str, Any]) -> Finding:
    remedy = dict(stored).get("remedy")
    return Finding(**{**stored, "remedy": remedy and Remedy(**remedy)})
