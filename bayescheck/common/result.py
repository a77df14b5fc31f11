"""The shape that every check's result shares."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from bayescheck.common.charts import Chart
from bayescheck.common.findings import Finding, worst_first
from bayescheck.common.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """Findings, a table of unrounded numbers and plots. Each check adds fields of its own.

    Attributes
    ----------
    findings : list of Finding
        What the check concluded.
    table : pandas.DataFrame
        Its numbers.
    charts : list
        Its plots, as plain data.
    samplers : dict of int
        How many of its refits each sampler made.

    Examples
    --------
    >>> isinstance(bc.waic(fit, model), bc.Result)
    True
    """

    title: ClassVar[str] = "Result"

    findings: list[Finding]
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    charts: list[Chart] = field(default_factory=list)
    samplers: dict[str, int] = field(default_factory=dict)

    def plot(self) -> "Figure":
        """Draw all of this result's plots.

        Returns
        -------
        matplotlib.figure.Figure
            One panel for each plot.
        """
        from bayescheck.common.drawing import figure

        return figure(self.charts)

    def shown_table(self) -> Table:
        """Give the table as it is displayed.

        Returns
        -------
        Table
            Plain data. Long tables put their worst rows first.
        """
        return Table.of(self.table)

    def __rich__(self) -> Any:
        from bayescheck.common import display

        return display.Group(
            display.Text(self.title, "bold"),
            display.table_lines(self.shown_table()),
            display.finding_lines(worst_first(self.findings)),
        )

    def __repr__(self) -> str:
        from bayescheck.common.display import plain_text

        return plain_text(self.__rich__())

    def _repr_html_(self) -> str:
        from bayescheck.common.display import findings_html, table_html

        body = table_html(self.shown_table()) + findings_html(worst_first(self.findings))
        return f"<div><h4>{self.title}</h4>{body}</div>"
