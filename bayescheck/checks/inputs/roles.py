"""The part that each term of the model plays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.common.text import listing
from bayescheck.graph.opening import WithRoles, open_model


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Roles(Result, WithRoles):
    """Accepted wherever a model is, with these roles in force."""

    title = "The model"

    def __getitem__(self, name: str) -> str:
        return str(self.table.loc[name, "role"])


def roles(model: Any, overrides: Mapping[str, str] | None = None) -> Roles:
    """Show each term's role, and override any: `bc.roles(model, {"penalty": "prior"})`.

    A variable is a top-level "prior", a "group" effect, a non-centred "offset" or an "imputed"
    value. A Potential is "prior" or "likelihood". Only top-level priors are power-scaled.
    """
    graph = open_model(model, overrides)
    rows = {
        name: (role, graph.variables.describe(name), why)
        for name, (role, why) in graph.roles.terms.items()
    }
    table = pd.DataFrame.from_dict(rows, "index", columns=["role", "distribution", "reason"])
    findings = []
    if unknown := graph.roles.named("unknown"):
        message = f"The graph does not settle whether {listing(unknown)} is prior or likelihood."
        advice = f'Pass bc.roles(model, {{"{unknown[0]}": "prior"}}) as the model, or "likelihood".'
        findings.append(Finding("input.roles", "skipped", message, advice))
    for name in graph.variables.potentials:
        if name not in unknown and name not in graph.overrides:
            message = f"{name} is taken as {graph.roles.terms[name].role}: {graph.roles.terms[name].reason}."
            findings.append(Finding("input.roles", "note", message, "bc.roles can override that."))
    return Roles(
        source=graph.source,
        overrides=graph.overrides,
        table=table.rename_axis("term"),
        findings=findings,
    )
