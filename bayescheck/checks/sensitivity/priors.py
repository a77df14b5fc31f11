"""Which priors are power-scaled, and their log densities."""

import re

import numpy as np

from bayescheck.checks.shared.fitted import GIVE_MODEL, FittedModel
from bayescheck.common.errors import Unavailable
from bayescheck.fit.inference_data import Names, chosen
from bayescheck.graph.draws import summed

# The usual names of non-centred offsets and imputed values, which are not top-level.
OFFSET_NAME = re.compile(r"(^|_)(z|offset|raw|tilde|rotated)_?$|^z_|_unobserved$")
# A judgement: between neighbouring draws, a density that depends on nothing else changes by far
# less than this share of its spread; one that depends on a parent changes by about all of it.
MAX_ROUGHNESS = 0.15


def log_priors(fitted: FittedModel, priors: Names = None) -> dict[str, np.ndarray]:
    """Each scaled prior's log density at each draw."""
    model = fitted.model
    if model is not None:
        known = [name for name in model.roles.terms if name not in model.roles.likelihood]
        names = model.roles.top_level if priors is None else chosen(priors, known, "the priors")
        return {name: model.expressions.log_density([name], fitted.draws) for name in names}
    stored = {name: fitted.fit.read(a) for name, a in fitted.fit.sampled("log_prior").items()}
    if not stored:
        remedy = f"{GIVE_MODEL}; or store one with pm.stats.compute_log_prior(fit)."
        raise Unavailable("The fit has no log-prior.", remedy)
    names = chosen(priors, list(stored), "the log-prior")
    if priors is None:
        names = [name for name in names if _looks_top_level(fitted, name, stored[name])] or names
    return {name: summed(stored[name].astype(float)) for name in names}


def _looks_top_level(fitted: FittedModel, name: str, density: np.ndarray) -> bool:
    """Without the model: a top-level prior is a function of its own variable and nothing else."""
    if name not in fitted.fit.posterior or density[0].size < 2:
        return True
    values = fitted.fit.values(name)
    if values.shape != density.shape:
        return True
    curve = density.reshape(len(density), -1)[np.argsort(values.reshape(len(values), -1)[:, 0]), 0]
    is_smooth = np.abs(np.diff(curve)).mean() <= MAX_ROUGHNESS * np.abs(curve - curve.mean()).mean()
    return bool(is_smooth) and not OFFSET_NAME.search(name)
