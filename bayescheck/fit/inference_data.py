"""A fit, validated once, with its groups paired by chain and draw."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from bayescheck.common.errors import InputError
from bayescheck.common.files import PathLike
from bayescheck.common.limits import check_limit
from bayescheck.common.parallel import spans
from bayescheck.common.text import listing
from bayescheck.fit.complex_parts import real_valued
from bayescheck.fit.labels import SAMPLE, element_labels, own_dims
from bayescheck.fit.reading import Reader
from bayescheck.numerics import mixing
from bayescheck.numerics.pointwise import Tile

FitLike = xr.DataTree | PathLike
Names = str | Sequence[str] | None

STAT_NAMES = {
    "diverging": ("diverging", "divergent__", "divergent", "is_divergent"),
    "saturated": ("reached_max_treedepth", "maxdepth_reached"),
    "depth": ("tree_depth", "depth", "treedepth__", "treedepth"),
    "steps": ("n_steps", "num_steps", "n_leapfrog__"),
    "energy": ("energy", "energy__"),
    "lp": ("lp", "logp", "lp__"),
}
# Where other tools keep the terms of the density, when they have no group for them.
TERM_NAMES = {"log_likelihood": ("log_likelihood", "log_lik"), "log_prior": ("log_prior", "lprior")}
CHAIN_STATS = ("diverging", "saturated", "depth", "steps", "energy")
APPROXIMATION_GROUPS = ("fit", "optimizer_result", "pathfinder")
"""Where pymc-extras keeps the workings of its Laplace and Pathfinder approximations."""
APPROXIMATION_NAMES = ("advi", "variational", "pathfinder", "laplace")
TILE_CELLS = 2**23
"""64 MB of doubles: few reads, and little memory."""
UNCHUNKED_RUN = 2**14
"""Observations to read at once. Unchunked files are fastest in long runs along the observations."""
R_EFF_VARIABLES, R_EFF_ELEMENTS = 5, 10
"""A Pareto tail's length goes as the root of the efficiency, so a small sample of it is enough."""
NEARLY_INDEPENDENT = 0.85
"""An efficiency above this counts as 1, so that noise does not move results for exact draws."""
MIN_R_EFF = 0.05
"""Below this the estimate is mostly noise, and the tail of 4,000 draws is already at its cap."""
NAMES_OFFERED = 12
"""As many names as fit in a line or two of an error message."""


