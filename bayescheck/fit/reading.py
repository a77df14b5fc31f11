"""Opening a saved fit. Each format is read by its makers' own library."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from bayescheck.common.errors import InputError
from bayescheck.common.files import PathLike

BULKY = ("log_likelihood", "posterior_predictive", "prior_predictive", "predictions")
SAVE_AGAIN = "Save the fit again with fit.to_netcdf(path)."


def load(path: PathLike) -> xr.DataTree:
    """Read a whole fit into memory and close the file.

    The path is a netCDF file, a Zarr store, ArviZ's JSON, a CmdStan CSV file or a folder of them.
    """
    source = Path(path).expanduser()
    with blaming(source), _open(source) as tree:
        return tree.load()


def load_lazily(path: Path) -> xr.DataTree:
    """Like `load`, but the groups that can outgrow memory stay on disk until they are read."""
    with blaming(path), _open(path) as tree:
        for name, group in tree.children.items():
            if name not in BULKY and not name.startswith("warmup_"):
                group.load()
        return tree


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Readers fail in many ways on a damaged file, and each way means the same to a user."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            f"Cannot read {path}: it is damaged, cut off or not a saved fit ({cause}). {SAVE_AGAIN}"
        ) from error


def _open(path: Path) -> xr.DataTree:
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
    return xr.open_datatree(path, engine="h5netcdf", cache=False, phony_dims="sort")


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
    from arviz_base import from_dict

    stored = json.loads(path.read_bytes())
    if not isinstance(stored, dict) or "posterior" not in stored:
        raise InputError(f"Cannot read {path}: this JSON holds no posterior group. {SAVE_AGAIN}")
    groups = {
        name: group
        for name, group in stored.items()
        if name in ("posterior", "sample_stats", "log_prior", "prior", *BULKY[:3])
        or name in ("observed_data", "constant_data")
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Advice on shapes, which are given here.
        return from_dict(groups, coords=stored.get("coords"), dims=stored.get("dims"))


def _open_cmdstan(path: Path, files: list[Path]) -> xr.DataTree:
    if not files:
        raise InputError(f"Cannot read {path}: it is neither a Zarr store nor CmdStan's output.")
    from arviz_base import from_cmdstanpy
    from cmdstanpy import from_csv

    return from_cmdstanpy(from_csv([str(file) for file in files], method="sample"))
