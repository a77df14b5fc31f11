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

    response: str
    terms: Mapping[str, frozenset[str]]
    """Each summand of the main formula, with the columns that it reads."""
    additionals: tuple[str, ...]
    family: str
    """Empty for a family of the user's own."""
    columns: frozenset[str]
    """Those of Bambi's frame and of the user's table."""
    index: frozenset[str]
    """The names that are only in the frame's index, where a formula cannot reach them."""

    def terms_in(self, column: str) -> list[str]:
        """The summands that read this column and no other."""
        return [term for term, read in self.terms.items() if read == {column} and "|" not in term]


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
    """The name of the distribution's location, if the model gives it one."""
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
    """The columns that enter through a basis of many curves."""
    groups: frozenset[str] = frozenset()
    """The columns whose levels have effects of their own."""
    kinds: Mapping[str, str] = field(default_factory=dict)
    """How each column was read."""
    dates: frozenset[str] = frozenset()
    table: frozenset[str] = frozenset()
    """The columns of the user's table. If one is given and has no time, there is none."""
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

    @property
    def is_cross_section(self) -> bool:
        """Whether the table has no time, and the model reads none from the order of the rows."""
        return bool(self.table) and "time" not in self.kinds.values() and not self.is_autoregressive

    def is_curved(self, column: str) -> bool:
        """Whether the model already has a power, a spline or another curve in this column."""
        degree = self.degrees.get(column, 0)
        is_transformed = not degree and bool(self.formula and self.formula.terms_in(column))
        has_power = any(base == column and self.degrees.get(p) for p, base in self.powers.items())
        return degree > 1 or is_transformed or has_power or column in self.splines

    def time_among(self, columns: tuple[str, ...]) -> str:
        """The one of these columns that is a time, or else the first."""
        return next((c for c in columns if self.kinds.get(c) == "time"), columns[0])
