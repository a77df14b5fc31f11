"""What a check of the audit is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bayescheck.common.result import Result
from bayescheck.engine.case import Case


@dataclass(frozen=True)
class Run:
    """What a check is given. `refits` is false at the quick depth, and after failed convergence."""

    case: Case
    seed: int
    refits: bool
    n_sims: int
    executor: Any = None
    checkpoint: Any = None

    @property
    def simulation(self) -> dict[str, Any]:
        """The options that every check by simulation takes."""
        n_sims = min(self.n_sims, self.case.fit.n_draws)
        return {
            "n_sims": n_sims,
            "seed": self.seed,
            "executor": self.executor,
            "checkpoint": self.checkpoint,
        }


@dataclass(frozen=True)
class Check:
    """`code` is the code of the finding that says it was skipped."""

    key: str
    title: str
    code: str
    run: Callable[[Run], Result]
    depth: str = "quick"
