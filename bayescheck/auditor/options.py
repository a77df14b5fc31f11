"""What a check of the audit is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.types import Workers
from bayescheck.common.result import Result
from bayescheck.refit.checkpoint import Checkpoint

Depth = Literal["quick", "standard", "deep"]
DEPTHS = get_args(Depth)


@dataclass(frozen=True)
class AuditOptions:
    """`refits` is false at the quick depth, and after failed convergence."""

    seed: int
    refits: bool
    n_sims: int
    executor: Workers | None = None
    checkpoint: Checkpoint | None = None


@dataclass(frozen=True)
class Check:
    """`code` is the code of the finding that says it was skipped."""

    key: str
    title: str
    code: str
    run: Callable[[FittedModel, AuditOptions], Result]
    depth: Depth = "quick"

    @property
    def family(self) -> str:
        """The family of its code."""
        return self.code.partition(".")[0]


def plain(check: Callable[[FittedModel], Result]) -> Callable[[FittedModel, AuditOptions], Result]:
    """A check that needs none of the audit's options."""
    return lambda fitted, _: check(fitted)


def seeded(check: Callable[..., Result]) -> Callable[[FittedModel, AuditOptions], Result]:
    """A check that needs only the audit's seed."""
    return lambda fitted, options: check(fitted, seed=options.seed)
