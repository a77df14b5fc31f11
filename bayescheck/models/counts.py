"""Counts from a signal region ("on") and a background region ("off")."""

from typing import Any

import numpy as np
import pymc as pm

from bayescheck.common.errors import InputError, check_between
from bayescheck.models import columns


def on_off(
    on: Any,
    off: Any = None,
    ratio: Any = 1,
    *,
    background: Any = None,
    efficiency: Any = 1,
    signal_scale: float = 50.0,
    background_prior: tuple[float, float] | None = None,
) -> pm.Model:
    """on ~ Poisson(b + efficiency * s) and off ~ Poisson(ratio * b), with s >= 0.

    Give `background` in place of `off` when b is known. Arrays are channels, which share s and
    each have their own b. The prior of s is exponential with mean `signal_scale`. That of b is a
    gamma with `background_prior = (shape, mean)`: by default shape 1, and a mean of 100 or, for
    larger counts, the power of ten above them.
    """
    if (off is None) == (background is None):
        raise InputError("Give either the off counts or a known background.")
    check_between("signal_scale", signal_scale, 0)
    seen = columns.counts("on", on)
    dims = "channel" if np.ndim(on) else None

    def each(name: str, values: np.ndarray) -> Any:
        values = columns.alike(name, values, len(seen))
        return values if dims else values[0]

    share = each("efficiency", columns.numbers("efficiency", efficiency, above=0))
    with pm.Model(coords={"channel": range(len(seen))} if dims else {}, model=None) as model:
        s = pm.Exponential("s", scale=signal_scale)
        if off is None:
            b = each("background", columns.numbers("background", background, above=-1e-300))
        else:
            if np.size(off) != len(seen):
                raise InputError(f"on has {len(seen)} channels, but off has {np.size(off)}.")
            aside = each("off", columns.counts("off", off))
            exposure = each("ratio", columns.numbers("ratio", ratio, above=0))
            shape, mean = background_prior or (
                1.0,
                10 ** np.ceil(np.log10(max(100, np.max(aside / exposure)))),
            )
            for name, value in (("shape", shape), ("mean", mean)):
                check_between(f"The {name} of background_prior", value, 0)
            b = pm.Gamma("b", shape, shape / mean, dims=dims)
            pm.Poisson("off", exposure * b, observed=aside, dims=dims)
        pm.Poisson("on", b + share * s, observed=each("on", seen), dims=dims)
    return model
