"""The rows of a user's table that a model uses, checked against it."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..runtime import Array
from . import arguments
from .columns import read_columns
from .covariate import within
from .printing import show, span
from .regression import TaylorRegression


@dataclasses.dataclass(frozen=True)
class Table:
    """Complete, finite rows. It keeps views of the columns, and casts to float64 by chunk."""

    model: TaylorRegression
    columns: list[np.ndarray]  # the covariates, then the response if it was read
    kept: np.ndarray | None = None  # the rows' positions in `columns`, unless all are used

    def __len__(self) -> int:
        return len(self.columns[0] if self.kept is None else self.kept)

    @property
    def positions(self) -> np.ndarray | range:
        """Where each row stood in the user's table, from 0."""
        return range(len(self)) if self.kept is None else self.kept

    def column(self, index: int, rows: slice = slice(None)) -> np.ndarray:
        """One column as float64; possibly a view of the user's own array."""
        values = self.columns[index][rows if self.kept is None else self.kept[rows]]
        return values.astype(float, copy=False)

    def x(self, rows: slice = slice(None), out: np.ndarray | None = None) -> np.ndarray:
        """The covariates in the user's units, shape (M, n)."""
        return np.stack([self.column(i, rows) for i in range(len(self.model.covariates))], out=out)

    def dx(self, rows: slice = slice(None)) -> np.ndarray:
        """The offsets from the baseline in transformed units, shape (M, n)."""
        covariates = enumerate(self.model.covariates.values())
        return np.array([covariate.offset(self.column(i, rows)) for i, covariate in covariates])

    def y(self, rows: slice = slice(None)) -> np.ndarray:
        """The response, shape (n,)."""
        return self.column(len(self.model.covariates), rows)

    def take(self, rows: np.ndarray) -> "Table":
        """Some of the rows."""
        return dataclasses.replace(self, kept=rows if self.kept is None else self.kept[rows])

    def compact(self) -> "Table":
        """The same rows, as whole float64 columns."""
        return Table(self.model, [self.column(index) for index in range(len(self.columns))])

    def extent(self, index: int) -> tuple[float, float]:
        """A column's least and greatest value."""
        column = self.column(index)
        return column.min(), column.max()


def read_table(
    model: TaylorRegression, data: Any, *, response: bool, missing: str = "raise"
) -> Table:
    """Read the model's columns, skipping empty rows and refusing what cannot be used."""
    arguments.choice("missing", missing, ("raise", "drop"))
    names = [*model.covariates, *[model.response] * response]
    columns = read_columns(data, names, model.response)
    table = Table(model, columns, _complete_rows(names, columns, missing))
    if len(table) == 0:
        raise ValueError(
            f"`data` has no rows with values in {arguments.listing(map(repr, names))}."
        )
    for index, (name, covariate) in enumerate(model.covariates.items()):
        if covariate.transform:
            covariate.require_domain(f"Column {name!r}", *table.extent(index))
    return table


def _complete_rows(names: list[str], columns: list[np.ndarray], missing: str) -> np.ndarray | None:
    gaps: dict[str, Array] = {}
    for name, column in zip(names, columns, strict=True):
        if not np.isfinite(column).all():
            if len(infinite := np.flatnonzero(np.isinf(column))):
                raise ValueError(
                    f"Column {name!r} holds {column[infinite[0]]} at position {infinite[0]}; "
                    "correct that value or drop the row."
                )
            gaps[name] = np.isnan(column)
    if not gaps:
        return None
    n_gaps = sum(gaps.values(), np.int16(0))
    partial = (n_gaps > 0) & (n_gaps < len(columns))
    if missing == "raise" and partial.any():
        counts = {name: np.count_nonzero(gap & partial) for name, gap in gaps.items()}
        found = arguments.listing(f"{count} in {name!r}" for name, count in counts.items() if count)
        raise ValueError(
            f"`data` has missing values: {found}, the first at position {partial.argmax()}. "
            'Fill them, or pass missing="drop" to leave those rows out.'
        )
    return np.flatnonzero(n_gaps == 0)


def fitted_neighborhood(table: Table, indices: Iterable[int] | None = None) -> np.ndarray:
    """The (low, high) of these covariates, or of all. Refuses rows outside a declared one."""
    ends, covariates = [], list(table.model.covariates.items())
    for index in range(len(covariates)) if indices is None else indices:
        (name, covariate), extent = covariates[index], table.extent(index)
        low, high = covariate.neighborhood or extent
        if not within(np.array(extent), low, high).all():
            column = table.column(index)
            outside = column[~within(column, low, high)]
            raise ValueError(
                f"Column {name!r} is outside its neighborhood, {span(low, high)}, in "
                f"{len(outside)} of {len(column)} rows, such as {show(outside[0], high - low)}; "
                "drop those rows or widen the neighborhood."
            )
        ends.append((low, high))
    return np.array(ends)
