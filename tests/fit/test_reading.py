"""Saved fits give the result of the object in memory, or a message that names the cause."""

import doctest
import pickle
import shutil

import h5netcdf
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
import zarr
from fits import REFERENCE, normal_mean, statuses, tree
from scipy import stats

import bayescheck as bc
from bayescheck.common import limits
from bayescheck.fit import inference_data, reading

FILES = REFERENCE / "files"
Y = np.array([1.1, 0.2, 1.9, -0.4, 0.8, 1.5, 2.3, 0.6])


@pytest.fixture
def fit():
    return normal_mean()[0]


@pytest.mark.parametrize(
    "name",
    ["arviz-0.23.nc", "arviz-0.23.json", "cmdstan", "cmdstan-warmup", "numpyro.nc", "emcee.nc"],
)
def test_files_of_other_programs(name):
    mu = bc.load(FILES / name).posterior["mu"].to_numpy().reshape(-1, 1)
    assert mu.size == 600
    by_hand = tree(log_likelihood={"y": stats.norm.logpdf(Y, mu)})
    assert bc.waic(FILES / name).elpd == pytest.approx(bc.waic(by_hand).elpd, abs=1e-4)
    report = bc.audit(FILES / name, normal_mean(Y)[1], "quick")
    assert report.verdict == "pass"
    assert statuses(report, "convergence.div") == {"skipped" if "emcee" in name else "pass"}


def test_every_format_of_old_arviz_agrees(tmp_path):
    shutil.unpack_archive(FILES / "arviz-0.23.zarr.zip", tmp_path / "store")
    paths = (FILES / "arviz-0.23.nc", FILES / "arviz-0.23.json", tmp_path / "store")
    first, *others = (bc.audit(path).findings for path in paths)
    assert others == [first, first]


def test_stans_warm_up_is_dropped_and_its_log_prior_found():
    plain, warm = (bc.audit(FILES / name) for name in ("cmdstan", "cmdstan-warmup"))
    assert plain.findings == warm.findings
    assert statuses(plain, "sensitivity.prior") >= {"pass"}


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("form", ["netCDF", 2, 3])
@pytest.mark.parametrize("tile", [2**23, 10_000])
def test_current_formats_whole_or_in_pieces(fit, tmp_path, monkeypatch, form, tile):
    path, expected = tmp_path / "résultat final", bc.loo(fit)
    if form == "netCDF":
        fit.to_netcdf(path)
    else:
        fit.to_zarr(
            path, zarr_format=form, encoding={"/log_likelihood": {"y": {"chunks": (1, 100, 7)}}}
        )
    monkeypatch.setattr(inference_data, "TILE_CELLS", tile)
    xr.testing.assert_allclose(bc.loo(path).pointwise, expected.pointwise, rtol=1e-12)
    xr.testing.assert_equal(bc.load(path), fit)
    assert bc.audit(path).verdict == "pass"
    if form == "netCDF":
        fit.to_netcdf(path)  # It was closed.


def relabelled(labels):
    return lambda fit: fit.map_over_datasets(
        lambda group: group.assign_coords(y_dim_0=labels) if "y_dim_0" in group.dims else group
    )


def moved_to_sample_stats(fit):
    fit["sample_stats"] = fit.log_likelihood.dataset.rename(y="log_likelihood")
    return fit.drop_nodes("log_likelihood")


def with_warm_up(fit):
    fit["warmup_posterior"] = fit.posterior.dataset + 100
    return fit


@pytest.mark.parametrize(
    "change",
    [
        lambda fit: fit.map_over_datasets(lambda group: group.astype("f4")),
        lambda fit: fit.map_over_datasets(lambda group: group.transpose(*list(group.dims)[::-1])),
        relabelled([f"é {i}" for i in range(30)]),
        relabelled(pd.date_range("2020-01-01", periods=30)),
        relabelled(list("abc") * 10),
        moved_to_sample_stats,
        with_warm_up,
    ],
)
def test_other_layouts_give_the_same_result(fit, tmp_path, change):
    change(fit.copy()).to_netcdf(tmp_path / "fit.nc")
    assert bc.loo(tmp_path / "fit.nc").elpd == pytest.approx(bc.loo(fit).elpd, abs=1e-4)
    assert bc.audit(tmp_path / "fit.nc").verdict == "pass"


