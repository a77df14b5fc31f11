"""CmdStan's CSV files, one for each chain, through the Stan project's own reader."""

import re
from itertools import takewhile
from pathlib import Path

import numpy as np
import stanio

from bayescheck.common.errors import InputError

Groups = dict[str, dict[str, np.ndarray]]


def read(files: list[Path]) -> Groups:
    """The posterior and the sampler's statistics, as (chain, draw, ...), without any warm-up."""
    headers, chains = zip(*map(_chain, files), strict=True)
    if len(set(headers)) > 1 or len({len(chain) for chain in chains}) > 1:
        raise InputError(
            f"Cannot read {files[0].parent}: its CSV files come from different runs. Keep one run "
            "in a folder."
        )
    arrays = stanio.stan_variables(stanio.parse_header(headers[0]), np.array(chains))
    return {
        "posterior": {name: a for name, a in arrays.items() if not name.endswith("__")},
        "sample_stats": {name: a for name, a in arrays.items() if name.endswith("__")},
    }


def _chain(path: Path) -> tuple[str, np.ndarray]:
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
    return header, rows[warm:]
