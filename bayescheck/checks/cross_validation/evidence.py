"""The marginal likelihood, by bridge sampling."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.common.charts import Chart, mark
from bayescheck.common.errors import Unavailable
from bayescheck.common.findings import Finding, graded
from bayescheck.common.result import Result
from bayescheck.common.text import listing, number
from bayescheck.fit.inference_data import FitLike
from bayescheck.graph.draws import Draws
from bayescheck.numerics import mixing
from bayescheck.numerics.bridge import Estimate, importance, log_normaliser
from bayescheck.numerics.psis import k_limit
from bayescheck.refit.target import AS_FITTED, Target

if TYPE_CHECKING:
    from bayescheck.graph.model import ModelGraph

WIDTHS = (0.5, 1.0, 2.0, 10.0)
WORST_ERROR = 0.2
USE_LOO = "Give every variable a proper prior, or compare the models by LOO."


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Evidence(Result):
    """`table` has the log evidence with the priors made narrower and wider; NaN if unknown."""

    title = "Evidence"

    log_evidence: float
    mcse: float
    reliable: bool


def evidence(fit: FitLike | FittedModel, model: Any = None, *, seed: int = SEED) -> Evidence:
    """The log probability of the data under the model, and how it depends on the priors' width."""
    fitted = FittedModel.of(fit, model)
    graph, rng = fitted.need_model("The evidence"), np.random.default_rng(seed)
    _check_defined(fitted, graph)
    mass, prior = _prior_mass(fitted, graph, rng, seed)
    whole = log_normaliser(partial(graph.density, target=AS_FITTED), fitted.posterior.chains, rng)
    value, mcse = whole.value - mass.value, float(np.hypot(whole.mcse, mass.mcse))
    mixed = (
        mixing.bulk(np.moveaxis(fitted.posterior.chains, -1, 0))[0].max()
        < fitted.thresholds.rhat_fail
    )
    reliable = bool(mcse <= WORST_ERROR and mixed)
    changes, widened = _widened(fitted, graph, prior)
    table = pd.DataFrame({"log_evidence": value + changes}, pd.Index(WIDTHS, name="prior width"))
    message = f"The log evidence is {value:.2f} (Monte Carlo error {mcse:.2g})."
    if not reliable:
        message += " It is unreliable." if mixed else " It is unreliable: the chains disagree."
    findings = [
        graded("loo.evidence", "pass" if reliable else "warn", message, "Sample for longer.", value)
    ]
    if widened and np.isfinite(changes[2]):
        message = (
            f"With the priors of {listing(widened)} twice as wide, it changes by "
            f"{number(changes[2])}."
        )
        advice = "Use a Bayes factor only with priors whose width you can defend."
        findings.append(Finding("sensitivity.evidence", "note", message, advice, changes[2]))
    return Evidence(
        log_evidence=value,
        mcse=mcse,
        reliable=reliable,
        table=table,
        findings=findings,
        charts=[_chart(table["log_evidence"])],
    )


def _check_defined(fitted: FittedModel, graph: "ModelGraph") -> None:
    fitted.check_plain()
    if graph.roles.improper:
        reason = (
            f"The evidence is undefined: the prior of {listing(graph.roles.improper)} is improper."
        )
        raise Unavailable(reason, USE_LOO)
    if not graph.space.is_smooth:
        raise Unavailable(
            "Bridge sampling needs continuous variables.", "Sum the discrete ones out."
        )
    if fitted.fit.n_draws < max(200, 4 * graph.space.size):
        raise Unavailable(
            f"{fitted.fit.n_draws} draws are too few for the evidence.", "Sample more."
        )


def _chart(values: pd.Series) -> Chart:
    caption = "The evidence keeps falling as the priors widen, even if the posterior stays put."
    marks = [mark("line", WIDTHS, values), mark("points", WIDTHS, values)]
    axes = "width, as a multiple", "log evidence"
    return Chart("Evidence and the priors' width", caption, *axes, marks, log_x=True)


def _prior_mass(
    fitted: FittedModel, model: "ModelGraph", rng: np.random.Generator, seed: int
) -> tuple[Estimate, Draws]:
    """An ordering or a Potential leaves the prior unnormalised, so its own mass is measured."""
    from bayescheck.graph.simulation import forward_prior

    try:
        return Estimate(0.0, 0.0), forward_prior(
            model, max(200, min(20_000, 10**7 // model.space.size)), rng, {}
        )
    except Unavailable:
        no_data = Target(likelihood=0)
    prior = fitted.refitter(no_data, [seed])
    if prior.problem:
        reason = (
            f"The evidence is undefined: the prior seems improper (sampling it {prior.problem})."
        )
        raise Unavailable(reason, USE_LOO)
    return log_normaliser(partial(model.density, target=no_data), prior.chains, rng), {}


def _widened(
    fitted: FittedModel, model: "ModelGraph", prior: Draws
) -> tuple[np.ndarray, list[str]]:
    """The change in log evidence as priors stretch about their median, or zero if positive."""
    centres = {}
    for name in model.roles.named("prior") if prior else ():
        kind = model.variables.transform(name)
        if not model.dependencies.parents(name) and kind in (None, "log", "tangent"):
            centres[name] = 0.0 if kind == "log" else np.median(prior[name], axis=0)
    names, changes = list(centres), []
    base = model.expressions.log_density(names, fitted.draws)
    for width in WIDTHS:
        shrunk = {name: at + (fitted.draws[name] - at) / width for name, at in centres.items()}
        ratios = model.expressions.log_density(names, fitted.draws | shrunk) - base
        found = importance(ratios - np.log(width) * sum(map(model.variables.size, names)))
        known = width == 1 or (names and found.k <= k_limit(len(base)) and found.mcse < WORST_ERROR)
        changes.append(found.value if known else np.nan)
    return np.array(changes), names
