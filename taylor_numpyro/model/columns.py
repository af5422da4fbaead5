"""Named columns of a user's table, as flat numeric arrays with NaN for what is missing."""

import datetime
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import arguments
from .categorical import label_text

_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def read_columns(
    data: Any, names: Sequence[str], response: str, labels: Mapping[str, list[str]] | None = None
) -> list[np.ndarray]:
    """Equally long columns, which are views where the data are numeric already.

    A single number stands for a constant covariate. A column that ``labels`` names is read as
    places in its list there, which is filled with the labels' text.
    """
    given = _named(data, names)
    columns = {
        name: _coded(name, values, labels[name])
        if labels and name in labels
        else _numeric(name, values)
        for name, values in given.items()
    }

    lengths = {name: len(column) for name, column in columns.items() if column.ndim}
    if len(set(lengths.values())) > 1:
        counts = arguments.listing(f"{name!r} has {length}" for name, length in lengths.items())
        raise ValueError(f"The columns differ in length: {counts}. Give each one value a row.")
    if lengths and response in columns.keys() - lengths.keys():
        raise ValueError(f"Column {response!r} is a single number; give it one value a row.")
    if isinstance(data, Mapping):
        _require_one_index(given)
    n_rows = max(lengths.values(), default=1)
    return [columns[name] if name in lengths else np.full(n_rows, columns[name]) for name in names]


def read_labels(data: Any, name: str, beside: str) -> Any:
    """A column of any type, which must pair with the column ``beside``."""
    given = _named(data, [name, beside])
    if isinstance(data, Mapping):
        _require_one_index(given)
    return _labels(given[name])


def _labels(values: Any) -> Any:
    if hasattr(values, "iloc") and values.dtype == "category":
        return values.array  # which keeps the order of its labels
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(object), np.nan)
    labels = np.asarray(values, object if isinstance(values, list | tuple) else None)
    return labels[:, 0] if labels.shape[1:] == (1,) else labels


def _coded(name: str, values: Any, texts: list[str]) -> np.ndarray:
    import pandas as pd  # only here, so that a first fit can import it while it compiles

    labels = _labels(values)
    if labels.ndim > 1:
        raise ValueError(f"Column {name!r} has shape {labels.shape}; give it one label a row.")
    codes, found = pd.factorize(labels.ravel())
    texts += map(label_text, found)
    places = [place if text else np.nan for place, text in enumerate(texts)]
    return np.array([*places, np.nan])[codes].reshape(labels.shape)


def _named(data: Any, names: Sequence[str]) -> dict[str, Any]:
    known = column_names(data)
    for name in names:
        if name not in known:
            hint = arguments.suggestion(name, known)
            if len(known) == 1 and all(each in str(known[0]) for each in names):
                hint += " A file read as one column needs another separator."
            raise ValueError(f"`data` has no column {name!r}. {hint}")
        if known.count(name) > 1:
            raise ValueError(f"`data` has several columns named {name!r}; rename or drop the rest.")
    return {name: data[name] for name in names}


def column_names(data: Any) -> list[Any]:
    """Those of any table."""
    if isinstance(data, Mapping):
        return [*data, *getattr(data, "coords", ())]  # An xarray Dataset lists its own apart.
    if isinstance(data, np.ndarray) and data.dtype.names:
        return list(data.dtype.names)
    if hasattr(type(data), "collect"):
        raise TypeError("`data` is a lazy frame; pass `data.collect()`.")
    if hasattr(data, "columns"):
        return list(data.columns)
    raise TypeError(
        "`data` must map column names to values, as a dict or a pandas or polars frame does; "
        f"got {type(data).__name__}."
    )


def _require_one_index(given: dict[str, Any]) -> None:
    """Series with different indexes could be meant to pair by position or by label."""
    series = [(name, values) for name, values in given.items() if hasattr(values, "iloc")]
    for name, values in series[1:]:
        if not values.index.equals(series[0][1].index):
            raise ValueError(
                f"Columns {series[0][0]!r} and {name!r} are Series with different indexes. "
                "Pass a DataFrame to pair them by label, or arrays to pair them by position."
            )


def _numeric(name: str, values: Any) -> np.ndarray:
    try:
        column = np.asarray(values)
    except ValueError:
        raise ValueError(f"Column {name!r} is ragged; give it one number a row.") from None
    mask = np.ma.getmask(values) if np.ma.isMaskedArray(values) else np.ma.nomask
    if column.ndim > 1 and column.shape[1:] != (1,):
        raise ValueError(f"Column {name!r} has shape {column.shape}; give it one number a row.")
    if column.dtype.kind in "mM":
        raise _time_error(name, column.flat[0] if column.size else column.dtype)
    if column.dtype.kind not in "fiub":
        cells = column.astype(object)
        cells = np.where(_blank(cells) | mask, np.nan, cells)
        column = np.array([_cell(name, cell) for cell in cells.flat], float).reshape(cells.shape)
    elif mask.any():
        column = np.where(mask, np.nan, column)
    return column[:, 0] if column.ndim == 2 else column


def _blank(cells: np.ndarray) -> np.ndarray:
    import pandas as pd  # only here, so that a first fit can import it while it compiles

    return pd.isna(cells)


def _cell(name: str, cell: Any) -> float:
    if isinstance(cell, _TIMES) or hasattr(cell, "to_timestamp"):  # or a pandas Period
        raise _time_error(name, cell)
    if isinstance(cell, str) and not cell.strip():
        return np.nan
    try:
        if isinstance(cell, str) and "_" in cell:  # Python would read the label "1_2" as 12.
            raise ValueError
        return float(cell)
    except (TypeError, ValueError):
        raise ValueError(
            f"Column {name!r} holds {reprlib.repr(cell)}, which is not a real number. Code "
            f"two labels as 0/1, as `data[{name!r}] == {reprlib.repr(cell)}` does, or put an "
            "input's in `categoricals`; for numbers as text, `pandas.read_csv` has `decimal`, "
            "`thousands` and `na_values`."
        ) from None


def _time_error(name: str, value: object) -> ValueError:
    return ValueError(
        f"Column {name!r} holds dates or durations, such as {value}. Give elapsed time as a number "
        "in a stated unit, such as days: `(t - t.min()) / np.timedelta64(1, 'D')`."
    )
