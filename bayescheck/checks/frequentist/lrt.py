"""Likelihood-ratio tests between nested models, three ways."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.checks.frequentist.hypotheses import Opened, read_alike
from bayescheck.checks.frequentist.split import halves
from bayescheck.checks.frequentist.wilks import ROUNDING, check_wilks, null_charts
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.common.errors import InputError, check_count
from bayescheck.common.findings import Finding
from bayescheck.common.parallel import spans
from bayescheck.common.progress import track
from bayescheck.common.result import Result
from bayescheck.common.text import number
from bayescheck.common.thresholds import DEFAULT, Thresholds, check_thresholds
from bayescheck.fit.inference_data import FitLike
from bayescheck.graph.draws import Draws, take
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.opening import ModelLike, open_model
from bayescheck.graph.outcomes.hidden_bounds import check_repeatable
from bayescheck.graph.simulation import simulate_data
from bayescheck.refit.maximum_likelihood import Maximiser
from bayescheck.refit.study import receiving
from bayescheck.refit.target import AS_FITTED, Target

CODE = "calibration.lrt"
# A judgement: starts for each maximisation, in case the likelihood has several modes.
STARTS = 3
# A judgement: if more starts move none of this many statistics by so much, one start is enough.
PILOT, PILOT_TOLERANCE = 30, 0.01
# A nested null gives no negative statistic. A judgement: this allows for an optimum on a boundary.
NESTING_TOLERANCE = 0.1
# A judgement: with a smaller share fitted, the simulated distribution may be distorted.
MIN_FITTED = 0.9

type Hypothesis = ModelLike | tuple[FitLike, ModelLike]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LikelihoodRatio(Result):
    """The result of `lrt`.

    Attributes
    ----------
    statistic : float
        Twice the log of the likelihood ratio; in a scan, the largest.
    df : int
        The difference in the number of parameters.
    p_value, mcse : float
        The parametric bootstrap's p-value, which is global in a scan, and its Monte Carlo error.
        Without simulations, the split test's.
    wilks_p, split_p : float
        The chi-square p-value, which is local in a scan, and the split test's.
    wilks_holds : bool or None
        Whether the simulations follow the chi-square; None if there were too few.
    best : object
        The alternative or place with the largest statistic.
    local : pandas.Series
        The statistic of each alternative.
    simulated : numpy.ndarray
        The statistics under the null.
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
    simulated: np.ndarray


@dataclass(frozen=True, eq=False)
class _Family:
    """A model and the values that a scan gives its `pm.Data`. Targets use the null's names."""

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
        """The maxima as (target, place); then, at those, the likelihood under each of `scored`."""
        vectors, values = self.maximiser(self._expanded(targets), starts)
        if scored:
            objective = self.maximiser.objective(self._expanded(scored))
            values = np.r_[values, objective(vectors, np.arange(len(values)))[0]]
        return values.reshape(-1, len(self.places))


@checks_order
def lrt(
    null: Hypothesis,
    alternative: Hypothesis | Mapping[str, Hypothesis],
    *,
    scan: Mapping[str, Sequence[Any]] | None = None,
    n_sims: int = 1000,
    seed: int = SEED,
    thresholds: Thresholds = DEFAULT,
) -> LikelihoodRatio:
    """Test nested models by Wilks' theorem, the parametric bootstrap and the split test.

    Priors only set the parameters' ranges. Group effects, discrete states and imputed values are
    integrated out.

    Parameters
    ----------
    null : model or (fit, model)
        The smaller model. A fit's draws give the optimiser better starts.
    alternative : model, (fit, model) or dict of those
        The larger model, or several to scan over.
    scan : dict of list, optional
        Values to scan over, by the name of a `pm.Data` in the alternative.
    n_sims : int, default 1000
        The number of data sets simulated under the null.
    seed : int, default 0
        Seeds the random numbers.
    thresholds : Thresholds, optional
        Its `false_alarm` sets how readily Wilks' approximation is rejected.

    Returns
    -------
    LikelihoodRatio
        With `statistic`, `p_value`, `wilks_p`, `wilks_holds` and `split_p`.

    References
    ----------
    Wilks (1938). The large-sample distribution of the likelihood ratio for testing composite
    hypotheses. Annals of Mathematical Statistics 9, 60-62.

    Wasserman, Ramdas and Balakrishnan (2020). Universal inference. PNAS 117, 16880-16890.

    Examples
    --------
    >>> test = bc.lrt((null_fit, null_model), (fit, model), n_sims=99)
    >>> test.df, test.p_value
    (1, 0.01)
    """
    check_thresholds(thresholds)
    check_count("n_sims", n_sims, 0, 10**7)
    entries = alternative if isinstance(alternative, Mapping) else {"alternative": alternative}
    first, *others = read_alike([*map(_opened, [null, *entries.values()])])
    rng, small = np.random.default_rng(seed), _family(*first, None, None)
    large = [_family(*entry, small, scan) for entry in others]
    df = max((f.maximiser.n_parameters for f in large), default=0) - small.maximiser.n_parameters
    if df < 1:
        raise InputError(
            "The alternative must have more parameters than the null. Give the null first."
        )
    local = pd.Series(_statistics(small, large, [AS_FITTED])[0], _places(list(entries), scan))
    if not local.max() > -NESTING_TOLERANCE or not np.isfinite(local.max()):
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
    holds, wilks = check_wilks(simulated, df, len(local), n_sims, thresholds)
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
        findings=[_conclusion(local, p_value, simulated), wilks],
        charts=null_charts(local, simulated, df),
    )


