"""From a formula and a table to a design matrix, scaled as Gelman and others (2008) advise."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec
from formulaic.errors import FormulaicError

from bayescheck.common.errors import InputError
from bayescheck.common.text import listing
from bayescheck.models import columns

INTERCEPT = "Intercept"
# The scaling matrix is square in the coefficients: 200 MB at this many.
MAX_COEFFICIENTS = 5000
# Crossing this many inputs gives 256 terms, and each further one doubles that.
MAX_ORDER = 8
# Ten characters for each coefficient that is allowed.
MAX_CHARACTERS = 50_000
# A judgement: text with more distinct values than this, most of which are numbers, is no category.
MAX_NUMERIC_LEVELS, MOSTLY = 10, 0.5
# Both give (successes, trials).
PAIRS = {
    "cbind": lambda successes, failures: {"y": successes, "n": successes + failures},
    "p": lambda successes, trials: {"y": successes, "n": trials},
}


@dataclass(frozen=True)
class Design:
    """`matrix` is in the data's own units. `to_data_units @ scaled` gives its coefficients."""

    name: str
    successes: np.ndarray
    trials: np.ndarray | None
    matrix: pd.DataFrame
    to_data_units: np.ndarray
    spec: ModelSpec
    table: pd.DataFrame

    def new_rows(self, data: Any) -> np.ndarray:
        """The design matrix of other data, encoded as the original were."""
        table = _cleaned(self.spec.formula, data)
        for factor, (_, state) in self.spec.encoder_state.items():
            known = state.get("categories")
            if known is not None and factor in table and (new := set(table[factor]) - set(known)):
                raise InputError(
                    f"The column {factor} has levels that the model never saw: {listing(new)}."
                )
        return _materialised(self.spec, table).to_numpy(float)


def design(formula: str, data: Any, trials: Any) -> Design:
    """The outcome and the design matrix of a formula, with every column checked."""
    parsed = _parse(formula)
    table = _cleaned(parsed, data)
    name, successes, trials = _outcome(parsed.lhs, table, trials)
    _check_size(parsed.rhs, table)
    matrix = _materialised(parsed.rhs, table)
    weights = np.ones(len(table)) if trials is None else trials.astype(float)
    frame = pd.DataFrame(matrix.to_numpy(float), table.index, list(matrix.columns))
    for column in frame.columns.drop(INTERCEPT, errors="ignore"):
        columns.numbers(f"The term {column}", frame[column])
        if np.ptp(frame[column]) == 0:
            raise InputError(
                f"The column {column} is constant, so it has no effect to estimate. "
                "Remove it from the formula."
            )
    scaling = _scaling(list(frame.columns), _inputs(parsed.rhs, table), weights)
    return Design(
        name, successes, trials, frame, scaling, matrix.model_spec, pd.DataFrame(data).copy()
    )


def _parse(formula: str) -> Any:
    if not isinstance(formula, str) or len(formula) > MAX_CHARACTERS:
        raise InputError(f"formula must be text of at most {MAX_CHARACTERS:,} characters.")
    # Each * doubles the number of terms, and the parser would expand them all.
    if max(part.count("*") for part in formula.replace("**", "^").split("+")) >= MAX_ORDER:
        raise InputError(f"The formula crosses more than {MAX_ORDER} inputs in one term.")
    try:
        parsed = Formula(formula)
    except (FormulaicError, SyntaxError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"Cannot read the formula: {cause} Put names with spaces in `backticks`."
        ) from error
    if not hasattr(parsed, "lhs") or isinstance(parsed.rhs, tuple) or not len(parsed.rhs):
        raise InputError("The formula must have the form 'outcome ~ inputs'.")
    return parsed


def _cleaned(formula: Any, data: Any) -> pd.DataFrame:
    table = pd.DataFrame(data)
    if table.empty:
        raise InputError("The data have no rows.")
    for name in set(map(str, formula.required_variables)) - set(PAIRS).difference(table.columns):
        if list(table.columns).count(name) != 1:
            raise InputError(
                f"The data need exactly one column {name}; they have {listing(table.columns, 12)}."
            )
        table = table.assign(**{name: _plain(name, columns.complete(name, table[name]))})
    return table


