"""Time and peak memory of the whole process, where the log-likelihood would not fit in memory."""

import sys
import tempfile
from pathlib import Path

import h5netcdf
import numpy as np
import pymc as pm
import zarr
from fits import tree
from speed import fresh, measured, resident, row

import bayescheck as bc

STORED_ROWS = 250_000


def regression(rows):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(rows), rng.normal(size=(rows, 4))])
    y = rng.normal(x.sum(axis=1))
    centre, (squares,) = np.linalg.lstsq(x, y)[:2]
    sigma = np.sqrt(squares / rng.chisquare(rows - 5, (4000, 1)))
    beta = centre + sigma * rng.multivariate_normal(0 * centre, np.linalg.inv(x.T @ x), 4000)
    with pm.Model() as model:
        mean = pm.Data("x", x) @ pm.Normal("beta", 0, 10, shape=5)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 10), observed=y)
    return tree(posterior={"beta": beta, "sigma": sigma[:, 0]}, observed_data={"y": y}), model


def with_model(check, rows):
    fit, model = regression(rows)
    said = []
    work = {
        "loo": lambda: bc.loo(fit, model).p,
        "quick audit": lambda: said.append(bc.audit(fit, model, "quick").verdict) or 0,
    }
    answer, seconds, _ = measured(work[check])
    return seconds, resident("VmHWM"), said[0] if said else f"p = {answer:.2f}"


def write(path):
    """4,000 draws of 250,000 observations of a normal mean: 8 GB."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=STORED_ROWS)
    mu = rng.normal(y.mean(), STORED_ROWS**-0.5, (4, 1000))
    fit, dims = tree(posterior={"mu": mu.ravel()}), ("chain", "draw", "row")

    def fill(array):
        for chain in range(4):
            for at in range(0, 1000, 250):
                array[chain, at : at + 250] = -((y - mu[chain, at : at + 250, None]) ** 2) / 2

    if path.suffix == ".zarr":
        fit.to_zarr(path, consolidated=False)
        group = zarr.open_group(path).create_group("log_likelihood")
        layout = {"shape": (4, 1000, STORED_ROWS), "chunks": (1, 250, 4000), "compressors": None}
        fill(group.create_array("y", dtype=float, dimension_names=dims, **layout))
    else:
        fit.to_netcdf(path, engine="h5netcdf")
        with h5netcdf.File(path, "a") as file:
            group = file.create_group("log_likelihood")
            group.dimensions = dict(zip(dims, (4, 1000, STORED_ROWS), strict=True))
            fill(group.create_variable("y", dims, float))


def from_file(path):
    answer, seconds, _ = measured(lambda: bc.loo(path).p)
    return seconds, resident("VmHWM"), f"p = {answer:.2f}"


def report(work, rows, found):
    row(work, f"{rows:,}", f"{found[0]:.1f}", f"{found[1] / 1024:.2f}", found[2])


if __name__ == "__main__":
    row("work", "rows", "seconds", "peak GiB", "answer")
    for rows in map(int, sys.argv[1:] or (62_500, 250_000, 1_000_000)):
        for check in ("loo", "quick audit"):
            report(check, rows, fresh(with_model, check, rows))
    for name in () if sys.argv[1:] else ("fit.nc", "fit.zarr"):
        with tempfile.TemporaryDirectory() as folder:
            fresh(write, Path(folder, name))
            report(f"loo of 8 GB in {name}", STORED_ROWS, fresh(from_file, Path(folder, name)))
