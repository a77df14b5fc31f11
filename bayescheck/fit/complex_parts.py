"""Complex variables as pairs of real ones, which every check can read."""

import xarray as xr

from bayescheck.common.errors import InputError

SPLIT_GROUPS = ("posterior", "posterior_predictive", "prior", "prior_predictive", "observed_data")
DENSITY_GROUPS = ("log_likelihood", "log_prior")


def real_valued(tree: xr.DataTree) -> xr.DataTree:
    """The fit with each complex `z` replaced by `z.real` and `z.imag`. The original is kept."""
    for group in (*DENSITY_GROUPS, *SPLIT_GROUPS):
        if group not in tree.children:
            continue
        data = tree[group].to_dataset()
        names = [name for name, array in data.items() if array.dtype.kind == "c"]
        if not names:
            continue
        if group in DENSITY_GROUPS:
            raise InputError(f"{names[0]} in {group} is complex. A log density must be real.")
        parts = {f"{n}.{part}": getattr(data[n], part) for n in names for part in ("real", "imag")}
        if taken := [name for name in parts if name in data]:
            raise InputError(
                f"{taken[0]} in {group} is both a variable and a part of a complex one. Rename it."
            )
        tree = tree.copy()
        tree[group].dataset = data.drop_vars(names).assign(parts)
    return tree
