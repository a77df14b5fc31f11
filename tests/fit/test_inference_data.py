import shutil

import pytest
from fits import normal_mean

import bayescheck as bc


@pytest.fixture
def fit():
    return normal_mean()[0]


def replaced(fit, group, change):
    fit = fit.copy(deep=True)
    fit[group] = change(fit[group].to_dataset())
    return fit


def test_a_missing_zarr_chunk_is_named(fit, tmp_path):
    fit.to_zarr(tmp_path / "fit.zarr", consolidated=False)
    shutil.rmtree(tmp_path / "fit.zarr/posterior/mu/c")
    with pytest.raises(bc.InputError, match=r"chunks of mu .* missing"):
        bc.audit(tmp_path / "fit.zarr")


def test_burn_in_cut_from_the_posterior_only(fit):
    partly = replaced(fit, "posterior", lambda data: data.isel(draw=slice(100, None)))
    wholly = fit.isel(draw=slice(100, None), missing_dims="ignore")
    assert bc.power_scale(partly).table.equals(bc.power_scale(wholly).table)
    assert bc.loo(partly).elpd == bc.loo(wholly).elpd
