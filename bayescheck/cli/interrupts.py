"""Ctrl-C that a sampler cannot swallow."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Stop(BaseException):
    """PyMC and nutpie catch KeyboardInterrupt and return the draws so far. They let this pass."""


@contextmanager
def interruptible() -> Iterator[None]:
    """After Ctrl-C the block raises KeyboardInterrupt, whatever the code in it catches."""
    gets_signals = threading.current_thread() is threading.main_thread()
    if not gets_signals or signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        yield
        return
    pressed = False

    def stop(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise _Stop

    previous = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if pressed:
            raise KeyboardInterrupt
