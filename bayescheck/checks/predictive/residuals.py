"""Quantile residuals beside the user's table, to plot against any of its columns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.checks.predictive.misfit.against import against_chart
from bayescheck.checks.predictive.misfit.tests import has_levels
from bayescheck.checks.shared.arguments import checks_order
from bayescheck.checks.shared.covariates import predictors
from bayescheck.checks.shared.fitted import SEED, FittedModel
from bayescheck.checks.shared.residuals import Residuals
from bayescheck.checks.shared.residuals import residuals as residuals_by_draw
from bayescheck.checks.shared.table_columns import censored_rows, table_rows
from bayescheck.common.charts import Chart
from bayescheck.common.errors import InputError
from bayescheck.common.result import Result
from bayescheck.common.tables import Table
from bayescheck.data.covariates import Covariate
from bayescheck.data.reading import TableLike
from bayescheck.fit.inference_data import FitLike
from bayescheck.fit.outcomes import Outcome
from bayescheck.graph.opening import ModelLike
from bayescheck.numerics.discrepancy import MIN_VARIANCE

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class QuantileResiduals(Result):
    """The result of `residuals`.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each observation: its `residual`, its `observed` and `fitted` values, and the
        columns of the table and of the model's data.
    variable : str
        The observed variable.
    groupings : frozenset of str
        The columns that were read as groups or categories, and so are plotted level by level.

    Examples
    --------
    >>> len(bc.residuals(fit, model).table)
    100
    """

    title = "Quantile residuals"

    variable: str
    groupings: frozenset[str]

    def shown_table(self) -> Table:
        """Give the table as it is displayed.

        Returns
        -------
        Table
            The residuals with the observed and fitted values, largest first.
        """
        own = self.table[["residual", "observed", "fitted"]]
        return Table.of(own.sort_values("residual", key=np.abs, ascending=False))

    def plot(self, against: str = "fitted") -> "Figure":
        """Draw the residuals against one column, with their local means.

        Parameters
        ----------
        against : str, default "fitted"
            A column of `table`: numbers, categories or dates. Rows that lack it are left out.

        Returns
        -------
        matplotlib.figure.Figure
            One panel.

        Raises
        ------
        InputError
            If there is no such column, or it is empty.
        """
        from matplotlib import dates

        from bayescheck.common.drawing import figure

        chart = _chart(self.variable, self.table, against, against in list(self.groupings))
        drawn = figure([chart])
        if (first := _first_date(self.table[against])) is not None:
            # A chart holds plain numbers, to seven digits, so its axis counts from the first date.
            axes, zero = drawn.axes[0], dates.date2num(first)
            axes.xaxis.set_ticks([])
            label = axes.get_xlabel()
            axes.set_xlabel("")
            calendar = axes.secondary_xaxis("bottom", (lambda x: x + zero, lambda x: x - zero))
            locator = dates.AutoDateLocator(maxticks=8)
            calendar.xaxis.set_major_locator(locator)
            calendar.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
            calendar.set_xlabel(label)
        return drawn


@checks_order
def residuals(
    fit: FitLike,
    model: ModelLike | None = None,
    *,
    data: TableLike | None = None,
    var_name: str | None = None,
    seed: int = SEED,
) -> QuantileResiduals:
    """Give each observation a residual that is standard normal under a correct model.

    The residual is the normal score of the value's place in its own distribution, for any
    likelihood. Where values can tie, as counts and censored times do, the place within the tie
    is drawn at random.

    Parameters
    ----------
    fit : DataTree or path
        The posterior draws.
    model : pymc.Model or bambi.Model, optional
        The fitted model. Without it, the fit must store its data and posterior predictive draws.
    data : pandas.DataFrame or path, optional
        A row for each observation. The result keeps its index and its columns; one that is
        called `residual`, `observed` or `fitted` gets the suffix `_data`.
    var_name : str, optional
        The observed variable, if there are several.
    seed : int, default 0
        Seeds the replicates and the breaking of ties.

    Returns
    -------
    QuantileResiduals
        `table` has a row for each observation, and `plot(against=name)` draws the residuals
        against any of its columns. A missing observation has no residual.

    Raises
    ------
    Unavailable
        If the variable lacks observed values or predictions.

    References
    ----------
    Dunn, P. K. and Smyth, G. K. (1996). Randomized quantile residuals. Journal of Computational
    and Graphical Statistics 5, 236-244.

    Examples
    --------
    >>> found = bc.residuals(null_fit, null_model)
    >>> found.table.columns.tolist()
    ['residual', 'observed', 'fitted', 'x']
    >>> bool(found.table["residual"].corr(found.table["x"]) > 0.8)
    True
    >>> figure = found.plot(against="x")
    """
    fitted = FittedModel.of(fit, model, data=data)
    fitted.check_plain()
    outcome = fitted.with_data(var_name)
    found = residuals_by_draw(fitted, outcome, seed)
    means = found.replicates if found.fitted is None else found.fitted
    own = pd.DataFrame(
        {"residual": _one_each(found, seed), "observed": found.y, "fitted": means.mean(axis=0)},
        index=found.positions,
    )
    table = _beside_columns(fitted, outcome, own)
    charts = [_chart(outcome.name, table, "fitted")]
    groupings = frozenset(c.name for c in predictors(fitted, outcome) if has_levels(c))
    return QuantileResiduals(
        findings=[], table=table, charts=charts, variable=outcome.name, groupings=groupings
    )


def _one_each(found: Residuals, seed: int) -> np.ndarray:
    """One residual for each observation, with variance one."""
    rng, n = np.random.default_rng([seed, 1]), len(found.y)
    replicates = found.replicates
    ties = np.count_nonzero(replicates == found.y, axis=0)
    can_tie = (ties > 0) | np.all(replicates % 1 == 0)
    if found.pooled:
        rank = np.count_nonzero(replicates < found.y, axis=0) + rng.random(n) * (ties + 1)
        return np.where(ties > 0, special.ndtri(rank / (len(replicates) + 1)), found.z[0])
    # The variance over the draws is what the fit absorbs: an observation's leverage.
    kept = np.maximum(1 - found.z.var(axis=0) / np.maximum(found.typical**2, 1), MIN_VARIANCE)
    # A mean over the draws would undo the random breaking of ties.
    drawn = found.z[rng.integers(len(found.z), size=n), np.arange(n)]
    return np.where(can_tie, drawn, found.typical / np.sqrt(kept))


def _beside_columns(fitted: FittedModel, outcome: Outcome, own: pd.DataFrame) -> pd.DataFrame:
    """The residuals, indexed by their elements, beside the table and the model's other data."""
    data, rows = fitted.data, _table_rows(fitted, outcome, own.index.to_numpy())
    given = data.columns if data is not None and rows is not None else []
    known = {c.name: _decoded(c) for c in predictors(fitted, outcome) if c.name not in given}
    columns = pd.DataFrame(known, index=own.index)
    if data is None or rows is None:
        return _joined(own, columns).sort_index(kind="stable")
    own = _joined(own, columns).set_axis(rows)
    own = own.reindex(range(len(data))) if own.index.is_unique else own.sort_index(kind="stable")
    beside = data.iloc[own.index]
    return _joined(own, beside.set_axis(own.index)).set_axis(beside.index)


