"""Secret offsets: their key, their scale, and the shifted copy of a fit."""

import hashlib
import hmac
import json
from collections import Counter
from collections.abc import Mapping

import numpy as np
import xarray as xr

from bayescheck.checks.inputs.blind_leaks import width
from bayescheck.checks.shared.fitted import ALTERED, BLINDED
from bayescheck.common.errors import InputError, check_between
from bayescheck.fit.inference_data import STAT_NAMES, Fit, chosen

type Scale = float | Mapping[str, float] | None

RECORD = "bayescheck_blinding"
HARMLESS_STATS = [
    name for kind in ("diverging", "saturated", "depth", "steps") for name in STAT_NAMES[kind]
]
KEY_ROUNDS = 200_000
"""Rounds of PBKDF2, which make each guess at the passphrase slow. Shared fits depend on it."""
MIN_WIDTHS = 30
"""The default scale is at least this many standard deviations, so no test of a value survives."""
SMALLEST_OFFSET = 0.2
"""As a share of the scale: six standard deviations or more. Shared fits depend on it."""
CONSTANT_SCALE = 100.0
"""For draws that do not vary, and so suggest no unit."""


def derive_key(secret: str) -> bytes:
    """The key of a passphrase."""
    if not isinstance(secret, str) or not secret:
        raise InputError("secret must be a passphrase.")
    return hashlib.pbkdf2_hmac("sha256", secret.encode(), RECORD.encode(), KEY_ROUNDS)


def key_check(key: bytes) -> str:
    """A digest that tells a wrong secret from the right one, and gives no offset away."""
    return hmac.digest(key, b"check", "sha256").hex()[:16]


def offset_scales(fit: Fit, hidden: list[str], scale: Scale) -> dict[str, float]:
    """The largest offset of each hidden variable: as given, or a round multiple of its width."""
    if isinstance(scale, Mapping):
        given = dict(scale)
    else:
        given = {} if scale is None else dict.fromkeys(hidden, scale)
    chosen(list(given) or None, hidden, "the hidden variables")
    for size in given.values():
        check_between("scale", size, 0)
    return {name: float(given.get(name) or _round_scale(fit.values(name))) for name in hidden}


def _round_scale(draws: np.ndarray) -> float:
    widest = np.nanmax(width(draws))
    return 10.0 ** np.ceil(np.log10(MIN_WIDTHS * widest)) if widest > 0 else CONSTANT_SCALE


def shared_copy(fit: Fit, withheld: list[str], scales: dict[str, float], key: bytes) -> xr.DataTree:
    """The labels are recorded, since a file format can change how they are spelt."""
    shifts = {name: {"scale": size, "labels": fit.labels(name)} for name, size in scales.items()}
    record = {"shifts": shifts, "check": key_check(key)}
    shown = {n: a.copy().drop_attrs() for n, a in fit.posterior.items() if n not in withheld}
    stats = {n: a.copy() for n, a in fit.group("sample_stats").items() if n in HARMLESS_STATS}
    groups = {"posterior": shifted(shown, record, key, +1), "sample_stats": stats}
    shared = xr.DataTree.from_dict(
        {name: xr.Dataset(arrays) for name, arrays in groups.items() if arrays}
    )
    shared.attrs = {ALTERED: BLINDED, RECORD: json.dumps(record)}
    return shared


def shifted(arrays: dict[str, xr.DataArray], record: dict, key: bytes, sign: int) -> dict:
    """Each element gets its own offset, which is never small."""
    result = dict(arrays)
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
        result[name] = arrays[name].astype(float) + sign * scale * np.copysign(share, uniform)
    return result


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
