"""Likelihood-ratio tests between nested models, three ways."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.common.charts import Chart, histogram, mark
from bayescheck.common.errors import InputError, check_count
from bayescheck.common.findings import Finding
from bayescheck.common.parallel import spans
from bayescheck.common.progress import track
from bayescheck.common.result import Result
from bayescheck.common.text import number, percent
from bayescheck.graph.draws import take
from bayescheck.graph.opening import open_model
from bayescheck.graph.simulation import simulate_data
from bayescheck.refit.maximum_likelihood import Maximiser
from bayescheck.refit.study import receiving
from bayescheck.refit.target import AS_FITTED, Target

CODE = "calibration.lrt"
STARTS = 3
PILOT = 30
ROUNDING = 1e-4


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LikelihoodRatio(Result):
    """`p_value` is the parametric bootstrap's, or the split test's if there were no simulations.

    In a scan it is the global one, `wilks_p` is the smallest local one, and `best` is its place.
    """

    title = "Likelihood-ratio test"

    statistic: float
    df: int
    p_value: float
    mcse: float
    wilks_p: float
    wilks_holds: bool | None
    split_p: float
    best: Any
    local: pd.Series
    """The statistic of each alternative."""
    simulated: np.ndarray


@dataclass(frozen=True, eq=False)
class _Family:
    """A model and the values that a scan gives its `pm.Data`. Settings use the null's names."""

    maximiser: Maximiser
    names: Mapping[str, str]
    places: Sequence[Mapping[str, Any]] = ({},)

    def _expanded(self, targets: Sequence[Target]) -> list[Target]:
        return [
            Target(
                data={self.names[n]: values for n, values in target.data.items()} | dict(place),
                weights={self.names[n]: values for n, values in target.weights.items()},
            )
            for target in targets
            for place in self.places
        ]

    def maxima(
        self, targets: Sequence[Target], scored: Sequence[Target] = (), starts: int = STARTS
    ) -> np.ndarray:
        """The maxima as (setting, place); then, at those, the likelihood under each of `scored`."""
        vectors, values = self.maximiser(self._expanded(targets), starts)
        if scored:
            values = np.r_[
                values,
                self.maximiser.objective(self._expanded(scored))(vectors, np.arange(len(values)))[
                    0
                ],
            ]
        return values.reshape(-1, len(self.places))


def lrt(
    null: Any,
    alternative: Any,
    *,
    scan: Mapping[str, Sequence[Any]] | None = None,
    n_sims: int = 1000,
    seed: int = SEED,
) -> LikelihoodRatio:
    """Wilks' p-value, the parametric bootstrap's, and the split test's (Wasserman et al., 2020).

    Each argument is a model, or a `(fit, model)` pair whose draws give better starts. Priors only
    set the parameters' ranges. For a scan, give `scan={"name of a pm.Data": values}`, or a dict of
    models as the alternative.
    """
    check_count("n_sims", n_sims, 0, 10**7)
    rng, small = np.random.default_rng(seed), _family(null, None, None)
    entries = alternative if isinstance(alternative, Mapping) else {"alternative": alternative}
    large = [_family(entry, small, scan) for entry in entries.values()]
    df = max((f.maximiser.n_parameters for f in large), default=0) - small.maximiser.n_parameters
    if df < 1:
        raise InputError(
            "The alternative must have more parameters than the null. Give the null first."
        )
    local = pd.Series(_statistics(small, large, [AS_FITTED])[0], _places(list(entries), scan))
    if not local.max() > -0.1 or not np.isfinite(local.max()):
        raise InputError(
            "The alternative cannot match the null's likelihood, so the null is not nested in "
            "it. If it is, pass (fit, model) pairs for better starts."
        )
    local = local.where(local > ROUNDING, 0.0)
    simulated, statistic = _simulated(small, large, n_sims, rng), float(local.max())
    wilks_p, split_p = float(special.chdtrc(df, statistic)), _split(small, large, rng)
    p_value = (1 + np.sum(simulated >= statistic)) / (len(simulated) + 1) if n_sims else split_p
    mcse = float(np.sqrt(p_value * (1 - p_value) / len(simulated))) if n_sims else np.nan
    rows = {"Wilks" + ", local" * (len(local) > 1): wilks_p, "split": split_p} | (
        {"bootstrap": p_value} if n_sims else {}
    )
    holds, findings = _wilks(simulated, df, len(local), n_sims)
    return LikelihoodRatio(
        statistic=statistic,
        df=df,
        p_value=float(p_value),
        mcse=mcse,
        wilks_p=wilks_p,
        wilks_holds=holds,
        split_p=split_p,
        best=local.idxmax(),
        local=local,
        simulated=simulated,
        table=pd.DataFrame({"p_value": rows}).rename_axis("method"),
        findings=[_conclusion(local, p_value, simulated), *findings],
        charts=_charts(local, simulated, df),
    )


