"""Writes the call of Bambi that applies a remedy. `data` stands for the user's table."""

import json
import keyword
import re

from bayescheck.common.remedies import Remedy
from bayescheck.graph.regression.description import Formula, Regression

# Each family's parameter for its spread.
SCALES = {
    "sigma": ("gaussian", "t", "lognormal", "hurdle_lognormal", "exgaussian"),
    "alpha": (
        *("negativebinomial", "zero_inflated_negativebinomial", "hurdle_negativebinomial"),
        *("gamma", "hurdle_gamma", "weibull"),
    ),
    "kappa": ("beta", "beta_binomial", "vonmises"),
    "b": ("laplace", "asymmetriclaplace"),
    "lam": ("wald",),
}
# For each remedy, the family that takes the place of each other.
WIDER = {
    "poisson": "negativebinomial",
    "zero_inflated_poisson": "zero_inflated_negativebinomial",
    "hurdle_poisson": "hurdle_negativebinomial",
    "binomial": "beta_binomial",
    "exponential": "gamma",
}
FAMILIES = {
    "negative_binomial": WIDER,
    "beta_binomial": WIDER,
    "free_scale": {"exponential": "weibull"},
    "narrower": {"exponential": "weibull"},
    "student_t": {"gaussian": "t"},
    "skew": dict.fromkeys(("gamma", "weibull", "exponential"), "lognormal"),
    "left_skew": {"lognormal": "gamma", "gamma": "weibull", "exponential": "weibull"},
    "zero_inflation": {
        f: f"zero_inflated_{f}" for f in ("poisson", "negativebinomial", "binomial")
    },
    "hurdle": {f: f"hurdle_{f}" for f in ("poisson", "negativebinomial", "gamma", "lognormal")},
}
# Bambi's default links, where they are not the usual ones for the support.
DEFAULT_LINKS = {"gamma": "inverse", "wald": "inverse_squared", "lognormal": "identity"}
USUAL_LINKS = {"real": "identity", "angle": "identity", "count": "log", "positive": "log"}
# Judgements: the sizes of basis to start from, for a bend, a latent trend and a map's side.
SPLINE_DF, TREND_DF, SIDE_DF = 6, 10, 4


def quoted(text: str) -> str:
    """Text as a string of Python."""
    return json.dumps(text, ensure_ascii=not text.isprintable())


def is_plain_name(name: str) -> bool:
    """Whether code can hold the name as it is."""
    return name.isidentifier() and not keyword.iskeyword(name)


def bambi_line(remedy: Remedy, regression: Regression) -> str | None:
    """None if Bambi cannot express the remedy, or a column is not one of the table's."""
    formula = regression.formula
    if formula is None or not all(
        c in formula.columns or c in formula.terms for c in remedy.columns
    ):
        return None
    frame = "data.reset_index()" if formula.index & set(remedy.columns) else "data"
    call = _Call(regression, formula, frame)
    before = str(call)
    call.change_family(remedy)
    if remedy.kind in ("modelled_scale", "scale_in_time"):
        call.model_scale(remedy)
    elif remedy.columns:
        call.add_terms(remedy)
    return None if str(call) == before else str(call)


