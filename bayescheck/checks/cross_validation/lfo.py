"""Leave-future-out cross-validation."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.checks.cross_validation.kfold import Found, Trainer, keep
from bayescheck.checks.cross_validation.loo import CrossValidation, Scores
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.units import Units
from bayescheck.common.errors import check_count
from bayescheck.common.progress import track
from bayescheck.fit.inference_data import FitLike, Names
from bayescheck.numerics.bridge import FAILED, Estimate, importance
from bayescheck.numerics.psis import smooth

if TYPE_CHECKING:
    from bayescheck.refit.refitter import Posterior

STALE_K = 0.5
STALE_ERROR = 0.05
LOOK_AHEAD = 200


def lfo(
    fit: FitLike | FittedModel,
    model: Any = None,
    *,
    start: int | None = None,
    time: Any = None,
    var_names: Names = None,
    draws: int = 1000,
    seed: int = SEED,
) -> CrossValidation:
    """Each step's log density given only the steps before it (Bürkner, Gabry and Vehtari, 2020).

    The first `start` steps, a quarter by default, are only trained on. Steps are the rows, unless
    `time` gives a sortable label for each observation. The model is refitted when k demands it.
    """
    fitted = FittedModel.of(fit, model)
    fitted.need_model("Leave-future-out cross-validation")
    if time is None:
        Units(fitted, var_names).check_several()
        points = fitted.scored(var_names)[0].points
        index = points.get_index(points.dims[0]) if points.ndim else pd.RangeIndex(1)
        time = np.asarray(index) if index.dtype.kind == "M" else np.arange(len(index))
    units = Units(fitted, var_names, groups=time)
    units.check_several()
    start = max(1, units.n // 4) if start is None else start
    check_count("start", start, 1, units.n - 1)
    units.check_defined([np.arange(start, units.n)])
    found, n_refits = _forward(Trainer.of(units, draws), units.n, start, seed)
    lppd = units.summary().lppd[start:]
    scores = Scores(units.tail(start), "failed")
    keep(scores, {step - start: value for step, value in found.items()})
    scores.n_refits, scores.n_failed = scores.n_refits + n_refits, units.n - start - len(found)
    return scores.result("Leave-future-out", "loo.lfo", lppd, charts=[scores.chart()])


class _Walk:
    """One refit, carried forward by reweighting."""

    def __init__(self, trainer: Trainer, n: int, first: int, seed: int) -> None:
        self.trainer, self.steps, self.first = trainer, np.arange(n), first
        self.posterior: Posterior = trainer.fit(self.steps < first, [seed, first])
        self.carried = np.zeros(len(self.posterior.vectors))
        self.ahead: np.ndarray | None = None

    def _log_likelihood(self, step: int) -> np.ndarray:
        trainer, model = self.trainer, self.trainer.refitter.model
        if not all(model.likelihood(name).factorises for name in trainer.codes):
            targets = (trainer.target(self.steps < at) for at in (step + 1, step))
            return np.subtract(*(model.density(self.posterior.vectors, s) for s in targets))
        offset = (step - self.first) % LOOK_AHEAD
        if self.ahead is None or not offset:
            wanted = self.steps[step : step + LOOK_AHEAD]
            self.ahead = trainer.log_likelihood(self.posterior, self.steps < step, wanted)
        return self.ahead[:, offset]

    def advance(self, step: int) -> Estimate:
        """The mean likelihood of this step, under draws reweighted by the steps between."""
        if self.posterior.problem:
            return FAILED
        before, self.carried = self.carried, self.carried + self._log_likelihood(step)
        top = importance(self.carried)
        if top is FAILED:
            return FAILED
        gap = special.softmax(self.carried) - special.softmax(before)
        error = float(np.linalg.norm(gap)) * np.sqrt(max(1.0, len(gap) / self.posterior.ess))
        # A bounded likelihood can show a high k although its mean is well determined.
        k = max(smooth(before).k, top.k if error > STALE_ERROR / 2 else 0.0)
        return Estimate(top.value - importance(before).value, error, k)


def _forward(trainer: Trainer, n: int, start: int, seed: int) -> tuple[Found, int]:
    from bayescheck.refit.ratios import GOOD_ERROR, BridgeReference, is_sound

    found: Found = {}
    walk, n_refits = _Walk(trainer, n, start, seed), 1
    for step in track(range(start, n), "Steps", n - start):
        estimate = walk.advance(step)
        if step > walk.first and (estimate.k > STALE_K or estimate.mcse > STALE_ERROR):
            walk, n_refits = _Walk(trainer, n, step, seed), n_refits + 1
            estimate = walk.advance(step)
        if is_sound(estimate, len(walk.carried), GOOD_ERROR):
            found[step] = estimate, "psis" if step > walk.first else "average"
        elif not walk.posterior.problem:
            reference = BridgeReference(trainer.refitter, walk.posterior)
            found[step] = trainer.repaired(reference, walk.steps < step, step, [seed, step, 1])
    return found, n_refits
