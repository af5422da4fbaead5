"""Whether several fits are to the same rows, and which row of one is which row of another.

A row is known by its values: the response, and each column that both fits read. Its position does
not tell, since a table may have been sorted, or cleaned before one fit and not before another.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..results.arrays import Fit

_TOLERANCE = 1e-13  # relative; for numbers that have been through a text file

Columns = dict[tuple[str, str], np.ndarray]
"""A fit's columns by name and kind, since one model may read as labels what another measures."""

_RESPONSE = ("", "response")


def paired_rows(fits: Mapping[Any, Fit]) -> dict[Any, np.ndarray]:
    """For each fit, the order of its rows that lines them up with the others'."""
    columns = {name: _columns(fit) for name, fit in fits.items()}
    richest = max(fits, key=lambda name: len(columns[name]))
    orders = {}
    for name, fit in fits.items():
        which = f"{richest!r} and {name!r}"
        _require_same_responses(which, fits[richest], fit)
        dropped_others = _dropped_other_rows(fits[richest], fit)
        orders[name] = _order(which, columns[richest], columns[name], dropped_others)
    return orders


def _columns(fit: Fit) -> Columns:
    table, model = fit.table, fit.model
    found = {_RESPONSE: table.y()}
    for name, values in zip(model.inputs, table.named(model.inputs), strict=True):
        if name in model.labeled:
            found[name, "labels"] = np.array(model.labeled[name].known)[values.astype(int)]
        else:
            found[name, "numbers"] = values
    for role, values in table.given().items():
        found[model.family.columns[role], "numbers"] = values
    return found


def _require_same_responses(which: str, first: Fit, second: Fit) -> None:
    counts = len(first.table), len(second.table)
    same_rows = "Drop each row that either model cannot use, and fit both to what is left."
    if counts[0] != counts[1]:
        raise ValueError(
            f"{which} were fitted to {counts[0]:,} and {counts[1]:,} rows, so their scores cannot "
            f"be compared. {same_rows}"
        )
    if _same(np.sort(first.table.y()), np.sort(second.table.y())):
        return
    if not first.positions.equals(second.positions):
        raise ValueError(f"{which} were fitted to different rows of their tables. {same_rows}")
    raise ValueError(
        f"{which} were fitted to different responses. Fit both to the same rows and the same "
        'response, in the same units; to try its log, use family="lognormal".'
    )


def _dropped_other_rows(first: Fit, second: Fit) -> bool:
    """Whether each left out rows of its table, and not the same ones."""
    both_dropped = all(fit.positions.max() >= len(fit.positions) for fit in (first, second))
    return both_dropped and not first.positions.equals(second.positions)


def _order(which: str, target: Columns, own: Columns, dropped_others: bool) -> np.ndarray:
    """The order of ``own`` rows that gives the ``target`` ones."""
    shared = [key for key in target if key in own]
    order = np.arange(len(own[_RESPONSE]))
    if not dropped_others and all(_same(target[key], own[key]) for key in shared):
        return order

    target_sort, own_sort = (
        np.lexsort([each[key] for key in shared[::-1]]) for each in (target, own)
    )
    for key in shared:
        if not _same(target[key][target_sort], own[key][own_sort]):
            raise ValueError(
                f"{which} were fitted to rows that differ in {key[0]!r}. Fit both to the same "
                "rows or, if that column was only recoded, give each version its own name."
            )
    # Rows that tie in the shared columns may be paired at will only if this fit sees them as one.
    ties = {key: values[own_sort[1:]] == values[own_sort[:-1]] for key, values in own.items()}
    if np.any(np.all([ties[key] for key in shared], axis=0) & ~np.all([*ties.values()], axis=0)):
        raise ValueError(
            f"{which} were fitted to different rows, or to rows in another order that the columns "
            "they share cannot tell apart. Fit both to one table, without incomplete rows."
        )
    order[target_sort] = own_sort
    return order


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    if first.dtype.kind == "f":
        return np.allclose(first, second, rtol=_TOLERANCE, atol=0)
    return np.array_equal(first, second)
