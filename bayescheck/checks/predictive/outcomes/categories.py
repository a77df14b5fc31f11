"""An outcome of unordered categories, seen as one binary outcome for each category."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.misfit.rare import RARE, RareEvents
from bayescheck.checks.shared.covariates import predictors
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.residuals import MAX_RESIDUAL, Residuals, some_draws
from bayescheck.data.covariates import Covariate
from bayescheck.fit.outcomes import Outcome
from bayescheck.graph.draws import take

# Two categories are a binary outcome, which has no order to depend on.
MIN_CATEGORIES = 3


@dataclass(frozen=True, eq=False)
class Categories:
    """The category of each row, and the model's chances as (draw, row, category)."""

    chosen: np.ndarray
    chances: np.ndarray
    positions: np.ndarray
    labels: list[str]

    @property
    def counts(self) -> np.ndarray:
        """How many rows are in each category."""
        return np.bincount(self.chosen, minlength=len(self.labels))

    @property
    def by_frequency(self) -> np.ndarray:
        """The categories, commonest first, in an order that does not depend on their codes."""
        return np.lexsort((-self.chances.sum(axis=(0, 1)), -self.counts))


class CategoryEvents(RareEvents):
    """Score tests lose nothing to the random breaking of ties, whatever the category's share."""

    def between(self, codes: np.ndarray) -> tuple[float, bool] | None:
        """The test between groups for a rare category. Quantile residuals serve for the others."""
        return super().between(codes) if self.effective_rows < RARE * len(codes) else None


class CategoryBattery(Battery):
    """The tests of whether each row is in one category."""

    def __init__(
        self,
        categories: Categories,
        code: int,
        covariates: list[Covariate],
        shape: tuple,
        rng: np.random.Generator,
    ) -> None:
        self.categories, self.label = categories, categories.labels[code]
        y, p = (categories.chosen == code).astype(float), categories.chances[..., code].copy()
        uniform = rng.random(p.shape)
        z = special.ndtri(np.where(y, 1 - uniform * p, uniform * (1 - p)))
        found = Residuals(
            y,
            categories.positions,
            np.clip(z, -MAX_RESIDUAL, MAX_RESIDUAL),
            (rng.random(p.shape) < p).astype(float),
            fitted=p,
            zero_probabilities=1 - p,
        )
        super().__init__(found, covariates, shape)
        self.chance = p.mean(axis=0)
        self.rare = CategoryEvents(found, p, max(float(4 * self.chance @ (1 - self.chance)), 1))


def unordered(fitted: FittedModel, outcome: Outcome) -> Categories | None:
    """The outcome's categories, if the model gives it three or more that have no order."""
    model, name = fitted.model, outcome.name
    if model is None or outcome.data is None or not model.distribution(name).is_unordered:
        return None
    rows = fitted.restated(name)
    distribution = rows.distribution if rows else model.likelihood(name).conditional
    if not distribution.is_unordered:
        return None
    size = distribution.category_probabilities(take(fitted.draws, slice(1))).shape[-1]
    if size < MIN_CATEGORIES:
        return None
    chosen = (rows.values if rows else outcome.data.to_numpy().ravel()).astype(int)
    draws = some_draws(fitted, len(chosen) * size // MIN_CATEGORIES)
    blocks = distribution.expressions.blocks(
        lambda block, _: distribution.category_probabilities(block), draws, 0
    )
    chances, labels = np.concatenate(list(blocks)), _labels(fitted, name, chosen, size)
    if rows is None:
        return Categories(chosen, chances, np.arange(len(chosen)), labels)
    order = rows.order
    return Categories(chosen[order], chances[:, order], rows.positions[order], labels)


def _labels(fitted: FittedModel, name: str, chosen: np.ndarray, size: int) -> list[str]:
    """The model's names, or those in the table's column for the outcome, or else the codes."""
    from bayescheck.graph.outcomes.categories import category_labels

    if labels := category_labels(fitted.need_model("This check"), name, size):
        return labels
    named, table = {}, fitted.data
    if table is not None and len(table) == len(chosen):
        own = table.filter(items=[name]).items()
        for _, column in (*table.select_dtypes(exclude="number").items(), *own):
            if np.array_equal(pd.factorize(column)[0], pd.factorize(chosen)[0]):
                named = dict(zip(pd.unique(chosen), column.unique(), strict=True))
                break
    return [str(named.get(code, code)) for code in range(size)]


def category_predictors(
    fitted: FittedModel, outcome: Outcome, chosen: np.ndarray
) -> list[Covariate]:
    """The covariates, without unused ones that only recode the outcome."""
    first = np.unique(chosen, return_index=True, return_inverse=True)
    alike = first[1][first[2]]
    return [c for c in predictors(fitted, outcome) if c.used or (c.values != c.values[alike]).any()]
