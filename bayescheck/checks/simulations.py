"""What SBC, coverage and calibrated p-values share: the set-up, and the account of failures."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayescheck.checks.quantities import Quantities, evaluated
from bayescheck.common.errors import InputError
from bayescheck.common.findings import Finding
from bayescheck.common.parallel import users_turn
from bayescheck.common.text import listing, percent
from bayescheck.engine.case import Case, open_model
from bayescheck.engine.experiments import ABSURD, UNREPORTED, Experiment, receiving
from bayescheck.engine.opened import Opened
from bayescheck.engine.points import Point, count, spread, take
from bayescheck.engine.refits import Refitter
from bayescheck.engine.samplers import Effort
from bayescheck.fit.draws import Names, chosen

MOST_DERIVED = 200
TOLERATED = 0.05
MOST_SIMS = 10**6


def short_chain(draws: int) -> Effort:
    return Effort(chains=1, tune=200, draws=draws, target_accept=0.8, least_ess=draws / 8)


def experiment(
    model: Any, simulator: Any, draws: int, kept: int, case: Case | None = None, dense: bool = False
) -> Experiment:
    """Refits start from the case's posterior, if the data come from the model itself."""
    opened = case.need_model("Simulation") if case else open_model(model)
    source = opened if simulator is None else open_model(simulator)
    opened, names = receiving(opened, source)
    refitter = case.refitter() if case and source is opened else Refitter.cold(opened, dense)
    return Experiment(refitter, source, names, short_chain(draws), kept)


def posterior_truths(case: Case, size: int) -> Point:
    case.check_plain()
    if size > case.fit.n_draws:
        raise InputError(f"n_sims is {size:,}, but the fit has only {case.fit.n_draws:,} draws.")
    return take(case.point, spread(case.fit.n_draws, size))


@dataclass(frozen=True, eq=False)
class Watched:
    """The quantities that both the source of the truths and the fitted model have."""

    source: Opened
    shared: list[str]
    names: list[str]
    quantities: Quantities
    owners: dict[str, str]
    """The variable or quantity of each label."""

    @classmethod
    def of(
        cls, run: Experiment, truths: Point, var_names: Names, quantities: Quantities | None
    ) -> "Watched":
        source, model = run.source, run.refitter.model
        shapes = source.reported_shapes
        common = [
            name for name, shape in model.reported_shapes.items() if shapes.get(name) == shape
        ]
        shared = [
            name
            for name in common
            if name in model.free + source.free or np.prod(shapes[name]) <= MOST_DERIVED
        ]
        names = shared if var_names is None else chosen(var_names, common, "the shared variables")
        if not names:
            raise InputError(
                f"The simulator has {listing(shapes)}, and the model "
                f"{listing(model.reported_shapes)}. Give at least one variable the same name and "
                "shape in both."
            )
        shared = list(dict.fromkeys(shared + names))
        owners = {label: name for name in names for label in model.labels(name)}
        own = evaluated(quantities or {}, source.reported(take(truths, slice(2)), shared))
        owners |= {label: label.partition("[")[0] for label in own}
        return cls(source, shared, names, quantities or {}, owners)

    def values(self, model: Opened, truth: Point, draws: Point) -> Point:
        """The truth first, then the draws. NaN stands for what a selected model lacks."""
        true, shapes = self.source.reported(truth, self.shared), self.source.reported_shapes
        have = [name for name in self.shared if model.reported_shapes.get(name) == shapes[name]]
        drawn = model.reported(draws, have)
        return {
            name: np.concatenate(
                [
                    true[name],
                    drawn[name] if name in have else np.full((count(draws), *shapes[name]), np.nan),
                ]
            )
            for name in self.shared
        }

    def matrix(self, values: Point) -> np.ndarray:
        """As (draw, label)."""
        with users_turn:
            own = evaluated(self.quantities, values)
        columns = [values[name].reshape(count(values), -1) for name in self.names]
        return np.column_stack([*columns, *own.values()]).astype(float)


def lost_findings(problems: Counter, n_sims: int) -> list[Finding]:
    """Leaving out data sets is harmless to ranks, but each cause says something of the model."""
    failed = {cause: n for cause, n in problems.items() if cause not in (ABSURD, UNREPORTED)}
    findings = []
    if share := sum(failed.values()) / n_sims:
        causes = ", ".join(f"{n:,} {cause}" for cause, n in sorted(failed.items()))
        message = (
            f"{percent(share)} of the refits failed even with more effort ({causes}). The result "
            "covers only the others."
        )
        advice = "Reparameterise, for example to the non-centred form, or narrow the priors."
        status: Any = "warn" if share > TOLERATED else "note"
        findings.append(Finding("calibration.failed", status, message, advice, share))
    if share := problems[ABSURD] / n_sims:
        message = (
            f"The priors are so vague that {problems[ABSURD]:,} of {n_sims:,} simulated data sets "
            "overflow or are absurdly large. They were not fitted."
        )
        advice = "Narrow the priors until they give plausible data."
        status = "warn" if share > TOLERATED else "note"
        findings.append(Finding("calibration.prior", status, message, advice, share))
    return findings
