"""Finds what would give a hidden value away despite its offset."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg, special

from bayescheck.common.errors import InputError
from bayescheck.common.text import listing
from bayescheck.fit.inference_data import Fit

if TYPE_CHECKING:
    from bayescheck.graph.model import ModelGraph

ONE_SIGMA = (0.16, 0.84)
"""Quantiles that lie two standard deviations apart in a normal distribution."""
MIN_RETURNS = 5
"""A chain that comes back to one exact value this often does not do so by chance."""
ATOM_SHARE = 0.1
"""The share of the moves that marks a point mass. Rounding in a text file gives less."""
ATOM_EXCESS = 5
"""A rarer point mass still has this many times the visits of any other value."""
TAIL, SHOULDER = 0.05, 0.25
"""A tail's length is measured beyond the first quantile, in units of the gap to the second."""
SHORT_TAIL = (0.3, 0.8)
"""Limits on that length for few and for many draws. A half-normal has 0.25, a normal about 2."""
FALSE_REFUSAL = 1e-4
"""Between those limits, the chance that independent normal draws are taken to have an edge."""
FAR = 40.0
"""An unconstrained distance at which a bounded variable has met its bound, to double precision."""
ROUNDING = 1e-3
"""Variation below this share of a variable's own is rounding, as in single precision."""
CURVED = 0.1
"""Where squares and products cut a linear fit's residual to this share, the relation is curved."""
MAX_PAIRED = 12
"""Elements that are searched for a curved relation, whose terms grow as the square."""
DRAWS_PER_TERM = 5
"""With fewer, a regression would fit the noise."""


def related(model: "ModelGraph", hidden: list[str]) -> set[str]:
    """Sources of hidden Deterministics, and all that follows from those or from the hidden."""
    found = set(hidden).union(
        *(model.dependencies.parents(n) for n in hidden if n in model.variables.derived)
    )
    # Parents come before their children in `free`.
    for name in [*model.variables.free, *model.variables.derived]:
        if found.intersection(model.dependencies.parents(name)):
            found.add(name)
    return found | {name for name in model.variables.derived if name + "_unobserved" in found}


def width(draws: np.ndarray) -> np.ndarray:
    """A standard deviation of each element that heavy tails do not inflate."""
    low, high = np.nanquantile(draws.astype(float), ONE_SIGMA, axis=0)
    return (high - low) / 2


def check_hideable(fit: Fit, model: "ModelGraph | None", hidden: list[str]) -> None:
    """Refuse variables whose shifted draws would still show where they lie."""
    for name in hidden:
        if reason := _reason(fit.values(name), model, name):
            raise InputError(
                f"{name} cannot be blinded: {reason}. Hide a continuous, unconstrained quantity "
                "in its place, or do not share this fit."
            )
    matrices = sorted((fit.matrix(name) for name in hidden), key=len)
    if _is_curved(_varying(np.vstack(matrices).T)[:, :MAX_PAIRED]):
        raise InputError(
            f"{listing(hidden)} cannot be blinded together: one value is a curved function of "
            "others, and the slope shows where they lie. Hide one, and the rest are withheld."
        )


def _reason(values: np.ndarray, model: "ModelGraph | None", name: str) -> str:
    draws = _varying(values)
    is_whole = draws.size and not (draws % 1).any()
    if values.dtype.kind != "f" or is_whole or any(map(_has_atom, draws.T)):
        return "it is discrete, or has a point mass, whose known values would show the offset"
    if _has_fixed_sum(values):
        return "its elements have a fixed sum, which ties their offsets and spreads to their values"
    if _has_edge(draws) or (model is not None and _meets_bound(model, name, values)):
        return "its draws end at a bound or a sharp edge, whose place would show the offset"
    return ""


def _varying(values: np.ndarray) -> np.ndarray:
    """As (draw, element). A constant element, such as a reference level, is no result."""
    draws = values.reshape(len(values), -1).astype(float)
    draws = draws[:, np.isfinite(draws).any(axis=0)]
    draws = draws[np.isfinite(draws).all(axis=1)]
    return draws[:, (draws != draws[:1]).any(axis=0)] if len(draws) else draws[:, :0]


def _has_atom(draws: np.ndarray) -> bool:
    """A sampler that stays in place repeats a value too, so only returns to it count."""
    moves = draws[np.r_[True, draws[1:] != draws[:-1]]]
    second, first = np.sort(np.unique(moves, return_counts=True)[1])[-2:]
    return bool(first >= max(MIN_RETURNS, min(ATOM_SHARE * len(moves), ATOM_EXCESS * second)))


def _has_fixed_sum(values: np.ndarray) -> bool:
    """Along any one axis, or over all the elements."""
    return any(
        (width(array.sum(axis, dtype=float)) < ROUNDING * width(array).max(axis - 1)).any()
        for array in (values, values.reshape(len(values), -1))
        for axis in range(1, array.ndim)
    )


def _has_edge(draws: np.ndarray) -> bool:
    """Whether a tail is shorter than chance would leave that of a normal distribution."""
    if not draws.size:
        return False
    tail, shoulder = special.ndtri([TAIL, SHOULDER])
    nearest = special.ndtri(1 - (FALSE_REFUSAL / (2 * draws.shape[1])) ** (1 / len(draws)))
    limit = np.clip((tail - nearest) / (shoulder - tail), *SHORT_TAIL)
    sides = np.quantile(np.hstack([draws, -draws]), [0, TAIL, SHOULDER], axis=0)
    return bool((sides[1] - sides[0] < limit * (sides[2] - sides[1])).any())


def _meets_bound(model: "ModelGraph", name: str, values: np.ndarray) -> bool:
    """Whether the draws come within a standard deviation of a bound that the model states."""
    if name not in (*model.variables.free, *model.variables.derived):
        return False
    steps = np.zeros((5, model.space.size))
    for free, part in model.space.parts.items():
        if not model.variables.is_discrete(free):
            steps[:, part] = FAR * np.array([0, -1, -2, 1, 2])[:, None]
    with np.errstate(all="ignore"):
        probed = model.reporting.reported(
            model.space.constrain(model.space.origin + steps)[0], [name]
        )[name]
    if probed.shape[1:] != values.shape[1:]:
        return False
    near, far = probed[1::2], probed[2::2]
    bounds = np.where(np.isclose(near, far) & (near != probed[0]), far, np.nan)
    ends = np.array([np.nanmin(values, axis=0), np.nanmax(values, axis=0)])
    return bool((np.abs(ends[:, None] - bounds) < width(values)).any())


def _residual_sd(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.std(y - x @ linalg.lstsq(x, y, lapack_driver="gelsy")[0]))


def _is_curved(draws: np.ndarray) -> bool:
    size = draws.shape[1]
    if size < 2 or len(draws) < DRAWS_PER_TERM * size * (size + 1) / 2:
        return False
    z = (draws - draws.mean(axis=0)) / draws.std(axis=0)
    left, right = np.triu_indices(size)
    for at in range(size):
        line = np.c_[np.ones(len(z)), np.delete(z, at, axis=1)]
        curve = line[:, left] * line[:, right]
        straight, bent = (_residual_sd(x, z[:, at]) for x in (line, curve))
        if straight > np.finfo(np.float32).eps and bent < CURVED * straight:
            return True
    return False
