"""CmdStan's CSV files, one for each chain, through the Stan project's own reader."""

import os
import re
from itertools import combinations, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import stanio

from bayescheck.common.errors import InputError

Groups = dict[str, dict[str, np.ndarray]]

INDEX = re.compile(r"\.(\d+)")


class _Chain(NamedTuple):
    path: Path
    header: str
    rows: np.ndarray
    model: str
    data_file: str
    max_depth: int | None


def read(files: list[Path]) -> Groups:
    """The posterior and the sampler's statistics, as (chain, draw, ...), without any warm-up."""
    chains = [_chain(path) for path in files]
    for first, second in combinations(chains, 2):
        if conflict := _conflict(first, second):
            raise InputError(
                f"Cannot read {first.path.parent}: {first.path.name} and {second.path.name} "
                f"{conflict}. Keep one run in a folder, with one file for each chain."
            )
    arrays = _variables(chains[0].header, np.array([chain.rows for chain in chains]))
    stats = {name: a for name, a in arrays.items() if name.endswith("__")}
    limits = [[chain.max_depth] for chain in chains if chain.max_depth]
    if "treedepth__" in stats and len(limits) == len(chains):
        stats["reached_max_treedepth"] = stats["treedepth__"] >= np.array(limits)
    return {
        "posterior": {name: a for name, a in arrays.items() if name not in stats},
        "sample_stats": stats,
    }


def _conflict(first: _Chain, second: _Chain) -> str:
    """Why two files are not two chains of one run, if they are not."""
    if first.model != second.model:
        return f"come from different runs, of the models {first.model} and {second.model}"
    if first.data_file != second.data_file:
        return f"come from different runs, on the data {first.data_file} and {second.data_file}"
    if first.header != second.header or len(first.rows) != len(second.rows):
        return "come from different runs, with other variables or numbers of draws"
    if np.array_equal(first.rows, second.rows, equal_nan=True):
        return "hold the same chain"
    return ""


def _variables(header: str, draws: np.ndarray) -> dict[str, np.ndarray]:
    """Real arrays. The column `t.3:2.1.real` is the element [2, 0] of `t:2.real`."""
    columns: dict[str, dict[tuple[int, ...], int]] = {}
    for column, label in enumerate(header.split(",")):
        index = tuple(int(digits) - 1 for digits in INDEX.findall(label))
        columns.setdefault(INDEX.sub("", label), {})[index] = column
    arrays = {}
    for name, elements in columns.items():
        shape = tuple(max(axis) + 1 for axis in zip(*elements, strict=True))
        order = [elements[index] for index in sorted(elements)]
        arrays[name] = draws[..., order].reshape(*draws.shape[:2], *shape)
    return arrays


def _chain(path: Path) -> _Chain:
    with path.open(encoding="utf-8", errors="replace") as file:
        comments = "".join(takewhile(lambda line: line.startswith("#"), file))
    settings = dict(re.findall(r"(\w+) *= *(\w+)", comments))
    if settings.get("method") != "sample":
        raise InputError(
            f"Cannot read {path}: it does not start with the comments of CmdStan's sampler. Give "
            "the file as CmdStan wrote it."
        )
    thin = int(settings["thin"])
    draws, warm = (-(-int(settings[key]) // thin) for key in ("num_samples", "num_warmup"))
    warm *= settings["save_warmup"] in ("1", "true")
    header, (rows,) = stanio.read_csv(str(path))
    if not re.fullmatch(r"lp__,[\w.,:]+", header):
        raise InputError(
            f"Cannot read {path}: its header was edited. Give the file as CmdStan wrote it."
        )
    if len(rows) != warm + draws:
        raise InputError(
            f"Cannot read {path}: it has {len(rows):,} of its {warm + draws:,} draws, so it was "
            "cut off or edited. Copy it again, or let the sampler finish."
        )
    data = re.search(r"^# *data *\n# *file *= *(.*?) *(?:\(Default\))? *$", comments, re.M)
    data_file = os.path.normpath(data[1]) if data and data[1] else "(none)"
    max_depth = int(settings["max_depth"]) if "max_depth" in settings else None
    return _Chain(path, header, rows[warm:], settings.get("model", ""), data_file, max_depth)
