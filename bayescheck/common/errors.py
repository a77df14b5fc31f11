"""The errors that users see, and the guards on arguments that raise them."""

from collections.abc import Collection
from numbers import Integral, Real


class InputError(ValueError):
    """Input that cannot be used. The message names the culprit, the cause and the remedy.

    Examples
    --------
    >>> bc.kfold(fit, model, k=1)
    Traceback (most recent call last):
    bayescheck.common.errors.InputError: k must be a whole number from 2 to 1,000,000,000; got 1.
    """


class Unavailable(InputError):
    """Sound input that lacks what one check needs. The audit lists that check as skipped.

    Parameters
    ----------
    reason : str
        What is lacking.
    remedy : str, optional
        How to supply it.

    Examples
    --------
    >>> try:
    ...     bc.loo(fit)
    ... except bc.Unavailable as why:
    ...     print(why.reason)
    The fit has no log-likelihood.
    """

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason, remedy)
        self.reason = reason
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.reason} {self.remedy}".strip()


class RefitsFailed(Unavailable):
    """A check was tried, but its refits gave no result. The audit warns of that."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def check_count(name: str, value: object, least: int, most: int = 10**9) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}; got {value!r}.")


def check_between(name: str, value: object, low: float, high: float = float("inf")) -> None:
    """Both ends are excluded."""
    if not isinstance(value, Real) or not low < float(value) < high:
        bounds = f"above {low:g}" if high == float("inf") else f"between {low:g} and {high:g}"
        raise InputError(f"{name} must be a number {bounds}; got {value!r}.")
