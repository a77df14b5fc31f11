"""Logistic regression with the default prior of Gelman, Jakulin, Pittau and Su (2008)."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from scipy import special

from bayescheck.common.errors import check_between
from bayescheck.common.parallel import spans
from bayescheck.fit.inference_data import Fit, FitLike
from bayescheck.fit.labels import aligned
from bayescheck.models.design import INTERCEPT, Design, design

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
    """A PyMC model that remembers its formula."""

    design: Design
    reported_names = ("coef",)

    def predict(self, fit: FitLike, data: Any, level: float = 0.9) -> pd.DataFrame:
        """The chance of success for each new row: its posterior mean, median and interval."""
        check_between("level", level, 0, 1)
        rows, draws = self.design.new_rows(data), Fit(fit)
        like = self.design.matrix.iloc[0].rename_axis("term").to_xarray()
        coef = draws.read(
            aligned(draws.posterior[draws.choose("coef")[0]], like, "coef and the formula")
        )
        blocks = []
        for part in spans(len(rows), 2**20 // len(coef)):
            chance = special.expit(rows[part] @ coef.T)
            bounds = np.quantile(chance, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=1)
            blocks.append(np.column_stack([chance.mean(axis=1), *bounds]))
        return pd.DataFrame(
            np.vstack(blocks), pd.DataFrame(data).index, ["mean", "low", "median", "high"]
        )


def logistic(
    formula: str,
    data: Any,
    trials: Any = None,
    *,
    scale: float = 2.5,
    intercept_scale: float = 10.0,
    df: float = 1.0,
) -> Logistic:
    """Logistic regression with Cauchy priors, or Student-t with `df`, on the scaled inputs.

    The outcome is 0/1, true/false or yes/no. For counts, give `trials` (a column or a number), or
    write `p(successes, trials)` or `cbind(successes, failures)` on the left. `coef` is in the
    data's own units, and `scaled_coef` carries the prior.
    """
    for name, value in (("scale", scale), ("intercept_scale", intercept_scale), ("df", df)):
        check_between(name, value, 0)
    plan = design(formula, data, trials)
    terms, index = list(plan.matrix.columns), plan.matrix.index
    labelled = index.is_unique and index.nlevels == 1 and index.dtype.kind != "f"
    scales = np.array(
        [intercept_scale if term == INTERCEPT else scale for term in terms], dtype=float
    )
    name = plan.name.replace("/", " per ").replace("::", " ") + "_" * (plan.name in OWN_NAMES)
    with Logistic(
        coords={"term": terms, "row": index if labelled else range(len(index))}, model=None
    ) as model:
        model.design = plan
        inputs = pm.Data("inputs", plan.matrix.to_numpy(), dims=("row", "term"))
        family, shape = (pm.Cauchy, ()) if df == 1 else (pm.StudentT, (df,))
        spread = {"alpha": 0, "beta": scales} if df == 1 else {"mu": 0, "sigma": scales}
        scaled = family("scaled_coef", *shape, **spread, dims="term", default_transform=Tangent())
        coef = pm.Deterministic("coef", pt.dot(plan.to_data_units, scaled), dims="term")
        given = {"logit_p": pt.dot(inputs, coef), "observed": plan.successes, "dims": "row"}
        if plan.trials is None:
            pm.Bernoulli(name, **given)
        else:
            pm.Binomial(name, n=pm.Data("trials", plan.trials, dims="row"), **given)
    return model
