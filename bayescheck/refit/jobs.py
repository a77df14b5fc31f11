"""Runs jobs on threads, on any `concurrent.futures` executor, or on a Dask cluster."""

import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import cloudpickle

from bayescheck.common.errors import InputError
from bayescheck.common.parallel import cores, ordered_map, plain_blas
from bayescheck.common.progress import track

_local = threading.local()
_revived: OrderedDict[str, Any] = OrderedDict()
_reviving = threading.RLock()


def run_jobs[T, R](
    work: Callable[[T], R], items: Sequence[T], label: str, executor: Any = None, each: int = 1
) -> Iterator[R]:
    """The results in order. Each job carries its own seed, so the workers do not affect them.

    `each` is how many steps of progress one job stands for.
    """
    if executor is None and hasattr(_local, "stop"):  # A job within a job stays on its thread.
        yield from map(work, items)
    elif executor is None:
        yield from track(_on_threads(work, items), label, len(items), each)
    else:
        ahead = 16 * cores()
        if hasattr(executor, "get_executor"):
            ahead = 8 * max(1, sum(executor.nthreads().values()))
            executor = executor.get_executor(pure=False)
        if not isinstance(executor, Executor):
            raise InputError(
                "executor must be a concurrent.futures.Executor or a Dask client; "
                f"got {type(executor).__name__}."
            )
        yield from track(ordered_map(executor, Parcel(work), items, ahead), label, len(items), each)


def _on_threads[T, R](work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    stop = threading.Event()
    pool = ThreadPoolExecutor(cores(), initializer=setattr, initargs=(_local, "stop", stop))
    with plain_blas(), pool:
        try:
            yield from ordered_map(pool, work, items, 8 * cores())
        finally:
            stop.set()


def check_interrupt() -> None:
    """Long jobs call this, so that Ctrl-C does not have to wait for them."""
    if hasattr(_local, "stop") and _local.stop.is_set():
        raise KeyboardInterrupt


class Parcel:
    """Carries an object to other processes. Each unpacks it once, and so compiles it once."""

    def __init__(self, content: Any) -> None:
        self.content = content
        self._token = uuid.uuid4().hex
        self._packed: bytes | None = None

    def __call__(self, item: Any) -> Any:
        return self.content(item)

    def __reduce__(self) -> tuple:
        self._packed = self._packed or cloudpickle.dumps(self.content)
        return revive, (self._token, self._packed)


def revive(token: str, packed: bytes) -> Parcel:
    with _reviving:
        if token not in _revived:
            _revived[token] = Parcel(cloudpickle.loads(packed))
            _revived[token]._token, _revived[token]._packed = token, packed
        _revived.move_to_end(token)
        while len(_revived) > 8:
            _revived.popitem(last=False)
        return _revived[token]
