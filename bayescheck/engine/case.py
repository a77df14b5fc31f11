"""A fit together with its model, if there is one. Checks ask here for whatever they need.

What the fit stores is read; what it lacks is computed from the model, a block at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayescheck.common.errors import InputError, Unavailable
from bayescheck.common.findings import Finding
from bayescheck.common.text import listing, plural
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.engine.points import Point, spread, take
from bayescheck.engine.setting import AS_FITTED
from bayescheck.fit.draws import Fit, FitLike, Names, check_size, chosen
from bayescheck.fit.labels import SAMPLE, aligned
from bayescheck.fit.outcomes import Outcome, counterpart, stored_outcomes
from bayescheck.numerics.pointwise import Pointwise, Tile, summarise

if TYPE_CHECKING:
    from bayescheck.engine.opened import Opened
    from bayescheck.engine.refits import Posterior, Refitter

SEED = 0
ALTERED = "bayescheck_altered"
BLINDED = "blinded"
GIVE_MODEL = "Pass the model: model=... in Python, or --model on the command line"


def open_model(model: Any) -> "Opened":
    """PyMC is imported here, so a fit without a model never pays for it."""
    from bayescheck.engine.recent import opened

    return opened(getattr(model, "opened", model))


@dataclass(frozen=True)
class Replicates:
    """Replicated data as (draw, ...), and the posterior draws that they belong to, if known."""

    values: np.ndarray
    rows: np.ndarray | None


class Case:
    def __init__(self, fit: FitLike, model: Any = None, limits: Thresholds = DEFAULT) -> None:
        self.fit = Fit(fit)
        self.limits = limits
        self.model = None if model is None else open_model(model)
        self.findings: list[Finding] = []
        self._summaries: dict[tuple[str, float], Pointwise] = {}
        self._trusted: set[str] = set()
        self._refitter: Refitter | None = None
        self.doubles = False
        """Whether some check will refit to a second data set beside the first."""
        if self.model is not None:
            from bayescheck.engine.consistency import verify

            check_size(
                sum(map(self.model.size, self.model.observed)), self.fit.n_draws, "The model"
            )
            self.check_unblinded()
            self.findings, self._trusted = verify(self)

    @classmethod
    def of(cls, fit: "FitLike | Case", model: Any = None) -> "Case":
        return fit if isinstance(fit, Case) else cls(fit, model)

    def need_model(self, purpose: str) -> "Opened":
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
        return [*model.free, *(name for name in model.derived if name in self.fit.posterior)]

    def leading(self, var_names: Names = None) -> list[str]:
        """The variables asked for; by default those that a paper would report."""
        if var_names is not None:
            return self.fit.choose(var_names)
        small = [name for name, a in self.fit.posterior.items() if a.size <= 200 * self.fit.n_draws]
        if self.model is None:
            return sorted(small, key=lambda name: self.fit.posterior[name].size) or self.fit.choose(
                None
            )
        top = [name for name in self.model.leading if name in self.fit.posterior]
        return top or [name for name in self.model.free if name in self.fit.posterior]

    def varying(self, names: list[str], most: int = 10**9) -> tuple[list[str], np.ndarray]:
        """Labels and draws, as (element, draw), of the finite elements that are not constant."""
        labels = [label for name in names for label in self.fit.labels(name)[:most]]
        draws = np.vstack([self.fit.matrix(name)[:most] for name in names], dtype=float)
        with np.errstate(invalid="ignore"):
            kept = np.flatnonzero(draws.std(axis=1) > 1e-14 * np.abs(draws).max(axis=1))[:most]
        return [labels[row] for row in kept], draws[kept]

    @cached_property
    def point(self) -> Point:
        return self.need_model("This check").point_of(self.fit)

    @cached_property
    def posterior(self) -> "Posterior":
        """The fit's draws in unconstrained space."""
        from bayescheck.engine.refits import Posterior

        vectors = self.need_model("Refitting").space.flatten(self.point)
        if np.isnan(vectors).any():
            raise InputError("Some draws are NaN or outside their variable's range. Sample again.")
        # A draw that was rounded onto its bound would be infinitely far away.
        vectors = np.nan_to_num(vectors, posinf=36.0, neginf=-36.0)
        return Posterior(AS_FITTED, vectors.reshape(self.fit.n_chains, self.fit.n_each, -1))

    def refitter(self, doubled: bool = False) -> "Refitter":
        """The same one for every check, so that an audit compiles once."""
        from bayescheck.engine.refits import Refitter

        if self._refitter is None or doubled > self._refitter.doubled:
            model, vectors = self.need_model("Refitting"), self.posterior.vectors
            self._refitter = Refitter.around(model, vectors, doubled or self.doubles)
        return self._refitter

    @cached_property
    def outcomes(self) -> dict[str, Outcome]:
        if self.model is None:
            return stored_outcomes(self.fit)
        return {name: self._modelled(name) for name in self.model.named("likelihood")}

    def _modelled(self, name: str) -> Outcome:
        model = self.need_model("This check")
        shape = model.pointwise_shape(name)
        if name not in model.observed:
            return Outcome(name, None, model.layout(name, shape))
        data = model.layout(name, model.shapes[name]).copy(data=model.observed[name])
        stored = self.fit.group("observed_data").get(name)
        if stored is not None and not data.coords and stored.shape == data.shape:
            data = stored.copy(data=data.to_numpy())
        leading = data.shape[: len(shape)] == shape
        points = data[(..., *[0] * (data.ndim - len(shape)))] if leading else None
        return Outcome(name, data, model.layout(name, shape) if points is None else points)

    def scored(self, var_names: Names = None) -> list[Outcome]:
        """The outcomes that have a log-likelihood."""
        known = (
            self.model.likelihood
            if self.model
            else [name for name, outcome in self.outcomes.items() if outcome.stored is not None]
        )
        if self.model and not known:
            raise Unavailable("The model has no observed variable.", "Give it data with observed=.")
        if not known:
            remedy = f"{GIVE_MODEL}; or store one with pm.compute_log_likelihood(fit)."
            raise Unavailable("The fit has no log-likelihood.", remedy)
        return [self.outcomes[name] for name in chosen(var_names, known, "the log-likelihood")]

    def stored_log_likelihood(self, outcome: Outcome) -> xr.DataArray | None:
        array = self.fit.sampled("log_likelihood").get(outcome.name)
        if array is None or array.size != self.fit.n_draws * outcome.points.size:
            return None
        if array.ndim != outcome.points.ndim + 2:
            return None
        return aligned(array, outcome.points, f"The log-likelihood of {outcome.name} and its data")

    def tiles(self, outcome: Outcome) -> Iterator[Tile]:
        """The log-likelihood of the scored observations, in pieces of bounded size."""
        if outcome.stored is not None:
            yield from map(outcome.masked, self.fit.tiles(outcome.stored))
        elif outcome.name in self._trusted:
            yield from self.fit.tiles(self.stored_log_likelihood(outcome))  # type: ignore[arg-type]
        else:
            yield from self.need_model("This check").tiles(outcome.name, self.point)

    def summary(self, outcome: Outcome, r_eff: float | None = None) -> Pointwise:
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
            if self.model and self.model.is_joint(outcome.name):
                total += self.model.log_density([outcome.name], self.point)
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

    def replicates(
        self, outcome: Outcome, most: int, seed: Any, group: str = "posterior_predictive"
    ) -> Replicates:
        """Replicated data, at evenly spaced draws. The model is preferred to stored replicates."""
        if self.model is None:
            return self._stored_replicates(outcome, most, group)
        rows, response = spread(self.fit.n_draws, most), self.model.response(outcome.name)
        blocks = self.model.blocks(response.replicate, take(self.point, rows), seed)
        return Replicates(np.concatenate(list(blocks)), rows)

    def _stored_replicates(self, outcome: Outcome, most: int, group: str) -> Replicates:
        assert outcome.data is not None
        array = counterpart(self.fit.group(group), outcome.name, outcome.data, len(self.outcomes))
        if array is None or not set(SAMPLE) <= set(array.dims):
            call = f"pm.sample_{group}()"
            raise Unavailable(
                f"The fit has no {group} draws of {outcome.name}.",
                f"{GIVE_MODEL}; or store them with {call}.",
            )
        paired = self.fit.paired(array) if group == "posterior_predictive" else None
        array = array if paired is None else paired
        array = aligned(array, outcome.data, f"The replicates of {outcome.name} and its data")
        chains, each = array.shape[:2]
        step = -(-chains * each // most)
        rows = np.arange(chains * each).reshape(chains, each)[:, ::step].ravel()
        values = self.fit.read(array.isel(draw=slice(None, None, step)))
        return Replicates(values, None if paired is None else rows)
