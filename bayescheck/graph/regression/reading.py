"""Describes an observed variable as a regression, from the model's graph and its columns."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayescheck.data.covariates import Covariate
from bayescheck.graph.dependencies import WRAPPERS
from bayescheck.graph.likelihood.sequential import Sequential
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.operations import op_name
from bayescheck.graph.regression.description import Regression, Scale, Support
from bayescheck.graph.regression.formula import groupings, read_formula
from bayescheck.graph.regression.terms import Design, powers, same_groups

# Each family's support, and the places among its parameters of its location and of its spread.
FAMILIES: dict[str, tuple[Support, int, int | None]] = {
    "Normal": ("real", 0, 1),
    "StudentT": ("real", 1, 2),
    "SkewNormal": ("real", 0, 1),
    "ExGaussian": ("real", 0, 1),
    "Laplace": ("real", 0, 1),
    "Logistic": ("real", 0, 1),
    "Cauchy": ("real", 0, 1),
    "Gumbel": ("real", 0, 1),
    "LogNormal": ("positive", 0, 1),
    "Gamma": ("positive", 1, 0),
    "Weibull": ("positive", 1, 0),
    "Wald": ("positive", 0, 1),
    "Exponential": ("positive", 0, None),
    "Beta": ("unit", 0, 1),
    "VonMises": ("angle", 0, 1),
    "Poisson": ("count", 0, None),
    "Geometric": ("count", 0, None),
    "NegativeBinomial": ("count", 1, 0),
    "Binomial": ("trials", 1, None),
    "BetaBinomial": ("trials", 1, 2),
    "Bernoulli": ("binary", 0, None),
    "Categorical": ("category", 0, None),
}
PYMC_NAMES = {
    "NegBinomial": "NegativeBinomial",
    "WeibullBeta": "Weibull",
    "TruncatedNormal": "Normal",
}
# The operations that wrap another distribution.
WRAPPING = ("CensoredRV", "TruncatedRV", "MixtureRV", "_HurdleRV")
# The operation that marks each inverse link. An exponential is part of several, so it is last.
LINKS = {"Softmax": "softmax", "Sigmoid": "logit", "Erf": "probit", "Erfc": "probit", "Exp": "log"}
SERIES = ("AutoRegressiveRV", "RandomWalkRV", "GARCH11RV")
LOGARITHMS = ("Log", "Log1p", "Log2", "Log10")
LOGGED_NAME = re.compile(r"(?<![a-z])(log(?!i[nsc])|ln)|_log\b", re.IGNORECASE)
BASIS = re.compile(r"\b(bs|cr|cc|hsgp)\(")


def read_regression(
    model: ModelGraph, name: str, covariates: Sequence[Covariate], table: pd.DataFrame | None
) -> Regression:
    """What the model says of this observed variable, whose columns are `covariates`."""
    table = model.bambi.data if table is None and model.bambi else table
    found = replace(
        _with_terms(_likelihood(model, name), model, covariates),
        is_logged=_is_logged(model, name, table),
        is_autoregressive=_is_autoregressive(model, name),
        table=frozenset(() if table is None else map(str, table.columns)),
    )
    if not model.bambi:
        return found
    formula = read_formula(model.bambi, found.table)
    smooth = [columns for term, columns in formula.terms.items() if BASIS.search(term)]
    return replace(
        found,
        link=model.bambi.family.link[model.bambi.family.likelihood.parent].name,
        is_logged=found.is_logged or bool(LOGGED_NAME.search(formula.response)),
        splines=frozenset().union(*smooth),
        groups=groupings(formula),
        formula=formula,
    )


def _layers(rv: Variable) -> list[Variable]:
    """The distribution and those that it wraps, outermost first."""
    if op_name(rv) not in WRAPPING:
        return [rv]
    inner = [v for v in rv.owner.inputs if op_name(v).endswith("RV") and v.name is None]
    return [rv, *(layer for v in inner for layer in _layers(v))]


def _likelihood(model: ModelGraph, name: str) -> Regression:
    layers = _layers(model.variables.pymc_model[name])
    kinds, rv = [op_name(layer) for layer in layers], layers[-1]
    is_truncated = any(kind.startswith("Truncated") for kind in kinds)
    # A truncated distribution keeps its base as an operation, with the parameters first.
    base = getattr(rv.owner.op, "base_rv_op", None)
    family = (type(base).__name__ if base else kinds[-1]).removesuffix("RV")
    family = PYMC_NAMES.get(family, family)
    has_zeros = "DiracDeltaRV" in kinds
    is_hurdle = is_truncated or "_HurdleRV" in kinds
    found = Regression(
        name,
        family,
        is_positive=bool(np.all(model.variables.observed[name] > 0)),
        is_censored="CensoredRV" in kinds,
        is_truncated=is_truncated and not has_zeros,
        is_mixture="MixtureRV" in kinds and not has_zeros,
        zeros=("hurdle" if is_hurdle else "inflated") if has_zeros else "",
    )
    if family not in FAMILIES:
        return found
    support, location, spread = FAMILIES[family]
    parameters = (base or rv.owner.op).dist_params(rv.owner)
    centre = parameters[location]
    while centre.name is None and op_name(centre) in WRAPPERS:
        centre = centre.owner.inputs[0]
    return replace(
        found,
        support=support,
        link=_link(model, centre, support),
        scale="none" if spread is None else _scale(model, parameters[spread], support),
        mean=centre.name if centre.name in model.variables.pymc_model.named_vars else "mu",
    )


def _link(model: ModelGraph, location: Variable, support: Support) -> str:
    dependencies = model.dependencies
    varying = [v for v in dependencies.upstream([location]) if not dependencies.is_fixed(v)]
    operations = set(map(op_name, varying))
    if support == "count":  # PyMC makes a negative binomial's mean a probability.
        operations &= {"Exp"}
    return next((link for mark, link in LINKS.items() if mark in operations), "identity")


def _scale(model: ModelGraph, spread: Variable, support: Support) -> Scale:
    if model.dependencies.is_fixed(spread):
        return "fixed"
    if support in ("unit", "trials"):  # Both of a beta's parameters move with its mean.
        return "free"
    arrays = model.dependencies.fixed_values(spread, indices=True)
    return "modelled" if any(a.size > 1 and np.ptp(a.astype(float)) for a in arrays) else "free"


def _with_terms(found: Regression, model: ModelGraph, columns: Sequence[Covariate]) -> Regression:
    found = replace(found, containers=frozenset(model.variables.container_values))
    if not columns:
        return found
    dependencies = model.dependencies
    inputs = dependencies.parameters(model.variables.pymc_model[found.name])
    varying = [v for v in inputs if not dependencies.is_fixed(v)]
    arrays = [a for v in varying for a in dependencies.fixed_values(v)]
    design = Design([a for a in arrays if a.dtype.kind in "fiub"], len(columns[0].values))
    indices = [
        array
        for v in dependencies.upstream(varying)
        if op_name(v).startswith("AdvancedSubtensor") and not dependencies.is_fixed(v)
        for index in v.owner.inputs[1:]
        if dependencies.is_fixed(index)
        for array in dependencies.fixed_values(index)
    ]
    return replace(
        found,
        degrees={c.name: design.degree(c) for c in columns},
        powers=powers(columns),
        groups=frozenset(c.name for c in columns if any(same_groups(c, i) for i in indices)),
        kinds={c.name: c.kind for c in columns},
        dates=frozenset(c.name for c in columns if c.origin is not None),
    )


def _is_logged(model: ModelGraph, name: str, table: pd.DataFrame | None) -> bool:
    """By its name, by its graph, or because the table holds what it is the logarithm of."""
    pymc_model, y = model.variables.pymc_model, model.variables.observed[name]
    steps = ancestors([pymc_model.rvs_to_values[pymc_model[name]]])
    if LOGGED_NAME.search(name) or any(op_name(v) in LOGARITHMS for v in steps):
        return True
    if table is None or y.shape != (len(table),):
        return False
    columns = table.select_dtypes("number").to_numpy(float, na_value=np.nan).T
    # The table may have rounded either column.
    return any(c.min() > 0 and np.allclose(np.log(c), y, atol=y.std() / 100) for c in columns)


def _is_autoregressive(model: ModelGraph, name: str) -> bool:
    rv = model.variables.pymc_model[name]
    is_latent = any(op_name(v) in SERIES for v in ancestors([rv]))
    return is_latent or isinstance(model.likelihood(name), Sequential)