def _family(entry: Any, null: _Family | None, scan: Mapping[str, Sequence[Any]] | None) -> _Family:
    fitted = FittedModel.of(*entry) if isinstance(entry, tuple | list) else None
    model = fitted.need_model("A likelihood-ratio test") if fitted else open_model(entry)
    source = null.maximiser.model if null else model
    model, names = receiving(model, source)
    if not all(
        np.array_equal(source.variables.data[theirs], model.variables.data[mine])
        for theirs, mine in names.items()
    ):
        raise InputError("The null and the alternative hold different data. Give both the same.")
    places: list[dict[str, Any]] = [{}]
    if scan:
        model = model.accepting(list(scan))
        if len({len(values) for values in scan.values()} - {0}) != 1:
            raise InputError("scan needs one or more values, and as many for each name.")
        places = [dict(zip(scan, row, strict=True)) for row in zip(*scan.values(), strict=True)]
        if any(
            np.shape(v) != model.variables.shapes[name]
            for place in places
            for name, v in place.items()
        ):
            raise InputError("Each value in scan must have the shape of its pm.Data.")
    return _Family(Maximiser(model, fitted.draws if fitted else None), names, places)


def _places(names: list[str], scan: Mapping[str, Sequence[Any]] | None) -> pd.Index:
    if not scan:
        return pd.Index(names, name="alternative")
    name, values = next(iter(scan.items()))
    index = pd.Index(values if np.ndim(values) == 1 else range(len(values)), name=name)
    return index if len(names) == 1 else pd.MultiIndex.from_product([names, index])


def _statistics(
    null: _Family, others: list[_Family], targets: Sequence[Target], starts: int = STARTS
) -> np.ndarray:
    low, *high = (family.maxima(targets, starts=starts) for family in (null, *others))
    with np.errstate(invalid="ignore"):
        return 2 * (np.hstack(high) - low)


def _simulated(
    null: _Family, others: list[_Family], size: int, rng: np.random.Generator
) -> np.ndarray:
    model, found, starts = null.maximiser.model, [np.empty(0)], 0
    estimate = null.maximiser.draws(null.maximiser(starts=STARTS).vectors)
    parts = spans(size, min(500, 8 * model.expressions.block))
    for part in track(parts, "Simulations", len(parts), parts[0].stop if parts else 0):
        truths = take(estimate, np.zeros(part.stop - part.start, int))
        data, usable = simulate_data(model, truths, rng)
        if targets := [Target(data=take(data, row)) for row in np.flatnonzero(usable)]:
            if not starts:  # One start is enough if more never help, as on a single peak.
                one, more = (_statistics(null, others, targets[:PILOT], n) for n in (1, STARTS))
                starts = 1 if np.allclose(one, more, atol=0.01) else STARTS
            found.append(_statistics(null, others, targets, starts).max(axis=1))
    values = np.concatenate(found)
    values = values[np.isfinite(values)]
    if len(values) < 0.9 * size:
        raise InputError(
            "Over a tenth of the data sets simulated under the null could not be fitted."
        )
    return np.where(values > ROUNDING, values, 0.0)


