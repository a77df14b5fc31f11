"""Where a report may be written: never over anything but another report."""

import re
from collections.abc import Iterable
from pathlib import Path

from bayescheck.common.errors import InputError
from bayescheck.common.files import PathLike, check_output

ZARR_MARKERS = ("zarr.json", ".zgroup", ".zarray")
HEAD_BYTES = 4096
"""Every format of report shows what it is within its first few lines."""
_VERDICT = r"(?:PASS|WARN|FAIL|INCOMPLETE|RANKED)"
REPLACEABLE = (
    r'\s*\{\s*"schema_version":\s*\d+,\s*"verdict":',
    rf"\s*(?i:<!doctype html>)(?s:.*)<title>[^<]*: {_VERDICT}</title>",
    rf"# [^\n]*: {_VERDICT}\r?\n\r?\n",
    r"\s*\Z",
)
"""How a report starts as JSON, HTML and Markdown; and a blank file.

Data can look like anything, so the files that may be replaced are listed, and not the others.
"""
PLACEHOLDER, REPORT_SUFFIXES = r"\s*[A-Za-z .]{0,80}\s*\Z", (".html", ".md", ".json")
"""One line of words is a placeholder only under a report's name; elsewhere it can be code."""


def check_destination(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Refuse a path at which a report would destroy something.

    Parameters
    ----------
    path : path
        Where the report is to go.
    inputs : iterable of paths
        The files and folders that the report was made from.

    Returns
    -------
    pathlib.Path
        The path, resolved.
    """
    target = check_output(path, inputs)
    try:
        stores = [f for f in target.parents if any((f / m).is_file() for m in ZARR_MARKERS)]
        is_precious = target.is_file() and not _is_replaceable(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    if stores:
        raise InputError(
            f"Cannot write {path}: it is inside the Zarr store {stores[-1]}. Choose another folder."
        )
    if is_precious:
        raise InputError(
            f"Cannot write {path}: that would overwrite a file that is not a bayescheck report. "
            "Choose another name, or delete the file first."
        )
    return target


def _is_replaceable(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES).decode(errors="replace")
    is_placeholder = path.suffix.lower() in REPORT_SUFFIXES and re.match(PLACEHOLDER, head)
    return bool(is_placeholder) or any(re.match(start, head) for start in REPLACEABLE)
