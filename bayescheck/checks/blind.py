"""Hides a result behind offsets that only a secret can undo."""

import hashlib
import hmac
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayescheck.checks.quantities import estimates_chart, interval_table
from bayescheck.common.errors import InputError, check_between
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import listing
from bayescheck.common.thresholds import Thresholds
from bayescheck.engine.case import ALTERED, BLINDED, Case
from bayescheck.fit.draws import STAT_NAMES, Fit, FitLike, Names

if TYPE_CHECKING:
    from bayescheck.engine.opened import Opened

RECORD = "bayescheck_blinding"
HARMLESS_STATS = [
    name for kind in ("diverging", "saturated", "depth", "steps") for name in STAT_NAMES[kind]
]
STILL_REVEALED = (
    "Anyone with the data can estimate the hidden values. The report keeps the width of their "
    "posterior, the fit of each observation, and the sensitivity to the priors, which grows with "
    "the distance from a prior's centre. Other parameters can be correlated with them."
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Blinded(Result):
    """Pass this to `audit`. `fit` is the copy to share: this object itself holds the real draws."""

    title = "Blinded fit"

    fit: xr.DataTree
    hidden: list[str]
    withheld: list[str]
    _case: Case

    def case(self, model: Any, limits: Thresholds) -> Case:
        if model is not None and self._case.model is None:
            related = _related(Case(self._case.fit.tree, model).need_model("Blinding"), self.hidden)
            if leaks := related.intersection(self.fit["posterior"].data_vars) - set(self.hidden):
                raise InputError(
                    f"{listing(sorted(leaks))} would reveal the hidden values. Leave it out of "
                    "keep."
                )
        return Case(self._case.fit.path or self._case.fit.tree, model or self._case.model, limits)


def blind(
    fit: FitLike,
    var_names: Names,
    secret: str,
    model: Any = None,
    *,
    keep: Names = (),
    scale: float | None = None,
) -> Blinded:
    """Shift these variables by secret offsets, and withhold whatever would give them away.

    With the model, that is every variable computed from them, drawn around them, or that they are
    computed from. Without it, it is every other variable except those in `keep`. Offsets are up to
    `scale`, by default a round number of 30 to 300 posterior standard deviations.
    """
    if scale is not None:
        check_between("scale", scale, 0)
    case, key = Case(fit, model), _key(secret)
    case.check_unblinded()
    hidden, kept = case.fit.choose(var_names), case.fit.choose(keep) if keep else []
    related = set(case.fit.posterior) - set(kept)
    if case.model:
        known = {*case.model.free, *case.model.derived}
        related = _related(case.model, hidden) | (related - known)
    withheld = [name for name in case.fit.posterior if name in related and name not in hidden]
    scales = {name: scale or _round_scale(case.fit.values(name)) for name in hidden}
    shown = {
        name: a.copy().drop_attrs()
        for name, a in case.fit.posterior.items()
        if name not in withheld
    }
    stats = {n: a.copy() for n, a in case.fit.group("sample_stats").items() if n in HARMLESS_STATS}
    groups = {"posterior": _shifted(shown, scales, key, +1), "sample_stats": stats}
    shared = xr.DataTree.from_dict(
        {name: xr.Dataset(arrays) for name, arrays in groups.items() if arrays}
    )
    shared.attrs = {ALTERED: BLINDED, RECORD: json.dumps({"scales": scales, "check": _check(key)})}
    labels, draws = Case(shared).varying(hidden, 20)
    table = interval_table(dict(zip(labels, draws, strict=True)))
    message = f"Hidden behind secret offsets: {listing(hidden)}."
    message += f" Withheld, as they could give those away: {listing(withheld)}." * bool(withheld)
    return Blinded(
        fit=shared,
        hidden=hidden,
        withheld=withheld,
        _case=case,
        table=table,
        findings=[Finding("input.blind", "note", f"{message} {STILL_REVEALED}")],
        charts=[estimates_chart("Estimates, with their offsets", table)],
    )


def unblind(blinded: Blinded | FitLike, secret: str) -> xr.DataTree:
    """The original fit, from a result of `blind`; or a shared copy with its offsets removed."""
    shared, key = Fit(blinded.fit if isinstance(blinded, Blinded) else blinded), _key(secret)
    if shared.attribute(RECORD) is None:
        raise InputError(f"{shared.name} is not blinded.")
    record = json.loads(str(shared.attribute(RECORD)))
    if not hmac.compare_digest(record["check"], _check(key)):
        raise InputError("That is not the secret that this fit was blinded with.")
    if isinstance(blinded, Blinded):
        return blinded._case.fit.tree.copy(deep=True)
    restored = shared.tree.copy(deep=True)
    restored["posterior"] = xr.Dataset(_shifted(shared.posterior, record["scales"], key, -1))
    restored.attrs = {}
    return restored


def _related(model: "Opened", hidden: list[str]) -> set[str]:
    """Sources of hidden Deterministics, and all that follows from those or from the hidden."""
    found = set(hidden).union(*(model.structure.parents(n) for n in hidden if n in model.derived))
    # Parents come before their children in `free`.
    for name in [*model.free, *model.derived]:
        if found.intersection(model.structure.parents(name)):
            found.add(name)
    return found | {name for name in model.derived if name + "_unobserved" in found}


def _key(secret: str) -> bytes:
    if not isinstance(secret, str) or not secret:
        raise InputError("secret must be a passphrase.")
    return hashlib.pbkdf2_hmac("sha256", secret.encode(), RECORD.encode(), 200_000)


def _check(key: bytes) -> str:
    return hmac.digest(key, b"check", "sha256").hex()[:16]


def _round_scale(draws: np.ndarray) -> float:
    spread = np.nanmax(np.subtract(*np.nanquantile(draws.astype(float), [0.84, 0.16], axis=0))) / 2
    return float(10 ** np.ceil(np.log10(30 * spread))) if spread > 0 else 100.0


def _shifted(
    arrays: dict[str, xr.DataArray], scales: dict[str, float], key: bytes, sign: int
) -> dict:
    """Each element gets its own offset, which is never small."""
    shifted = dict(arrays)
    for name, scale in scales.items():
        shape = arrays[name].shape[2:]
        stream = hashlib.shake_256(key + name.encode()).digest(8 * int(np.prod(shape)))
        uniform = np.frombuffer(stream, "<i8").reshape(shape) / 2.0**63
        offsets = scale * np.copysign(0.2 + 0.8 * np.abs(uniform), uniform)
        shifted[name] = arrays[name].astype(float) + sign * offsets
    return shifted
