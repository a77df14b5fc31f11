"""What a model says of one outcome, in a regression's terms. It holds no estimates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

type Support = Literal[
    "real", "positive", "unit", "count", "trials", "binary", "category", "angle", "unknown"
]
type Scale = Literal["none", "fixed", "free", "modelled"]


@dataclass(frozen=True)
class Formula:
    """A Bambi model as it was written."""

    main: str
    additionals: tuple[str, ...]
    family: str
    scale: str
    """The name of the family's parameter for the spread, if it has one."""
    terms: Mapping[str, frozenset[str]]
    """Each term of the main formula, with the columns that it reads."""
    dtypes: Mapping[str, str]
    """NumPy's letter for the type of each column of the frame."""


@dataclass(frozen=True)
class Regression:
    """The defaults describe an outcome of which nothing is known."""

    name: str = "y"
    family: str = ""
    """PyMC's name for the distribution, without any censoring, truncation or extra zeros."""
    support: Support = "unknown"
    link: str = ""
    scale: Scale = "none"
    mean: str = "mu"
    """The name of the linear predictor, if the model gives it one."""
    is_logged: bool = False
    is_positive: bool = False
    """Whether every observed value is above zero."""
    is_censored: bool = False
    is_truncated: bool = False
    is_mixture: bool = False
    zeros: Literal["", "inflated", "hurdle"] = ""
    is_autoregressive: bool = False
    degrees: Mapping[str, int] = field(default_factory=dict)
    """For each column, the highest power of it among the predictors."""
    powers: Mapping[str, str] = field(default_factory=dict)
    """Each column that is a power of another, with that other."""
    splines: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    """The columns whose levels have effects of their own."""
    kinds: Mapping[str, str] = field(default_factory=dict)
    """How each column was read."""
    containers: frozenset[str] = frozenset()
    """The names of the model's `pm.Data`."""
    formula: Formula | None = None

    @property
    def is_discrete(self) -> bool:
        """Whether the outcome is a count or a category."""
        return self.support in ("count", "trials", "binary", "category")

    @property
    def can_be_logged(self) -> bool:
        """Whether a logarithm of the outcome would be defined, and not be a second one."""
        is_plain = self.support == "real" and self.link in ("", "identity")
        return is_plain and self.is_positive and not self.is_logged
