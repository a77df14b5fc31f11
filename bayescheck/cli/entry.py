"""Runs a command, and turns its errors into a message and an exit status."""

import sys
from collections.abc import Sequence

from bayescheck.cli.arguments import build_parser
from bayescheck.cli.commands import COMMANDS
from bayescheck.common.errors import InputError
from bayescheck.common.text import printable

UNUSABLE_INPUT = 2
INTERRUPTED = 130
"""The shell's convention: 128 plus the number of SIGINT."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line.

    Parameters
    ----------
    arguments : sequence of str, optional
        The words after `bayescheck`. By default, those of this process.

    Returns
    -------
    int
        The exit status.
    """
    options = build_parser().parse_args(arguments)
    try:
        return COMMANDS[options.command](options)
    except InputError as error:
        print(f"bayescheck: {printable(str(error))}", file=sys.stderr)
    except MemoryError:
        print(
            "bayescheck: out of memory. Thin the draws, or drop large Deterministics.",
            file=sys.stderr,
        )
    except KeyboardInterrupt:
        print("bayescheck: interrupted.", file=sys.stderr)
        return INTERRUPTED
    return UNUSABLE_INPUT
