"""A table that keeps its numbers whole, and prints each to the digits that are worth reading."""

import math
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

_MOST_ROWS, _ROWS_IF_CUT = 200, 20
_MOST_COLUMNS, _LINE_WIDTH = 30, 120
_OTHER_DIGITS = 7  # for a number whose uncertainty is not known
_FLOAT_DIGITS = 16
_FIXED_DECIMALS = range(-6, 9)  # Any others are shown with an exponent.


class Summary(pd.DataFrame):
    """A frame of full values, which rounds only what it prints.

    It remembers the decimals of each number, not of each cell. So they follow the number through
    slices, transposes and new labels, while one that was added or changed gets seven digits.
    """

    _metadata: ClassVar = ["_rounding"]  # pandas hands these on to derived frames
    _rounding = (np.empty(0), np.empty(0))  # numbers, and the decimals of each

    @property
    def _constructor(self) -> type["Summary"]:
        return Summary

    def shown_to(self, numbers: Any, decimals: Any) -> Self:
        """Set the decimals of some of its numbers. The two broadcast, and NaN sets none."""
        numbers, decimals = np.broadcast_arrays(numbers, decimals)
        known = np.isfinite(decimals)
        self._rounding = numbers[known], decimals[known]
        return self

    def _print_options(self) -> dict[str, Any]:
        numbers, decimals = self._rounding
        order = numbers.argsort()
        ascending = numbers[order]

        def show(number: float) -> str:
            same = order[ascending.searchsorted(number) : ascending.searchsorted(number, "right")]
            found = np.unique(decimals[same])  # Rows may share a number, such as 1, and disagree.
            return _rounded(number, int(found[0])) if len(found) == 1 else _plain(number)

        return {
            "float_format": show,
            "na_rep": "",
            "max_rows": None if len(self) <= _MOST_ROWS else _ROWS_IF_CUT,
            "max_cols": _MOST_COLUMNS,
            "show_dimensions": "truncate",
        }

    def __repr__(self) -> str:
        return self.to_string(line_width=_LINE_WIDTH, **self._print_options())

    def _repr_html_(self) -> str:
        # The classes keep notebooks from reading a name with `$` as mathematics.
        return self.to_html(classes="tex2jax_ignore mathjax_ignore", **self._print_options())


def decimals_for(spread: Any) -> np.ndarray:
    """As many as show two digits of each spread; NaN where that is 0 or not finite."""
    usable = np.where((spread > 0) & np.isfinite(spread), spread, np.nan)
    return 1 - np.floor(np.log10(usable))


def _rounded(number: float, decimals: int) -> str:
    if not math.isfinite(number):
        return str(number)
    rounded = round(float(number), decimals) + 0.0  # The sum turns -0.0 into 0.0.
    if decimals in _FIXED_DECIMALS:
        return f"{rounded:.{max(decimals, 0)}f}"
    if rounded == 0:
        return "0"
    exponent = math.floor(math.log10(abs(rounded)))
    return f"{rounded:.{np.clip(decimals + exponent, 0, _FLOAT_DIGITS)}e}"


def _plain(number: float) -> str:
    """A large number keeps its whole part, since it may be a time or a serial number."""
    if 10**_OTHER_DIGITS <= abs(number) < 10**_FLOAT_DIGITS:
        return f"{number:.0f}"
    return f"{number:.{_OTHER_DIGITS}g}"