class Fit:
    """Read-only access to the draws. Arrays come out with all chains laid end to end."""

    def __init__(self, source: FitLike) -> None:
        self.path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        self._reader = Reader(self.path) if self.path else None
        tree = self._reader.tree if self._reader else source
        if not isinstance(tree, xr.DataTree):
            raise InputError(
                "fit must be an ArviZ InferenceData (an xarray.DataTree) or the path "
                f"of one; got {type(source).__name__}."
            )
        self.tree = real_valued(tree)
        self.name = str(self.path or "The fit")
        self.chains, self.draws = self._shared_labels()
        self.n_chains, self.n_each = len(self.chains), len(self.draws)
        self.n_draws = self.n_chains * self.n_each
        check_limit("draws", self.n_draws, self.name, "Thin them.")
        sizes = {
            group: sum(a.size for a in self.sampled(group).values())
            for group in ("posterior", "log_likelihood")
        }
        check_limit("parameters", sizes["posterior"] // self.n_draws, self.name, "Drop some.")
        check_size(sizes["log_likelihood"] // self.n_draws, self.n_draws, self.name)

    def _shared_labels(self) -> list[pd.Index]:
        """The chains and draws that the posterior and the terms of its density all have."""
        arrays = [*self._raw("posterior").values(), *self._raw("log_likelihood").values()]
        if not arrays:
            groups = listing(self.tree.children) or "none"
            raise InputError(
                f"{self.name} has no posterior draws (its groups: {groups}). "
                "Pass the result of pm.sample()."
            )
        arrays += self._raw("log_prior").values()
        sampled = [array for array in arrays if set(SAMPLE) <= set(array.dims)]
        if not sampled:
            raise InputError(
                f"{self.name} has no chain and draw dimensions. If they were stacked "
                "or selected away, pass the fit as it was before."
            )
        labels = [sampled[0].get_index(dim) for dim in SAMPLE]
        for array in sampled:
            for axis, dim in enumerate(SAMPLE):
                if not (index := array.get_index(dim)).equals(labels[axis]):
                    labels[axis] = labels[axis][labels[axis].isin(index)]
        if not all(map(len, labels)):
            raise InputError(
                f"{self.name} has no draws that its posterior and log densities share."
                " Keep the same chain and draw labels in every group."
            )
        return labels

    def _raw(self, group: str) -> dict[str, xr.DataArray]:
        if group not in self.tree.children:
            return {}
        return {str(name): array for name, array in self.tree[group].to_dataset().items()}

    def group(self, name: str) -> dict[str, xr.DataArray]:
        """A group's variables as stored, wherever the sampler put them."""
        found = self._raw(name)
        if not found and name in TERM_NAMES:
            others = self._raw("sample_stats") | self._raw("posterior")
            found = {key: others[key] for key in TERM_NAMES[name] if key in others}
        return found

    def paired(self, array: xr.DataArray) -> xr.DataArray | None:
        """The array at exactly this fit's chains and draws, or None if it lacks some."""
        for dim, labels in zip(SAMPLE, (self.chains, self.draws), strict=True):
            if dim not in array.dims:
                return None
            index = array.get_index(dim)
            if not index.equals(labels):
                if not index.is_unique or not labels.isin(index).all():
                    return None
                array = array.isel({dim: index.get_indexer(labels)})
        return array if array.dims[:2] == SAMPLE else array.transpose(*SAMPLE, ...)

    def sampled(self, group: str) -> dict[str, xr.DataArray]:
        """A group's numeric variables, paired with the posterior."""
        pairs = ((name, self.paired(array)) for name, array in self.group(group).items())
        return {name: a for name, a in pairs if a is not None and a.size and a.dtype.kind in "fiub"}

    @cached_property
    def posterior(self) -> dict[str, xr.DataArray]:
        terms = {name for names in TERM_NAMES.values() for name in names}
        return {name: a for name, a in self.sampled("posterior").items() if name not in terms}

    def choose(self, var_names: Names) -> list[str]:
        return chosen(var_names, list(self.posterior), "the posterior")

    def values(self, name: str) -> np.ndarray:
        return self.read(self.posterior[name])

    def read(self, array: xr.DataArray) -> np.ndarray:
        """An array that starts with chain and draw, as (draw, ...)."""
        with self._reading():
            return array.to_numpy().reshape(-1, *array.shape[2:])

    def matrix(self, name: str) -> np.ndarray:
        """One row for each element of a variable."""
        return self.values(name).reshape(self.n_draws, -1).T

    def labels(self, name: str) -> list[str]:
        return element_labels(name, self.posterior[name])

    def stat(self, kind: str) -> np.ndarray | None:
        """A sampler statistic as (chain, draw, ...), under any sampler's name for it."""
        stats = self.group("sample_stats")
        for name in STAT_NAMES[kind]:
            if name in stats and set(SAMPLE) <= set(stats[name].dims):
                paired = self.paired(stats[name])
                whole = stats[name].transpose(*SAMPLE, ...) if paired is None else paired
                return whole.to_numpy().astype(float)
        return None

    def attribute(self, name: str) -> object:
        nodes = [self.tree, *(self.tree.children.get(g) for g in ("posterior", "sample_stats"))]
        return next((n.attrs[name] for n in nodes if n is not None and name in n.attrs), None)

    @cached_property
    def is_from_chains(self) -> bool:
        """Whether a Markov chain sampler left its statistics, or its tuning, with the draws."""
        has_stats = any(self.stat(kind) is not None for kind in CHAIN_STATS)
        return has_stats or self.attribute("tuning_steps") is not None

    @cached_property
    def is_approximation(self) -> bool:
        """Whether the fit shows that an approximation made it. Bare draws show nothing."""
        keys = ("inference_library", "inference_method", "method", "algorithm")
        made_by = " ".join(str(self.attribute(key)) for key in keys).lower()
        # PyMC times every sampler, but not the draws from a variational fit.
        is_untimed = self.attribute("sampling_time") is None and not self.group("sample_stats")
        return not self.is_from_chains and (
            (self.attribute("inference_library") == "pymc" and is_untimed)
            or any(name in made_by for name in APPROXIMATION_NAMES)
            or any(group in self.tree.children for group in APPROXIMATION_GROUPS)
        )

    @cached_property
    def r_eff(self) -> float:
        """The relative efficiency of the draws, which sets the length of a Pareto tail."""
        rows = [
            self.matrix(name)[:R_EFF_ELEMENTS] for name in list(self.posterior)[:R_EFF_VARIABLES]
        ]
        draws = np.concatenate(rows or [np.empty((0, self.n_draws))])
        draws = draws[np.isfinite(draws).all(axis=1)].reshape(-1, self.n_chains, self.n_each)
        if not len(draws):
            return 1.0
        share = float(np.minimum(mixing.ess(draws) / self.n_draws, 1).mean())
        return 1.0 if share > NEARLY_INDEPENDENT else max(share, MIN_R_EFF)

    def tiles(self, array: xr.DataArray) -> Iterator[Tile]:
        """A paired array as (draw, observation) pieces that follow its chunks on disk."""
        dims = own_dims(array)
        n_points = array.size // self.n_draws
        if array.size <= TILE_CELLS or not (self.path or "source" in array.encoding):
            yield slice(0, self.n_draws), slice(0, n_points), self.read(array).reshape(-1, n_points)
            return
        rows = array.sizes[dims[0]] if dims else 1
        inner = n_points // rows
        chunk = array.encoding.get("preferred_chunks", {})
        width = chunk.get(dims[0], rows if chunk else UNCHUNKED_RUN) if dims else 1
        height = chunk.get("draw", 1)
        height = min(self.n_each, height * max(1, TILE_CELLS // (height * width * inner)))
        width *= max(1, TILE_CELLS // (height * width * inner))
        with self._reading():
            for part in spans(rows, width):
                points = slice(part.start * inner, part.stop * inner)
                for chain in range(self.n_chains):
                    for at in spans(self.n_each, height):
                        piece = array[(chain, at, part)[: array.ndim]].to_numpy()
                        first = chain * self.n_each
                        draws = slice(first + at.start, first + at.stop)
                        yield draws, points, piece.reshape(len(piece), -1)

    def _reading(self) -> AbstractContextManager:
        return self._reader.reading() if self._reader else nullcontext()


def check_size(observations: int, draws: int, owner: str) -> None:
    check_limit("observations", observations, owner, "Check a random part of the data.")
    check_limit("log-likelihood values", observations * draws, owner, "Thin the draws.")


def chosen(names: Names, known: Sequence[str], where: str) -> list[str]:
    """The names asked for, or all of them."""
    if names is None:
        return list(known)
    wanted = list(dict.fromkeys([names] if isinstance(names, str) else names))
    unknown = [name for name in wanted if name not in known]
    if unknown or not wanted:
        raise InputError(
            f"{listing(unknown) or 'An empty list of names'} is not in {where}. "
            f"Choose from: {listing(known, NAMES_OFFERED) or 'nothing'}."
        )
    return wanted
