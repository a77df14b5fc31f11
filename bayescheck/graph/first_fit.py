"""Samples a model that comes without a fit, as its author would: with PyMC or Bambi."""

import logging
import textwrap
import warnings
from typing import Any

import pymc as pm
import xarray as xr

from bayescheck.common.errors import InputError
from bayescheck.graph.opening import open_model

CHAINS = 4
"""The fewest that R-hat's authors advise (Vehtari et al., 2021)."""
DRAWS = 1000
"""For each chain; PyMC's default."""
TARGET_ACCEPT = 0.95
"""Small steps, so that a divergence points at the model and not at the step size."""
LONGEST_CAUSE = 400
"""Characters of a sampler's error to quote. The rest is often a dump of the graph."""


def first_fit(model: Any, seed: int, progressbar: bool = False) -> xr.DataTree:
    """Sample a model's posterior.

    Parameters
    ----------
    model
        A PyMC or Bambi model, or the result of `roles`.
    seed : int
        Seeds the sampler.
    progressbar : bool
        Whether the sampler shows its progress.

    Returns
    -------
    xarray.DataTree
        The fit, with every draw of every chain.

    Raises
    ------
    KeyboardInterrupt
        If the sampler was stopped early.
    """
    graph = open_model(model)
    settings: dict[str, Any] = {"draws": DRAWS, "chains": CHAINS, "random_seed": abs(seed)}
    settings |= {"progressbar": progressbar, "compute_convergence_checks": False}
    if not all(map(graph.variables.is_discrete, graph.variables.free)):
        settings |= {"nuts": {"target_accept": TARGET_ACCEPT}}
    logging.getLogger("pymc").setLevel(logging.CRITICAL)  # The audit says the same, and more.
    try:
        with warnings.catch_warnings(action="ignore"):
            if graph.bambi:
                fit = graph.bambi.fit(**settings)
            else:
                fit = pm.sample(model=graph.variables.pymc_model, **settings)
    except Exception as error:
        cause = textwrap.shorten(str(error), LONGEST_CAUSE)
        raise InputError(f"The model cannot be sampled: {cause}") from error
    if (fit.posterior.sizes["chain"], fit.posterior.sizes["draw"]) != (CHAINS, DRAWS):
        raise KeyboardInterrupt
    return fit
