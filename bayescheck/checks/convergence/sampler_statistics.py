"""What Hamiltonian Monte Carlo records of its own trouble: divergences, tree depth and energy."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayescheck.checks.convergence.plots import divergence_chart, element_draws
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.charts import Chart
from bayescheck.common.findings import Finding, graded
from bayescheck.common.grading import Consequence, of_fact
from bayescheck.common.remedies import Remedy
from bayescheck.common.text import listing, number, percent, plural
from bayescheck.fit.inference_data import Fit
from bayescheck.numerics import mixing
from bayescheck.numerics.discrepancy import midranks

# The default limit on tree depth in PyMC, nutpie and Stan.
USUAL_DEPTH = 10
# A judgement: the cause of divergences is among this many of the slowest parameters.
MAX_SUSPECTS = 50
# The largest of that many standard normal scores passes this about 2% of the time.
CLUSTERED_Z = 3.5
# A judgement: divergences in a funnel's neck, or with slow mixing, are no accident, so this many
# times fewer of them fail.
SYSTEMATIC_FACTOR = 4


class Cluster(NamedTuple):
    """The parameter at whose low (-1) or high (1) values the divergences gather, if any."""

    name: str = ""
    direction: int = 0
    is_funnel: bool = False


def divergences(fitted: FittedModel, table: pd.DataFrame) -> tuple[Finding, list[Chart]]:
    """How many transitions diverged and where, given the table of diagnostics."""
    code, stat = "convergence.divergences", fitted.fit.stat("diverging")
    if stat is None:
        why = "The fit records no divergences, so they were not checked."
        return Finding(code, "skipped", why, "Keep the sample_stats group of a NUTS fit."), []
    divergent = (stat.reshape(stat.shape[0] * stat.shape[1], -1) > 0).any(axis=1)
    if not divergent.any():
        return Finding(code, "pass", "There are no divergences.", value=0), []
    cluster, charts = _locate(fitted.fit, table, divergent)
    thresholds, share = fitted.thresholds, float(divergent.mean())
    systematic = cluster.is_funnel or table["ess_bulk"].min() < thresholds.ess_per_chain
    limit = thresholds.divergences / (SYSTEMATIC_FACTOR if systematic else 1)
    centred = fitted.model.roles.named("group") if fitted.model else None
    finding = Finding(
        code,
        of_fact(Consequence.INVALID if share >= limit else Consequence.DOUBTFUL),
        _divergence_message(divergent, cluster),
        _divergence_advice(centred),
        int(divergent.sum()),
        variable=cluster.name,
        direction=cluster.direction,
        size=share,
        remedy=Remedy("non_centred", centred[0]) if centred else Remedy("target_accept"),
    )
    return finding, charts


def _locate(fit: Fit, table: pd.DataFrame, divergent: np.ndarray) -> tuple[Cluster, list[Chart]]:
    """Find the parameter whose ranks set the divergent draws apart."""
    if table.empty or len(divergent) != fit.n_draws:
        return Cluster(), []
    rows = [row for _, row in table.nsmallest(MAX_SUSPECTS, "ess_bulk").iterrows()]
    draws = np.array([element_draws(fit, row) for row in rows])
    offsets = midranks(draws)[:, divergent].mean(axis=1) / fit.n_draws - 0.5
    pair = np.argsort(-np.abs(offsets))[[0, min(1, len(rows) - 1)]]
    names, offset = [str(rows[index].name) for index in pair], offsets[pair[0]]
    charts = [divergence_chart(names, draws[pair], divergent)]
    if abs(offset) * np.sqrt(12 * divergent.sum()) <= CLUSTERED_Z:  # Ranks have variance 1 / 12.
        return Cluster(), charts
    is_funnel = bool(offset < 0 < draws[pair[0]].min())
    return Cluster(names[0], int(np.sign(offset)), is_funnel), charts


def _divergence_message(divergent: np.ndarray, cluster: Cluster) -> str:
    side = "low" if cluster.direction < 0 else "high"
    where = f", mostly where {cluster.name} is {side}" if cluster.direction else ""
    return (
        f"{plural(divergent.sum(), 'divergence')} ({percent(divergent.mean())} of the draws)"
        f"{where}: the sampler could not follow the posterior, and estimates may be biased."
    )


def _divergence_advice(centred: list[str] | None) -> str:
    """`centred` names the centred group effects; None if there is no model to tell."""
    form = "in the non-centred form: mean + scale * a standard normal."
    tune = "Raise target_accept to 0.95 or more, and tighten very wide priors."
    if centred is None:
        return f"In a hierarchical model, write the group effects {form} {tune}"
    return f"Write {listing(centred)} {form} {tune}" if centred else tune


def tree_depth(fitted: FittedModel) -> list[Finding]:
    """The share of trajectories that were cut short, if the fit records it."""
    saturated, depth, steps = (fitted.fit.stat(kind) for kind in ("saturated", "depth", "steps"))
    if saturated is None and depth is None and steps is not None:
        depth = np.floor(np.log2(steps + 1))
    if saturated is None and depth is not None:  # Without a flag, the limit is the deepest seen.
        saturated = depth >= max(USUAL_DEPTH, np.nanmax(depth))
    if saturated is None:
        return []
    share = float(np.mean(saturated > 0))
    status = of_fact(Consequence.DOUBTFUL, share >= fitted.thresholds.tree_depth)
    message = f"{percent(share)} of the draws hit the limit on tree depth."
    advice = "Centre and scale the predictors, or reparameterise; else raise max_treedepth."
    remedy = Remedy("reparameterise")
    return [graded("convergence.tree_depth", status, message, advice, share, remedy=remedy)]


def energy(fitted: FittedModel) -> list[Finding]:
    """The lowest BFMI of any chain, if the fit records the energy."""
    stat, limit = fitted.fit.stat("energy"), fitted.thresholds.bfmi
    if stat is None or stat.shape[1] < mixing.MIN_DRAWS:
        return []
    lowest = float(np.min(mixing.bfmi(stat.reshape(*stat.shape[:2], -1)[..., 0])))
    # It is NaN for a chain whose energy never changes.
    status = of_fact(Consequence.DOUBTFUL, np.isnan(lowest) or lowest < limit)
    message = (
        f"The lowest energy fraction (BFMI) of any chain is {number(lowest)}; below {limit:g} the "
        "tails are poorly explored."
    )
    advice = "Use the non-centred form for group effects, or priors with lighter tails."
    remedy = Remedy("reparameterise")
    return [graded("convergence.energy", status, message, advice, lowest, remedy=remedy)]
