"""Counts from a signal region ("on") and a background region ("off")."""

from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from bayescheck.common.errors import InputError, check_between
from bayescheck.models import columns

# A judgement: the default prior of b is at least this wide, so that small counts do not set it.
MIN_PRIOR_MEAN = 100


def on_off(
    on: ArrayLike,
    off: ArrayLike | None = None,
    *,
    ratio: ArrayLike = 1,
    background: ArrayLike | None = None,
    efficiency: ArrayLike = 1,
    signal_scale: float = 50.0,
    background_prior: tuple[float, float] | None = None,
) -> pm.Model:
    """on ~ Poisson(b + efficiency * s) and off ~ Poisson(ratio * b), with s >= 0.

    Arrays are channels, which share the signal s and each have their own background b.

    Parameters
    ----------
    on : int or array_like
        Counts in the signal region.
    off : int or array_like, optional
        Counts in the background region.
    ratio : float or array_like, default 1
        The off region's exposure over the on region's.
    background : float or array_like, optional
        b, in place of `off`, when it is known.
    efficiency : float or array_like, default 1
        The share of the signal that each channel sees.
    signal_scale : float, default 50
        The mean of the exponential prior of s.
    background_prior : (float, float), optional
        The shape and mean of the gamma prior of b. By default shape 1, and a mean of 100 or, for
        larger counts, the power of ten above them.

    Returns
    -------
    pymc.Model
        With the parameters `s` and, unless it is known, `b`.

    Raises
    ------
    InputError
        Unless exactly one of `off` and `background` is given, and the counts are whole.

    References
    ----------
    Li and Ma (1983). Analysis methods for results in gamma-ray astronomy. Astrophysical Journal
    272, 317-324.

    Examples
    --------
    >>> [variable.name for variable in bc.models.on_off(on=150, off=100).free_RVs]
    ['s', 'b']
    """
    if (off is None) == (background is None):
        raise InputError("Give either the off counts or a known background.")
    check_between("signal_scale", signal_scale, 0)
    on_counts = columns.counts("on", on)
    dims = "channel" if np.ndim(on) else None

    def each(name: str, values: np.ndarray) -> Any:
        values = columns.alike(name, values, len(on_counts))
        return values if dims else values[0]

    share = each("efficiency", columns.numbers("efficiency", efficiency, above=0))
    with pm.Model(coords={"channel": range(len(on_counts))} if dims else {}, model=None) as model:
        s = pm.Exponential("s", scale=signal_scale)
        if off is None:
            b = each("background", columns.numbers("background", background, above=-1e-300))
        else:
            if np.size(off) != len(on_counts):
                raise InputError(f"on has {len(on_counts)} channels, but off has {np.size(off)}.")
            off_counts = each("off", columns.counts("off", off))
            exposure = each("ratio", columns.numbers("ratio", ratio, above=0))
            shape, mean = _background_prior(background_prior, off_counts / exposure)
            b = pm.Gamma("b", shape, shape / mean, dims=dims)
            pm.Poisson("off", exposure * b, observed=off_counts, dims=dims)
        pm.Poisson("on", b + share * s, observed=each("on", on_counts), dims=dims)
    return model


def _background_prior(
    given: tuple[float, float] | None, estimates: np.ndarray
) -> tuple[float, float]:
    """The gamma's shape and mean."""
    shape, mean = given or (1.0, 10 ** np.ceil(np.log10(max(MIN_PRIOR_MEAN, np.max(estimates)))))
    for name, value in (("shape", shape), ("mean", mean)):
        check_between(f"The {name} of background_prior", value, 0)
    return shape, mean
