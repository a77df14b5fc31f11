"""One test of the residuals, and how a kind of test shares the false-alarm budget."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from bayescheck.common.charts import Chart
from bayescheck.common.remedies import RemedyKind
from bayescheck.data.covariates import Covariate

NOISE, MEAN, ORDER = "the shape of the noise", "the predictors", "the order of the data"
FITTED, ROW_ORDER = "the fitted values", "the row order"
# The tests whose z-score does not say which way the data depart from the model.
UNSIGNED = ("outlier", "bounds", "calibration", "groups", "group_spread", "group_slopes", "shift")


def has_levels(covariate: Covariate) -> bool:
    """Whether its values only name levels, so that their order and spacing mean nothing."""
    is_named = covariate.levels is not None and not covariate.is_time
    return is_named or covariate.kind in ("category", "group")


class Kind(NamedTuple):
    """A kind of misfit, whose findings have the code `predictive.<kind>`."""

    share: float
    """Its weight in the false-alarm budget, which its tests divide equally."""
    cause: str
    """The part of the model that is at fault."""


class Evidence(Protocol):
    """What a test from outside the battery knows of its own misfit. Only a rejection asks."""

    @property
    def size(self) -> float:
        """In residual standard deviations, or a correlation."""

    @property
    def remedy(self) -> RemedyKind:
        """The change that would cure it."""

    def message(self, name: str, label: Callable[[int], str]) -> str:
        """The misfit of the variable in words. `label` names a row."""

    def chart(self, name: str) -> Chart:
        """The picture that shows it."""


@dataclass(frozen=True, eq=False)
class Test:
    """`z` is standard normal under a correct model. `against` holds the covariates involved."""

    kind: str
    z: float
    informative: bool
    two_sided: bool = True
    against: tuple[Covariate, ...] = ()
    evidence: Evidence | None = None

    @property
    def p(self) -> float:
        """The p-value, before any allowance for other tests."""
        return float(2 * special.ndtr(-abs(self.z)) if self.two_sided else special.ndtr(-self.z))

    def doubled(self) -> "Test":
        """The test with twice the p-value, as the better of two."""
        size = abs(self.z) if self.two_sided else self.z
        z = -special.ndtri_exp(min(special.log_ndtr(-size) + np.log(2), np.log(0.5)))
        return replace(self, z=float(z * np.sign(self.z)))

    @property
    def columns(self) -> tuple[str, ...]:
        """The covariates involved, apart from those that are no column of the data."""
        return tuple(c.name for c in self.against if c.name not in (FITTED, ROW_ORDER))

    @property
    def direction(self) -> int:
        """1 for too much, too high or rising; -1 for the reverse; 0 where neither applies."""
        # Without evidence of its own, a sign against levels would come from their codes.
        is_coded = not self.evidence and any(map(has_levels, self.against))
        return 0 if self.kind in UNSIGNED or is_coded else int(np.sign(self.z))
