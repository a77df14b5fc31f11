"""Test statistics for predictive checks. Each maps (draw, observation) to one value a draw."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayescheck.common.errors import InputError, check_choice


def _standard_moment(y: np.ndarray, order: int) -> np.ndarray:
    centred = y - y.mean(axis=1, keepdims=True)
    return (centred**order).mean(axis=1) / y.var(axis=1) ** (order / 2)


def _autocorrelation(y: np.ndarray) -> np.ndarray:
    centred = y - y.mean(axis=1, keepdims=True)
    return np.vecdot(centred[:, 1:], centred[:, :-1]) / np.vecdot(centred, centred)


def _sd(y: np.ndarray) -> np.ndarray:
    return np.sqrt(y.var(axis=1) * y.shape[1] / np.float64(y.shape[1] - 1))


BUILT_IN: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda y: y.mean(axis=1),
    "median": lambda y: np.median(y, axis=1),
    "sd": _sd,
    "var": lambda y: _sd(y) ** 2,
    "min": lambda y: y.min(axis=1),
    "max": lambda y: y.max(axis=1),
    "range": lambda y: np.ptp(y, axis=1),
    "iqr": lambda y: np.subtract(*np.quantile(y, [0.75, 0.25], axis=1)),
    "skew": lambda y: _standard_moment(y, 3),
    "kurtosis": lambda y: _standard_moment(y, 4) - 3,
    "zeros": lambda y: (y == 0).mean(axis=1),
    "dispersion": lambda y: _sd(y) ** 2 / y.mean(axis=1),
    "autocorrelation": _autocorrelation,
}
DISCREPANCIES = ("chi2", "deviance")
SPELLINGS = {"std": "sd", "variance": "var", "skewness": "skew"} | dict.fromkeys(
    ("chi-squared", "chi_squared", "chisq"), "chi2"
)


@dataclass(frozen=True)
class Statistic:
    """A built-in statistic or discrepancy, by name, or a user's function."""

    name: str
    function: Callable[..., Any] | None = None
    takes_params: bool = False

    @classmethod
    def of(cls, statistic: str | Callable[..., Any]) -> "Statistic":
        """From a built-in's name, `T(y)` or `T(y, params)`."""
        if not callable(statistic):
            name = SPELLINGS.get(statistic, statistic) if isinstance(statistic, str) else statistic
            check_choice("statistic, unless it is a function,", name, [*BUILT_IN, *DISCREPANCIES])
            return cls(name)
        try:
            parameters = list(inspect.signature(statistic).parameters.values())
        except ValueError:  # Python's own max and min have no signature.
            parameters = []
        needed = [
            p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
        ]
        name = getattr(statistic, "__name__", "<lambda>").replace("<lambda>", "T")
        return cls(name, statistic, len(needed) > 1)

    @property
    def is_discrepancy(self) -> bool:
        """Whether it is a built-in that depends on the parameters, and so needs the model."""
        return self.function is None and self.name in DISCREPANCIES

    def __call__(self, data: np.ndarray, params: dict[str, np.ndarray]) -> np.ndarray:
        """One value for each data set in `data`, and the matching draw of `params`."""
        with np.errstate(all="ignore"):
            if self.function is None:
                return BUILT_IN[self.name](data.reshape(len(data), -1).astype(float))
            return np.array([self._one(data, params, draw) for draw in range(len(data))])

    def _one(self, data: np.ndarray, params: dict[str, np.ndarray], draw: int) -> float:
        assert self.function is not None
        # Copies, so that a function that sorts in place cannot change the user's fit.
        extra = [{name: v[draw].copy() for name, v in params.items()}] if self.takes_params else []
        value = np.asarray(self.function(data[draw].copy(), *extra))
        if value.size != 1 or value.dtype.kind not in "fiub":
            raise InputError(
                f"The statistic {self.name} must return one number; it returned "
                f"{value.dtype} of shape {value.shape}."
            )
        return float(value.item())


def exceeds(replicated: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """1 where the replicate's statistic is larger, 0 where smaller, and one half for a tie."""
    tied = np.isclose(replicated, observed, rtol=1e-12, atol=0)
    return np.where(tied, 0.5, replicated > observed)
