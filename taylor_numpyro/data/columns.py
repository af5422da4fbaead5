"""Named columns of a user's table, as flat numeric arrays with NaN for what is missing."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import arguments
from ..arguments import time_error
from ..model.labels import Levels, distinct_labels, label_text
from .cells import read_cells
from .frames import as_array, as_frame, column_names, named_columns, time_zone
from .totals import require_no_total

__all__ = ["column_names", "factorize", "label_codes", "read_columns", "read_labels"]

_EXACT_UP_TO = {float: 2**53, np.float64: 2**53, np.float32: 2**24}  # for whole numbers
_ROUND_DIGITS = 3  # A huge float with so few, such as 2.5e17, is a quantity and not an ID.


def read_columns(
    data: Any, names: Sequence[str], response: str, labels: Mapping[str, list[str]] | None = None
) -> list[np.ndarray]:
    """Equally long columns, which are views where the data are numeric already.

    A single number stands for a constant covariate. A column that ``labels`` names is read as
    places in its list there, which is filled with the labels' text.
    """
    frame, labels = as_frame(data), labels or {}
    columns = {
        name: _coded(name, values, labels[name]) if name in labels else _numeric(name, values)
        for name, values in named_columns(frame, names).items()
    }

    lengths = {name: len(column) for name, column in columns.items() if column.ndim}
    if len(set(lengths.values())) > 1:
        counts = arguments.listing(f"{name!r} has {length}" for name, length in lengths.items())
        raise ValueError(f"The columns differ in length: {counts}. Give each one value a row.")
    if lengths and response in columns.keys() - lengths.keys():
        raise ValueError(f"Column {response!r} is a single number; give it one value a row.")
    if response in lengths:
        numeric = {name: columns[name] for name in lengths if name not in labels}
        require_no_total(frame, numeric, response)
    n_rows = max(lengths.values(), default=1)
    return [columns[name] if name in lengths else np.full(n_rows, columns[name]) for name in names]


def read_labels(data: Any, name: str, beside: str | Sequence[str]) -> Any:
    """A column of any type as a NumPy or pandas array. It must pair with the columns ``beside``."""
    return _labels(named_columns(data, [name, *arguments.names(beside)])[name])


def factorize(name: str, labels: Any) -> tuple[np.ndarray, list[Any], list[str]]:
    """Each row's place among a column's distinct values, or -1 for a blank; those; their texts."""
    import pandas as pd  # only here, so that a first fit can import it while it compiles

    codes, found = pd.factorize(labels, sort=labels.dtype == "category")
    values = list(found)
    _require_all_digits(name, values, has_blanks=bool((codes < 0).any()))
    texts = [label_text(value) for value in values]
    filled = [place for place, text in enumerate(texts) if text]
    places = np.full(len(texts) + 1, -1)
    places[filled] = range(len(filled))
    return places[codes], [values[at] for at in filled], [texts[at] for at in filled]


def label_codes(name: str, labels: Any) -> tuple[np.ndarray, dict[str, Any]]:
    """Each row's place among a column's labels, or -1; and each label's text, with its value.

    The labels are sorted, unless a pandas categorical gives their order.
    """
    codes, values, texts = factorize(name, labels)
    value_of = dict(zip(texts, values, strict=True))
    known = distinct_labels(what := f"Column {name!r}", texts)
    if labels.dtype == "category":
        known = list(filter(set(known).__contains__, value_of))
    levels = Levels(known)
    places = np.array([*(levels.place(what, text) for text in texts), -1])
    return places[codes], {text: value_of[text] for text in known}


def _labels(values: Any) -> Any:
    """A column as an array that has lost nothing: no digit, time zone or order of categories."""
    import pandas as pd  # only here, so that a first fit can import it while it compiles

    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype | pd.DatetimeTZDtype) or (
        isinstance(dtype, pd.api.extensions.ExtensionDtype) and dtype.kind in "iu"
    ):
        return pd.array(values, copy=False)
    labels = np.asarray(values, object) if isinstance(values, list | tuple) else as_array(values)
    if isinstance(labels, np.ma.MaskedArray):
        blank: Any = {"f": np.nan, "M": "NaT", "m": "NaT"}.get(labels.dtype.kind)
        cells = labels.data.astype(labels.dtype if blank else object)
        cells[np.ma.getmaskarray(labels)] = blank
        labels = cells
    if zone := time_zone(values):
        return pd.DatetimeIndex(labels, tz="UTC").tz_convert(zone).array
    return labels[:, 0] if labels.shape[1:] == (1,) else labels


def _require_all_digits(name: str, values: list[Any], has_blanks: bool) -> None:
    """Refuse IDs that were cast to floats too short for them, as pandas does beside a blank."""
    for value in values:
        limit = _EXACT_UP_TO.get(type(value))
        if limit is None or not limit <= abs(value) < np.inf:
            continue
        if has_blanks or type(value)(f"{value:.{_ROUND_DIGITS}g}") != value:
            raise ValueError(
                f"Column {name!r} holds the label {value} as a float, which has lost its last "
                "digits, so different labels may have merged. Read it as text or as integers, as "
                f"`pandas.read_csv` does with dtype={{{name!r}: str}}."
            )


def _coded(name: str, values: Any, texts: list[str]) -> np.ndarray:
    labels = _labels(values)
    if labels.ndim > 1:
        raise ValueError(f"Column {name!r} has shape {labels.shape}; give it one label a row.")
    codes, _, texts[:] = factorize(name, labels.ravel())
    return np.where(codes < 0, np.nan, codes).reshape(labels.shape)


def _numeric(name: str, values: Any) -> np.ndarray:
    try:
        given = as_array(values)
    except ValueError:
        raise ValueError(f"Column {name!r} is ragged; give it one number a row.") from None
    column, mask = np.asarray(given), np.ma.getmask(given)
    if column.ndim > 1 and column.shape[1:] != (1,):
        raise ValueError(f"Column {name!r} has shape {column.shape}; give it one number a row.")
    if column.dtype.kind in "mM":
        example = next(iter(np.ma.compressed(given)), column.dtype)
        raise time_error(f"Column {name!r}", example)
    if column.dtype.kind not in "fiub":
        cells = column.astype(object)
        column = read_cells(name, np.where(_blank(cells) | mask, np.nan, cells))
    elif mask.any():
        column = np.where(mask, np.nan, column)
    return column[:, 0] if column.ndim == 2 else column


def _blank(cells: np.ndarray) -> np.ndarray:
    import pandas as pd  # only here, so that a first fit can import it while it compiles

    return pd.isna(cells)
