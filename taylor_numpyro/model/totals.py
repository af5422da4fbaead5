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

_MIN_ADDENDS = 2
_MIN_ADDENDS_OF_INPUT = 5  # A design may well have the doses 1, 2, 3 and 6.
_MAX_DECIMALS = 6
_MAX_ROUNDING = 0.02  # of the sum, or of its largest part


def names_a_total(text: str) -> bool:
    """Whether a cell could be the label of a row of totals."""
    return bool(_TOTAL.search(text) or _ALL.fullmatch(text.strip()))


def require_no_total(data: Any, columns: Mapping[str, np.ndarray], response: str) -> None:
    """Refuse a last or a first row of totals, given the numeric columns that are used."""
    n_rows = len(columns[response])
    if n_rows <= _MIN_ADDENDS:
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
    """A column whose sum shows that a row so labeled is a total."""
    filled = {name: each for name, each in columns.items() if np.isfinite(each[position])}
    sums = [name for name, each in filled.items() if _holds_sum(each, position, marked)]
    if not _TOTAL.search(label):
        return response if response in sums and len(sums) == len(filled) else None
    if response in sums:
        return response
    # The response may be a ratio or a mean beside the inputs' sums.
    for name in sums:
        if np.count_nonzero(np.nan_to_num(columns[name][~marked])) >= _MIN_ADDENDS_OF_INPUT:
            return name
    return None


def _holds_sum(column: np.ndarray, position: int, marked: np.ndarray) -> bool:
    """Whether a row is the grand total, or every marked row the subtotal of those above it."""
    values, ends = np.nan_to_num(column.astype(float), posinf=0, neginf=0), np.flatnonzero(marked)
    if _is_sum(values[position], values[~marked]):
        return True
    starts = [0, *(ends[:-1] + 1)]
    return all(_is_sum(values[b], values[a:b]) for a, b in zip(starts, ends, strict=True))


def _is_sum(value: float, parts: np.ndarray) -> bool:
    """Whether a value is the sum of some parts, as far as their rounding lets one tell."""
    if value == 0 or np.count_nonzero(parts) < _MIN_ADDENDS:
        return False
    unit = max(_last_digit(parts), _last_digit(np.array([value])))
    size = max(abs(value), np.abs(parts).max())
    rounding = min(unit * np.sqrt(len(parts)), _MAX_ROUNDING * size)
    # Coded levels, such as -1 and 1, often add up to one of themselves by chance.
    chance = float(value).is_integer() and value in parts
    return abs(value - parts.sum()) <= rounding + 10.0**-_MAX_DECIMALS * size and not chance


def _last_digit(values: np.ndarray) -> float:
    """The unit that some values were rounded to, or 0 if they were not."""
    for decimals in range(_MAX_DECIMALS + 1):
        if np.allclose(values, values.round(decimals), rtol=1e-7, atol=0):
            return 10.0**-decimals
    return 0.0
