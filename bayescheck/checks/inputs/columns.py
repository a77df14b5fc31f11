"""How each column of the table was read, and which were not tested."""

import pandas as pd

from bayescheck.checks.shared.covariates import readings
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.errors import Unavailable
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import listing
from bayescheck.data.covariates import Covariate, numbered

UNTESTED = {"outcome": "it holds the outcome, or is tied to it", "label": "it only names the rows"}
OVERRIDE = 'kinds={"name": "measurement"}, or --kind on the command line, changes how one is read.'


def columns(fitted: FittedModel) -> Result:
    """Each column's kind, whether the model uses it, and whether it was tested."""
    found: dict[str, Covariate] = {}
    for outcome in fitted.tested:
        try:
            own = readings(fitted, outcome) if outcome.data is not None else []
        except Unavailable:  # The predictive checks give the reason.
            continue
        found |= {c.name: c for c in own if c.used or c.name not in found}
    names = dict.fromkeys([*(() if fitted.data is None else fitted.data.columns), *found])
    rows = {name: _row(found[name]) if name in found else _absent(fitted, name) for name in names}
    table = pd.DataFrame.from_dict(rows, "index", columns=["read as", "in the model", "tested"])
    untested = [name for name, row in rows.items() if row[2] != "yes" and row[0] != "outcome"]
    message = f"The residuals were not tested against {listing(untested)}."
    findings = [Finding("input.columns", "note", message, OVERRIDE)] * bool(untested)
    return Result(findings=findings, table=table.rename_axis("column"))


def _row(column: Covariate) -> tuple[str, str, str]:
    why = UNTESTED.get(column.kind)
    if column.levels is not None and len(column.distinct[0]) > 2 and not column.is_grouping:
        why = why or "too few rows share a level"
    return column.kind, "yes" if column.used else "no", f"no: {why}" if why else "yes"


def _absent(fitted: FittedModel, name: str) -> tuple[str, str, str]:
    assert fitted.data is not None
    if fitted.kinds.get(name) == "ignore":
        return "ignored", "", "no: it was set aside"
    if numbered(name, fitted.data[name], False) is None:
        return "", "", "no: it is constant, or mostly missing"
    return "", "", "no: it repeats another column, or its rows match no tested outcome"
