"""What to change about a model or its sampling, as data."""

from dataclasses import dataclass
from typing import Literal, get_args

from bayescheck.common.errors import check_choice

RemedyKind = Literal[
    # The likelihood.
    "negative_binomial",
    "beta_binomial",
    "zero_inflation",
    "hurdle",
    "student_t",
    "skew",
    "left_skew",
    "mixture",
    "bounded",
    "free_scale",
    "modelled_scale",
    "narrower",
    # The mean.
    "intercept",
    "term",
    "bend",
    "interaction",
    "link",
    "group_intercepts",
    "group_slopes",
    "group_predictor",
    "robust_effects",
    "autoregression",
    "step",
    "trend",
    "season",
    "spatial_field",
    "scale_in_time",
    "correlated_outcomes",
    "time_varying_effect",
    "rounding",
    # The priors and the data.
    "widen_prior",
    "narrow_prior",
    "justify_prior",
    "check_rows",
    # The computation.
    "non_centred",
    "target_accept",
    "more_draws",
    "reparameterise",
    "refit",
    "temper",
]


@dataclass(frozen=True)
class Remedy:
    """A change that would cure a finding.

    Parameters
    ----------
    kind : str
        Which change, such as ``"negative_binomial"`` or ``"term"``.
    variable : str, optional
        The model's variable to change.
    columns : tuple of str, optional
        The covariates, groups or times that the change involves.

    Examples
    --------
    >>> bc.Remedy("term", "y", ("age",)).columns
    ('age',)
    """

    kind: RemedyKind
    variable: str = ""
    columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, get_args(RemedyKind))
        object.__setattr__(self, "columns", tuple(self.columns))
