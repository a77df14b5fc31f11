"""Turns a column of text into the numbers or dates that it spells."""

import pandas as pd

from bayescheck.common.errors import InputError

MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "#div/0!", "#value!", "#num!", ".", "-", "?")
# A judgement: a column with more than this share of numbers, and this many, is meant as numbers.
MOSTLY, MANY = 0.8, 10
NUMERIC_DATE = r"\d{1,2}[./-]\d{1,2}[./-](?:\d{4}|\d{2})(?:[ T].*)?"
ISO_DATE = r"\d{4}(?:-\d{2}|[-/.]\d{1,2}[-/.]\d{1,2}(?:[ T].*)?)"
WORDED_DATE = (
    r"(?:\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9}\.? (?:\d{1,2},? )?\d{4})(?: .*)?"
)


def typed(cells: pd.Series, separator: str) -> pd.Series:
    """Numbers, dates or text. `cells` is indexed by line."""
    present = cells[~cells.str.lower().isin(MISSING)]
    if present.empty:
        return present.astype(float).reindex(cells.index)
    if (found := dates(present)) is None:
        found = _numbers(present, separator)
    if found is not None:
        return found.reindex(cells.index)
    is_truth = present.str.lower().isin(("true", "false")).all()
    return (present.str.capitalize() if is_truth else present).reindex(cells.index)


def dates(text: pd.Series) -> pd.Series | None:
    """The dates that the text spells; None if it is something else."""
    forms = f"{ISO_DATE}|{NUMERIC_DATE}|{WORDED_DATE}"
    if not (text[:1].str.fullmatch(forms).all() and text.str.fullmatch(forms).all()):
        return None
    numeric = text[text.str.fullmatch(NUMERIC_DATE)]
    day_first = False
    if len(numeric):
        first, second = (numeric.str.extract(r"(\d+)\D(\d+)")[at].astype(int) for at in (0, 1))
        day_first = bool(first.max() > 12)
        if day_first == (second.max() > 12) and (first != second).any():
            raise InputError(
                f"The dates in {text.name}, such as {numeric[first != second].iloc[0]}, could "
                "have the day or the month first. Write them as year-month-day."
            )
    found = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
    if day_first:
        found[numeric.index] = pd.to_datetime(
            numeric, format="mixed", dayfirst=True, errors="coerce", utc=True
        )
    return None if found.isna().any() else found.dt.tz_localize(None)


def _numbers(text: pd.Series, separator: str) -> pd.Series | None:
    bare = text.str.replace("\u2212", "-").str.replace("[$€£%'\u2019\u00a0\u202f ]", "", regex=True)
    bare = bare.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    point, comma = _with_mark(bare, ".", ","), _with_mark(bare, ",", ".")
    found = comma if comma.count() > point.count() else point
    if point.count() == comma.count() == len(text) and (differ := point != comma).any():
        line = differ.idxmax()
        if "," in text[line] or separator == ";":
            raise InputError(
                f"line {line} has {text[line]} for {text.name}, which could be {point[line]:g} or "
                f"{comma[line]:g}. Save it without thousands separators, or with more decimals."
            )
    if found.count() == len(text):
        return found
    if found.count() > MOSTLY * len(text) and found.nunique() > MANY:
        line = found.isna().idxmax()
        raise InputError(
            f"line {line} has {text[line]!r} among the numbers of {text.name}. Correct it, or "
            "leave the cell empty."
        )
    return None


def _with_mark(text: pd.Series, decimal: str, thousands: str) -> pd.Series:
    """The numbers under one convention, and NaN for text that breaks it."""
    grouped = text.str.fullmatch(
        rf"[-+]?[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+(?:[{decimal}]\d*)?"
    )
    valid = text.where(grouped | ~text.str.contains(thousands, regex=False))
    plain = valid.str.replace(thousands, "").str.replace(decimal, ".")
    return pd.to_numeric(plain, errors="coerce").astype(float)