def _split(null: _Family, others: list[_Family], rng: np.random.Generator) -> float:
    """Fit the alternative to one half, and score it on the other against the null's best there."""
    model = null.maximiser.model
    if set(model.roles.likelihood) != set(model.variables.observed) or not all(
        model.likelihood(name).factorises for name in model.variables.observed
    ):
        return np.nan
    shapes = {name: model.likelihood(name).shape for name in model.roles.likelihood}
    half = {n: rng.permutation(int(np.prod(s))).reshape(s) % 2 for n, s in shapes.items()}
    sides = [
        replace(AS_FITTED, weights={n: 1 * (w == side) for n, w in half.items()}) for side in (0, 1)
    ]
    trained, scored = np.split(
        np.hstack([family.maxima(sides, sides[::-1]) for family in others]), 2
    )
    gaps = scored[[0, 1], trained.argmax(axis=1)] - null.maxima(sides[::-1])[:, 0]
    return float(np.exp(-max(0, np.logaddexp(*np.nan_to_num(gaps, nan=-np.inf)) - np.log(2))))


def _conclusion(local: pd.Series, p_value: float, simulated: np.ndarray) -> Finding:
    how = "by the split test"
    if len(simulated):
        how = f"from {len(simulated):,} simulations under the null"
        how += ", none of which reached it" * bool(simulated.max() < local.max())
    where = (
        f" at {local.idxmax()}, the best of {len(local):,} alternatives" if len(local) > 1 else ""
    )
    message = (
        f"The statistic is {number(local.max())}{where}: {'global ' * bool(where)}p = "
        f"{number(p_value)}, {how}."
    )
    return Finding(CODE, "note", message, value=p_value)


def _wilks(
    simulated: np.ndarray, df: int, places: int, n_sims: int
) -> tuple[bool | None, list[Finding]]:
    code = "calibration.wilks"
    if n_sims < 100:
        message = "Wilks' approximation was not checked."
        return None, [Finding(code, "skipped", message, "Run 100 or more simulations.")]
    size = float(np.mean(special.chdtrc(df, simulated) < 0.05))
    fit = stats.ks_1samp(np.maximum(simulated, ROUNDING), stats.chi2(df).cdf)
    off = stats.binomtest(round(size * len(simulated)), len(simulated), 0.05).pvalue < 0.005
    rate = f"its 5% test rejects {percent(size)} of the data sets simulated under the null"
    if not (off and abs(size - 0.05) > 0.01) and not (fit.pvalue < 0.005 and fit.statistic > 0.05):
        return True, [Finding(code, "pass", f"Wilks' approximation holds: {rate}.", value=size)]
    cause = "there is too little data for so many parameters, or one is undefined under the null"
    if places > 1:
        cause = "a local p-value ignores the other places that were searched"
    elif np.mean(simulated == 0) > 0.1:
        cause = "the null lies on a boundary"
    message = f"Wilks' approximation fails, as {cause}: {rate}."
    return False, [Finding(code, "warn", message, "Report the bootstrap p-value.", size)]


def _charts(local: pd.Series, simulated: np.ndarray, df: int) -> list[Chart]:
    charts = []
    if len(local) > 1:
        x = local.index if local.index.dtype.kind in "fi" else np.arange(len(local))
        marks = [mark("line", x, local)]
        if len(simulated):
            marks.append(
                mark("hline", y=np.quantile(simulated, 0.95), label="global 5%", tone="guide")
            )
        charts.append(
            Chart(
                "The scan",
                "A real signal rises above the dashed line.",
                str(local.index.name),
                "statistic",
                marks,
            )
        )
    if len(simulated):
        bars = histogram(simulated, "simulated")
        x = np.array(bars.x, dtype=float)
        width = x[1] - x[0] if len(x) > 1 else 1.0
        wilks = stats.chi2.cdf(x + width / 2, df) - stats.chi2.cdf(x - width / 2, df)
        marks = [
            bars,
            mark("line", x, wilks, label="Wilks", tone="guide"),
            mark("vline", local.max(), label="data", tone="alarm"),
        ]
        caption = "Wilks' approximation holds if the dashed curve follows the bars."
        charts.append(Chart("The statistic under the null", caption, "statistic", "share", marks))
    return charts
