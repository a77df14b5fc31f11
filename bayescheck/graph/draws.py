"""Values of a model's variables: arrays by name, with the draws along the first axis."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

Draws = dict[str, np.ndarray]


def take(draws: Draws, rows: Any) -> Draws:
    """These draws of every variable."""
    return {name: values[rows] for name, values in draws.items()}


def count(draws: Draws) -> int:
    """How many draws there are."""
    return len(next(iter(draws.values())))


def joined(parts: Sequence[Draws]) -> Draws:
    """Several sets of draws, one after the other."""
    return {name: np.concatenate([draws[name] for draws in parts]) for name in parts[0]}


def gathered(blocks: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Join blocks of draws, where each block holds the same few arrays."""
    return [np.concatenate(column) for column in zip(*blocks, strict=True)]


def evenly_spaced(total: int, most: int) -> np.ndarray:
    """Up to `most` positions, evenly spaced, so that every chain has its share."""
    size = min(total, most)
    return np.arange(size) * total // size


def summed(values: np.ndarray) -> np.ndarray:
    """One total for each draw."""
    return values.reshape(len(values), -1).sum(axis=1)
