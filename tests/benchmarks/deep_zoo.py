"""Samples each model of the zoo with PyMC and audits it at every depth.

With --keep, a thinned copy of each fit replaces the one that the tests read.
"""

import sys

import xarray as xr
from fits import REFERENCE, sample
from zoo import ZOO

import bayescheck as bc


def keep(name, fit, model):
    terms = bc.roles(model).table.query("role != 'likelihood'").index
    terms = fit.posterior.data_vars if name.startswith("bambi") else terms
    stats = [key for key in ("lp", "logp", "diverging") if key in fit.sample_stats]
    groups = {
        "posterior": fit.posterior.dataset[list(terms)],
        "sample_stats": fit.sample_stats.dataset[stats],
    }
    every = slice(None, None, fit.posterior.sizes["draw"] // 250)
    small = {key: group.isel(draw=every) for key, group in groups.items()}
    if name == "change_point":  # Its stored density is that of half a sweep.
        del small["sample_stats"]
    small["posterior"] = small["posterior"].map(
        lambda a: a.astype("f4") if a.dtype.kind == "f" else a, keep_attrs=True
    )
    xr.DataTree.from_dict(small).to_netcdf(REFERENCE / "zoo" / f"{name}.nc")


def sampled(name, model):
    if name.startswith("bambi"):
        return model.fit(2000, chains=4, random_seed=0, progressbar=False, target_accept=0.95)
    return sample(model, 8000 if name == "change_point" else 2000, nuts={"target_accept": 0.95})


if __name__ == "__main__":
    for name, build in ZOO.items():
        model = build()
        fit = sampled(name, model)
        if "--keep" in sys.argv:
            keep(name, fit, model)
        for depth in ("quick", "standard", "deep"):
            report = bc.audit(fit, model, depth, n_sims=40)
            odd = [
                f"{f.code}: {f.status}" for f in report.findings if f.status not in ("pass", "note")
            ]
            print(name, depth, report.verdict, *odd, sep=" | ", flush=True)
