"""What users may pass as a model. PyMC is imported only once there is one to open."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import pymc as pm

    from bayescheck.graph.model import ModelGraph


class BambiModel(Protocol):
    """A `bambi.Model`, described by its members because Bambi need not be installed."""

    @property
    def formula(self) -> Any: ...
    def build(self) -> None: ...


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class WithRoles:
    """A user's model and the roles that they set. Its data are read afresh on each use."""

    source: "pm.Model | BambiModel"
    overrides: Mapping[str, str]


type ModelLike = pm.Model | BambiModel | WithRoles


def is_model(value: object) -> bool:
    """Whether the value is a `ModelLike`, found without importing PyMC or Bambi."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__}
    return isinstance(value, WithRoles) or bool(kinds & {("pymc", "Model"), ("bambi", "Model")})


def open_model(
    model: "ModelLike | ModelGraph", overrides: Mapping[str, str] | None = None
) -> "ModelGraph":
    """The model's graph as its data stand now, with these roles beside any that it carries."""
    from bayescheck.graph.model import ModelGraph
    from bayescheck.graph.recent import recent_graph

    if isinstance(model, ModelGraph) and not overrides:
        return model
    if isinstance(model, WithRoles | ModelGraph):
        return recent_graph(model.source, {**model.overrides, **(overrides or {})})
    return recent_graph(model, overrides or {})
