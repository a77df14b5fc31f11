"""The lines between pass, warn and fail."""

from dataclasses import dataclass, fields

from bayescheck.common.errors import InputError, check_between

# How the audit spends its false-alarm rate. The rest is held back for alarms that are not tests,
# such as a stray divergence.
SHARES = {
    "misfit": 0.76,
    "pit": 0.04,
    "convergence": 0.04,
    "sensitivity": 0.04,
    "calibration": 0.08,
}


@dataclass(frozen=True)
class Thresholds:
    """Limits that the checks grade against."""

    false_alarm: float = 0.05
    """How often the whole audit may alarm on a correct model."""
    rhat: float = 1.01
    """Warn above this R-hat, unless chance among many parameters explains it."""
    rhat_fail: float = 1.05
    ess_per_chain: float = 100
    """Warn below this effective sample size for each chain; fail below it in total."""
    divergences: float = 0.01
    """Any divergence warns; this share of the draws fails, or a quarter of it in a funnel."""
    tree_depth: float = 0.05
    """Warn when this share of the draws hit the limit on tree depth."""
    bfmi: float = 0.3
    sensitivity: float = 0.05
    misfit_warn: float = 0.02
    """A significant misfit smaller than this, in residual standard deviations, is a note."""
    misfit_fail: float = 0.1
    """A misfit must be at least this large to fail."""

    def __post_init__(self) -> None:
        for field in fields(self):
            check_between(field.name, getattr(self, field.name), 0)
        check_between("false_alarm", self.false_alarm, 0, 1)

    def budget(self, family: str) -> float:
        return self.false_alarm * SHARES[family]


DEFAULT = Thresholds()


def check_thresholds(thresholds: object) -> None:
    """Refuse anything but a `Thresholds`."""
    if not isinstance(thresholds, Thresholds):
        raise InputError(f"thresholds must be a bc.Thresholds; got {type(thresholds).__name__}.")