class Trap:
    def __reduce__(self):
        return pytest.fail, ("The pickle was loaded.",)


STAN = (FILES / "cmdstan" / "mean_1.csv").read_bytes()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cut.nc", (FILES / "numpyro.nc").read_bytes()[:30_000], "cut off"),
        ("empty.nc", b"", "empty"),
        ("photo.nc", b"\xff\xd8\xff\xe0 JFIF", "not a saved fit"),
        ("fit.nc", pickle.dumps(Trap()), "pickle"),
        ("fit.pkl", pickle.dumps(Trap(), 0), "pickle"),
        ("other.json", b'{"a": 1}', "no posterior"),
        ("nested.json", b"[" * 200_000, "not a saved fit"),
        ("table.csv", b"x,y\n1,2\n", "CmdStan"),
        ("cut.csv", b"\n".join(STAN.splitlines()[:200]), "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_are_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(bc.InputError, match=f"{name}.*{cause}"):
        bc.audit(tmp_path / name)


def test_a_small_file_that_declares_a_terabyte_is_refused(tmp_path):
    with h5netcdf.File(tmp_path / "fit.nc", "w") as file:
        group = file.create_group("posterior")
        group.dimensions = {"chain": 4, "draw": 10**5, "x": 10**6}
        group.create_variable("a", ("chain", "draw", "x"), float, chunks=(1, 10, 10))
    for read in (bc.load, bc.audit):
        with pytest.raises(bc.InputError, match="the limit is"):
            read(tmp_path / "fit.nc")


@pytest.mark.parametrize(
    "kind", ["draws", "observations", "log-likelihood values", "variables", "operations"]
)
def test_each_limit_is_enforced(monkeypatch, kind):
    fit, model = normal_mean()
    monkeypatch.setitem(limits.LIMITS, kind, 1)
    with pytest.raises(bc.InputError, match=f"{kind}; the limit is 1"):
        bc.audit(fit.drop_nodes("log_likelihood"), model)


def test_a_model_built_by_a_long_loop(fit):
    with pm.Model() as model:
        mean = mu = pm.Normal("mu", 0, 10)
        for _ in range(400):
            mean = pm.math.maximum(mean - 1, mu)
        pm.Normal("y", mean, 1, observed=fit.observed_data["y"].to_numpy())
    assert bc.audit(fit, model, "quick").verdict == "pass"


def test_a_report_never_replaces_its_fit_or_leaves_half_a_file(fit, tmp_path, monkeypatch):
    fit.to_netcdf(tmp_path / "fit.nc")
    report = bc.audit(tmp_path / "fit.nc")
    with pytest.raises(bc.InputError, match="overwrite"):
        report.to_json(tmp_path / "fit.nc")
    (tmp_path / "old.json").write_text("kept")

    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(tmp_path), "write_bytes", fill_the_disk)
    with pytest.raises(bc.InputError, match="No space"):
        report.to_json(tmp_path / "old.json")
    assert (tmp_path / "old.json").read_text() == "kept"
    assert {path.name for path in tmp_path.iterdir()} == {"fit.nc", "old.json"}


def test_the_example_of_load_runs():
    failed, attempted = doctest.testmod(reading)
    assert attempted > failed == 0


