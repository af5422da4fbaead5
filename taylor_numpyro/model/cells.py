"""One cell as a number, or the advice that fits what it holds instead."""

import datetime
import re
import reprlib
from typing import Any

import numpy as np

from . import arguments
from .totals import names_a_total

TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)

_SAMPLE = 1000  # how many cells the advice looks at
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?)([ T].*)?|\d+:\d\d.*")
_BOUND = re.compile(r"[<>≤≥]=?\s*[-+]?[\d.,]+.*")
_PLACEHOLDER = re.compile(r"#.*|\W+|n\.?/?[ad]\.?|null|none|missing|unknown", re.IGNORECASE)
_NEGATIVE = re.compile(r"\(\D{0,3}\d[\d.,]*\)|\d[\d.,]*-")
_WITH_UNIT = re.compile(r"[-+]?(?P<before>[^\w\s.,+-]|[A-Z]{3} )?\s?[-+]?\d[\d.,]*(?P<after>\D*)")
# The marks for thousands and for decimals that a file may have, the likeliest first.
_MARKS = [(None, ","), (",", "."), (".", ",")]
_MARKS += [(thousands, point) for thousands in " \xa0\u202f'’" for point in ".,"]


def read_cells(name: str, cells: np.ndarray) -> np.ndarray:
    """Python objects as float64, with NaN for blank text."""
    numbers = [_number(cell) for cell in cells.flat]
    if None in numbers:
        position = numbers.index(None)
        if isinstance(cell := cells.flat[position], TIMES) or hasattr(cell, "to_timestamp"):
            raise time_error(f"Column {name!r}", cell)
        mostly_numbers = 2 * np.isfinite(np.array(numbers, float)).sum() > numbers.count(None)
        texts = [each.strip() for each in cells.flat[position:][:_SAMPLE] if isinstance(each, str)]
        raise ValueError(
            f"Column {name!r} holds {reprlib.repr(cell)} at position {position}, which is not a "
            f"real number. {_advice(name, cell, texts, mostly_numbers)}"
        )
    return np.array(numbers, float).reshape(cells.shape)


def _number(cell: Any) -> float | None:
    if isinstance(cell, TIMES):
        return None
    if isinstance(cell, str):
        if not cell.strip():
            return np.nan
        if "_" in cell:  # Python would read the label "1_2" as 12.
            return None
        cell = cell.replace("\N{MINUS SIGN}", "-")
    try:
        return float(cell)
    except (TypeError, ValueError):
        return None


def time_error(what: str, value: object) -> ValueError:
    return ValueError(
        f"{what} holds dates or durations, such as {value}. {_ELAPSED} For a few dates that are "
        "only labels, use `categoricals`."
    )


_ELAPSED = (
    "Give elapsed time as a number in a stated unit, such as days: "
    "`np.asarray(t - start) / np.timedelta64(1, 'D')`, with the same `start` for all data."
)


def _advice(name: str, cell: Any, texts: list[str], mostly_numbers: bool) -> str:
    """What to do about a cell, given the texts from there on in its column."""
    if not isinstance(cell, str):
        return "Correct it, or drop the row."
    text = cell.strip()
    as_missing = (
        f"If it marks a missing value, read the file with na_values=[{cell!r}] in "
        '`pandas.read_csv`, and pass missing="drop".'
    )
    if names_a_total(text):
        return "That looks like a row of totals; drop it."
    if arguments.plain(text) == arguments.plain(name):
        return "That row repeats the header; drop it."
    if _PLACEHOLDER.fullmatch(text):
        return as_missing
    if _BOUND.fullmatch(text):
        return (
            "It is censored: a bound, not a measurement. Dropping such rows, or putting the bound "
            "in their place, biases the fit, so keep to a range of the covariates that has none."
        )
    if _DATE.fullmatch(text):
        return f"It looks like a date or a time, which `pandas.to_datetime` reads. {_ELAPSED}"
    if marks := _marks_advice(text, texts):
        return marks
    if _NEGATIVE.fullmatch(text):
        return "If it is an accountant's negative number, write it with a minus sign in front."
    if (found := _WITH_UNIT.fullmatch(text)) and (unit := found["before"] or found["after"]):
        return (
            f"Strip the unit, as `data[{name!r}].str.replace({unit!r}, '')` does, or export the "
            "column as plain numbers."
        )
    if mostly_numbers:
        return f"If that row is a note or gives units, drop it. {as_missing}"
    return (
        f"Put an input that is a label in `categoricals`, or code two labels as 0/1, as "
        f"`data[{name!r}] == {reprlib.repr(cell)}` does."
    )


def _marks_advice(text: str, texts: list[str]) -> str | None:
    """The options that read a number with a decimal comma or with grouped digits, if it is one."""
    counts = {}
    for thousands, point in _MARKS:
        grouped = rf"|[1-9]\d{{0,2}}({re.escape(thousands)}\d{{2,3}})*" if thousands else ""
        ends_in_three = r"(?<=\d{3})" if thousands else ""
        whole = rf"(\d*|(?:{grouped}){ends_in_three})"
        number = re.compile(rf"[-+−]?{whole}({re.escape(point)}\d+)?([eE][-+]?\d+)?")
        if number.fullmatch(text) and any(map(str.isdigit, text[:2])):
            counts[thousands, point] = sum(bool(number.fullmatch(each)) for each in texts)
    if not counts:
        return None
    best = [marks for marks, count in counts.items() if count == max(counts.values())]
    if (None, ",") in best and (",", ".") in best:
        return (
            "Its comma may mark decimals or thousands; read the file with decimal=',' or with "
            "thousands=',' in `pandas.read_csv`."
        )
    thousands, point = best[0]
    options = [f"decimal={point!r}"] if point != "." else []
    if thousands:
        options.append(f"thousands={thousands!r}")
    return f"Read the file with {' and '.join(options)} in `pandas.read_csv`."
