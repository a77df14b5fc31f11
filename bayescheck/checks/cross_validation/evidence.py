"""The marginal likelihood, by bridge sampling."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.common.charts import Chart, mark
from bayescheck.common.errors import Unavailable
from bayescheck.common.findings import Finding, graded
from bayescheck.common.grading import Consequence, of_fact
from bayescheck.common.remedies import Remedy
from bayescheck.common.result import Result
from bayescheck.common.text import listing, number
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.fit.inference_data import FitLike
from bayescheck.graph.draws import Draws
from bayescheck.graph.opening import ModelLike
from bayescheck.numerics import mixing
from bayescheck.numerics.bridge import importance
from bayescheck.numerics.periodic import wrapped
from bayescheck.numerics.psis import k_limit
from bayescheck.refit.target import AS_FITTED

if TYPE_CHECKING:
    from bayescheck.graph.model import ModelGraph

# The multiples of the priors' width at which the evidence is reported.
WIDTHS = (0.5, 1.0, 2.0, 10.0)
# A judgement: an error of 0.2 in the logarithm is about a fifth of a Bayes factor.
MAX_ERROR = 0.2
# A normal is fitted to each half of the draws. A judgement: each half needs 100 of them, and two
# for each dimension.
MIN_DRAWS, MIN_DRAWS_PER_DIMENSION = 200, 4


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Evidence(Result):
    """The marginal likelihood of a model.

    Attributes
    ----------
    log_evidence, mcse : float
        Its logarithm, and the Monte Carlo error of that.
    reliable : bool
        Whether the error is small and the chains agree.
    table : pandas.DataFrame
        The log evidence with the priors made narrower and wider; NaN where it is unknown.
    """

    title = "Evidence"

    log_evidence: float
    mcse: float
    reliable: bool


@checks_order
def evidence(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    *,
    thresholds: Thresholds = DEFAULT,
    seed: int = SEED,
) -> Evidence:
    """Estimate the log probability of the data under the model, by bridge sampling.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model
        The model that was fitted. This check needs it.
    thresholds : Thresholds, optional
        The cut-offs to grade against.
    seed : int, default 0
        Seeds any refits and simulations.

    Returns
    -------
    Evidence
        The estimate, its error, and how it depends on the priors' width.

    Raises
    ------
    Unavailable
        If there is no model, a prior is improper, a variable is discrete or the draws are too few.

    References
    ----------
    Meng and Wong (1996). Simulating ratios of normalizing constants via a simple identity: a
    theoretical exploration. Statistica Sinica.

    Examples
    --------
    >>> bc.evidence(fit, model).reliable
    True
    """
    fitted = FittedModel.of(fit, model, thresholds)
    model_graph, rng = fitted.need_model("The evidence"), np.random.default_rng(seed)
    from bayescheck.checks.cross_validation.prior_mass import log_mass, measured_prior

    _check_defined(fitted, model_graph)
    prior = measured_prior(fitted, model_graph, rng, seed)
    chains = wrapped(fitted.posterior.chains, model_graph.space.periodic)
    joint = log_mass(model_graph, AS_FITTED, chains, rng)
    value = joint.value - prior.log_mass.value
    if prior.draws:  # Forward draws leave out the prior's constant Potentials, which must cancel.
        constants = [n for n in model_graph.roles.named("prior") if n not in prior.draws]
        value -= float(model_graph.expressions.log_density(constants, fitted.draws)[0])
    mcse = float(np.hypot(joint.mcse, prior.log_mass.mcse))
    mixed = mixing.bulk(np.moveaxis(chains, -1, 0))[0].max() < fitted.thresholds.rhat_fail
    reliable = bool(mcse <= MAX_ERROR and mixed)
    changes, widened = _widened(fitted, model_graph, prior.draws)
    table = pd.DataFrame({"log_evidence": value + changes}, pd.Index(WIDTHS, name="prior width"))
    return Evidence(
        log_evidence=value,
        mcse=mcse,
        reliable=reliable,
        table=table,
        findings=[
            _finding(value, mcse, reliable, mixed),
            *_sensitivity(widened, changes[WIDTHS.index(2.0)]),
        ],
        charts=[_chart(table["log_evidence"])],
        samplers=prior.samplers,
    )


def _finding(value: float, mcse: float, reliable: bool, mixed: bool) -> Finding:
    status = of_fact(Consequence.DOUBTFUL, not reliable)
    message = f"The log evidence is {value:.2f} (Monte Carlo error {mcse:.2g})."
    if not reliable:
        message += " It is unreliable." if mixed else " It is unreliable: the chains disagree."
    advice, remedy = "Sample for longer.", Remedy("more_draws")
    return graded("loo.evidence", status, message, advice, value, remedy=remedy)


def _sensitivity(widened: list[str], change: float) -> list[Finding]:
    if not widened or not np.isfinite(change):
        return []
    finding = Finding(
        "sensitivity.evidence",
        "note",
        f"With the priors of {listing(widened)} twice as wide, it changes by {number(change)}.",
        "Use a Bayes factor only with priors whose width you can defend.",
        change,
        direction=int(np.sign(change)),
        size=abs(change),
        remedy=Remedy("justify_prior"),
    )
    return [finding]


def _check_defined(fitted: FittedModel, model: "ModelGraph") -> None:
    from bayescheck.checks.cross_validation.prior_mass import USE_LOO
    from bayescheck.graph.normalisation import lacks_constant

    fitted.check_plain()
    if partial := [name for name in model.variables.observed if lacks_constant(model, name)]:
        raise Unavailable(
            f"PyMC leaves a constant out of the density of {listing(partial)}, and the evidence "
            "needs it.",
            "Write it as an MvNormal.",
        )
    if model.roles.improper:
        reason = (
            f"The evidence is undefined: the prior of {listing(model.roles.improper)} is improper."
        )
        raise Unavailable(reason, USE_LOO)
    if not model.space.is_smooth:
        raise Unavailable(
            "Bridge sampling needs continuous variables.", "Sum the discrete ones out."
        )
    if fitted.fit.n_draws < max(MIN_DRAWS, MIN_DRAWS_PER_DIMENSION * model.space.size):
        raise Unavailable(
            f"{fitted.fit.n_draws} draws are too few for the evidence.", "Sample more."
        )


def _chart(values: pd.Series) -> Chart:
    caption = "The evidence keeps falling as the priors widen, even if the posterior stays put."
    marks = [mark("line", WIDTHS, values), mark("points", WIDTHS, values)]
    axes = "width, as a multiple", "log evidence"
    return Chart("Evidence and the priors' width", caption, *axes, marks, log_x=True)


def _widened(
    fitted: FittedModel, model: "ModelGraph", prior: Draws
) -> tuple[np.ndarray, list[str]]:
    """The change in log evidence as priors stretch about their median, or zero if positive."""
    centres = {}
    for name in (name for name in model.roles.named("prior") if name in prior):
        kind = model.variables.transform(name)
        if not model.dependencies.parents(name) and kind in (None, "log", "tangent"):
            centres[name] = 0.0 if kind == "log" else np.median(prior[name], axis=0)
    names, changes = list(centres), []
    base = model.expressions.log_density(names, fitted.draws)
    for width in WIDTHS:
        shrunk = {name: at + (fitted.draws[name] - at) / width for name, at in centres.items()}
        ratios = model.expressions.log_density(names, fitted.draws | shrunk) - base
        found = importance(ratios - np.log(width) * sum(map(model.variables.size, names)))
        known = width == 1 or (names and found.k <= k_limit(len(base)) and found.mcse < MAX_ERROR)
        changes.append(found.value if known else np.nan)
    return np.array(changes), names
