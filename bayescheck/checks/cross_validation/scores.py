"""Held-out log densities as they are gathered, and the graded result that they become."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from bayescheck.checks.cross_validation.elpd import (
    MIN_DRAWS,
    Elpd,
    Layout,
    missing_values,
    sentence,
)
from bayescheck.checks.shared.units import Units
from bayescheck.common.charts import Chart, scatter
from bayescheck.common.findings import Finding
from bayescheck.common.grading import Consequence, above, of_fact, worst
from bayescheck.common.remedies import Remedy
from bayescheck.common.text import listing, number, plural
from bayescheck.numerics.bridge import Estimate, is_sound

# From k = 1 the importance ratios have no mean. A judgement: a tenth more allows for k's own error.
DECISIVE_K = 1.1
# Units named in a message; the rest are counted.
MAX_NAMED = 5
# If a correct model's observation bounds the posterior, the log of the mass that it rules out is
# about standard exponential. So it is above this less than once in a hundred fits.
DECISIVE_UNSEEN = 5.0
INTEGRATED, MATCHED, REFITTED = "integrated psis", "moment matching", "refit"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CrossValidation(Elpd):
    """An elpd from held-out data.

    Attributes
    ----------
    elpd, se, p, mcse : float
        The estimate, its standard error, the effective parameters and the Monte Carlo error.
    reliable : bool
        Whether every pointwise value can be trusted.
    pointwise, pointwise_mcse : xarray.DataArray
        Each held-out log density, and its Monte Carlo error.
    method : xarray.DataArray
        How each value was got: "psis", "integrated psis", "average", "moment matching", "refit" or
        "failed".
    pareto_k : xarray.DataArray
        That method's diagnostic; 0 for a bridge to a refit.
    unreliable : xarray.DataArray
        Which values cannot be trusted.
    n_refits, n_failed : int
        How many refits were made, and how many gave no usable value.
    """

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
        self.unreliable = np.ones(units.n, dtype=bool)
        self.attempted = np.zeros(units.n, dtype=bool)
        self.unseen = np.zeros(units.n)
        """About how much too high a value is, where its unit keeps the draws from a region."""
        self.samplers: Counter[str] = Counter()
        self.n_failed = 0

    def offer(self, unit: int, estimate: Estimate, method: str) -> bool:
        """Take an estimate of the unit's log density if it is sound, and say whether it was."""
        self.attempted[unit] = True
        if sound := is_sound(estimate, self.units.fitted.fit.n_draws):
            self._set(unit, estimate, method)
            self.unreliable[unit], self.unseen[unit] = False, 0
        return sound

    def put(self, unit: int, estimate: Estimate, method: str) -> None:
        """Take the only estimate that there is. It stays unreliable unless it is sound."""
        if not self.offer(unit, estimate, method):
            self._set(unit, estimate, method)

    def ranked(self, chosen: np.ndarray) -> np.ndarray:
        """The units of this mask, with the least trustworthy first."""
        return np.flatnonzero(chosen)[np.lexsort((-self.k[chosen], -self.unseen[chosen]))]

    def _set(self, unit: int, estimate: Estimate, method: str) -> None:
        self.elpd[unit], self.mcse[unit], self.k[unit] = estimate
        self.method[unit] = method

    def result(
        self,
        name: str,
        code: str,
        lppd: np.ndarray,
        jacobians: np.ndarray | None = None,
        charts: Sequence[Chart] = (),
    ) -> CrossValidation:
        """The result, with `jacobians` added to the log densities and `charts` before its own."""
        layout = Layout(self.units)
        elpd = self.elpd if jacobians is None else self.elpd + jacobians
        fields = layout.fields(elpd, lppd - self.elpd, self.mcse)
        summary, reliable = sentence(name, fields) + self._repairs(), not self.unreliable.any()
        finding = (
            Finding(code, "pass", summary, value=fields["elpd"])
            if reliable
            else self._unreliable(summary)
        )
        return CrossValidation(
            **fields,
            has_jacobian=jacobians is not None or self.units.has_jacobian,
            reliable=reliable,
            pareto_k=layout.labelled(self.k),
            method=layout.labelled(self.method),
            unreliable=layout.labelled(self.unreliable),
            n_refits=self.samplers.total(),
            n_failed=self.n_failed,
            samplers=dict(self.samplers),
            findings=[finding, *missing_values(self.units)],
            charts=[*charts, self._chart()],
        )

    def _unreliable(self, summary: str) -> Finding:
        """Moderate ks that nothing tried to repair are a note: a flexible model has them too."""
        ranked = self.ranked(self.unreliable)
        highest = self.k[ranked].max()
        status = worst(
            of_fact(Consequence.HARMLESS),
            above(highest, warn=DECISIVE_K),
            above(self.unseen.max(), warn=DECISIVE_UNSEEN),
            of_fact(Consequence.DOUBTFUL, bool(self.attempted[ranked].any())),
        )
        too_few = self.units.fitted.fit.n_draws < MIN_DRAWS
        return Finding(
            "loo.unreliable",
            status,
            f"{self._where(ranked, too_few)} {summary}",
            self._advice(too_few),
            highest,
            variable=self.units.label(ranked[0]),
            direction=1,
            size=len(ranked) / self.units.n,
            remedy=Remedy("more_draws" if too_few else "refit"),
        )

    def _repairs(self) -> str:
        counts = {method: np.count_nonzero(self.method == method) for method in (MATCHED, REFITTED)}
        integrated = np.count_nonzero(self.method == INTEGRATED)
        said = f" With latent values integrated out: {integrated:,}." if integrated else ""
        return said + "".join(f" Mended by {method}: {n:,}." for method, n in counts.items() if n)

    def _where(self, ranked: np.ndarray, too_few: bool) -> str:
        units = self.units
        names = listing([*map(units.label, ranked[:MAX_NAMED]), *ranked[MAX_NAMED:]], MAX_NAMED)
        cause = f"Pareto k up to {number(self.k[ranked].max())}"
        if n := np.count_nonzero(self.unseen):
            cause += f"; for {n:,}, the other data favour values that no draw reaches"
        cause += f"; {plural(self.n_failed, 'refit')} failed" if self.n_failed else ""
        return (
            f"The estimate is unreliable at {len(ranked):,} of {units.n:,} {units.task} "
            f"({'too few draws' if too_few else cause}): {names}."
        )

    def _advice(self, too_few: bool) -> str:
        if too_few:
            return "Sample at least 1,000 draws."
        if self.units.fitted.model is None:
            return "Pass the model, so that they can be repaired. Check those observations too."
        if self.samplers:
            return "Raise max_refits, or use bc.kfold. Check those observations too."
        return "Let bc.loo(fit, model) or the standard audit repair them. Check them too."

    def _chart(self) -> Chart:
        caption = "Low points are the ones that the model predicts worst."
        marks = scatter(np.arange(self.units.n), self.elpd, self.unreliable, "unreliable")
        return Chart("Held-out log density", caption, self.units.task, "log density", marks)
