"""What SBC, coverage and calibrated p-values share: the set-up, and the account of failures."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.quantities import Quantities, evaluated
from bayescheck.common import grading
from bayescheck.common.errors import InputError
from bayescheck.common.findings import Finding
from bayescheck.common.grading import Status
from bayescheck.common.parallel import users_turn
from bayescheck.common.remedies import Remedy
from bayescheck.common.text import listing, percent
from bayescheck.common.thresholds import Thresholds, check_thresholds
from bayescheck.fit.inference_data import FitLike, Names, chosen
from bayescheck.graph.draws import Draws, count, evenly_spaced, take
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.opening import ModelLike, open_model
from bayescheck.graph.outcomes.hidden_bounds import censored_by_outcome
from bayescheck.refit.config import SamplerConfig
from bayescheck.refit.refitter import Refitter
from bayescheck.refit.study import ABSURD, UNREPORTED, SimulationStudy, receiving

# A judgement: a wider Deterministic has a value for each observation, and repeats its parents.
MAX_DERIVED = 200
# A judgement: losing a larger share of the refits could move a rate by more than its error.
TOLERATED = 0.05
# A judgement: with fewer simulations, a test of ranks or of coverage has next to no power.
MIN_SIMS = 20
# Days of refitting, so more is taken for a slip.
MAX_SIMS = 10**6
# SBC and calibrated p-values divide the audit's budget for calibration between them.
N_TESTS = 2


def audit_level(thresholds: Thresholds) -> float:
    """The level at which the audit runs each test of calibration."""
    return thresholds.budget("calibration") / N_TESTS


def optional_fit(
    fit: FitLike | FittedModel | None, model: ModelLike | ModelGraph, thresholds: Thresholds
) -> tuple[FittedModel | None, Thresholds]:
    """The fit with its model, if there is one, and the thresholds that apply."""
    check_thresholds(thresholds)
    if fit is None:
        return None, thresholds
    fitted = FittedModel.of(fit, model, thresholds)
    return fitted, fitted.thresholds


def short_chain(draws: int) -> SamplerConfig:
    """One chain, for a refit that is one among many."""
    return SamplerConfig(chains=1, tune=200, draws=draws, target_accept=0.8, min_ess=draws / 8)


def experiment(
    model: ModelLike | ModelGraph,
    simulator: ModelLike | None,
    draws: int,
    kept: int,
    fitted: FittedModel | None = None,
    dense: bool = False,
) -> SimulationStudy:
    """Refits start from the fit's posterior, if the data come from the model itself."""
    fitting = fitted.need_model("Simulation") if fitted else open_model(model)
    source = fitting if simulator is None else open_model(simulator)
    fitting, names = receiving(fitting, source)
    refitter = fitted.refitter if fitted and source is fitting else Refitter.cold(fitting, dense)
    return SimulationStudy(refitter, source, names, short_chain(draws), kept)


def fixed_bounds_notes(source: ModelGraph) -> list[Finding]:
    """Ranks are uniform under any fixed bounds, so SBC holds, but for another design."""
    return [
        Finding(
            "calibration.censoring",
            "note",
            f"Only the censored rows of {name} have a bound, and the simulations keep those "
            "bounds. So they test the computation, on data that are censored less than yours.",
            "Give every row the bound at which it would have been censored.",
            variable=name,
        )
        for name in censored_by_outcome(source)
    ]


def posterior_truths(fitted: FittedModel, size: int) -> Draws:
    """Evenly spaced draws of the fit."""
    fitted.check_plain()
    if size > fitted.fit.n_draws:
        raise InputError(f"n_sims is {size:,}, but the fit has only {fitted.fit.n_draws:,} draws.")
    return take(fitted.draws, evenly_spaced(fitted.fit.n_draws, size))


@dataclass(frozen=True, eq=False)
class TestQuantities:
    """The quantities that both the source of the truths and the fitted model have."""

    source: ModelGraph
    shared: list[str]
    names: list[str]
    quantities: Quantities
    owners: dict[str, str]
    """The variable or quantity of each label."""

    @classmethod
    def of(
        cls, study: SimulationStudy, truths: Draws, var_names: Names, quantities: Quantities | None
    ) -> "TestQuantities":
        """Those asked for; by default all but wide Deterministics."""
        source, model = study.source, study.refitter.model
        shapes = source.reporting.shapes
        common = [
            name for name, shape in model.reporting.shapes.items() if shapes.get(name) == shape
        ]
        shared = [
            name
            for name in common
            if name in model.variables.free + source.variables.free
            or np.prod(shapes[name]) <= MAX_DERIVED
        ]
        names = shared if var_names is None else chosen(var_names, common, "the shared variables")
        if not names:
            raise InputError(
                f"The simulator has {listing(shapes)}, and the model "
                f"{listing(model.reporting.shapes)}. Give at least one variable the same name and "
                "shape in both."
            )
        shared = list(dict.fromkeys(shared + names))
        owners = {label: name for name in names for label in model.reporting.labels(name)}
        own = evaluated(quantities or {}, source.reporting.reported(take(truths, slice(2)), shared))
        owners |= {label: label.partition("[")[0] for label in own}
        return cls(source, shared, names, quantities or {}, owners)

    def values(self, model: ModelGraph, truth: Draws, draws: Draws) -> Draws:
        """The truth first, then the draws. NaN stands for what a selected model lacks."""
        true, shapes = (
            self.source.reporting.reported(truth, self.shared),
            self.source.reporting.shapes,
        )
        have = [name for name in self.shared if model.reporting.shapes.get(name) == shapes[name]]
        drawn = model.reporting.reported(draws, have)
        return {
            name: np.concatenate(
                [
                    true[name],
                    drawn[name] if name in have else np.full((count(draws), *shapes[name]), np.nan),
                ]
            )
            for name in self.shared
        }

    def matrix(self, values: Draws) -> np.ndarray:
        """As (draw, label)."""
        with users_turn:
            own = evaluated(self.quantities, values)
        columns = [values[name].reshape(count(values), -1) for name in self.names]
        return np.column_stack([*columns, *own.values()]).astype(float)


def lost_findings(problems: Counter, n_sims: int, ceiling: Status | None = None) -> list[Finding]:
    """Leaving out data sets is harmless to ranks, but each cause says something of the model.

    No status is graver than `ceiling`.
    """

    def graded(code: str, n: int, message: str, advice: str, remedy: Remedy) -> Finding:
        share = n / n_sims
        status = grading.above(share, note=0, warn=TOLERATED)
        status = grading.mildest(status, ceiling or status)
        return Finding(code, status, message, advice, share, size=share, remedy=remedy)

    failed = {cause: n for cause, n in problems.items() if cause not in (ABSURD, UNREPORTED)}
    findings = []
    if n := sum(failed.values()):
        causes = ", ".join(f"{times:,} {cause}" for cause, times in sorted(failed.items()))
        message = (
            f"{percent(n / n_sims)} of the refits failed even with more effort ({causes}). The "
            "result covers only the others."
        )
        advice = "Reparameterise, for example to the non-centred form, or narrow the priors."
        findings.append(graded("calibration.failed", n, message, advice, Remedy("reparameterise")))
    if n := problems[ABSURD]:
        message = (
            f"The priors are so vague that {n:,} of {n_sims:,} simulated data sets overflow or are "
            "absurdly large. They were not fitted."
        )
        advice = "Narrow the priors until they give plausible data."
        findings.append(graded("calibration.prior", n, message, advice, Remedy("narrow_prior")))
    return findings
