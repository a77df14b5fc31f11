"""A user's script, for mypy: each ignored error must really be one, or CI fails."""

from typing import assert_type

import pymc as pm
import xarray as xr

import bayescheck as bc


def analyse(fit: xr.DataTree, model: pm.Model) -> None:
    report = assert_type(bc.audit(fit, model, "quick"), bc.Report)
    assert_type(report.findings[0], bc.Finding)
    assert_type(bc.loo(fit, bc.roles(model)).elpd, float)
    assert_type(bc.testing.assert_passes(fit, model), bc.Report)

    bc.audti(nonsense=3)  # type: ignore[attr-defined]
    bc.audit(fit, model, nonsense=3)  # type: ignore[call-arg]
    bc.audit(fit, model, "thorough")  # type: ignore[arg-type]
    bc.audit(3)  # type: ignore[arg-type]
