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
LONGEST_CAUSE = 200
"""Characters of a library's error to quote. It may hold the file's content."""


def load(path: PathLike) -> xr.DataTree:
    """Read a whole fit into memory and close the file.

    Parameters
    ----------
    path : str or os.PathLike
        A netCDF file, a Zarr store, ArviZ's JSON, a CmdStan CSV file, or a folder with one such
        CSV file for each chain of one run.

    Returns
    -------
    xarray.DataTree
        The fit, with a child for each group. CmdStan's warm-up is dropped, and its tuples and
        complex numbers become real variables such as `pair:1` and `z.real`.

    Raises
    ------
    InputError
        If the file is missing, damaged, a pickle or too large, or the folder mixes runs.

    Examples
    --------
    >>> import tempfile
    >>> import xarray as xr
    >>> import bayescheck as bc
    >>> draws = xr.Dataset({"mu": (("chain", "draw"), [[0.1, 0.3], [0.2, 0.4]])})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     xr.DataTree.from_dict({"posterior": draws}).to_netcdf(f"{folder}/fit.nc")
    ...     fit = bc.load(f"{folder}/fit.nc")
    >>> fit.posterior["mu"].values.tolist()
    [[0.1, 0.3], [0.2, 0.4]]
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
            cause = " ".join(str(error).split())[:LONGEST_CAUSE] or type(error).__name__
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
        if is_zarr:
            return _open_zarr(path)
        return _open_cmdstan(path, sorted(path.glob("*.csv", case_sensitive=False)))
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

    store = zarr.open_group(path, mode="r", use_consolidated=False)
    for name, array in store.members(1):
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
    raw = xr.open_datatree(
        path, engine="zarr", cache=False, consolidated=False, chunks=None, decode_cf=False
    )
    groups = {node.path: node.to_dataset(inherit=False) for node in raw.subtree}
    if store.metadata.zarr_format == 2:
        for data in groups.values():
            _unmask_zeros(data)
    return xr.DataTree.from_dict({name: xr.decode_cf(data) for name, data in groups.items()})


def _unmask_zeros(data: xr.Dataset) -> None:
    """xarray takes Zarr 2's fill value to mean missing, but 0 and False are just its defaults."""
    for variable in data.variables.values():
        if variable.dtype.kind == "b" or not variable.attrs.get("_FillValue"):
            variable.attrs.pop("_FillValue", None)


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
