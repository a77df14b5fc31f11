"""No pooling, complete pooling and partial pooling of group means."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from bayescheck.common.errors import InputError, check_between, check_choice
from bayescheck.models import columns

# The scale of a weak prior, in standard deviations of the data or in log odds, as in rstanarm.
WEAK_SCALE = 2.5
# With fewer groups, a flat prior on tau gives an improper posterior (Gelman, 2006).
MIN_FLAT_GROUPS = 3


def pooling(
    y: ArrayLike,
    sigma: ArrayLike | None = None,
    *,
    pooling: str = "partial",
    groups: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    prior_scale: float | None = None,
) -> pm.Model:
    """Group effects `theta`, with mean `mu` and spread `tau` where they are pooled.

    With known errors the priors are flat; otherwise they are weak, on the data's scale.

    Parameters
    ----------
    y : array_like
        Estimates, with `sigma`; counts, with `trials`; or else raw normal data, whose standard
        deviation is the parameter `noise`.
    sigma : float or array_like, optional
        The estimates' known standard errors.
    pooling : {"partial", "none", "complete"}, default "partial"
        Whether the effects come from one normal distribution, are unrelated, or are equal.
    groups : array_like, optional
        A label for each row. By default each row is a group.
    trials : int or array_like, optional
        Binomial trials. The effects are then log odds.
    prior_scale : float, optional
        Makes the priors normal about zero, with this scale.

    Returns
    -------
    pymc.Model
        With `theta` for each group. Partial pooling is non-centred.

    Raises
    ------
    InputError
        If the columns do not agree, or flat priors would leave the posterior improper.

    References
    ----------
    Gelman (2006). Prior distributions for variance parameters in hierarchical models. Bayesian
    Analysis 1, 515-534.

    Examples
    --------
    >>> schools = bc.models.pooling([28, 8, -3, 7], [15, 10, 16, 11])
    >>> [variable.name for variable in schools.free_RVs]
    ['mu', 'tau', 'z']
    """
    check_choice("pooling", pooling, ("none", "complete", "partial"))
    if sigma is not None and trials is not None:
        raise InputError("Give sigma for estimates or trials for counts, not both.")
    if sigma is None and trials is None and groups is None:
        raise InputError("Give sigma for estimates, trials for counts, or groups for raw data.")
    values = columns.numbers("y", y) if trials is None else columns.counts("y", y)
    codes, labels = _groups(y, groups, len(values))
    mean, scale = _prior(values, sigma, trials, prior_scale)
    if scale is None and pooling == "partial" and len(labels) < MIN_FLAT_GROUPS:
        raise InputError("With flat priors, partial pooling needs three groups. Give prior_scale.")
    with pm.Model(coords={"group": labels}, model=None) as model:
        theta, dim = _effects(pooling, mean, scale, len(labels)), "group"
        if groups is not None:
            model.add_coord(dim := "row", range(len(values)))
            theta = theta[pm.Data("group_index", codes, dims=dim)]
        if trials is not None:
            total = columns.alike("trials", columns.counts("trials", trials), len(values))
            columns.successes_within("y", values, total)
            pm.Binomial(
                "y", pm.Data("trials", total, dims=dim), logit_p=theta, observed=values, dims=dim
            )
        elif sigma is not None:
            errors = columns.alike("sigma", columns.numbers("sigma", sigma, above=0), len(values))
            pm.Normal("y", theta, pm.Data("sigma", errors, dims=dim), observed=values, dims=dim)
        else:
            pm.Normal(
                "y",
                theta,
                pm.HalfNormal("noise", WEAK_SCALE * values.std()),
                observed=values,
                dims=dim,
            )
    return model


def _groups(y: Any, groups: Any, size: int) -> tuple[np.ndarray, list]:
    if groups is None:
        named = isinstance(y, pd.Series) and y.index.is_unique and y.index.nlevels == 1
        return np.arange(size), list(y.index if named else range(size))
    codes, labels = pd.factorize(columns.complete("groups", groups), sort=True)
    if len(codes) != size:
        raise InputError(f"groups has {len(codes)} labels, but y has {size} values.")
    return codes, list(labels)


def _prior(
    values: np.ndarray, sigma: Any, trials: Any, scale: float | None
) -> tuple[float, float | None]:
    if sigma is None and trials is None and np.ptp(values) == 0:
        raise InputError("The column y is constant, so its noise cannot be estimated.")
    if scale is not None:
        check_between("prior_scale", scale, 0)
    if scale is not None or sigma is not None:
        return 0.0, scale
    return (0.0, WEAK_SCALE) if trials is not None else (values.mean(), WEAK_SCALE * values.std())


def _effects(pooling: str, mean: float, scale: float | None, n_groups: int) -> Any:
    def location(name: str, dims: str | None = None) -> Any:
        return (
            pm.Flat(name, dims=dims) if scale is None else pm.Normal(name, mean, scale, dims=dims)
        )

    if pooling == "none":
        return location("theta", "group")
    mu = location("mu")
    if pooling == "complete":
        return pm.Deterministic("theta", mu * pt.ones(n_groups), dims="group")
    tau = pm.HalfFlat("tau") if scale is None else pm.HalfNormal("tau", scale)
    return pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="group"), dims="group")
