"""Hides a result behind offsets that only a secret can undo."""

import hashlib
import hmac
import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from bayescheck.checks.inputs.blind_leaks import check_hideable, related, width
from bayescheck.checks.shared.fitted import ALTERED, BLINDED, FittedModel
from bayescheck.checks.shared.quantities import estimates_chart, interval_table
from bayescheck.common.errors import InputError, check_between
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import listing
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.fit.inference_data import STAT_NAMES, Fit, FitLike, Names, chosen

RECORD = "bayescheck_blinding"
HARMLESS_STATS = [
    name for kind in ("diverging", "saturated", "depth", "steps") for name in STAT_NAMES[kind]
]
STILL_REVEALED = (
    "Anyone with the data can estimate the hidden values. The report keeps the width of their "
    "posterior and the fit of each observation, from which a scale or a rate can be estimated. "
    "Other parameters can be correlated with them."
)
KEY_ROUNDS = 200_000
"""Rounds of PBKDF2, which make each guess at the passphrase slow. Shared fits depend on it."""
MIN_WIDTHS = 30
"""The default scale is at least this many standard deviations, so no test of a value survives."""
SMALLEST_OFFSET = 0.2
"""As a share of the scale: six standard deviations or more. Shared fits depend on it."""
CONSTANT_SCALE = 100.0
"""For draws that do not vary, and so suggest no unit."""
MAX_SHOWN = 20
"""Elements in the table and the plot, which stay legible."""
QUOTED_NUMBER = re.compile(r"(?<=\s)-?\d[\d.,e+-]*(?![^(\[]*[)\]])")
"""A number that is not part of a name, a shape or a label."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Blinded(Result):
    """Pass this to `audit`. `fit` is the copy to share: this object itself holds the real draws."""

    title = "Blinded fit"

    fit: xr.DataTree
    hidden: list[str]
    withheld: list[str]
    scales: dict[str, float]
    """Pass these as `scale` to give a refit the same offsets."""
    key: bytes
    """Derived from the secret, and as private."""
    _case: FittedModel

    def fitted(self, model: Any, thresholds: Thresholds) -> FittedModel:
        """The real draws, for an audit. A model that `blind` did not see may show new leaks."""
        model = self._case.model if model is None else model
        fitted = _discreet_case(self._case.fit.path or self._case.fit.tree, model, thresholds)
        if fitted.model is not None and self._case.model is None:
            check_hideable(fitted.fit, fitted.model, self.hidden)
            shown = set(self.fit["posterior"].data_vars) - set(self.hidden)
            if leaks := related(fitted.model, self.hidden) & shown:
                raise InputError(
                    f"{listing(sorted(leaks))} would reveal the hidden values. Leave it out of "
                    "keep."
                )
        return fitted


def blind(
    fit: FitLike,
    var_names: Names,
    secret: str,
    model: Any = None,
    *,
    keep: Names = (),
    scale: float | Mapping[str, float] | None = None,
) -> Blinded:
    """Shift variables by secret offsets, and withhold whatever would give them away.

    Parameters
    ----------
    fit : DataTree or path
        The draws.
    var_names : str or list of str
        The variables to hide. Each element gets its own offset.
    secret : str
        A passphrase that cannot be guessed.
    model : pymc.Model or bambi.Model, optional
        With it, every variable is withheld that is computed from the hidden ones, is drawn around
        them, or that they are computed from. Without it, every variable not in `keep` is withheld.
    keep : str or list of str, optional
        Variables to show as they are, where the model does not say whether that is safe.
    scale : float or dict of float, optional
        The largest offset, for all variables or by name. By default it is the power of ten that
        lies between 30 and 300 posterior standard deviations. The same secret and scale give the
        same offsets; another scale gives unrelated ones.

    Returns
    -------
    Blinded
        Pass it to `audit`. `fit` is the copy to share, `hidden` and `withheld` list the variables,
        and `scales` can be passed as `scale` for a refit. The object itself holds the real draws.

    Raises
    ------
    InputError
        If an offset cannot hide a variable: it is discrete, lies against a bound, has a fixed
        sum, or is a curved function of other hidden values.

    Examples
    --------
    >>> import numpy as np, xarray as xr, bayescheck as bc
    >>> mass = np.random.default_rng(0).normal(125, 0.2, (4, 500))
    >>> fit = xr.DataTree.from_dict({"posterior": xr.Dataset({"mass": (("chain", "draw"), mass)})})
    >>> blinded = bc.blind(fit, "mass", "a long passphrase")
    >>> blinded.scales
    {'mass': 10.0}
    >>> bool(abs(blinded.fit["posterior"]["mass"].mean() - 125) > 1)
    True
    """
    key, fitted = _key(secret), _discreet_case(fit, model)
    fitted.check_unblinded()
    hidden, kept = fitted.fit.choose(var_names), fitted.fit.choose(keep) if keep else []
    scales = _scales(fitted.fit, hidden, scale)
    check_hideable(fitted.fit, fitted.model, hidden)
    unsafe = set(fitted.fit.posterior) - set(kept)
    if fitted.model:
        known = {*fitted.model.variables.free, *fitted.model.variables.derived}
        unsafe = related(fitted.model, hidden) | (unsafe - known)
    withheld = [name for name in fitted.fit.posterior if name in unsafe and name not in hidden]
    shared = _shared(fitted.fit, withheld, scales, key)
    labels, draws = FittedModel(shared).varying(hidden, MAX_SHOWN)
    table = interval_table(dict(zip(labels, draws, strict=True)))
    sizes = listing(f"{name} (up to {size:g})" for name, size in scales.items())
    message = f"Hidden behind secret offsets: {sizes}."
    message += f" Withheld, as they could give those away: {listing(withheld)}." * bool(withheld)
    advice = "A refit with the same secret has the same offsets only if their scale is the same."
    return Blinded(
        fit=shared,
        hidden=hidden,
        withheld=withheld,
        scales=scales,
        key=key,
        _case=fitted,
        table=table,
        findings=[Finding("input.blind", "note", f"{message} {STILL_REVEALED}", advice)],
        charts=[estimates_chart("Estimates, with their offsets", table)],
    )


def unblind(blinded: Blinded | FitLike, secret: str) -> xr.DataTree:
    """Remove the secret offsets.

    Parameters
    ----------
    blinded : Blinded, DataTree or path
        A result of `blind`, or its shared `fit`, which may be in a file.
    secret : str
        The passphrase that it was blinded with.

    Returns
    -------
    DataTree
        From a result of `blind`, the original fit. From a shared fit, its variables without their
        offsets; what was withheld is not there to restore.

    Raises
    ------
    InputError
        If the fit is not blinded, or the secret is another.

    Examples
    --------
    >>> import numpy as np, xarray as xr, bayescheck as bc
    >>> mass = np.random.default_rng(0).normal(125, 0.2, (4, 500))
    >>> fit = xr.DataTree.from_dict({"posterior": xr.Dataset({"mass": (("chain", "draw"), mass)})})
    >>> shared = bc.blind(fit, "mass", "a long passphrase").fit
    >>> np.allclose(bc.unblind(shared, "a long passphrase")["posterior"]["mass"], mass)
    True
    """
    shared, key = Fit(blinded.fit if isinstance(blinded, Blinded) else blinded), _key(secret)
    if shared.attribute(RECORD) is None:
        raise InputError(f"{shared.name} is not blinded.")
    record = json.loads(str(shared.attribute(RECORD)))
    if not hmac.compare_digest(record["check"], _check(key)):
        raise InputError("That is not the secret that this fit was blinded with.")
    if isinstance(blinded, Blinded):
        return blinded._case.fit.tree.copy(deep=True)
    restored = shared.tree.copy(deep=True)
    restored["posterior"] = xr.Dataset(_shifted(shared.posterior, record, key, -1))
    restored.attrs = {}
    return restored


def _discreet_case(fit: FitLike, model: Any, thresholds: Thresholds = DEFAULT) -> FittedModel:
    """How far a wrong model's density is from the stored one depends on the hidden values."""
    try:
        return FittedModel(fit, model, thresholds)
    except InputError as error:
        if "does not match the fit" not in str(error):
            raise
        message = QUOTED_NUMBER.sub("(withheld)", str(error))
    raise InputError(message)


