"""Do two posteriors agree on the parameters that they share?"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.checks.convergence.diagnostics import unconverged
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.types import Labels, Workers
from bayescheck.checks.shared.units import Units
from bayescheck.common import grading
from bayescheck.common.charts import Chart, histogram, mark
from bayescheck.common.errors import InputError
from bayescheck.common.findings import Finding, graded
from bayescheck.common.result import Result
from bayescheck.common.text import listing
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.data.reading import TableLike
from bayescheck.fit.inference_data import FitLike, Names, chosen
from bayescheck.fit.labels import aligned
from bayescheck.graph.draws import evenly_spaced
from bayescheck.graph.opening import ModelLike
from bayescheck.numerics import mixing, mixtures
from bayescheck.refit.config import SamplerConfig
from bayescheck.refit.jobs import run_jobs

CODE = "calibration.tension"
# A judgement: a few thousand draws cannot fix a mixture's density in more dimensions.
MAX_DIMENSIONS = 10
# More draws slow the mixture's fit, for an error that is already near 0.02 sigma.
MAX_DRAWS = 10_000
# A judgement: a block bootstrap of this size gives the Monte Carlo error to about a fifth.
RESAMPLES, BLOCKS = 16, 40
# A judgement: the effective draws needed, and the further ones for each dimension.
MIN_ESS, ESS_PER_DIMENSION = 50, 25
# A judgement: a tail is resolved as far out as this many effective draws lie beyond.
TAIL_DRAWS = 4
# The physicists' convention for evidence of a discrepancy.
DECISIVE_SIGMA = 3


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Tension(Result):
    """The result of `tension` and `split_tension`.

    Attributes
    ----------
    table : pandas.DataFrame
        Each parameter's two means, their difference, its standard deviation and z-score.
    probability, probability_mcse : float
        The mass of the difference whose density exceeds that at zero, and its Monte Carlo error.
    sigma, sigma_mcse : float
        The same, as a two-sided normal deviate.
    is_bound : bool
        Whether the draws do not reach so far, so that both are lower bounds.
    """

    title = "Tension"

    probability: float
    probability_mcse: float
    sigma: float
    sigma_mcse: float
    is_bound: bool


@checks_order
def tension(
    fit_a: FitLike,
    fit_b: FitLike,
    var_names: Names = None,
    *,
    seed: int = SEED,
    thresholds: Thresholds = DEFAULT,
) -> Tension:
    """The posterior of the difference between two independent fits, and how far out zero lies.

    Parameters
    ----------
    fit_a, fit_b : DataTree or path
        Fits to independent data.
    var_names : str or list of str, optional
        Variables, or single elements such as "beta[1]". The default is all that are shared.
    seed : int, default 0
        Seeds the random numbers.
    thresholds : Thresholds, optional
        Its `false_alarm` sets the level of the test.

    Returns
    -------
    Tension
        With `probability`, `sigma`, `sigma_mcse` and `is_bound`.

    References
    ----------
    Raveri and Doux (2021). Non-Gaussian estimates of tensions in cosmological parameters. Physical
    Review D 104, 043504.

    Examples
    --------
    >>> bc.tension(fit, null_fit, "sigma").is_bound
    True
    """
    both = [FittedModel.of(fit, None, thresholds) for fit in (fit_a, fit_b)]
    rng = np.random.default_rng(seed)
    labels, draws = _shared(both, var_names)
    sizes = [float(np.minimum(mixing.ess(x.T[:, None]), len(x)).min()) for x in draws]
    if min(sizes) < MIN_ESS + ESS_PER_DIMENSION * len(labels):
        raise InputError(
            f"{min(sizes):.0f} effective draws are too few to judge the tension in {len(labels)} "
            "dimensions. Sample more."
        )
    white = _whitened(draws, labels)
    fits = [mixtures.fitted(x, n / len(x), rng) for x, n in zip(white, sizes, strict=True)]
    sigma = _sigma(fits, seed, 40_000)
    again = [
        _sigma([_resampled(*pair, rng) for pair in zip(fits, white, strict=True)], seed, 8000)
        for _ in range(RESAMPLES)
    ]
    # Each posterior has to reach about halfway to the other, with a few draws to spare.
    reach = float(-np.sqrt(2) * special.ndtri(TAIL_DRAWS / min(sizes)))
    is_bound, sigma, error = sigma > reach, min(sigma, reach), float(np.std(again, ddof=1))
    error = np.nan if is_bound else error
    difference = draws[0][rng.integers(len(draws[0]), size=20_000)]
    difference = difference - draws[1][rng.integers(len(draws[1]), size=20_000)]
    doubts = unconverged(dict(zip(("The first fit", "The second fit"), both, strict=True)))
    finding = _finding(labels, sigma, error, is_bound, thresholds)
    return Tension(
        probability=float(special.erf(sigma / np.sqrt(2))),
        probability_mcse=float(error * np.sqrt(2 / np.pi) * np.exp(-(sigma**2) / 2)),
        sigma=sigma,
        sigma_mcse=error,
        is_bound=is_bound,
        table=(table := _table(labels, draws)),
        findings=[*doubts, finding.distrusted() if doubts else finding],
        charts=[_chart(table, difference)],
    )


@checks_order
def split_tension(
    fit: FitLike | FittedModel,
    model: ModelLike | None = None,
    var_names: Names = None,
    *,
    halves: Labels | None = None,
    seed: int = SEED,
    executor: Workers | None = None,
    data: TableLike | None = None,
    thresholds: Thresholds = DEFAULT,
) -> Tension:
    """A null test: refit to each half of the data, and measure the tension between the two.

    Both refits share the prior, which understates the tension.

    Parameters
    ----------
    fit : DataTree or path
        The fit.
    model : pymc.Model or bambi.Model
        The model that made it.
    var_names : str or list of str, optional
        The default is the leading parameters.
    halves : str or array-like, optional
        One of two labels for each observation, or the name of such data. The default is the first
        half of the rows against the second.
    seed : int, default 0
        Seeds the random numbers.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Where the refits run. The default is this machine's threads.
    data : DataFrame or path, optional
        A table, or a CSV or Parquet file, with a row for each observation in the model's order.
        Labels can then be given as the name of one of its columns.
    thresholds : Thresholds, optional
        Its `false_alarm` sets the level of the test.

    Returns
    -------
    Tension
        With `probability`, `sigma`, `sigma_mcse` and `is_bound`.

    References
    ----------
    Raveri and Doux (2021). Non-Gaussian estimates of tensions in cosmological parameters. Physical
    Review D 104, 043504.

    Examples
    --------
    >>> bc.split_tension(fit, model, "b").sigma < 3
    True
    """
    fitted = FittedModel.of(fit, model, thresholds, data)
    opened, units = fitted.need_model("A null test"), Units(fitted, groups=halves)
    units.check_independent()
    if halves is not None and units.n != 2:
        raise InputError(f"halves must have two labels; it has {units.n}.")
    first = np.arange(units.n) < units.n / 2
    if halves is None:
        first = np.concatenate([np.arange(len(own)) < len(own) / 2 for own in units.codes])
    refitter, config = fitted.refitter, SamplerConfig(tune=500, min_ess=800)
    jobs = [(units.weighted(side), [seed, at]) for at, side in enumerate((first, ~first))]
    fits, samplers = [], []
    for refit in run_jobs(lambda job: refitter(job[0], job[1], config), jobs, "Halves", executor):
        if refit.problem:
            raise InputError(
                f"The refit to one half {refit.problem}. Half of the data may be too little for "
                "this model."
            )
        samplers.append(refit.sampler)
        values = opened.reporting.reported(refitter.draws(refit), fitted.variables())
        fits.append(opened.reporting.as_fit(values, config.chains, fitted.fit))
    found = tension(
        fits[0], fits[1], var_names or fitted.leading(), seed=seed, thresholds=fitted.thresholds
    )
    table = found.table.rename(columns={"a": "first half", "b": "second half"})
    return replace(found, table=table, samplers=dict(Counter(samplers)))


def _shared(both: list[FittedModel], var_names: Names) -> tuple[list[str], list[np.ndarray]]:
    a, b = (fitted.fit for fitted in both)
    for fitted in both:
        fitted.check_unblinded()
    common = [name for name in a.posterior if name in b.posterior]
    asked = [var_names] if isinstance(var_names, str) else list(var_names or common)
    owners = [name if name in common else name.rpartition("[")[0] or name for name in asked]
    labels: list[str] = []
    columns: list[tuple] = []
    for name in chosen(owners, common, "both posteriors"):
        matched = aligned(b.posterior[name], a.posterior[name], f"{name} in the two fits")
        labels += a.labels(name)
        columns += zip(a.matrix(name), b.read(matched).reshape(b.n_draws, -1).T, strict=True)
    wanted = [label for name in asked for label in (a.labels(name) if name in common else [name])]
    wanted = chosen(wanted, labels, "both posteriors")
    if len(wanted) > MAX_DIMENSIONS:
        raise InputError(
            f"Tension works in up to {MAX_DIMENSIONS} dimensions; these variables have "
            f"{len(wanted):,}. Choose fewer with var_names."
        )
    pairs = [columns[labels.index(label)] for label in wanted]
    draws = [np.column_stack(side).astype(float) for side in zip(*pairs, strict=True)]
    if not all(np.isfinite(x).all() for x in draws):
        raise InputError(f"Some draws of {listing(wanted)} are NaN or infinite. Sample again.")
    return wanted, [x[evenly_spaced(len(x), MAX_DRAWS)] for x in draws]


def _whitened(draws: list[np.ndarray], labels: list[str]) -> list[np.ndarray]:
    """One linear map for both fits, which leaves the answer as it is."""
    scale = np.hypot(*(x.std(axis=0) for x in draws))
    scaled = [(x - draws[0].mean(axis=0)) / np.where(scale > 0, scale, 1) for x in draws]
    covariances = [np.atleast_2d(np.cov(x.T)) for x in scaled]
    if min(np.linalg.eigvalsh(covariance)[0] for covariance in covariances) < 1e-12:
        raise InputError(
            f"One of {listing(labels)} is constant, or follows from the others. Leave it out."
        )
    return [np.linalg.solve(np.linalg.cholesky(sum(covariances)), x.T).T for x in scaled]


def _sigma(fits: list[mixtures.Mixture], seed: int, size: int) -> float:
    difference = fits[0].minus(fits[1])
    tail = difference.tail(0 * difference.means[0], np.random.default_rng([seed, 1]), size)
    return float(abs(special.ndtri(max(tail, 1e-30) / 2)))


def _resampled(fit: mixtures.Mixture, x: np.ndarray, rng: np.random.Generator) -> mixtures.Mixture:
    """Whole stretches of draws are resampled, which keeps their autocorrelation."""
    blocks = np.array_split(x, BLOCKS)
    return mixtures.refined(
        fit, np.vstack([blocks[at] for at in rng.integers(BLOCKS, size=BLOCKS)]), 15
    )


def _table(labels: list[str], draws: list[np.ndarray]) -> pd.DataFrame:
    (a, b), sd = (x.mean(axis=0) for x in draws), np.hypot(*(x.std(axis=0) for x in draws))
    columns = {"a": a, "b": b, "difference": a - b, "sd": sd, "z": (a - b) / sd}
    return pd.DataFrame(columns, pd.Index(labels, name="parameter"))


def _finding(
    labels: list[str], sigma: float, error: float, is_bound: bool, thresholds: Thresholds
) -> Finding:
    critical = -special.ndtri(thresholds.false_alarm / 2)
    status = grading.above(
        np.inf if is_bound else sigma, warn=critical, fail=max(critical, DECISIVE_SIGMA)
    )
    message = _message(labels, status == "pass", sigma, error, is_bound)
    advice = "Look for a systematic error in one data set before you combine them."
    variable = labels[0] if len(labels) == 1 else ""
    return graded(CODE, status, message, advice, sigma, variable=variable, size=sigma)


def _message(labels: list[str], agree: bool, sigma: float, error: float, is_bound: bool) -> str:
    size = f"{sigma:.2f} sigma (Monte Carlo error {error:.1g})"
    if is_bound:
        size = f"more than {sigma:.1f} sigma, which is as far as these draws reach"
    verb = "agree" if agree else "disagree"
    return f"The fits {verb} on {listing(labels)}: the tension is {size}."


def _chart(table: pd.DataFrame, difference: np.ndarray) -> Chart:
    order = np.argsort(-table["z"].abs().to_numpy())[:2]
    names = [f"difference in {label}" for label in table.index[order]]
    caption = "Healthy: no difference lies within the bulk of the draws."
    if len(order) == 1:
        marks = [histogram(difference[:, 0]), mark("vline", 0, label="no difference", tone="alarm")]
        return Chart("Posterior of the difference", caption, names[0], "share of draws", marks)
    marks = [
        mark("points", *difference.T[order]),
        mark("points", 0, 0, label="no difference", tone="alarm"),
    ]
    return Chart("Posterior of the difference", caption, names[0], names[1], marks)