def _opened(entry: Any) -> Opened:
    if not isinstance(entry, tuple | list):
        return open_model(entry), None
    fitted = FittedModel.of(*entry)
    return fitted.need_model("A likelihood-ratio test"), fitted.draws


def _family(
    model: ModelGraph,
    draws: Draws | None,
    null: _Family | None,
    scan: Mapping[str, Sequence[Any]] | None,
) -> _Family:
    source = null.maximiser.model if null else model
    model, names = receiving(model, source)
    if not all(
        np.array_equal(source.variables.data[null_name], model.variables.data[name])
        for null_name, name in names.items()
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
    maximiser = Maximiser(model, draws)
    if scan and maximiser.integrated:
        maximiser.integrated.check_units(places)
    return _Family(maximiser, names, places)


def _places(names: list[str], scan: Mapping[str, Sequence[Any]] | None) -> pd.Index:
    if not scan:
        return pd.Index(names, name="alternative")
    name, values = next(iter(scan.items()))
    index = pd.Index(values if np.ndim(values) == 1 else range(len(values)), name=name)
    return index if len(names) == 1 else pd.MultiIndex.from_product([names, index])


def _statistics(
    null: _Family, alternatives: list[_Family], targets: Sequence[Target], starts: int = STARTS
) -> np.ndarray:
    low, *high = (family.maxima(targets, starts=starts) for family in (null, *alternatives))
    with np.errstate(invalid="ignore"):
        return 2 * (np.hstack(high) - low)


def _simulated(
    null: _Family, alternatives: list[_Family], size: int, rng: np.random.Generator
) -> np.ndarray:
    model, found, starts = null.maximiser.model, [np.empty(0)], 0
    estimate = null.maximiser(starts=STARTS).vectors
    parts = spans(size, min(500, 8 * model.expressions.block))
    for part in track(parts, "Simulations", len(parts), parts[0].stop if parts else 0):
        truths = null.maximiser.truths(estimate, part.stop - part.start, rng)
        check_repeatable(model)
        data, usable = simulate_data(model, truths, rng)
        if targets := [Target(data=take(data, row)) for row in np.flatnonzero(usable)]:
            if not starts:  # One start is enough if more never help, as with a single mode.
                one, more = (
                    _statistics(null, alternatives, targets[:PILOT], n) for n in (1, STARTS)
                )
                starts = 1 if np.allclose(one, more, atol=PILOT_TOLERANCE) else STARTS
            found.append(_statistics(null, alternatives, targets, starts).max(axis=1))
    values = np.concatenate(found)
    values = values[np.isfinite(values)]
    if len(values) < MIN_FITTED * size:
        raise InputError(
            "Over a tenth of the data sets simulated under the null could not be fitted."
        )
    return np.where(values > ROUNDING, values, 0.0)


def _split(null: _Family, alternatives: list[_Family], rng: np.random.Generator) -> float:
    """Fit the alternative to one half, and score it on the other against the null's best there."""
    half = halves([(f.maximiser, f.names) for f in (null, *alternatives)], rng)
    if half is None:
        return np.nan
    sides = [
        replace(AS_FITTED, weights={n: 1 * (w == side) for n, w in half.items()}) for side in (0, 1)
    ]
    trained, scored = np.split(
        np.hstack([family.maxima(sides, sides[::-1]) for family in alternatives]), 2
    )
    log_ratios = scored[[0, 1], trained.argmax(axis=1)] - null.maxima(sides[::-1])[:, 0]
    return float(np.exp(-max(0, np.logaddexp(*np.nan_to_num(log_ratios, nan=-np.inf)) - np.log(2))))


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
