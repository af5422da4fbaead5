"""Any table's names, columns and rows, whichever library holds it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import arguments

_HEADER_DEPTH = 20  # how many rows are searched for a header that was read as data
_TEXT = ("O", "U", "T")  # the kinds of dtype that can hold text
_SEPARATORS = re.compile(r"[,;\t|]| +")


def as_frame(data: Any) -> Any:
    """A table whose columns are ``frame[name]``.

    Narwhals reads all frames but those of pandas, where unused columns may share a name.
    """
    if isinstance(data, Mapping | np.ndarray) or hasattr(data, "iloc"):
        return data
    import narwhals as nw  # only here, so that a fit from a dict need not import it

    return nw.from_native(data, pass_through=True)


def column_names(data: Any) -> list[Any]:
    """Those of any table."""
    frame = as_frame(data)
    if isinstance(frame, Mapping):
        return [*frame, *getattr(frame, "coords", ())]  # An xarray Dataset lists its own apart.
    if isinstance(frame, np.ndarray) and frame.dtype.names:
        return list(frame.dtype.names)
    if hasattr(type(frame), "collect"):
        raise TypeError("`data` is a lazy frame; pass its rows, as from `data.collect()`.")
    if hasattr(frame, "columns"):
        return list(frame.columns)
    raise TypeError(
        "`data` must map column names to values, as a dict or a pandas, polars or pyarrow table "
        f"does; got {type(data).__name__}."
    )


def named_columns(data: Any, names: Sequence[str]) -> dict[str, Any]:
    """Some columns, as the table holds them. They are sure to pair by position."""
    frame = as_frame(data)
    known = column_names(frame)
    for name in names:
        if name not in known:
            raise ValueError(f"`data` has no column {name!r}. {_why_absent(frame, name, names)}")
        if known.count(name) > 1:
            raise ValueError(f"`data` has several columns named {name!r}; rename or drop the rest.")
    columns = {name: frame[name] for name in names}
    if isinstance(frame, Mapping):
        _require_same_rows(columns)
    return columns


def as_array(values: Any) -> np.ndarray:
    """A column in NumPy: a view where it can be, and masked where it has nulls.

    Left to itself, Arrow makes floats of integers beside a null, which merges long IDs, and fills
    a dictionary's nulls with one of its labels.
    """
    if isinstance(values, np.ma.MaskedArray):
        return values
    if not (_is_nullable(values) and (nulls := np.asarray(values.is_null())).any()):
        return np.asarray(values)
    present = np.asarray(values.drop_null() if _is_arrow(values) else values.drop_nulls())
    column = np.zeros(len(nulls), present.dtype)
    column[~nulls] = present
    return np.ma.masked_array(column, nulls)


def _is_nullable(values: Any) -> bool:
    """Whether this is a column of polars, Arrow or narwhals."""
    return hasattr(values, "null_count") and hasattr(values, "is_null")


def _is_arrow(values: Any) -> bool:
    return hasattr(values, "to_pylist")


def time_zone(values: Any) -> str | None:
    """That of a polars or Arrow column, which NumPy gets in UTC and without it."""
    if _is_arrow(values):
        return getattr(values.type, "tz", None)
    return getattr(getattr(values, "dtype", None), "time_zone", None)


class IndexLevel(NamedTuple):
    """Stands for a column's name where labels are in a pandas index."""

    number: int


def row_texts(data: Any, position: int, n_rows: int) -> list[tuple[Any, str]]:
    """The cells of one row that hold text, each after its column's name or its ``IndexLevel``."""
    frame = as_frame(data)
    if hasattr(frame, "iloc"):
        kinds = enumerate(dtype.kind for dtype in frame.dtypes.tolist())
        cells = [(frame.columns[i], frame.iat[position, i]) for i, kind in kinds if kind in _TEXT]
    elif hasattr(frame, "implementation"):  # as a frame of narwhals has
        import narwhals as nw

        names = [
            name
            for name, dtype in frame.schema.items()
            if dtype in (nw.String, nw.Categorical, nw.Enum)
        ]
        cells = [(name, frame.item(position, name)) for name in names]
    elif isinstance(frame, dict | np.ndarray) or hasattr(frame, "coords"):
        cells = [(name, _cell(frame[name], position, n_rows)) for name in column_names(frame)]
    else:  # Another mapping, such as an .npz file, would load the columns that are not used.
        cells = []
    if (index := _index(frame, n_rows)) is not None:
        levels = index[position] if index.nlevels > 1 else [index[position]]
        cells += [(IndexLevel(number), cell) for number, cell in enumerate(levels)]
    return [(name, str(cell)) for name, cell in cells if isinstance(cell, str)]