class _Call:
    """The arguments of `bmb.Model`, as they are edited."""

    def __init__(self, regression: Regression, formula: Formula, frame: str) -> None:
        self.regression, self.formula, self.frame = regression, formula, frame
        self.terms, self.additionals = list(formula.terms), list(formula.additionals)
        self.family, self.link = formula.family, regression.link
        self.assigned: dict[str, str] = {}

    def __str__(self) -> str:
        main = f"{self.formula.response} ~ {' + '.join(self.terms)}"
        formulas = ", ".join(map(quoted, [main, *self.additionals]))
        columns = ", ".join(f"{name}={value}" for name, value in self.assigned.items())
        arguments = [
            f"bmb.Formula({formulas})" if self.additionals else formulas,
            f"{self.frame}.assign({columns})" if columns else self.frame,
        ]
        if self.family not in ("", "gaussian"):
            arguments.append(f"family={quoted(self.family)}")
        if self.family and self.link != self._default_link():
            arguments.append(f"link={quoted(self.link)}")
        return f"bmb.Model({', '.join(arguments)})"

    def _default_link(self) -> str:
        if self.family == "categorical":
            return "softmax"
        usual = USUAL_LINKS.get(self.regression.support, "logit")
        return DEFAULT_LINKS.get(self.family.replace("hurdle_log", "log"), usual)

    def change_family(self, remedy: Remedy) -> None:
        new = FAMILIES.get(remedy.kind, {}).get(self.family)
        if remedy.kind == "skew" and self.family == "gaussian":
            new = "lognormal" if self.regression.can_be_logged else "exgaussian"
        # Another family may have other parameters than those that have formulas.
        if new and (not self.additionals or self._scale(new) == self._scale(self.family)):
            self._set_family(new)

    def _set_family(self, new: str) -> None:
        if new.endswith("lognormal"):
            self.link = "identity"
        elif self.regression.support == "positive":
            self.link = "log"
        self.family = new

    @staticmethod
    def _scale(family: str) -> str | None:
        return next((name for name, families in SCALES.items() if family in families), None)

    def model_scale(self, remedy: Remedy) -> None:
        if remedy.kind == "scale_in_time":
            # A curve in time is shared by all groups, so it cannot follow each one's own spells.
            if len(remedy.columns) != 1:
                return
            terms = [f"bs({self._number(remedy.columns[0])}, df={SPLINE_DF})"]
        elif remedy.columns:
            terms = [self._predictor(remedy.columns[0])]
        else:
            terms = [t for t, read in self.formula.terms.items() if read and "|" not in t]
            terms = [term for term in terms if not term.startswith(("offset(", "hsgp("))]
        if terms and self.family in WIDER:
            self._set_family(WIDER[self.family])
        if not terms or not (scale := self._scale(self.family)):
            return
        own = next((f for f in self.additionals if f.partition("~")[0].strip() == scale), None)
        if own is None:
            self.additionals.append(f"{scale} ~ {' + '.join(terms)}")
        else:
            present = [term.strip() for term in own.partition("~")[2].split("+")]
            new = [term for term in terms if term not in present]
            self.additionals[self.additionals.index(own)] = " + ".join([own, *new])

    def add_terms(self, remedy: Remedy) -> None:
        first, last = remedy.columns[0], remedy.columns[-1]
        time = self.regression.time_among(remedy.columns)
        match remedy.kind:
            case "term" | "group_intercepts":
                self._add(self._predictor(first, is_group=remedy.kind != "term"))
            case "bend":
                self._bend(first)
            case "interaction":
                pair = [self._predictor(first), self._predictor(last)]
                absent = [c for c in (first, last) if not self.regression.degrees.get(c)]
                self._add(*map(self._predictor, absent), ":".join(pair))
            case "group_slopes":
                slope = self._number(last)
                self._add(*[slope] * (not self.regression.degrees.get(last)))
                self._add(f"(0 + {slope}|{self._name(first)})")
            case "trend" if not self.regression.degrees.get(time):
                self._add(self._number(time))
            case "trend" | "autoregression" if remedy.columns == (time,):
                # Bambi has no autoregressive errors, so a spline stands for the latent trend.
                if time not in self.regression.splines and not self.regression.is_autoregressive:
                    self._spline(time, TREND_DF)
            case "step":
                self._add(self._assign("after", f"{self._values(time)} >= change_point"))
            case "season":
                angle = f"2 * np.pi * {self._elapsed(time)} / period"
                self._add(
                    *(self._assign(f"season_{f}", f"np.{f}({angle})") for f in ("sin", "cos"))
                )
            case "spatial_field":
                sides = [f"bs({self._number(c)}, df={SIDE_DF})" for c in remedy.columns]
                self._add(" * ".join(sides))

    def _add(self, *terms: str) -> None:
        self.terms += [term for term in terms if term not in self.terms]

    def _bend(self, column: str) -> None:
        if column in self.regression.splines:
            return
        x = self._number(column)
        if not self.regression.is_curved(column):
            is_term = self.regression.degrees.get(column)
            self._add(*[x] * (not is_term), f"I({x} ** 2)")
            return
        self._spline(column, max(SPLINE_DF, self.regression.degrees.get(column, 0) + 2))

    def _spline(self, column: str, df: int) -> None:
        # A summand such as "x - 1" also removes the intercept, so it stays.
        replaced = [t for t in self.formula.terms_in(column) if not re.search(r"- *1$|^offset", t)]
        self.terms = [term for term in self.terms if term not in replaced]
        self._add(f"bs({self._number(column)}, df={df})")

    def _predictor(self, column: str, is_group: bool = False) -> str:
        kind = self.regression.kinds.get(column)
        if kind == "category":
            return f"C({self._name(column)})"
        return f"(1|{self._name(column)})" if is_group or kind == "group" else self._number(column)

    def _name(self, column: str) -> str:
        if is_plain_name(column) or column not in self.formula.columns:
            return column
        if "`" in column or not column.isprintable():
            return self._assign("column", f"{self.frame}[{quoted(column)}]")
        return f"`{column}`"

    def _number(self, column: str) -> str:
        """A formula would read dates as categories."""
        is_date = column in self.regression.dates
        return self._assign("days", self._elapsed(column)) if is_date else self._name(column)

    def _values(self, column: str) -> str:
        values = f"{self.frame}[{quoted(column)}]"
        return f"pd.to_datetime({values})" if column in self.regression.dates else values

    def _elapsed(self, column: str) -> str:
        values = self._values(column)
        if column not in self.regression.dates:
            return values
        return f'{values}.pipe(lambda t: t - t.min()) / pd.Timedelta("1D")'

    def _assign(self, name: str, value: str) -> str:
        while name in self.formula.columns or self.assigned.get(name, value) != value:
            name += "_"
        self.assigned[name] = value
        return name
