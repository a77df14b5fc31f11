"""Logistic regression with the default prior of Gelman, Jakulin, Pittau and Su (2008)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.logprob.transforms import Transform
from scipy import special

from bayescheck.common.errors import check_between
from bayescheck.common.parallel import spans
from bayescheck.fit.inference_data import Fit, FitLike
from bayescheck.fit.labels import aligned
from bayescheck.models.design import INTERCEPT, Design, design

type Data = pd.DataFrame | Mapping[str, ArrayLike]

# Probabilities that `predict` holds at once: 8 MB.
BLOCK = 2**20
# An outcome with one of these names gets a trailing underscore.
OWN_NAMES = ("coef", "scaled_coef", "inputs", "trials", "term", "row")


class Tangent(Transform):
    """Samples a Cauchy variable as the tangent of an angle, which tames its tails.

    As a transform, it leaves the variable and its density as they are, so power-scaling and the
    evidence still see the Cauchy. tan(angle) = sinh(u) maps the angle to the whole line.
    """

    name = "tangent"
    ndim_supp = 0

    def forward(self, value: Any, *inputs: Any) -> Any:
        return pt.arcsinh(value / inputs[-1])

    def backward(self, value: Any, *inputs: Any) -> Any:
        return inputs[-1] * pt.sinh(value)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(inputs[-1]) + pt.logaddexp(value, -value) - np.log(2)


class Logistic(pm.Model):
    """A PyMC model that remembers its formula.

    Attributes
    ----------
    design : Design
        The design matrix, and how its columns were scaled.
    """

    design: Design
    reported_names = ("coef",)

    def predict(self, fit: FitLike, data: Data, *, level: float = 0.9) -> pd.DataFrame:
        """Give the probability of success for new rows.

        Parameters
        ----------
        fit : DataTree or path
            The posterior draws of this model.
        data : DataFrame or dict of array_like
            The new rows, with the columns that the formula's right side uses.
        level : float, default 0.9
            The probability of the central interval.

        Returns
        -------
        pandas.DataFrame
            The posterior `mean`, `low`, `median` and `high`, indexed like `data`.

        Raises
        ------
        InputError
            If a column is missing or incomplete, or has a level that the model never saw.
        """
        check_between("level", level, 0, 1)
        rows, draws = self.design.new_rows(data), Fit(fit)
        like = self.design.matrix.iloc[0].rename_axis("term").to_xarray()
        coef = draws.read(
            aligned(draws.posterior[draws.choose("coef")[0]], like, "coef and the formula")
        )
        blocks = []
        for part in spans(len(rows), BLOCK // len(coef)):
            probability = special.expit(rows[part] @ coef.T)
            bounds = np.quantile(probability, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=1)
            blocks.append(np.column_stack([probability.mean(axis=1), *bounds]))
        return pd.DataFrame(
            np.vstack(blocks), pd.DataFrame(data).index, ["mean", "low", "median", "high"]
        )


def logistic(
    formula: str,
    data: Data,
    *,
    trials: str | ArrayLike | None = None,
    scale: float = 2.5,
    intercept_scale: float = 10.0,
    df: float = 1.0,
) -> Logistic:
    """Logistic regression with Cauchy priors, or Student-t with `df`, on the scaled inputs.

    Binary inputs are centred; others are also scaled to a standard deviation of 0.5.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x * group"``. The outcome is 0/1, true/false or yes/no. For counts, give
        `trials`, or write ``p(successes, trials)`` or ``cbind(successes, failures)`` on the left.
    data : DataFrame or dict of array_like
        The columns that the formula names.
    trials : str, int or array_like, optional
        The number of trials in each row, or the name of that column.
    scale : float, default 2.5
        The prior scale of each scaled coefficient.
    intercept_scale : float, default 10
        The prior scale of the intercept.
    df : float, default 1
        The priors' degrees of freedom; 1 is the Cauchy.

    Returns
    -------
    Logistic
        A `pymc.Model` with a `predict` method. `coef` is in the data's own units, and
        `scaled_coef` carries the prior.

    Raises
    ------
    InputError
        If the formula cannot be read, or a column is missing, incomplete or constant.

    References
    ----------
    Gelman, Jakulin, Pittau and Su (2008). A weakly informative default prior distribution for
    logistic and other regression models. Annals of Applied Statistics 2, 1360-1383.

    Examples
    --------
    >>> assay = {"dose": [-0.86, -0.3, -0.05, 0.73], "deaths": [0, 1, 3, 5]}
    >>> bc.models.logistic("deaths ~ dose", assay, trials=5).coords["term"]
    ('Intercept', 'dose')
    """
    for name, value in (("scale", scale), ("intercept_scale", intercept_scale), ("df", df)):
        check_between(name, value, 0)
    built = design(formula, data, trials)
    terms, index = list(built.matrix.columns), built.matrix.index
    labelled = index.is_unique and index.nlevels == 1 and index.dtype.kind != "f"
    scales = np.array(
        [intercept_scale if term == INTERCEPT else scale for term in terms], dtype=float
    )
    name = built.name.replace("/", " per ").replace("::", " ") + "_" * (built.name in OWN_NAMES)
    with Logistic(
        coords={"term": terms, "row": index if labelled else range(len(index))}, model=None
    ) as model:
        model.design = built
        inputs = pm.Data("inputs", built.matrix.to_numpy(), dims=("row", "term"))
        family, shape = (pm.Cauchy, ()) if df == 1 else (pm.StudentT, (df,))
        spread = {"alpha": 0, "beta": scales} if df == 1 else {"mu": 0, "sigma": scales}
        scaled = family("scaled_coef", *shape, **spread, dims="term", default_transform=Tangent())
        coef = pm.Deterministic("coef", pt.dot(built.to_data_units, scaled), dims="term")
        given = {"logit_p": pt.dot(inputs, coef), "observed": built.successes, "dims": "row"}
        if built.trials is None:
            pm.Bernoulli(name, **given)
        else:
            pm.Binomial(name, n=pm.Data("trials", built.trials, dims="row"), **given)
    return model
