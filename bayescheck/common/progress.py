"""One line of progress on standard error, shown only once work has proved slow."""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator

QUIET_SECONDS = 2.0
_showing = threading.Lock()


def track[T](items: Iterable[T], label: str, total: int, each: int = 1) -> Iterator[T]:
    """Yield the items, counting them. Only the outermost of nested loops is shown."""
    if os.environ.get("BAYESCHECK_PROGRESS") == "0" or not _showing.acquire(blocking=False):
        yield from items
        return
    rewritable = sys.stderr.isatty() or "ipykernel" in sys.modules
    due, line = time.monotonic() + QUIET_SECONDS, ""
    try:
        for done, item in enumerate(items, 1):
            yield item
            if time.monotonic() >= due and done < total:
                line = f"{label}: {done * each:,} of {total * each:,}"
                print(f"\r{line}" if rewritable else f"{line}\n", end="", file=sys.stderr)
                sys.stderr.flush()
                due = time.monotonic() + (0.25 if rewritable else 15)
    finally:
        _showing.release()
        if line and rewritable:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)