def _key(secret: str) -> bytes:
    if not isinstance(secret, str) or not secret:
        raise InputError("secret must be a passphrase.")
    return hashlib.pbkdf2_hmac("sha256", secret.encode(), RECORD.encode(), KEY_ROUNDS)


def _check(key: bytes) -> str:
    return hmac.digest(key, b"check", "sha256").hex()[:16]


def _scales(fit: Fit, hidden: list[str], scale: Any) -> dict[str, float]:
    given = scale
    if not isinstance(scale, Mapping):
        given = {} if scale is None else dict.fromkeys(hidden, scale)
    chosen(list(given) or None, hidden, "the hidden variables")
    for size in given.values():
        check_between("scale", size, 0)
    return {name: float(given.get(name) or _round_scale(fit.values(name))) for name in hidden}


def _round_scale(draws: np.ndarray) -> float:
    widest = np.nanmax(width(draws))
    return 10.0 ** np.ceil(np.log10(MIN_WIDTHS * widest)) if widest > 0 else CONSTANT_SCALE


def _shared(fit: Fit, withheld: list[str], scales: dict[str, float], key: bytes) -> xr.DataTree:
    """The labels are recorded, since a file format can change how they are spelt."""
    shifts = {name: {"scale": size, "labels": fit.labels(name)} for name, size in scales.items()}
    record = {"shifts": shifts, "check": _check(key)}
    shown = {n: a.copy().drop_attrs() for n, a in fit.posterior.items() if n not in withheld}
    stats = {n: a.copy() for n, a in fit.group("sample_stats").items() if n in HARMLESS_STATS}
    groups = {"posterior": _shifted(shown, record, key, +1), "sample_stats": stats}
    shared = xr.DataTree.from_dict(
        {name: xr.Dataset(arrays) for name, arrays in groups.items() if arrays}
    )
    shared.attrs = {ALTERED: BLINDED, RECORD: json.dumps(record)}
    return shared


