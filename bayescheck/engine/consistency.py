"""Is this the model that produced these draws? Everything else assumes so."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayescheck.common.errors import InputError
from bayescheck.common.findings import Finding
from bayescheck.common.text import listing, number
from bayescheck.engine.opened import Opened
from bayescheck.engine.points import Point, spread, take
from bayescheck.engine.program import constant_values
from bayescheck.fit.draws import Fit
from bayescheck.fit.labels import aligned

if TYPE_CHECKING:
    from bayescheck.engine.case import Case

TRIAL_DRAWS = 16
REMEDY = "Pass the model as it was when sampled: undo any pm.set_data, or sample it again."
# With these step methods, the stored density is that of a half-finished sweep.
SWEEP_STATS = {"accept", "accepted", "p_jump", "nstep_in", "scaling"}


def verify(case: "Case") -> tuple[list[Finding], set[str]]:
    """Raises on a mismatch. Also returns the outcomes whose stored log-likelihood is right."""
    fit, model = case.fit, case.need_model("This check")
    compared = ["data"] if _compare_data(fit, model) else []
    rows = spread(fit.n_draws, TRIAL_DRAWS)
    trial = take(case.point, rows)
    if _compare_density(fit, model, trial, rows):
        compared.append("log density")
    agrees = _compare_log_likelihood(case, model)
    stale = [name for name, same in agrees.items() if not same]
    if stale and "log density" not in compared:
        raise InputError(
            f"The model does not match the fit: it gives {listing(stale)} another "
            f"log-likelihood than the one stored. {_remedy(fit, model)}"
        )
    if agrees and not stale:
        compared.append("log-likelihood")
    return _findings(compared, stale), set(agrees) - set(stale)


def _findings(compared: list[str], stale: list[str]) -> list[Finding]:
    if stale:
        message = (
            f"The stored log-likelihood of {listing(stale)} is not this model's, though the "
            "draws are. It was computed afresh."
        )
        return [
            Finding("input.model", "note", message, "Leave out the model to use the stored one.")
        ]
    if set(compared) - {"data"}:
        message = f"The model reproduces the fit's stored {' and '.join(compared)}."
        return [Finding("input.model", "pass", message)]
    message = "The fit stores no log density to compare, so the model is taken on trust."
    message += " Its data match." if compared else ""
    return [Finding("input.model", "note", message, "Make sure that it is the model you sampled.")]


def _remedy(fit: Fit, model: Opened) -> str:
    if fit.attribute("modeling_interface") == "bambi" and not model.bambi:
        return "Bambi moved the intercept after sampling: pass the Bambi model, not its PyMC model."
    return REMEDY


def _compare_data(fit: Fit, model: Opened) -> bool:
    observed = fit.group("observed_data")
    if observed and model.observed and not set(observed) & set(model.observed):
        raise InputError(
            f"The model does not match the fit: it observes {listing(model.observed)},"
            f" and the fit {listing(observed)}. {REMEDY}"
        )
    containers = model.model.data_vars
    current = dict(zip([v.name for v in containers], constant_values(containers), strict=True))
    pairs = [(n, array, model.observed[n]) for n, array in observed.items() if n in model.observed]
    pairs += [(n, a, current[n]) for n, a in fit.group("constant_data").items() if n in current]
    for name, stored, values in pairs:
        if not _same_data(model, name, stored, np.asarray(values)):
            raise InputError(
                f"The model does not match the fit: its {name} differs from the data "
                f"that the fit was sampled with. {REMEDY}"
            )
    return bool(pairs)


def _same_data(model: Opened, name: str, stored: xr.DataArray, values: np.ndarray) -> bool:
    if stored.size != values.size:
        return False
    if stored.ndim == values.ndim:
        stored = aligned(stored, model.layout(name, values.shape), f"{name} in the fit and model")
    return np.allclose(stored.to_numpy().ravel(), values.ravel(), 1e-6, 1e-30, equal_nan=True)


def _compare_density(fit: Fit, model: Opened, trial: Point, rows: np.ndarray) -> bool:
    """The sampler's log density must equal the model's, up to a constant."""
    stored = fit.stat("lp")
    sweeps = SWEEP_STATS & set(fit.group("sample_stats")) or not model.space.is_smooth
    if stored is None or stored.shape != (fit.n_chains, fit.n_each) or sweeps:
        return False
    stored = stored.ravel()[rows]
    plain = model.log_density(list(model.roles), trial)
    jacobian = model.space.constrain(model.space.flatten(trial))[1]
    usable = np.isfinite(stored) & np.isfinite(model.space.flatten(trial)).all(axis=1)
    if usable.sum() < 3:
        return False
    with np.errstate(all="ignore"):
        gaps = [
            (sign * stored - plain - extra)[usable] for sign in (1, -1) for extra in (jacobian, 0)
        ]
        scatter = np.fmin.reduce([np.median(np.abs(gap - np.median(gap))) for gap in gaps])
    single = any(
        a.dtype == np.float32
        for a in (*fit.posterior.values(), *fit.sampled("sample_stats").values())
    )
    if scatter <= 1e-4 + (1e-5 if single else 1e-9) * np.abs(stored[usable]).max():
        return True
    if str(fit.attribute("inference_library")).lower() not in ("pymc", "nutpie", "none"):
        return False  # Another library may have sampled in other coordinates.
    raise InputError(
        "The model does not match the fit: its log density differs from the one that the sampler "
        f"stored, by {number(float(np.median(np.abs(gaps[0]))))} at a typical draw. "
        f"{_remedy(fit, model)}"
    )


def _compare_log_likelihood(case: "Case", model: Opened) -> dict[str, bool]:
    agrees = {}
    trial = take(case.point, slice(min(4, case.fit.n_each)))
    for name in set(case.fit.sampled("log_likelihood")) & set(model.named("likelihood")):
        stored = case.stored_log_likelihood(case.outcomes[name])
        if stored is not None:
            values = case.fit.read(stored.isel(chain=slice(1), draw=slice(4)))
            fresh = model.pointwise(name)(trial)[0]
            agrees[name] = np.allclose(values, fresh, 1e-3, 1e-3, equal_nan=True)
    return agrees
