"""The part that each term of the model plays."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from bayescheck.checks.shared.arguments import checks_order
from bayescheck.common.findings import Finding
from bayescheck.common.result import Result
from bayescheck.graph.opening import ModelLike, WithRoles, open_model
from bayescheck.graph.terms.questions import how_to_answer


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Roles(Result, WithRoles):
    """Each term's role, by name. It is accepted wherever a model is, with these roles in force.

    Attributes
    ----------
    table : pandas.DataFrame
        Each term's `role`, its `distribution`, and the `reason` for the role.
    source : pymc.Model or bambi.Model
        The model, whose data are read afresh on each use.
    overrides : dict of str
        The roles that were set by hand.
    """

    title = "The model"

    def __getitem__(self, name: str) -> str:
        return str(self.table.loc[name, "role"])


@checks_order
def roles(model: ModelLike, overrides: Mapping[str, str] | None = None) -> Roles:
    """Show the role of each term of a model, and override any.

    A variable is a top-level "prior", a "group" effect, a non-centred "offset" or an "imputed"
    value. A Potential is "prior" or "likelihood". Only top-level priors are power-scaled.
    A Potential whose form could be either is "unknown", and checks that depend on it ask.

    Parameters
    ----------
    model : pymc.Model or bambi.Model
        The model to read.
    overrides : dict of str, optional
        Roles to set, by name, such as ``{"penalty": "prior"}``.

    Returns
    -------
    Roles
        Index it by name, or pass it to any check in place of the model.

    Examples
    --------
    >>> bc.roles(model)["sigma"]
    'prior'
    """
    graph = open_model(model, overrides)
    rows = {
        name: (role, graph.variables.describe(name), why)
        for name, (role, why) in graph.roles.terms.items()
    }
    table = pd.DataFrame.from_dict(rows, "index", columns=["role", "distribution", "reason"])
    unknown = graph.roles.named("unknown")
    findings = [_unsettled(name, graph.roles.terms[name].reason) for name in unknown]
    findings += [
        _inferred(name, *graph.roles.terms[name])
        for name in graph.variables.potentials
        if name not in unknown and name not in graph.overrides
    ]
    return Roles(
        source=graph.source,
        overrides=graph.overrides,
        table=table.rename_axis("term"),
        findings=findings,
    )


def _unsettled(name: str, reason: str) -> Finding:
    message = f"The graph does not settle whether {name} is prior or likelihood: it is {reason}."
    return Finding("input.roles", "skipped", message, how_to_answer(name), variable=name)


def _inferred(name: str, role: str, reason: str) -> Finding:
    message = f"{name} is taken as {role}: {reason}."
    advice = "bc.roles, or --role on the command line, can override that."
    return Finding("input.roles", "note", message, advice, variable=name)