def _shifted(arrays: dict[str, xr.DataArray], record: dict, key: bytes, sign: int) -> dict:
    """Each element gets its own offset, which is never small."""
    shifted = dict(arrays)
    # The first release recorded only "scales", and drew the offsets by position.
    shifts = record.get("shifts") or {n: {"scale": s} for n, s in record["scales"].items()}
    for name in shifts.keys() & arrays.keys():
        shape, scale = arrays[name].shape[2:], shifts[name]["scale"]
        size, labels = int(np.prod(shape)), shifts[name].get("labels")
        if labels is None:
            stream = hashlib.shake_256(key + name.encode()).digest(8 * size)
        elif len(labels) == size:
            stream = _stream(key, scale, labels)
        else:
            raise InputError(f"{name} has changed shape since it was blinded. Unblind it whole.")
        uniform = np.frombuffer(stream, "<i8").reshape(shape) / 2.0**63
        share = SMALLEST_OFFSET + (1 - SMALLEST_OFFSET) * np.abs(uniform)
        shifted[name] = arrays[name].astype(float) + sign * scale * np.copysign(share, uniform)
    return shifted


def _stream(key: bytes, scale: float, labels: list[str]) -> bytes:
    """Eight bytes for each element.

    Two fits whose offsets were in a known ratio, or in another order, could be solved for the
    values. So the bytes depend on the scale, and follow the label and not the position.
    """
    seen: Counter = Counter()
    pieces = []
    for label in labels:
        seen[label] += 1
        message = json.dumps([scale, label, seen[label]]).encode()
        pieces.append(hmac.digest(key, message, "sha256")[:8])
    return b"".join(pieces)
