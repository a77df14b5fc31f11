"""A fit together with its model, if there is one. Checks ask here for whatever they need.

What the fit stores is read; what it lacks is computed from the model, a block at a time.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayescheck.checks.shared.consistency import TRIAL_DRAWS, compare_data, compare_densities
from bayescheck.checks.shared.table import DataTable, joined
from bayescheck.common.errors import InputError, Unavailable
from bayescheck.common.findings import Finding
from bayescheck.common.text import listing, plural
from bayescheck.common.thresholds import DEFAULT, Thresholds, check_thresholds
from bayescheck.data.agreement import Observed
from bayescheck.data.covariates import Covariate
from bayescheck.data.kinds import Kinds, check_kinds
from bayescheck.data.reading import TableLike, read_table
from bayescheck.fit.inference_data import Fit, FitLike, Names, check_size, chosen
from bayescheck.fit.outcomes import Outcome, repeated, stored_outcomes
from bayescheck.graph.draws import Draws, evenly_spaced, take
from bayescheck.graph.opening import ModelLike, is_model, open_model
from bayescheck.numerics.pointwise import Pointwise, Tile, summarise
from bayescheck.refit.target import AS_FITTED

if TYPE_CHECKING:
    from bayescheck.graph.likelihood.restated import Restated, Sampled
    from bayescheck.graph.model import ModelGraph
    from bayescheck.refit.refitter import Posterior, Refitter

SEED = 0
ALTERED = "bayescheck_altered"
BLINDED = "blinded"
# A variable with more elements than this is no longer a list of estimates for a reader.
MAX_REPORTED = 200
# A Deterministic this wide holds a value for each observation, and only repeats its parents.
MAX_DIAGNOSED = 2000
# The logarithm of 1 / machine epsilon: no transformed value within a bound can be larger.
FARTHEST_LOG = 36.0
# A relative spread under this is rounding.
ROUNDING = 1e-14
GIVE_MODEL = "Pass the model: model=... in Python, or --model on the command line"


class FittedModel:
    """The model is checked against the fit first. `findings` says how far that could be done."""

    def __init__(
        self,
        fit: FitLike,
        model: "ModelLike | ModelGraph | None" = None,
        thresholds: Thresholds = DEFAULT,
        data: TableLike | None = None,
        kinds: Kinds | None = None,
    ) -> None:
        check_thresholds(thresholds)
        if is_model(fit):
            raise InputError("A model was given where the fit belongs. The order is (fit, model).")
        self.fit, self.thresholds = Fit(fit), thresholds
        self.model = None if model is None else open_model(model)
        self._consistency: list[Finding] = []
        self._restated: dict[str, Restated] = {}
        self._summaries: dict[tuple[str, float], Pointwise] = {}
        self._verified: dict[str, xr.DataArray] = {}
        if self.model is not None:
            variables = self.model.variables
            check_size(sum(map(variables.size, variables.observed)), self.fit.n_draws, "The model")
            self.check_unblinded()
            has_data = compare_data(self.fit, self.model)
            self._consistency, self._verified = compare_densities(
                self.fit, self.model, self.draws, self.outcomes, has_data
            )
        self.use_table(data, kinds)

    def use_table(self, data: TableLike | None, kinds: Kinds | None = None) -> None:
        """Take the user's table, and their kinds for its columns, also from its `attrs`."""
        self._given = None if data is None else read_table(data)
        stored = {} if self._given is None else self._given.attrs.get("kinds", {})
        for given in (stored, {} if kinds is None else kinds):
            check_kinds(given)
        self.kinds: Kinds = {**stored, **(kinds or {})}
        self.readings: dict[str, list[Covariate]] = {}
        vars(self).pop("table", None)
        if data is not None:
            _ = self.table  # A wrong table is refused before any work is done.

    @cached_property
    def table(self) -> DataTable | None:
        """The user's table, joined with the one that the model was built from."""
        own = None
        if self.model is not None:
            from bayescheck.graph.data_arrays import own_table

            own = own_table(self.model)
        if own is None and self._given is None:
            return None
        observed = [
            self._observed(o) for o in self.outcomes.values() if o.points.ndim or o.data is not None
        ]
        return joined(self._given, own, observed + self._with_censored(), self.kinds)

    @property
    def data(self) -> pd.DataFrame | None:
        """That table's rows and columns."""
        return None if self.table is None else self.table.frame

    def _observed(self, outcome: Outcome) -> Observed:
        name, sampled = outcome.name, self.sampled(outcome.name)
        values = np.full(outcome.points.shape, np.nan) if outcome.data is None else outcome.data
        if self.model is None:
            return Observed(name, np.asarray(values))
        if sampled and sampled.source is not None:
            unknown = np.full(sampled.elements, np.nan)
            return Observed(name, self.model.variables.observed.get(name, unknown))
        from bayescheck.graph.data_arrays import observed_mask

        return Observed(name, np.asarray(values), observed_mask(self.model, name))

    def _with_censored(self) -> list[Observed]:
        """A table may also hold the rows that a Potential censors, in an order of its own."""
        return [
            Observed(f"{name} with its censored rows", np.full(len(rows.positions), np.nan))
            for name, rows in self._restatements().items()
            if rows.borrowed
        ]

    @classmethod
    def of(
        cls,
        fit: "FitLike | FittedModel",
        model: "ModelLike | ModelGraph | None" = None,
        thresholds: Thresholds = DEFAULT,
        data: TableLike | None = None,
    ) -> "FittedModel":
        """The audit passes its own, which carries its model and thresholds, as the fit."""
        return fit if isinstance(fit, FittedModel) else cls(fit, model, thresholds, data)

    @property
    def findings(self) -> list[Finding]:
        """Whether the model matches the fit, and how any sample that is not plain was read."""
        return self._consistency + [
            Finding("input.sampling", "note", rows.reading, variable=name)
            for name, rows in self._restatements().items()
            if rows.reading
        ]

    def need_model(self, purpose: str) -> "ModelGraph":
        if self.model is None:
            raise Unavailable(f"{purpose} needs the model.", f"{GIVE_MODEL}.")
        return self.model

    def check_plain(self) -> None:
        if how := self.fit.attribute(ALTERED):
            raise Unavailable(
                f"These draws are not the model's own posterior ({how}).", "Use the original fit."
            )

    def check_unblinded(self) -> None:
        if self.fit.attribute(ALTERED) == BLINDED:
            raise InputError(
                "These draws are blinded, so their values mean nothing. Unblind them first, or "
                "audit the result of bc.blind itself."
            )

    def variables(self) -> list[str]:
        """The model's free variables, and those derived ones that the fit kept."""
        model = self.need_model("This check")
        return [
            *model.variables.free,
            *(name for name in model.variables.derived if name in self.fit.posterior),
        ]

    def leading(self, var_names: Names = None) -> list[str]:
        """The variables asked for; by default those that a paper would report."""
        if var_names is not None:
            return self.fit.choose(var_names)
        small = [
            name
            for name, a in self.fit.posterior.items()
            if a.size <= MAX_REPORTED * self.fit.n_draws
        ]
        if self.model is None:
            return sorted(small, key=lambda name: self.fit.posterior[name].size) or self.fit.choose(
                None
            )
        top = [name for name in self.model.roles.leading if name in self.fit.posterior]
        return top or [name for name in self.model.variables.free if name in self.fit.posterior]

    def diagnosed(self, var_names: Names = None) -> list[str]:
        """The variables asked for; by default all, except very wide Deterministics."""
        derived = self.model.variables.derived if self.model and var_names is None else ()
        most = MAX_DIAGNOSED * self.fit.n_draws
        names = self.fit.choose(var_names)
        return [n for n in names if n not in derived or self.fit.posterior[n].size <= most]

    def varying(self, names: list[str], most: int = 10**9) -> tuple[list[str], np.ndarray]:
        """Labels and draws, as (element, draw), of the finite elements that are not constant."""
        labels = [label for name in names for label in self.fit.labels(name)[:most]]
        draws = np.vstack([self.fit.matrix(name)[:most] for name in names], dtype=float)
        with np.errstate(invalid="ignore"):
            kept = np.flatnonzero(draws.std(axis=1) > ROUNDING * np.abs(draws).max(axis=1))[:most]
        return [labels[row] for row in kept], draws[kept]

    @cached_property
    def draws(self) -> Draws:
        return self.need_model("This check").reporting.read(self.fit)

    @cached_property
    def posterior(self) -> "Posterior":
        """The fit's draws in unconstrained space."""
        from bayescheck.refit.refitter import Posterior

        vectors = self.need_model("Refitting").space.flatten(self.draws)
        if np.isnan(vectors).any():
            raise InputError("Some draws are NaN or outside their variable's range. Sample again.")
        # A draw that was rounded onto its bound would be infinitely far away.
        vectors = np.nan_to_num(vectors, posinf=FARTHEST_LOG, neginf=-FARTHEST_LOG)
        return Posterior(AS_FITTED, vectors.reshape(self.fit.n_chains, self.fit.n_each, -1))

    @cached_property
    def refitter(self) -> "Refitter":
        """Starts each refit from the fit's posterior."""
        from bayescheck.refit.refitter import Refitter

        return Refitter.around(self.need_model("Refitting"), self.posterior.vectors)

    @cached_property
    def outcomes(self) -> dict[str, Outcome]:
        if self.model is None:
            return stored_outcomes(self.fit)
        return {name: self._modelled(name) for name in self.model.roles.named("likelihood")}

    def _modelled(self, name: str) -> Outcome:
        model = self.need_model("This check")
        shape, sampled = model.likelihood(name).shape, self.sampled(name)
        if sampled and sampled.source is not None:
            observed = model.variables.observed.get(name)
            return repeated(name, observed, sampled.source, len(sampled.elements))
        if name not in model.variables.observed:
            return Outcome(name, None, model.variables.layout(name, shape))
        data = model.variables.layout(name, model.variables.shapes[name]).copy(
            data=model.variables.observed[name]
        )
        stored = self.fit.group("observed_data").get(name)
        if stored is not None and not data.coords and stored.shape == data.shape:
            data = stored.copy(data=data.to_numpy())
        leading = data.shape[: len(shape)] == shape
        points = data[(..., *[0] * (data.ndim - len(shape)))] if leading else None
        return Outcome(
            name, data, model.variables.layout(name, shape) if points is None else points
        )

    def sampled(self, name: str) -> "Sampled | None":
        """The structure of a term of the likelihood whose rows are not a plain sample."""
        if self.model is None or name not in self.model.roles.named("likelihood"):
            return None
        from bayescheck.graph.likelihood.restated import Sampled

        likelihood = self.model.likelihood(name)
        return likelihood if isinstance(likelihood, Sampled) else None

    def restated(self, name: str) -> "Restated | None":
        """The rows to test in place of such a sample. Raises if there are none."""
        if name not in self._restated and (sampled := self.sampled(name)):
            rows = evenly_spaced(self.fit.n_draws, TRIAL_DRAWS)
            self._restated[name] = sampled.restated(take(self.draws, rows))
        return self._restated.get(name)

    def _restatements(self) -> dict[str, "Restated"]:
        for name in self.model.variables.observed if self.model else ():
            with suppress(Unavailable):  # The check that needs the rows gives the reason.
                self.restated(name)
        return self._restated

    @property
    def tested(self) -> list[Outcome]:
        """The outcomes, without any Potential whose rows are tested with another's."""
        lent = {name for rows in self._restatements().values() for name, _ in rows.borrowed}
        return [outcome for name, outcome in self.outcomes.items() if name not in lent]

    def scored(self, var_names: Names = None) -> list[Outcome]:
        """The outcomes that have a log-likelihood."""
        known = (
            self.model.roles.likelihood
            if self.model
            else [name for name, outcome in self.outcomes.items() if outcome.stored is not None]
        )
        if self.model and not known:
            raise Unavailable("The model has no observed variable.", "Give it data with observed=.")
        if not known:
            remedy = f"{GIVE_MODEL}; or store one with pm.compute_log_likelihood(fit)."
            raise Unavailable("The fit has no log-likelihood.", remedy)
        return [self.outcomes[name] for name in chosen(var_names, known, "the log-likelihood")]

    def tiles(self, outcome: Outcome) -> Iterator[Tile]:
        """The log-likelihood of the scored observations, in pieces of bounded size."""
        if outcome.stored is not None:
            yield from map(outcome.masked, self.fit.tiles(outcome.stored))
        elif outcome.name in self._verified:
            yield from self.fit.tiles(self._verified[outcome.name])
        else:
            yield from self.need_model("This check").likelihood(outcome.name).tiles(self.draws)

    def summary(self, outcome: Outcome, r_eff: float | None = None) -> Pointwise:
        if sampled := self.sampled(outcome.name):
            sampled.check_counted()
        key = (outcome.name, r_eff or self.fit.r_eff)
        if key not in self._summaries:
            self._summaries[key] = summarise(
                self.tiles(outcome), self.fit.n_draws, outcome.n, key[1]
            )
        found = self._summaries[key]
        if found.invalid.any():
            first = int(np.flatnonzero(found.invalid)[0])
            raise InputError(
                f"The log-likelihood of {outcome.label(first)} is NaN or infinite in "
                f"{found.invalid[first]:,} of {self.fit.n_draws:,} draws "
                f"({plural(np.count_nonzero(found.invalid), 'observation')} affected). "
                "Check the draws, and that the data lie in the distribution's support."
            )
        return found

    @cached_property
    def log_likelihood(self) -> np.ndarray:
        """The joint log-likelihood at each draw."""
        total = np.zeros(self.fit.n_draws)
        for outcome in self.scored():
            known = (outcome.name, self.fit.r_eff) in self._summaries
            if self.model and (
                self.sampled(outcome.name) or not self.model.likelihood(outcome.name).factorises
            ):
                total += self.model.expressions.log_density([outcome.name], self.draws)
            elif known:
                total += self.summary(outcome).total
            else:
                for draws, _, values in self.tiles(outcome):
                    total[draws] += values.sum(axis=1, dtype=float)
        return total

    def with_data(self, var_name: str | None) -> Outcome:
        """The one outcome that a check of observed values is about."""
        known = [name for name, outcome in self.outcomes.items() if outcome.data is not None]
        if not known:
            raise Unavailable(
                "There are no observed values to compare predictions with.",
                "Write the likelihood as a distribution with observed=, not as a Potential."
                if self.model
                else f"{GIVE_MODEL}; or keep the fit's observed_data group.",
            )
        if var_name is None and len(known) > 1:
            raise InputError(
                f"There are several observed variables: {listing(known)}. "
                "Choose one with var_name=."
            )
        return self.outcomes[chosen(var_name, known, "the observed data")[0]]
