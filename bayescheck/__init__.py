"""Check a fitted Bayesian model: what is wrong, how sure that is, and what to try next.

Start with `audit(fit, model)`. Names are imported on first use, so importing this is instant.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "auditor": ("audit", "comparison_report"),
    "checks.bag": ("bag",),
    "checks.blind": ("blind", "unblind"),
    "checks.bootstrap": ("bootstrap",),
    "checks.choose_power": ("choose_power",),
    "checks.compare": ("compare",),
    "checks.convergence": ("convergence",),
    "checks.coverage": ("coverage",),
    "checks.criteria": ("criteria",),
    "checks.decide": ("decide",),
    "checks.evidence": ("evidence",),
    "checks.kfold": ("kfold",),
    "checks.lfo": ("lfo",),
    "checks.loo": ("loo",),
    "checks.loo_pit": ("loo_pit",),
    "checks.lrt": ("lrt",),
    "checks.misfit": ("misfit",),
    "checks.onoff": ("OnOff",),
    "checks.posterior": ("estimates",),
    "checks.power_scale": ("power_scale",),
    "checks.ppp": ("ppp",),
    "checks.prior_predictive": ("prior_predictive",),
    "checks.roles": ("roles",),
    "checks.sbc": ("sbc",),
    "checks.temper": ("temper", "temper_path"),
    "checks.tension": ("split_tension", "tension"),
    "checks.waic": ("waic",),
    "common.errors": ("InputError", "Unavailable"),
    "common.findings": ("Finding",),
    "common.result": ("Result",),
    "common.thresholds": ("Thresholds",),
    "fit.reading": ("load",),
    "report.document": ("Report",),
}
_MODULES = ("models", "testing")
__all__ = sorted([*_MODULES, *(name for names in _HOMES.values() for name in names)])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
