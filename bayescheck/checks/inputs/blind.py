"""Hides a result behind offsets that only a secret can undo."""

import hmac
import json
import re
from dataclasses import dataclass

import xarray as xr

from bayescheck.checks.inputs.blind_leaks import check_hideable, related
from bayescheck.checks.inputs.offsets import (
    RECORD,
    Scale,
    derive_key,
    key_check,
    offset_scales,
    shared_copy,
    shifted,
)
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.quantities import MAX_PLOTTED, estimates_chart, interval_table
from bayescheck.common.errors import InputError
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import listing
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.fit.inference_data import Fit, FitLike, Names
from bayescheck.graph.opening import ModelLike, WithRoles

STILL_REVEALED = (
    "Anyone with the data can estimate the hidden values. The report keeps the width of their "
    "posterior and the fit of each observation, from which a scale or a rate can be estimated. "
    "Other parameters can be correlated with them."
)
QUOTED_NUMBER = re.compile(r"(?<=\s)-?\d[\d.,e+-]*(?![^(\[]*[)\]])")
"""A number that is not part of a name, a shape or a label."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Blinded(Result):
    """A blinded fit, to pass to `audit`. This object itself holds the real draws.

    Attributes
    ----------
    fit : DataTree
        The copy to share.
    hidden, withheld : list of str
        The variables that are shifted, and those that are left out.
    scales : dict of float
        Pass these as `scale` to give a refit the same offsets.
    key : bytes
        Derived from the secret, and as private.
    """

    title = "Blinded fit"

    fit: xr.DataTree
    hidden: list[str]
    withheld: list[str]
    scales: dict[str, float]
    key: bytes
    _original: Fit
    # The user's model, not its graph, whose data `pm.set_data` would leave behind.
    _model: WithRoles | None

    def fitted(self, model: ModelLike | None, thresholds: Thresholds) -> FittedModel:
        """Pair the real draws with the model as it stands, for an audit.

        Parameters
        ----------
        model : pymc.Model, bambi.Model or None
            None for the one that `blind` was given.
        thresholds : Thresholds
            The audit's limits.

        Returns
        -------
        FittedModel
            What the audit's checks take.

        Raises
        ------
        InputError
            If a model that `blind` did not see shows that the shared copy leaks.
        """
        fit = self._original.path or self._original.tree
        fitted = _fitted_discreetly(fit, self._model if model is None else model, thresholds)
        if fitted.model is not None and self._model is None:
            check_hideable(fitted.fit, fitted.model, self.hidden)
            shown = set(self.fit["posterior"].data_vars) - set(self.hidden)
            if leaks := related(fitted.model, self.hidden) & shown:
                raise InputError(
                    f"{listing(sorted(leaks))} would reveal the hidden values. Leave it out of "
                    "keep."
                )
        return fitted


@checks_order
def blind(
    fit: FitLike,
    var_names: Names,
    secret: str,
    model: ModelLike | None = None,
    *,
    keep: Names = (),
    scale: Scale = None,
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

    References
    ----------
    Klein and Roodman (2005). Blind analysis in nuclear and particle physics. Annual Review of
    Nuclear and Particle Science 55, 141-163.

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
    key, fitted = derive_key(secret), _fitted_discreetly(fit, model)
    fitted.check_unblinded()
    hidden, kept = fitted.fit.choose(var_names), fitted.fit.choose(keep) if keep else []
    scales = offset_scales(fitted.fit, hidden, scale)
    check_hideable(fitted.fit, fitted.model, hidden)
    withheld, graph = _withheld(fitted, hidden, kept), fitted.model
    shared = shared_copy(fitted.fit, withheld, scales, key)
    labels, draws = FittedModel(shared).varying(hidden, MAX_PLOTTED)
    table = interval_table(dict(zip(labels, draws, strict=True)))
    return Blinded(
        fit=shared,
        hidden=hidden,
        withheld=withheld,
        scales=scales,
        key=key,
        _original=fitted.fit,
        _model=WithRoles(source=graph.source, overrides=graph.overrides) if graph else None,
        table=table,
        findings=[_notice(scales, withheld)],
        charts=[estimates_chart("Estimates, with their offsets", table)],
    )


def _withheld(fitted: FittedModel, hidden: list[str], kept: list[str]) -> list[str]:
    """What could give the hidden values away. The model, where it knows, overrules `kept`."""
    unsafe = set(fitted.fit.posterior) - set(kept)
    if model := fitted.model:
        unsafe -= {*model.variables.free, *model.variables.derived}
        unsafe |= related(model, hidden)
    return [name for name in fitted.fit.posterior if name in unsafe and name not in hidden]


def _notice(scales: dict[str, float], withheld: list[str]) -> Finding:
    sizes = listing(f"{name} (up to {size:g})" for name, size in scales.items())
    message = f"Hidden behind secret offsets: {sizes}."
    if withheld:
        message += f" Withheld, as they could give those away: {listing(withheld)}."
    advice = "A refit with the same secret has the same offsets only if their scale is the same."
    return Finding("input.blind", "note", f"{message} {STILL_REVEALED}", advice)


@checks_order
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
    shared, key = Fit(blinded.fit if isinstance(blinded, Blinded) else blinded), derive_key(secret)
    if shared.attribute(RECORD) is None:
        raise InputError(f"{shared.name} is not blinded.")
    record = json.loads(str(shared.attribute(RECORD)))
    if not hmac.compare_digest(record["check"], key_check(key)):
        raise InputError("That is not the secret that this fit was blinded with.")
    if isinstance(blinded, Blinded):
        return blinded._original.tree.copy(deep=True)
    restored = shared.tree.copy(deep=True)
    restored["posterior"] = xr.Dataset(shifted(shared.posterior, record, key, -1))
    restored.attrs = {}
    return restored


def _fitted_discreetly(
    fit: FitLike, model: ModelLike | None, thresholds: Thresholds = DEFAULT
) -> FittedModel:
    """How far a wrong model's density is from the stored one depends on the hidden values."""
    try:
        return FittedModel(fit, model, thresholds)
    except InputError as error:
        if "does not match the fit" not in str(error):
            raise
        message = QUOTED_NUMBER.sub("(withheld)", str(error))
    raise InputError(message)
