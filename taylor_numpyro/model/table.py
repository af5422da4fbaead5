"""The rows of a user's table that a model uses, checked against it."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..polynomial.design import design_matrix
from ..runtime import Array
from . import arguments
from .categorical import in_order
from .columns import read_columns
from .covariate import within
from .printing import show, span
from .regression import TaylorRegression


@dataclasses.dataclass(frozen=True)
class Table:
    """Complete, finite rows. It keeps views of the columns, and casts to float64 by chunk."""

    model: TaylorRegression
    columns: list[np.ndarray]  # covariates, categoricals' codes, and the response if it was read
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
        return self.column(len(self.model.inputs), rows)

    def codes(self, rows: slice = slice(None)) -> np.ndarray:
        """Each categorical's levels, as places among its own: shape (K, n)."""
        indices = range(len(self.model.covariates), len(self.model.inputs))
        found = np.array([self.column(index, rows) for index in indices], int)
        return found.reshape(len(indices), len(range(len(self))[rows]))

    def level_columns(self, rows: slice = slice(None)) -> np.ndarray:
        """The columns of the levels' terms, shape (E, n)."""
        terms, codes = self.model.level_terms, self.codes(rows)
        columns = np.empty((len(terms), codes.shape[1]))
        dx: Array = self.dx(rows) if terms and terms[-1].covariate is not None else None
        for column, term in zip(columns, terms, strict=True):
            column[:] = codes[term.categorical] == term.code
            if term.covariate is not None:
                column *= dx[term.covariate]
        return columns

    def design(self, rows: slice = slice(None)) -> np.ndarray:
        """The columns that multiply all the coefficients, shape (n, P + E)."""
        design = design_matrix(self.dx(rows).T, self.model.order)
        return np.hstack([design, self.level_columns(rows).T]) if self.model.level_terms else design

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
    """Read the model's columns, skipping empty rows and refusing what cannot be used.

    The table's own model has the levels of these rows, where the given one leaves them open.
    """
    arguments.choice("missing", missing, ("raise", "drop"))
    names = [*model.inputs, *[model.response] * response]
    labels: dict[str, list[str]] = {name: [] for name in model.categoricals}
    columns = read_columns(data, names, model.response, labels)
    table = Table(model, columns, _complete_rows(names, columns, missing))
    if len(table) == 0:
        raise ValueError(
            f"`data` has no rows with values in {arguments.listing(map(repr, names))}."
        )
    for index, (name, covariate) in enumerate(model.covariates.items()):
        if covariate.transform:
            covariate.require_domain(f"Column {name!r}", *table.extent(index))
    return _with_levels(table, labels) if labels else table


def _with_levels(table: Table, labels: dict[str, list[str]]) -> Table:
    """Turn places in the lists of labels into places among the model's levels."""
    model, columns = table.model, list(table.columns)
    settled = dict(model.categoricals)
    for index, (name, texts) in enumerate(labels.items(), start=len(model.covariates)):
        used = np.unique(table.column(index)).astype(int)
        if settled[name].levels is None:
            try:
                levels = in_order([texts[place] for place in used])
                settled[name] = dataclasses.replace(settled[name], levels=levels)
            except ValueError as error:
                raise ValueError(f"In column {name!r}: {error}") from None
    if settled != model.categoricals:
        model = dataclasses.replace(model, categoricals=settled)
    for index, (name, texts) in enumerate(labels.items(), start=len(model.covariates)):
        codes = np.zeros(len(texts), np.int16)
        for place in np.unique(table.column(index)).astype(int):
            codes[place] = settled[name].code(f"Column {name!r}", texts[place])
        columns[index] = codes[np.nan_to_num(columns[index]).astype(int)]
    return Table(model, columns, table.kept)


def read_setting(model: TaylorRegression, what: str, given: Mapping[str, Any] | None) -> np.ndarray:
    """One row of a ``Table``'s inputs, at the baseline and the references unless it is given."""
    if not isinstance(given, Mapping | None):
        raise TypeError(f"`{what}` must map covariates to values, not {given!r}.")
    point = np.zeros(len(model.inputs))
    point[: len(model.covariates)] = [each.baseline for each in model.covariates.values()]
    for name, value in (given or {}).items():
        index, label = arguments.place(what, name, model.inputs), f"{what}[{name!r}]"
        if name in model.categoricals:
            point[index] = model.categoricals[name].code(f"`{label}`", value)
        else:
            point[index] = arguments.number(label, value)
            model.covariates[name].require_domain(f"`{label}`", point[index], point[index])
    return point


def at_reference(model: TaylorRegression, x: Array) -> Table:
    """Points (M, n) in the user's units, at the reference levels."""
    return Table(model, [*x, *np.zeros((len(model.categoricals), len(x[0])), int)])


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
