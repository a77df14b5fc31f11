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
    depth: Depth
    n_sims: int
    executor: Workers | None = None
    checkpoint: Checkpoint | None = None


@dataclass(frozen=True)
class Check:
    """`names` has every code that it can give, apart by spaces.

    The first is the code of the finding that says it was skipped. A name without a dot is in the
    family of the first.
    """

    key: str
    title: str
    names: str
    run: Callable[[FittedModel, AuditOptions], Result]
    depth: Depth = "quick"

    @property
    def code(self) -> str:
        """The code of the finding that says it was skipped."""
        return self.names.split()[0]

    @property
    def codes(self) -> list[str]:
        """Every code that it can give."""
        return [name if "." in name else f"{self.family}.{name}" for name in self.names.split()]

    @property
    def is_own(self) -> bool:
        """Whether the user wrote it, so that its codes are unknown."""
        return self.family == "own"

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
