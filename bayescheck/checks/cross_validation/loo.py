"""Leave-one-out cross-validation that repairs its own unreliable points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.units import Elpd, Units, sentence
from bayescheck.common.charts import Chart, mark, scatter
from bayescheck.common.errors import InputError, check_between, check_count
from bayescheck.common.findings import Finding
from bayescheck.common.progress import track
from bayescheck.common.text import listing, number, plural
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.numerics.bridge import Estimate
from bayescheck.numerics.psis import k_limit
from bayescheck.refit.jobs import run_jobs

MAX_REFITS = {"observations": 20, "groups": 200}
MAX_MATCHES = 200
MAX_MISSES = 5
GROUP_K = 0.5
"""For a group, reweighting is already biased above this k."""
MIN_DRAWS = 100


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CrossValidation(Elpd):
    """`method` says how each value was got, and `pareto_k` is that method's (0 for a bridge)."""

    title = "Cross-validation"

    pareto_k: xr.DataArray
    method: xr.DataArray
    unreliable: xr.DataArray
    n_refits: int
    n_failed: int


class Scores:
    """Held-out log densities, which better methods overwrite one at a time."""

    def __init__(self, units: Units, method: str) -> None:
        self.units = units
        self.elpd, self.mcse, self.k = np.full((3, units.n), [[np.nan], [np.inf], [np.inf]])
        self.method = np.full(units.n, method, dtype=object)
        self.bad = np.ones(units.n, dtype=bool)
        self.n_refits = self.n_failed = 0

    def record(self, unit: int, estimate: Estimate, method: str, sign: int = 1) -> bool:
        from bayescheck.refit.ratios import is_sound

        if not is_sound(estimate, self.units.fitted.fit.n_draws):
            return False
        self.elpd[unit], self.mcse[unit], self.k[unit] = sign * estimate.value, *estimate[1:]
        self.method[unit], self.bad[unit] = method, False
        return True

    def result(
        self, name: str, code: str, lppd: np.ndarray, shift: Any = None, **extra: Any
    ) -> CrossValidation:
        units = self.units
        fields = units.fields(self.elpd + units.jacobian(shift), lppd - self.elpd, self.mcse)
        return CrossValidation(
            **fields,
            has_jacobian=shift is not None,
            reliable=not self.bad.any(),
            pareto_k=units.labelled(self.k),
            method=units.labelled(self.method),
            unreliable=units.labelled(self.bad),
            n_refits=self.n_refits,
            n_failed=self.n_failed,
            findings=[self._finding(code, sentence(name, fields), fields["elpd"]), *units.masked()],
            **extra,
        )

    def _finding(self, code: str, message: str, elpd: float) -> Finding:
        for method in ("moment matching", "refit"):
            if mended := np.count_nonzero(self.method == method):
                message += f" Mended by {method}: {mended:,}."
        if not self.bad.any():
            return Finding(code, "pass", message, value=elpd)
        worst = np.flatnonzero(self.bad)[np.argsort(-self.k[self.bad])]
        names = listing([*map(self.units.label, worst[:5]), *worst[5:]])
        cause = f"Pareto k up to {number(self.k[worst[0]])}"
        cause += f"; {plural(self.n_failed, 'refit')} failed" if self.n_failed else ""
        if self.units.fitted.fit.n_draws < MIN_DRAWS:
            cause, advice = "too few draws", "Sample at least 1,000 draws."
        elif self.units.fitted.model is None:
            advice = "Pass the model, so that they can be repaired. Check those observations too."
        elif self.n_refits:
            advice = "Raise max_refits, or use bc.kfold. Check those observations too."
        else:
            advice = "Let bc.loo(fit, model) or the standard audit repair them. Check them too."
        message = (
            f"The estimate is unreliable at {len(worst):,} of {self.units.n:,} {self.units.task} "
            f"({cause}): {names}. {message}"
        )
        return Finding("loo.unreliable", "warn", message, advice, self.k[worst[0]])

    def chart(self) -> Chart:
        caption = "Low points are the ones that the model predicts worst."
        marks = scatter(np.arange(self.units.n), self.elpd, self.bad, "unreliable")
        return Chart("Held-out log density", caption, self.units.task, "log density", marks)


