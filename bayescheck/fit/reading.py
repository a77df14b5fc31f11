"""Opening a saved fit. Each format is read by its makers' own library."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
import xarray as xr
from xarray.backends import CachingFileManager, H5NetCDFStore

from bayescheck.common.errors import InputError
from bayescheck.common.files import PathLike
from bayescheck.common.limits import check_limit
from bayescheck.fit import stan_csv
from bayescheck.fit.labels import SAMPLE

BULKY = ("log_likelihood", "posterior_predictive", "prior_predictive", "predictions", "warmup_")
SAVE_AGAIN = "Save the fit again with fit.to_netcdf(path)."


def load(path: PathLike) -> xr.DataTree:
    """Read a whole fit into memory and close the file.

    The path is a netCDF file, a Zarr store, ArviZ's JSON, a CmdStan CSV file or a folder of them.
    """
    source = Path(path).expanduser()
    reader = Reader(source)
    _check_size(source, list(reader.tree.subtree))
    with reader.reading():
        return reader.tree.load()


class Reader:
    """`tree` has the small groups in memory. The others stay on disk until they are read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        options = {"phony_dims": "sort", "decode_vlen_strings": True}
        # A tree can close its file only once, but reopens it for every lazy read.
        self._file = CachingFileManager(h5netcdf.File, path, mode="r", kwargs=options)
        with self.reading():
            self.tree = _open(path, self._file)
            small = [g for name, g in self.tree.children.items() if not name.startswith(BULKY)]
            _check_size(path, small)
            for group in small:
                group.load()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Readers fail in many ways on a damaged file, and each way means the same to a user."""
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise InputError(
                f"Cannot read {self.path}: it is damaged, cut off or not a saved fit ({cause}). "
                f"{SAVE_AGAIN}"
            ) from error
        finally:
            self._file.close()


def _check_size(path: Path, groups: list[xr.DataTree]) -> None:
    """A small file can declare huge arrays."""
    size = sum(group.to_dataset().nbytes for group in groups)
    remedy = (
        "Thin the draws or drop large Deterministics. Given a path, a check streams the "
        "log-likelihood."
    )
    check_limit("bytes to hold in memory", size, path, remedy)


def _open(path: Path, netcdf: CachingFileManager) -> xr.DataTree:
    if not path.exists():
        raise InputError(f"Cannot read {path}: there is no such file. Check the path.")
    if path.is_dir():
        is_zarr = (path / "zarr.json").exists() or (path / ".zgroup").exists()
        return _open_zarr(path) if is_zarr else _open_cmdstan(path, sorted(path.glob("*.csv")))
    with path.open("rb") as file:
        start = file.read(2)
    if not start:
        raise InputError(f"Cannot read {path}: the file is empty. {SAVE_AGAIN}")
    if start.startswith(b"\x80") or path.suffix.lower() in (".pkl", ".pickle"):
        raise InputError(f"Cannot read {path}: it is a pickle, which can run code. {SAVE_AGAIN}")
    match path.suffix.lower():
        case ".json":
            return _open_json(path)
        case ".csv":
            return _open_cmdstan(path, [path])
    stores = {name: H5NetCDFStore(netcdf, name) for name in ("/", *netcdf.acquire().groups)}
    return xr.DataTree.from_dict(
        {name: xr.open_dataset(store, cache=False) for name, store in stores.items()}
    )


def _open_zarr(path: Path) -> xr.DataTree:
    import zarr

    for name, array in zarr.open_group(path, mode="r", use_consolidated=False).members(1):
        group, _, variable = name.partition("/")
        if not isinstance(array, zarr.Array) or group not in ("posterior", *BULKY[:2]):
            continue
        # Zarr reads an absent chunk as a fill value. It also leaves out whole numbers that are
        # all zero, so only a partly written array of those is suspect.
        found = array.nchunks_initialized
        if found < array.nchunks and array.size and (found or array.dtype.kind == "f"):
            raise InputError(
                f"Cannot read {path}: {array.nchunks - found} of the {array.nchunks} chunks of "
                f"{variable} in {group} are missing. Copy the whole store again, or use netCDF."
            )
    return xr.open_datatree(path, engine="zarr", cache=False, consolidated=False, chunks=None)


def _open_json(path: Path) -> xr.DataTree:
    check_limit("bytes of text", path.stat().st_size, path, SAVE_AGAIN)
    stored = json.loads(path.read_bytes())
    if not isinstance(stored, dict) or "posterior" not in stored:
        raise InputError(f"Cannot read {path}: this JSON holds no posterior group. {SAVE_AGAIN}")
    groups = {
        group: {name: _array(values) for name, values in arrays.items()}
        for group, arrays in stored.items()
        if group not in ("coords", "dims") and not group.endswith("attrs")
    }
    return _assembled(groups, coords=stored.get("coords"), dims=stored.get("dims"))


def _array(values: list) -> np.ndarray:
    """Strict JSON writers put null for NaN."""
    array = np.array(values)
    return array.astype(float) if array.dtype == object else array


def _open_cmdstan(path: Path, files: list[Path]) -> xr.DataTree:
    if not files:
        raise InputError(f"Cannot read {path}: it is neither a Zarr store nor CmdStan's output.")
    return _assembled(stan_csv.read(files))


def _assembled(groups: stan_csv.Groups, **labels: Any) -> xr.DataTree:
    from arviz_base import from_dict

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Advice on shapes, which are given here.
        return from_dict(groups, sample_dims=SAMPLE, save_warmup=True, **labels)