@pytest.mark.parametrize(
    ("values", "fill", "expected"),
    [
        ([0, 2, 0], 0, [0, 2, 0]),
        ([0.0, 2.5, np.nan], 0.0, [0.0, 2.5, np.nan]),
        ([False, True, False], False, [False, True, False]),
        ([False, True, False], True, [False, True, False]),
        ([0.0, 2.5, np.nan], np.nan, [0.0, 2.5, np.nan]),
        ([0, 2, -999], -999, [0, 2, np.nan]),
    ],
)
def test_zarr_2_keeps_zeros_and_missing_values(tmp_path, values, fill, expected):
    group = zarr.open_group(tmp_path, mode="w", zarr_format=2).create_group("observed_data")
    group.create_array(
        "y", data=np.array(values), fill_value=fill, attributes={"_ARRAY_DIMENSIONS": ["row"]}
    )
    read = bc.load(tmp_path).observed_data["y"].to_numpy()
    np.testing.assert_array_equal(read, np.array(expected), strict=True)


def write_stan(path, columns, model="m", data="a.json", max_depth=10):
    settings = "method = sample\nnum_samples = 200\nnum_warmup = 0\nsave_warmup = 0\nthin = 1"
    head = f"model = {model}\n{settings}\nmax_depth = {max_depth}\ndata\n  file = {data}"
    path.write_text("".join(f"# {line}\n" for line in head.splitlines()))
    lp = np.random.default_rng(list(path.name.encode())).normal(size=200)
    pd.DataFrame({"lp__": lp, "a": lp} | columns).to_csv(path, mode="a", index=False)


@pytest.mark.parametrize(
    ("depth", "limit", "status"), [(7, 7, "warn"), (7, 8, "pass"), (11, 15, "pass")]
)
def test_stans_limit_on_tree_depth_is_read(tmp_path, depth, limit, status):
    for name in ("1.csv", "2.CSV"):
        write_stan(tmp_path / name, {"treedepth__": depth}, max_depth=limit)
    assert bc.load(tmp_path).posterior.sizes["chain"] == 2
    assert statuses(bc.convergence(tmp_path), "convergence.tree_depth") == {status}


def test_stans_matrices_tuples_and_complex_numbers(tmp_path):
    labels = (
        "M.1.1 M.2.1 M.1.2 M.2.2 t.1:1 t.1:2.1 t.1:2.2 t.2:1 t.2:2.1 t.2:2.2 "
        "z.1.real z.1.imag z.2.real z.2.imag u:1:2.real u:1:2.imag"
    )
    write_stan(tmp_path / "1.csv", {label: at for at, label in enumerate(labels.split())})
    first = bc.load(tmp_path).posterior.to_dataset().drop_vars("a").isel(chain=0, draw=0)
    assert {name: array.values.tolist() for name, array in first.items()} == {
        "M": [[0, 2], [1, 3]],
        "t:1": [4, 7],
        "t:2": [[5, 6], [8, 9]],
        "z.real": [10, 12],
        "z.imag": [11, 13],
        "u:1:2.real": 14,
        "u:1:2.imag": 15,
    }


@pytest.mark.parametrize(
    ("other", "cause"),
    [({"model": "n"}, "models"), ({"data": "b.json"}, "data"), ({}, "same chain")],
)
def test_a_folder_must_hold_the_chains_of_one_run(tmp_path, other, cause):
    write_stan(tmp_path / "1.csv", {})
    (tmp_path / "1.csv").rename(tmp_path / "0.csv")
    write_stan(tmp_path / "1.csv", {}, **other)
    with pytest.raises(bc.InputError, match=f"0.csv and 1.csv .*{cause}"):
        bc.load(tmp_path)


@pytest.mark.parametrize("apart", [0, 10])
def test_complex_draws_are_checked_by_their_parts(apart):
    real, imag = np.random.default_rng(0).normal(size=(2, 4000))
    fit = tree(posterior={"z": real + 1j * (imag + apart * np.repeat(range(4), 1000))})
    result = bc.convergence(fit)
    assert set(result.table.index) == {"z.real", "z.imag"}
    assert ("fail" in statuses(result, "convergence")) == bool(apart)
    assert list(fit.posterior.data_vars) == ["z"]