def _joined(own: pd.DataFrame, columns: pd.DataFrame) -> pd.DataFrame:
    renamed = columns.rename(columns=lambda name: f"{name}_data" if name in own else name)
    return pd.concat([own, renamed], axis=1)


def _table_rows(fitted: FittedModel, outcome: Outcome, elements: np.ndarray) -> np.ndarray | None:
    """The table's row for each of these elements of the outcome, if the table has them all."""
    assert outcome.data is not None
    restated, sampled = fitted.restated(outcome.name), fitted.sampled(outcome.name)
    if restated and restated.borrowed:
        rows = censored_rows(fitted, outcome.data.to_numpy().ravel(), len(restated.positions))
    else:
        rows = table_rows(fitted, outcome.name)
    if rows is not None and sampled and sampled.source is not None:
        rows = rows.reshape(int(np.prod(sampled.elements)), -1)[sampled.source].ravel()
    return None if rows is None else rows[elements]


def _decoded(covariate: Covariate) -> np.ndarray:
    """A covariate's values as its levels or dates, if it has them."""
    if covariate.origin is not None:
        return (covariate.origin + pd.to_timedelta(covariate.values, "D")).to_numpy()
    if covariate.levels is not None:
        return covariate.levels[covariate.values.astype(int)].to_numpy()
    return covariate.values


def _first_date(column: pd.Series) -> pd.Timestamp | None:
    return _as_dates(column).min() if _is_dated(column) else None


def _is_dated(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) in ("datetime64", "datetime", "date", "period")


def _as_dates(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    return pd.to_datetime(column).dt.tz_localize(None)


def _chart(name: str, table: pd.DataFrame, against: Any, is_grouping: bool = False) -> Chart:
    choices = table.columns.tolist()
    if not isinstance(against, str | int) or against not in choices:
        raise InputError(f"against={against!r} is not one of: {', '.join(map(str, choices))}.")
    column = table[against].astype("category") if is_grouping else table[against]
    values, levels = _as_numbers(column)
    kept = np.isfinite(values) & table["residual"].notna().to_numpy()
    if not kept.any():
        raise InputError(f"{against} has no value for any row that has a residual.")
    covariate = Covariate(str(against), values[kept], levels=levels)
    z = table["residual"].to_numpy()[kept]
    return against_chart(f"{name} against {against}", covariate, z, "residual")


def _as_numbers(column: pd.Series) -> tuple[np.ndarray, pd.Index | None]:
    """Numbers as they are, dates and durations in days, and anything else as codes of levels."""
    if _is_dated(column):
        column = _as_dates(column) - _first_date(column)
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    if column.dtype.kind in "fiu":
        return column.to_numpy(float, na_value=np.nan), None
    codes, levels = pd.factorize(column)
    return np.where(codes < 0, np.nan, codes), pd.Index(levels)
