"""A spreadsheet's row of totals, which a fit would take for one wild observation.

A row is refused only on two kinds of evidence together: a label that says so, in any column, and
numbers that are the other rows' sums. Either alone occurs in honest data.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from .frames import IndexLevel, column_or_level, row_texts

_TOTAL = re.compile(
    r"\b((sub)?total(s|e|t|es)?|totaal|sum|sums|summe|summa|suma|somme|gesamt\w*|insgesamt|итого"
    r"|всего|[合总總][计計])\b",
    re.IGNORECASE,
)
_ALL = re.compile(r"all|overall", re.IGNORECASE)  # pandas' margins, but also a common treatment

_MIN_PARTS = 2
_MANY_PARTS = 5  # A design may well have the doses 1, 2, 3 and 6.
_MAX_DECIMALS = 6
_MAX_ROUNDING = 0.02  # of the sum, or of its largest part


def names_a_total(text: str) -> bool:
    """Whether a cell could be the label of a row of totals."""
    return bool(_TOTAL.search(text) or _ALL.fullmatch(text.strip()))


def require_no_total(data: Any, columns: Mapping[str, np.ndarray], response: str) -> None:
    """Refuse a last or a first row of totals, given the numeric columns that are used."""
    n_rows = len(columns[response])
    if n_rows <= _MIN_PARTS:
        return
    for position in dict.fromkeys(_outer_rows(list(columns.values()))):
        for where, label in row_texts(data, position, n_rows):
            if not names_a_total(label):
                continue
            marked = _marked_rows(column_or_level(data, where, n_rows))
            if summed := _summed(label, columns, response, position, marked):
                place = "the index" if isinstance(where, IndexLevel) else f"column {where!r}"
                raise ValueError(
                    f"The row at position {position} is labeled {label!r} in {place}, and its "
                    f"{summed!r} is the sum of other rows. Drop it, and any subtotals. If it is a "
                    "true observation, give it another label."
                )


def _outer_rows(columns: list[np.ndarray]) -> list[int]:
    """The last and the first row that are not blank. Notes and empty rows may lie beyond them."""
    if any(not np.isnan(column[[0, -1]]).any() for column in columns):
        return [len(columns[0]) - 1, 0]
    filled = np.flatnonzero(~np.all([np.isnan(column) for column in columns], axis=0))
    return filled[[-1, 0]].tolist() if len(filled) else []


def _marked_rows(labels: np.ndarray) -> np.ndarray:
    """Which rows are labeled as totals."""
    rows = labels.reshape(len(labels), -1).tolist()  # Several columns may share a name.
    return np.array([any(names_a_total(str(cell)) for cell in row) for row in rows])


def _summed(
    label: str, columns: Mapping[str, np.ndarray], response: str, position: int, marked: np.ndarray
) -> str | None:
    """A column whose sum shows that a row so labeled is a total.

    Either all the row's numbers are sums, or one is a sum that stands far from its many parts, as
    when a spreadsheet adds up the sales and averages the price.
    """
    names = sorted(columns, key=lambda name: name != response)
    filled = [name for name in names if np.isfinite(columns[name][position])]
    numbers = {
        name: np.nan_to_num(columns[name].astype(float), posinf=0, neginf=0) for name in filled
    }
    sums = [name for name in filled if _holds_sum(numbers[name], position, marked)]
    for name in sums:
        value, parts = numbers[name][position], numbers[name][~marked]
        # Counts and coded levels, such as -1 and 1, often add up to one of themselves by chance.
        if value == 0 or (value.is_integer() and value in parts):
            continue
        if sums == filled and np.count_nonzero(parts) >= _MIN_PARTS:
            return name
        stands_out = np.count_nonzero(parts) >= _MANY_PARTS and abs(value) > np.abs(parts).max()
        if stands_out and _TOTAL.search(label):
            return name
    return None


def _holds_sum(values: np.ndarray, position: int, marked: np.ndarray) -> bool:
    """Whether a row is the grand total, or every marked row the subtotal of those above it."""
    if _is_sum(values[position], values[~marked]):
        return True
    ends = np.flatnonzero(marked)
    starts = [0, *(ends[:-1] + 1)]
    return all(_is_sum(values[b], values[a:b]) for a, b in zip(starts, ends, strict=True))


def _is_sum(value: float, parts: np.ndarray) -> bool:
    """Whether a value is the sum of some parts, as far as their rounding lets one tell."""
    if not len(parts):
        return False
    unit = max(_last_digit(parts), _last_digit(np.array([value])))
    size = max(abs(value), np.abs(parts).max())
    rounding = min(unit * np.sqrt(len(parts)), _MAX_ROUNDING * size)
    return abs(value - parts.sum()) <= rounding + 10.0**-_MAX_DECIMALS * size


def _last_digit(values: np.ndarray) -> float:
    """The unit that some values were rounded to, or 0 if they were not."""
    for decimals in range(_MAX_DECIMALS + 1):
        if np.allclose(values, values.round(decimals), rtol=1e-7, atol=0):
            return 10.0**-decimals
    return 0.0