def column_or_level(data: Any, name: Any, n_rows: int) -> np.ndarray:
    """The column, or the level of the index, that ``row_texts`` has named."""
    frame = as_frame(data)
    if isinstance(name, IndexLevel):
        return np.asarray(_index(frame, n_rows).get_level_values(name.number))
    return as_array(frame[name])


def _index(frame: Any, n_rows: int) -> Any:
    """A pandas frame's index, that of a dict's Series, or None."""
    holders = frame.values() if isinstance(frame, dict) else [frame]
    return next((h.index for h in holders if hasattr(h, "iloc") and len(h) == n_rows), None)


def _cell(values: Any, position: int, n_rows: int) -> Any:
    """One value of a dict's entry, or None if that is no column of text: it may be anything."""
    if isinstance(values, list | tuple) or _is_nullable(values):
        if len(values) != n_rows:
            return None
        return values[position].as_py() if _is_arrow(values) else values[position]
    kind = getattr(getattr(values, "dtype", None), "kind", None)
    if kind not in _TEXT or getattr(values, "shape", None) != (n_rows,):
        return None
    return np.asarray(getattr(values, "iloc", values)[position : position + 1])[0]


def _why_absent(frame: Any, name: str, wanted: Sequence[str]) -> str:
    """The likely cause of a missing column: how its file was read, or else a slip in its name."""
    known = column_names(frame)
    if arguments.plain(name) in map(arguments.plain, known):
        return arguments.suggestion(name, known)
    for header in map(str, known):
        if separator := _separator(header, wanted):
            return (
                f"The file was read as one column, {header!r}, so it needs another separator: "
                f"sep={separator!r} in `pandas.read_csv`."
            )
    n_rows = 0 if isinstance(frame, Mapping) else len(frame)
    for position in range(min(n_rows, _HEADER_DEPTH)):
        texts = [text for _, text in row_texts(frame, position, n_rows)]
        if name in map(str.strip, texts) or any(_separator(text, wanted) for text in texts):
            header_row = position if known == list(range(len(known))) else position + 1
            return (
                f"That name stands in the row at position {position}, so a title row seems to have "
                f"been read as the header. Skip it, as `pandas.read_csv` does with "
                f"header={header_row}."
            )
    hint = arguments.suggestion(name, known)
    if any(str(each).startswith("Unnamed: ") for each in known[1:]):
        return f"{hint} Some have none, as when a title row is read as the header."
    if n_rows and any(re.fullmatch(r"-?\d+\.\d+", str(each)) for each in known):
        return f"{hint} If the file has no header, give `names` to `pandas.read_csv`."
    return hint


def _separator(line: str, names: Sequence[str]) -> str | None:
    """What separates the fields of a line, if it is a whole header that has all these names."""
    for separator in dict.fromkeys(_SEPARATORS.findall(line)):
        fields = {field.strip(' "') for field in line.split(separator)}
        if fields >= set(names) and (len(names) > 1 or separator.strip(" ")):
            return separator if separator.strip(" ") else r"\s+"
    return None


def _require_same_rows(columns: Mapping[str, Any]) -> None:
    """Series or DataArrays whose rows are labeled otherwise could pair by position or by label."""
    first: dict[Any, tuple[str, Any]] = {}
    for name, values in columns.items():
        for key, index in _row_labels(values).items():
            other, expected = first.setdefault(key, (name, index))
            if not index.equals(expected):
                raise ValueError(
                    f"Columns {other!r} and {name!r} have different indexes or coordinates. Pass "
                    "one DataFrame or Dataset to pair them by label, or arrays to pair them by "
                    "position."
                )


def _row_labels(values: Any) -> dict[Any, Any]:
    """A column's index, under None, and a DataArray's other coordinates along it, by name."""
    if hasattr(values, "iloc"):
        return {None: values.index}
    if not (hasattr(values, "coords") and values.ndim):
        return {}
    rows = values.dims[0]
    return {
        None if name == rows else name: coordinate.to_index()
        for name, coordinate in values.coords.items()
        if coordinate.dims == (rows,)
    }
