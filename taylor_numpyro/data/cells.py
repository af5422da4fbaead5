"""One cell as a number, or the advice that fits what it holds instead."""

import re
import reprlib
from typing import Any

import numpy as np

from .. import arguments
from ..arguments import ELAPSED, TIMES, time_error
from .totals import names_a_total

_SAMPLE = 1000  # how many cells the advice looks at
_ASCII_SIGNS = str.maketrans("−－．", "--.")  # Python reads wide digits, but not these.
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?)([ T].*)?|\d+:\d\d.*")
_BOUND = re.compile(r"[<>≤≥]=?\s*[-+]?[\d.,]+.*")
_PLACEHOLDER = re.compile(
    r"#.*|[-–—.…?*/:]+|n\.?/?[ad]\.?|null|none|missing|unknown", re.IGNORECASE
)
_NEGATIVE = re.compile(r"\(\D{0,3}\d[\d.,]*\)|\d[\d.,]*-")
_WITH_UNIT = re.compile(r"[-+]?(?P<before>[^\w\s.,+-]|[A-Z]{3} )?\s?[-+]?\d[\d.,]*(?P<after>\D*)")
# The marks for thousands and for decimals that a file may have, the likeliest first.
Marks = tuple[str | None, str]
_MARKS: list[Marks] = [(None, ","), (",", "."), (".", ",")]
_MARKS += [(thousands, point) for thousands in " \xa0\u202f'’" for point in ".,"]


def read_cells(name: str, cells: np.ndarray) -> np.ndarray:
    """Python objects as float64, with NaN for blank text."""
    numbers = [_number(cell) for cell in cells.flat]
    if any(number is None for number in numbers):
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
    if isinstance(cell, str):
        if not cell.strip():
            return np.nan
        if "_" in cell:  # Python would read the label "1_2" as 12.
            return None
        if not cell.isascii():
            cell = cell.translate(_ASCII_SIGNS)
    elif isinstance(cell, TIMES):
        return None
    try:
        return float(cell)
    except (TypeError, ValueError):
        return None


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
        return f"It looks like a date or a time, which `pandas.to_datetime` reads. {ELAPSED}"
    if marks := _likely_marks(text, texts):
        return _marks_advice(marks)
    if _NEGATIVE.fullmatch(text):
        return "If it is an accountant's negative number, write it with a minus sign in front."
    if (found := _WITH_UNIT.fullmatch(text)) and (unit := found["before"] or found["after"]):
        return _unit_advice(name, unit, text, texts)
    if mostly_numbers:
        return f"Correct it, or drop the row if that is a note or gives units. {as_missing}"
    return (
        f"Put an input that is a label in `categoricals`, or code two labels as 0/1, as "
        f"`data[{name!r}] == {reprlib.repr(cell)}` does."
    )


def _likely_marks(text: str, texts: list[str]) -> list[Marks]:
    """Among the marks under which a text is a number, those that suit most of the others."""
    counts = {}
    for thousands, point in _MARKS:
        whole = r"\d*"
        if thousands:  # India groups all but the last three digits in twos.
            mark = re.escape(thousands)
            whole = rf"(\d+|[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}})"
        number = re.compile(rf"[-+−]?{whole}({re.escape(point)}\d+)?([eE][-+]?\d+)?")
        if number.fullmatch(text) and any(map(str.isdigit, text[:2])):
            counts[thousands, point] = sum(bool(number.fullmatch(each)) for each in texts)
    return [marks for marks, count in counts.items() if count == max(counts.values())]


def _ambiguous(marks: list[Marks]) -> bool:
    return (None, ",") in marks and (",", ".") in marks


def _marks_advice(marks: list[Marks]) -> str:
    if _ambiguous(marks):
        return (
            "Its comma may mark decimals or thousands; read the file with decimal=',' or with "
            "thousands=',' in `pandas.read_csv`."
        )
    thousands, point = marks[0]
    options = [f"decimal={point!r}"] if point != "." else []
    if thousands:
        options.append(f"thousands={thousands!r}")
    return f"Read the file with {' and '.join(options)} in `pandas.read_csv`."


def _unit_advice(name: str, unit: str, text: str, texts: list[str]) -> str:
    """Code that strips a unit, and the marks that pandas cannot read beside one."""
    changes, bare = [(unit, "")], [each.replace(unit, "") for each in texts]
    marks = _likely_marks(text.replace(unit, ""), bare)
    if _ambiguous(marks) and any("," in each for each in bare):
        return "Export the column as plain numbers, without its unit and its commas."
    if marks and any(_number(each) is None for each in bare):
        thousands, point = marks[0]
        if thousands:
            changes.append((thousands, ""))
        if point != ".":
            changes.append((point, "."))
    code = "".join(f".str.replace({old!r}, {new!r})" for old, new in changes)
    return f"Strip the unit, as `data[{name!r}]{code}` does, or export plain numbers."