def loo(
    fit: FitLike | FittedModel,
    model: Any = None,
    var_names: Names = None,
    groups: Any = None,
    log_jacobian: Any = None,
    r_eff: float | None = None,
    repair: bool | str = True,
    *,
    by_row: bool = False,
    max_refits: int | None = None,
    seed: int = SEED,
    executor: Any = None,
) -> CrossValidation:
    """PSIS-LOO. With the model, unreliable points get moment matching and then a refit.

    `groups` leaves out a whole group at a time, with its own effects integrated out. `by_row`
    leaves out the same row of every variable. `log_jacobian` is log |d transformed / d original|
    for a model of transformed data. `repair` can also be "match" or "refit", for that method
    alone. `max_refits` defaults to 20, or 200 for groups.
    """
    if r_eff is not None:
        check_between("r_eff", r_eff, 0)
    if repair not in (True, False, "match", "refit"):
        raise InputError(f'repair must be True, False, "match" or "refit"; got {repair!r}.')
    fitted = FittedModel.of(fit, model)
    units = Units(fitted, var_names, groups, by_row)
    max_refits = MAX_REFITS[units.task] if max_refits is None else max_refits
    check_count("max_refits", max_refits, 0)
    units.jacobian(log_jacobian)
    units.check_several()
    units.check_defined()
    sums, limit = units.summary(r_eff), k_limit(fitted.fit.n_draws)
    scores = Scores(units, "psis")
    scores.elpd, scores.mcse, scores.k = sums.elpd.copy(), sums.mcse.copy(), sums.k.copy()
    scores.bad = (sums.k > limit) | (fitted.fit.n_draws < MIN_DRAWS)
    if repair and fitted.model and fitted.fit.n_draws >= MIN_DRAWS:
        doubtful, how = sums.k > limit, repair
        if groups is not None:
            doubtful, how = sums.k > min(limit, GROUP_K), "refit"
        elif repair != "match" and units.n <= max_refits and _have_own_effects(fitted, sums.k):
            doubtful, how = np.ones(units.n, dtype=bool), "refit"
        worst_first = np.flatnonzero(doubtful)[np.argsort(-sums.k[doubtful])].tolist()
        _repair(scores, worst_first, how, max_refits, seed, executor)
    charts = [_k_chart(sums.k, limit, units.task), scores.chart()]
    return scores.result("LOO", "loo.elpd", sums.lppd, log_jacobian, charts=charts)


def _have_own_effects(fitted: FittedModel, k: np.ndarray) -> bool:
    """With an effect for each observation, every point's PSIS errs upward, and that adds up."""
    effects = fitted.need_model("Repair").roles.effects
    return bool(effects) and np.median(k) > 0.4 and k.max() > GROUP_K


def _repair(scores: Scores, left: list[int], how: Any, most: int, seed: int, executor: Any) -> None:
    if not left:
        return
    from bayescheck.refit.ratios import BridgeReference

    units = scores.units
    reference = BridgeReference(units.fitted.refitter, units.fitted.posterior)
    if how != "refit" and reference.can_match:
        misses, tried = 0, left[:MAX_MATCHES]
        for unit in track(tried, "Moment matching", len(tried)):
            mended = scores.record(
                unit, reference.matched(units.without(unit)), "moment matching", -1
            )
            misses = 0 if mended else misses + 1
            if misses == MAX_MISSES:  # It rarely works in many dimensions.
                break
        left = [unit for unit in left if scores.bad[unit]]
    jobs = [(units.without(unit), [seed, unit]) for unit in left[: 0 if how == "match" else most]]
    results = run_jobs(lambda job: reference.refitted(*job), jobs, "Refits", executor)
    for estimate, unit in zip(results, left, strict=False):
        scores.n_refits += 1
        scores.n_failed += not scores.record(unit, estimate, "refit", -1)


def _k_chart(k: np.ndarray, limit: float, task: str) -> Chart:
    marks = [
        *scatter(np.arange(len(k)), np.minimum(k, 5), k > limit, "too high"),
        mark("hline", y=limit, tone="guide"),
    ]
    caption = (
        "Healthy: every point lies below the line. One above it moves the posterior so much "
        "that reweighting fails. Shown before repair, and capped at 5."
    )
    return Chart("Influence on the posterior", caption, task, "Pareto k", marks)
