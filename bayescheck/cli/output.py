"""Showing a result, and writing a report where the options say."""

import argparse
import itertools
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayescheck.common.errors import InputError
from bayescheck.common.text import printable
from bayescheck.report.destination import check_destination

EXIT = {"pass": 0, "warn": 0, "fail": 1, "incomplete": 3}
INPUT_SUFFIXES = (".nc", ".py", ".zarr", ".csv")
"""A report under such a name would be taken for a fit or a model."""


def check_outputs(options: argparse.Namespace, inputs: Sequence[Path | None]) -> tuple[Path, ...]:
    """Refuse a bad -o or --json before the work is done. Returns the inputs that were given."""
    sources = tuple(path for path in inputs if path)
    paths = [path for path in (options.output, options.json) if path]
    if len({check_destination(path, sources) for path in paths}) < len(paths):
        raise InputError(f"-o and --json both name {options.json}. Give two files.")
    for path in paths:
        if path.suffix.lower() in INPUT_SUFFIXES:
            raise InputError(f"Cannot write a report to {path}. Use .html, .md or .json.")
    return sources


def unused_name() -> Path:
    """The first of report.html, report-2.html and so on that is not in the working folder."""
    names = itertools.chain(["report.html"], (f"report-{n}.html" for n in itertools.count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))


def show(result: Any) -> None:
    """Print a result, in colour on a terminal."""
    from rich.console import Console

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.stdout.isatty():
        Console(highlight=False).print(result)
    else:
        print(repr(result))


def finish(report: Any, options: argparse.Namespace, inputs: tuple[Path, ...]) -> int:
    """Write and show the report. Returns the exit status."""
    report = replace(report, inputs=inputs)
    if options.output:
        by_suffix = {".md": report.to_markdown, ".json": report.to_json}
        by_suffix.get(options.output.suffix.lower(), report.to_html)(options.output)
    if options.json:
        report.to_json(options.json)
    show(report)
    for path in filter(None, (options.output, options.json)):
        print(f"Wrote {printable(str(path))}", file=sys.stderr)
    return 1 if options.strict and report.verdict == "warn" else EXIT[report.verdict]