def _plain(name: str, column: pd.Series) -> pd.Series:
    """Nullable and boolean types become floats; text and categories stay categories."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories()
    column = column.infer_objects()
    if column.dtype.kind in "Mm":
        raise InputError(f"The column {name} holds dates. Turn them into numbers or categories.")
    if column.dtype.kind in "fiub":
        return column.astype(int if column.dtype.kind in "iub" else float)
    text = column.astype(str).str.strip()
    numeric = pd.to_numeric(text.str.replace(",", "."), errors="coerce").notna()
    if text.nunique() > MAX_NUMERIC_LEVELS and numeric.mean() > MOSTLY:
        raise InputError(
            f"The column {name} holds numbers as text, such as "
            f"{listing(text[~numeric][:2]) or text.iloc[0]}. Convert it with pd.to_numeric, or "
            "with astype('category')."
        )
    return text.astype(object)


def _materialised(spec: Any, table: pd.DataFrame) -> Any:
    try:
        with np.errstate(all="ignore"):
            return spec.get_model_matrix(table, context=PAIRS, na_action="raise")
    except (FormulaicError, ValueError) as error:
        raise InputError(f"Cannot evaluate the formula: {error}") from error


def _outcome(
    lhs: Any, table: pd.DataFrame, trials: Any
) -> tuple[str, np.ndarray, np.ndarray | None]:
    name = str(lhs[0].factors[0].expr) if len(lhs) == 1 else ""
    if name in table:
        values = table[name]
    else:
        matrix = _materialised(lhs, table)
        if not name or matrix.shape[1] > 2:
            raise InputError(
                "The outcome must be one column, p(successes, trials) or cbind(successes, "
                "failures)."
            )
        values, trials = matrix.iloc[:, 0], matrix.iloc[:, 1] if matrix.shape[1] == 2 else trials
        name = min((str(v) for v in lhs.required_variables if v in table), key=name.find)
    if trials is None:
        return name, columns.binary(name, values), None
    if isinstance(trials, str) and trials not in table:
        raise InputError(f"trials={trials!r} is not a column of the data.")
    total = columns.counts("trials", table[trials] if isinstance(trials, str) else trials)
    successes, total = columns.counts(name, values), columns.alike("trials", total, len(table))
    columns.successes_within(name, successes, total)
    return name, successes, total


def _check_size(rhs: Any, table: pd.DataFrame) -> None:
    def levels(factor: Any) -> int:
        name = factor.expr.removeprefix("C(").removesuffix(")")
        categorical = name in table and (name != factor.expr or table[name].dtype.kind == "O")
        if categorical and table[name].nunique() < 2:
            raise InputError(f"The column {name} is constant. Remove it from the formula.")
        return table[name].nunique() if categorical else 1

    size = sum(np.prod([levels(factor) for factor in term.factors], dtype=float) for term in rhs)
    if size > MAX_COEFFICIENTS or max(len(term.factors) for term in rhs) > MAX_ORDER:
        raise InputError(
            f"The formula gives about {size:,.0f} coefficients; the limits are "
            f"{MAX_COEFFICIENTS:,}, and {MAX_ORDER} inputs in a term. Is an identifier among "
            "them?"
        )


def _inputs(rhs: Any, table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Every column that a term can be a product of, with and without a reference level."""
    one = Formula("1")[0]
    factors = {factor.expr: factor for term in rhs for factor in term.factors if factor.expr != "1"}
    inputs: dict[Any, Any] = {}
    for factor in factors.values():
        alone = type(one)([factor])
        for terms in ([one, alone], [alone]):
            matrix = _materialised(Formula(terms), table)
            inputs |= {name: matrix[name].to_numpy(float) for name in matrix if name != INTERCEPT}
    return inputs


def _split(column: str, inputs: dict[str, np.ndarray]) -> list[str]:
    if column in inputs:
        return [column]
    for cut in (at for at, letter in enumerate(column) if letter == ":"):
        if column[:cut] in inputs and (rest := _split(column[cut + 1 :], inputs)):
            return [column[:cut], *rest]
    return []


def _scaling(terms: list[str], inputs: dict[str, np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Multiplies out each product of scaled inputs, such as (a - mean a)(b - mean b)."""
    means = {name: np.average(values, weights=weights) for name, values in inputs.items()}
    scales = {
        name: np.ptp(values) or 1.0
        if len(np.unique(values)) <= 2
        else 2 * np.sqrt(weights @ (values - means[name]) ** 2 / (weights.sum() - 1))
        for name, values in inputs.items()
    }
    position = {frozenset(_split(term, inputs)): at for at, term in enumerate(terms)}
    matrix = np.zeros((len(terms), len(terms)))
    for factors, at in position.items():
        subsets = [
            frozenset(s)
            for size in range(len(factors) + 1)
            for s in itertools.combinations(factors, size)
        ]
        # Centring without the lower-order terms would change the model, not only its prior.
        for subset in subsets if all(subset in position for subset in subsets) else [factors]:
            shift = np.prod([-means[name] for name in factors - subset])
            matrix[position[subset], at] = shift / np.prod([scales[name] for name in factors])
    return matrix
