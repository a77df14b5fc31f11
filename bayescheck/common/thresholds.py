"""The lines between pass, warn and fail."""

from dataclasses import dataclass, fields

from bayescheck.common.errors import InputError, check_between

# How the audit spends its false-alarm rate: a judgement, which favours the tests that name a
# fault. The rest is held back for alarms that are not tests, such as a stray divergence.
SHARES = {
    "misfit": 0.76,
    "pit": 0.04,
    "convergence": 0.04,
    "sensitivity": 0.04,
    "calibration": 0.08,
}


@dataclass(frozen=True)
class Thresholds:
    """The cut-offs that the audit and each check grade against.

    Parameters
    ----------
    false_alarm : float, default 0.05
        How often the whole audit may raise an alarm on a correct model.
    rhat : float, default 1.01
        Warn above this R-hat (Vehtari et al., 2021), unless chance among many parameters
        explains it.
    rhat_fail : float, default 1.05
        Fail above this R-hat: a judgement, as the chains' means then differ by a third of a
        standard deviation.
    ess_per_chain : float, default 100
        Warn below this effective sample size for each chain (Vehtari et al., 2021); fail below it
        in total.
    divergences : float, default 0.01
        Any divergence warns. This share of the draws fails, or a quarter of it in a funnel: a
        judgement, as 1% of the mass is enough to move the end of an interval.
    tree_depth : float, default 0.05
        Warn when this share of the draws hit the limit on tree depth, as PyMC does.
    bfmi : float, default 0.3
        Warn below this energy fraction (Betancourt, 2016).
    sensitivity : float, default 0.05
        A quantity is sensitive to a prior or the likelihood from here (Kallioinen et al., 2024).
    misfit_warn : float, default 0.02
        A significant misfit of fewer residual standard deviations is a note: a judgement, as it
        accounts for 0.04% of the residual variance.
    misfit_fail : float, default 0.1
        A misfit must be this large to fail: 1% of the residual variance.

    Examples
    --------
    >>> strict = bc.Thresholds(ess_per_chain=1000)
    >>> bc.audit(fit, model, "quick", thresholds=strict).verdict
    'warn'
    """

    false_alarm: float = 0.05
    rhat: float = 1.01
    rhat_fail: float = 1.05
    ess_per_chain: float = 100
    divergences: float = 0.01
    tree_depth: float = 0.05
    bfmi: float = 0.3
    sensitivity: float = 0.05
    misfit_warn: float = 0.02
    misfit_fail: float = 0.1

    def __post_init__(self) -> None:
        for field in fields(self):
            check_between(field.name, getattr(self, field.name), 0)
        check_between("false_alarm", self.false_alarm, 0, 1)

    def budget(self, family: str) -> float:
        """Give one family of tests its share of the false-alarm rate.

        Parameters
        ----------
        family : {"misfit", "pit", "convergence", "sensitivity", "calibration"}
            The tests.

        Returns
        -------
        float
            The level that they share.
        """
        return self.false_alarm * SHARES[family]


DEFAULT = Thresholds()


def check_thresholds(thresholds: object) -> None:
    """Refuse anything but a `Thresholds`."""
    if not isinstance(thresholds, Thresholds):
        raise InputError(f"thresholds must be a bc.Thresholds; got {type(thresholds).__name__}.")
