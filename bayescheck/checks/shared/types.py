"""The types of the arguments that many checks share."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any, Protocol

from numpy.typing import ArrayLike


class DaskClient(Protocol):
    """A `distributed.Client`, described by its members because Dask need not be installed."""

    def get_executor(self, **options: Any) -> Any: ...


type Workers = Executor | DaskClient
type Labels = str | ArrayLike | Mapping[str, str | ArrayLike]
"""A label for each observation, or the name of such data; with several variables, by variable."""
type LogJacobian = ArrayLike | Mapping[str, ArrayLike]
