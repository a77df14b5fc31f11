"""Is this the model that produced these draws? Everything else assumes so."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayescheck.common.errors import InputError
from bayescheck.common.findings import Finding
from bayescheck.common.text import listing, number
from bayescheck.fit.inference_data import Fit
from bayescheck.fit.labels import aligned
from bayescheck.fit.outcomes import Outcome
from bayescheck.graph.draws import Draws, evenly_spaced, take

if TYPE_CHECKING:
    from bayescheck.graph.expressions import Expression
    from bayescheck.graph.model import ModelGraph

# Another model disagrees at nearly every draw, so a few are enough.
TRIAL_DRAWS, LIKELIHOOD_DRAWS = 16, 4
# Loose enough for values that were stored in single precision.
LIKELIHOOD_TOLERANCE, DATA_TOLERANCE = 1e-3, 1e-6
# Rounding in a summed log density: absolute, then relative in double and in single precision.
DENSITY_TOLERANCE, DOUBLE_ROUNDING, SINGLE_ROUNDING = 1e-4, 1e-9, 1e-5
REMEDY = "Pass the model as it was when sampled: undo any pm.set_data, or sample it again."
# With these step methods, the stored density is that of a half-finished sweep.
SWEEP_STATS = {"accept", "accepted", "p_jump", "nstep_in", "scaling"}


def compare_densities(
    fit: Fit, model: "ModelGraph", draws: Draws, outcomes: Mapping[str, Outcome], has_data: bool
) -> tuple[list[Finding], dict[str, xr.DataArray]]:
    """Raises on a mismatch. Also returns each stored log-likelihood that is the model's."""
    compared = ["data"] if has_data else []
    rows = evenly_spaced(fit.n_draws, TRIAL_DRAWS)
    if _compare_density(fit, model, take(draws, rows), rows):
        compared.append("log density")
    from bayescheck.graph.outcomes.partly_observed import imputed_parts

    # For a partly missing vector PyMC stores the joint density, imputed entries included.
    names = [name for name in outcomes if name not in imputed_parts(model.variables)]
    found = {name: _stored_log_likelihood(fit, outcomes[name]) for name in names}
    stored = {name: array for name, array in found.items() if array is not None}
    agrees = {n: _agrees(fit, model.likelihood(n).pointwise, draws, a) for n, a in stored.items()}
    # PyMC stores the term as it enters the posterior, which need not be each row's own score.
    stale = [
        name
        for name, array in stored.items()
        if not (agrees[name] or _agrees(fit, model.expressions.term(name), draws, array))
    ]
    if stale and "log density" not in compared:
        raise InputError(
            f"The model does not match the fit: it gives {listing(stale)} another "
            f"log-likelihood than the one stored. {_remedy(fit, model)}"
        )
    if agrees and not stale:
        compared.append("log-likelihood")
    return _findings(compared, stale), {name: stored[name] for name in stored if agrees[name]}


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


def _remedy(fit: Fit, model: "ModelGraph") -> str:
    if fit.attribute("modeling_interface") == "bambi" and not model.bambi:
        return "Bambi moved the intercept after sampling: pass the Bambi model, not its PyMC model."
    return REMEDY


def compare_data(fit: Fit, model: "ModelGraph") -> bool:
    """Raises on a mismatch. Returns whether the fit stores any data to compare."""
    observed = fit.group("observed_data")
    if observed and model.variables.observed and not set(observed) & set(model.variables.observed):
        raise InputError(
            f"The model does not match the fit: it observes {listing(model.variables.observed)},"
            f" and the fit {listing(observed)}. {REMEDY}"
        )
    current = model.variables.container_values
    pairs = [
        (n, array, model.variables.observed[n])
        for n, array in observed.items()
        if n in model.variables.observed
    ]
    pairs += [(n, a, current[n]) for n, a in fit.group("constant_data").items() if n in current]
    for name, stored, values in pairs:
        if not _same_data(model, name, stored, np.asarray(values)):
            raise InputError(
                f"The model does not match the fit: its {name} differs from the data "
                f"that the fit was sampled with. {REMEDY}"
            )
    return bool(pairs)


def _same_data(model: "ModelGraph", name: str, stored: xr.DataArray, values: np.ndarray) -> bool:
    if stored.size != values.size:
        return False
    if stored.ndim == values.ndim:
        stored = aligned(
            stored, model.variables.layout(name, values.shape), f"{name} in the fit and model"
        )
    return np.allclose(
        stored.to_numpy().ravel(), values.ravel(), DATA_TOLERANCE, 1e-30, equal_nan=True
    )


def _compare_density(fit: Fit, model: "ModelGraph", trial: Draws, rows: np.ndarray) -> bool:
    """The sampler's log density must equal the model's, up to a constant."""
    stored = fit.stat("lp")
    sweeps = SWEEP_STATS & set(fit.group("sample_stats")) or not model.space.is_smooth
    if stored is None or stored.shape != (fit.n_chains, fit.n_each) or sweeps:
        return False
    stored = stored.ravel()[rows]
    plain = model.expressions.log_density(list(model.roles.terms), trial)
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
    if (
        scatter
        <= DENSITY_TOLERANCE
        + (SINGLE_ROUNDING if single else DOUBLE_ROUNDING) * np.abs(stored[usable]).max()
    ):
        return True
    if str(fit.attribute("inference_library")).lower() not in ("pymc", "nutpie", "none"):
        return False  # Another library may have sampled in other coordinates.
    raise InputError(
        "The model does not match the fit: its log density differs from the one that the sampler "
        f"stored, by {number(float(np.median(np.abs(gaps[0]))))} at a typical draw. "
        f"{_remedy(fit, model)}"
    )


def _stored_log_likelihood(fit: Fit, outcome: Outcome) -> xr.DataArray | None:
    """The fit's own log-likelihood of a modelled outcome, if it has one of the right shape."""
    array = fit.sampled("log_likelihood").get(outcome.name)
    if array is None or array.size != fit.n_draws * outcome.points.size:
        return None
    if array.ndim != outcome.points.ndim + 2:
        return None
    return aligned(array, outcome.points, f"The log-likelihood of {outcome.name} and its data")


def _agrees(fit: Fit, expression: "Expression", draws: Draws, stored: xr.DataArray) -> bool:
    first = slice(min(LIKELIHOOD_DRAWS, fit.n_each))
    values = fit.read(stored.isel(chain=slice(1), draw=first))
    fresh = expression(take(draws, first))[0]
    return values.size == fresh.size and np.allclose(
        values.ravel(), fresh.ravel(), LIKELIHOOD_TOLERANCE, LIKELIHOOD_TOLERANCE, equal_nan=True
    )
