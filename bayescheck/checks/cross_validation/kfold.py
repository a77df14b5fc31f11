"""K-fold cross-validation, on one compiled model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayescheck.checks.cross_validation.loo import CrossValidation, Scores
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.units import Units
from bayescheck.common.errors import InputError, check_count
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.numerics.bridge import FAILED, Estimate
from bayescheck.numerics.pointwise import summarise, unit_sums
from bayescheck.numerics.psis import k_limit
from bayescheck.refit.jobs import run_jobs
from bayescheck.refit.target import Target

if TYPE_CHECKING:
    from bayescheck.refit.ratios import BridgeReference
    from bayescheck.refit.refitter import Posterior, Refitter

MAX_EXTRA_REFITS = 5
Found = dict[int, tuple[Estimate, str]]


@dataclass(frozen=True, eq=False)
class Trainer:
    """Fits to some units and predicts others. It holds no fit, so it is light to send."""

    refitter: "Refitter"
    codes: dict[str, np.ndarray]
    draws: int

    @classmethod
    def of(cls, units: Units, draws: int) -> "Trainer":
        check_count("draws", draws, 100, 10**6)
        codes = {o.name: own for o, own in zip(units.outcomes, units.codes, strict=True)}
        return cls(units.fitted.refitter, codes, draws)

    def target(self, kept: np.ndarray) -> Target:
        return Target(weights={name: kept[codes] for name, codes in self.codes.items()})

    def fit(self, kept: np.ndarray, seed: list[int]) -> "Posterior":
        from bayescheck.refit.config import SamplerConfig

        config = SamplerConfig(draws=self.draws, min_ess=min(200, self.draws / 2))
        return self.refitter(self.target(kept), seed, config)

    def log_likelihood(
        self, posterior: "Posterior", kept: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray:
        """Of the wanted units given the kept ones, as (draw, unit)."""
        draws, model = self.refitter.draws(posterior), self.refitter.model
        sources = [
            (model.likelihood(name).held_out(draws, kept[codes]), codes)
            for name, codes in self.codes.items()
        ]
        return unit_sums(sources, wanted, len(posterior.vectors))

    def repaired(
        self, reference: "BridgeReference", kept: np.ndarray, unit: int, seed: list[int] | None
    ) -> tuple[Estimate, str]:
        """The evidence with the unit over the evidence without it. No seed means no refit."""
        with_unit = self.target(kept | (np.arange(len(kept)) == unit))
        found = reference.matched(with_unit)
        if found is FAILED and seed:
            return reference.refitted(with_unit, seed), "refit"
        return found, "moment matching"

    def fold(self, job: tuple[np.ndarray, list[int]]) -> Found:
        from bayescheck.refit.ratios import GOOD_ERROR, BridgeReference

        kept, seed = job
        posterior, held = self.fit(kept, seed), np.flatnonzero(~kept)
        if posterior.problem:
            return {}
        values = self.log_likelihood(posterior, kept, held)
        values = np.fmax(values, np.nanmax(values, axis=0) - 700)
        # Negated, LOO's sums give the mean likelihood and the Pareto k of its terms.
        tile = (slice(0, len(values)), slice(0, len(held)), -values)
        sums = summarise([tile], len(values), len(held), min(1.0, posterior.ess / len(values)))
        # A bounded likelihood can show a high k although its mean is well determined.
        k = np.where(
            sums.invalid,
            np.inf,
            np.where(sums.mcse < GOOD_ERROR / 4, np.minimum(sums.k, 0.5), sums.k),
        )
        found = {
            int(u): (Estimate(-sums.elpd[i], sums.mcse[i], k[i]), "average")
            for i, u in enumerate(held)
        }
        reference, refits = BridgeReference(self.refitter, posterior), 0
        doubtful = (k > k_limit(len(values))) | (sums.mcse > GOOD_ERROR)
        for unit in held[doubtful][np.argsort(-k[doubtful])][:50].tolist():
            better = self.repaired(
                reference, kept, unit, [*seed, unit] if refits < MAX_EXTRA_REFITS else None
            )
            refits += better[1] == "refit"
            found[unit] = better if better[0].mcse < np.inf else found[unit]
        return found


def kfold(
    fit: FitLike | FittedModel,
    model: Any = None,
    k: int = 10,
    groups: Any = None,
    *,
    stratify: Any = None,
    folds: Any = None,
    var_names: Names = None,
    log_jacobian: Any = None,
    by_row: bool = False,
    draws: int = 1000,
    seed: int = SEED,
    executor: Any = None,
) -> CrossValidation:
    """Each observation's log density, given the folds that it is not in.

    Folds are random. `groups` keeps each group in one fold, `stratify` spreads each label over
    the folds, and `folds` gives them outright. Each refit has four chains of `draws`.
    """
    fitted = FittedModel.of(fit, model)
    fitted.need_model("K-fold cross-validation")
    units = Units(fitted, var_names, by_row=by_row)
    units.jacobian(log_jacobian)
    units.check_several()
    assigned = _assign(units, k, groups, stratify, folds, np.random.default_rng(seed))
    members = [np.flatnonzero(assigned == fold) for fold in range(assigned.max() + 1)]
    units.check_defined(members)
    units.task = "observations" if groups is None else "observations in new groups"
    scores, trainer = Scores(units, "failed"), Trainer.of(units, draws)
    jobs = [(assigned != fold, [seed, fold]) for fold in range(len(members))]
    for found in run_jobs(trainer.fold, jobs, "Folds", executor):
        scores.n_failed += not found
        keep(scores, found)
    scores.n_refits += len(jobs)
    name = f"{len(members)}-fold cross-validation"
    return scores.result(
        name, "loo.kfold", units.summary().lppd, log_jacobian, charts=[scores.chart()]
    )


def keep(scores: Scores, found: Found) -> None:
    for unit, (estimate, method) in found.items():
        scores.n_refits += method == "refit"
        if not scores.record(unit, estimate, method):
            scores.elpd[unit], scores.mcse[unit], scores.k[unit] = estimate
            scores.method[unit] = method


def _unit_codes(units: Units, labels: Any) -> np.ndarray:
    codes = np.zeros(units.n, dtype=int)
    codes[np.concatenate(units.codes)] = pd.factorize(units.labels_of(labels), sort=True)[0]
    return codes


def _assign(
    units: Units, k: int, groups: Any, stratify: Any, folds: Any, rng: np.random.Generator
) -> np.ndarray:
    if sum(option is not None for option in (groups, stratify, folds)) > 1:
        raise InputError("Give only one of groups, stratify and folds.")
    check_count("k", k, 2)
    labels = groups if folds is None else folds
    blocks = np.arange(units.n) if labels is None else _unit_codes(units, labels)
    if blocks.max() < 1:
        raise InputError("All the observations have one label, so nothing is left to train on.")
    if folds is not None:
        return blocks
    order = rng.permutation(blocks.max() + 1)
    if stratify is not None:
        order = order[np.argsort(_unit_codes(units, stratify)[order], kind="stable")]
    return (np.argsort(order) % k)[blocks]
