"""PyTensor's rewriter and compiler are not safe to enter from two threads."""

import threading
from functools import cached_property
from typing import Any

graph_lock = threading.RLock()


class built_once[T](cached_property[T]):
    """A cached property that threads agree on: two copies of a graph would have other inputs."""

    def __get__(self, instance: Any, owner: type[Any] | None = None) -> T:  # type: ignore[override]
        with graph_lock:
            return super().__get__(instance, owner)
