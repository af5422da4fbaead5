"""The rows of a user's table that a model uses, checked against it."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..polynomial.design import design_of, monomials_of
from ..runtime import Array
from . import arguments
from .categorical import in_order, require_distinct
from .columns import column_names, read_columns
from .covariate import within
from .hierarchy import TYPICAL
from .printing import show, span
from .regression import TaylorRegression
from .serial import Series, series_of

NEW_GROUP = "(new)"  # the label of rows that come without one


@dataclasses.dataclass(frozen=True)
class Table:
    """Complete, finite rows. It keeps views of the columns, and casts to float64 by chunk."""

    model: TaylorRegression
    columns: list[np.ndarray]  # the inputs, then any of the family's, then any response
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
        return self.column(len(self.model.inputs) + len(self.model.family.columns), rows)

    def outcome(self, rows: slice = slice(None)) -> np.ndarray:
        """The response as the family transforms it."""
        return self.model.family.transformed(self.y(rows))

    def named(self, names: Iterable[str], rows: slice = slice(None)) -> np.ndarray:
        """Some inputs, with labels as their places among the levels: shape (count, n)."""
        found = [self.column(self.model.inputs.index(name), rows) for name in names]
        return np.reshape(found, (len(found), len(range(len(self))[rows])))

    def groups(self, rows: slice = slice(None)) -> np.ndarray:
        """Each row's place among the groups; all 0 without a hierarchy."""
        if self.model.hierarchy is None:
            return np.zeros(len(range(len(self))[rows]), int)
        return self.named([self.model.hierarchy.group], rows)[0].astype(int)

    def given(self, rows: slice = slice(None)) -> dict[str, np.ndarray]:
        """The family's columns by role, as far as the table has them."""
        indices = range(len(self.model.inputs), len(self.columns))
        pairs = zip(self.model.family.columns, indices, strict=False)
        return {role: self.column(index, rows) for role, index in pairs}

    def series(self) -> Series | None:
        """How the rows follow one another, if they have times."""
        times = self.given().get("times")
        return None if times is None else series_of(times, self.groups())

    def other_columns(self, rows: slice = slice(None)) -> np.ndarray:
        """The columns of the levels' terms, then the linear ones: shape (E, n)."""
        terms, codes = self.model.level_terms, self.named(self.model.categoricals, rows)
        columns = np.empty((len(terms) + len(self.model.linear), codes.shape[1]))
        dx: Array = self.dx(rows) if terms and terms[-1].covariate is not None else None
        for column, term in zip(columns, terms, strict=False):
            column[:] = codes[term.categorical] == term.code
            if term.covariate is not None:
                column *= dx[term.covariate]
        columns[len(terms) :] = self.named(self.model.linear, rows)
        return columns

    def design(self, rows: slice = slice(None)) -> np.ndarray:
        """The columns that multiply all the coefficients, shape (n, P + E)."""
        design = design_of(self.dx(rows), self.model.terms)
        if design.shape[1] == self.model.n_coefficients:
            return design
        return np.hstack([design, self.other_columns(rows).T])

    def standard_columns(self, rows: slice, unit: float = 1, spare: int = 0) -> np.ndarray:
        """The transposed design, each term scaled so that its prior's sd is ``unit``.

        Its shape is (P + E + spare, n): the spare rows are the caller's to fill.
        """
        model, dx = self.model, self.dx(rows)
        n_terms, scale = len(model.terms), model.priors.sd / unit
        columns = np.empty((len(scale) + spare, dx.shape[1]))
        design = monomials_of(dx / model.steps[:, None], model.terms, out=columns[:n_terms])
        design *= (scale * model.priors.per_step)[:n_terms, None]
        if len(scale) > n_terms:
            columns[n_terms : len(scale)] = self.other_columns(rows) * scale[n_terms:, None]
        return columns

    def for_scatter(self) -> "Table":
        """The same rows under the model of log σ."""
        model = self.model.scatter_model
        assert model is not None
        columns = [self.columns[self.model.inputs.index(name)] for name in model.inputs]
        return Table(model, columns, self.kept)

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
    model: TaylorRegression,
    data: Any,
    *,
    response: bool,
    missing: str = "raise",
    noise: bool = True,
    new_groups: bool = False,
) -> Table:
    """Read the model's columns, skipping empty rows and refusing what cannot be used.

    The table's own model has the levels of these rows, where the given one leaves them open, and
    any ``new_groups``. Without ``noise`` it reads only what f depends on. Rows may come without
    a group then, for the typical one, or as one new group.
    """
    arguments.choice("missing", missing, ("raise", "drop"))
    own, present = dict(model.family.columns) if noise else {}, column_names(data)
    spelled = {
        arguments.plain(name) for name in present
    }  # A near miss is asked for, and hinted at.
    if (
        not response and arguments.plain(own.get("times")) not in spelled
    ):  # Then rows are independent.
        own.pop("times", None)
    names = [*model.inputs, *own.values(), *[model.response] * response]
    group = model.hierarchy.group if model.hierarchy else None
    optional = group is not None and not response and (new_groups or not noise)
    absent = optional and arguments.plain(group) not in spelled
    read = [name for name in names if not (absent and name == group)]
    labels: dict[str, list[str]] = {name: [] for name in model.labeled if name in read}
    try:
        columns = read_columns(data, read, model.response, labels)
    except ValueError as error:
        raise ValueError(f"{error}{'' if response else _how_to_supply(model, spelled)}") from None
    kept = _complete_rows(read, columns, missing)
    if absent and group:
        labels |= {group: [NEW_GROUP]} if new_groups else {}
        columns.insert(names.index(group), np.full(len(columns[0]), 0 if new_groups else TYPICAL))
    if len(table := Table(model, columns, kept)) == 0:
        raise ValueError(f"`data` has no rows with values in {arguments.listing(map(repr, read))}.")
    for index, (name, covariate) in enumerate(model.covariates.items()):
        if covariate.transform:
            covariate.require_domain(f"Column {name!r}", *table.extent(index))
    if model.family.columns or model.family.link.name:
        _require_support(table, table.given() | ({"y": table.y()} if response else {}))
    return _with_levels(table, labels, new_groups) if labels else table


def _how_to_supply(model: TaylorRegression, spelled: set[str]) -> str:
    hints = {
        name: f" A new response needs its {role}; one number serves all rows, and mu is the same."
        for role, name in model.family.columns.items()
        if role != "times"
    }
    if model.hierarchy:
        hints[model.hierarchy.group] = " For a new group, pass new_groups=True to `predict`."
    return "".join(hint for name, hint in hints.items() if arguments.plain(name) not in spelled)


def _require_support(table: Table, given: dict[str, np.ndarray]) -> None:
    family = table.model.family
    for role, (wrong, rule) in family.faults(given).items():
        if wrong.any():
            name, first = family.columns.get(role, table.model.response), wrong.argmax()
            raise ValueError(
                f"Column {name!r} holds {given[role][first]:.15g} at position "
                f"{table.positions[first]}, but in the {family.name} family it must be {rule}."
            )


def _with_levels(table: Table, labels: dict[str, list[str]], new_groups: bool) -> Table:
    """Turn places in the lists of labels into places among the model's levels."""
    model, columns = table.model, list(table.columns)
    settled: dict[str, Any] = model.labeled
    for name, texts in labels.items():
        index, each = model.inputs.index(name), settled[name]
        used = np.unique(table.column(index)).astype(int)
        if each.levels is None or (new_groups and each is model.hierarchy):
            levels = [*(each.levels or ()), *in_order([texts[place] for place in used])]
            try:
                if each.levels is not None:
                    require_distinct(each.levels, levels[len(each.levels) :])
                settled[name] = dataclasses.replace(each, levels=levels)
            except ValueError as error:
                raise ValueError(f"In column {name!r}: {error}") from None
        codes = np.zeros(len(texts), np.int32)
        codes[used] = [settled[name].code(f"Column {name!r}", texts[place]) for place in used]
        columns[index] = codes[np.nan_to_num(columns[index]).astype(int)]
    if settled != model.labeled:
        hierarchy = settled.pop(model.hierarchy.group) if model.hierarchy else None
        model = dataclasses.replace(model, categoricals=settled, hierarchy=hierarchy)
    return Table(model, columns, table.kept)


def read_setting(model: TaylorRegression, what: str, given: Mapping[str, Any] | None) -> np.ndarray:
    """One row of a ``Table``'s inputs.

    Unless it is given, it is at the baseline, the reference levels and the typical group, with
    the linear columns at 0.
    """
    if not isinstance(given, Mapping | None):
        raise TypeError(f"`{what}` must map covariates to values, not {given!r}.")
    point = np.zeros(len(model.inputs))
    point[: len(model.covariates)] = model.center
    if model.hierarchy:
        point[model.inputs.index(model.hierarchy.group)] = TYPICAL
    for name, value in (given or {}).items():
        index, label = arguments.place(what, name, model.inputs), f"{what}[{name!r}]"
        if name in model.labeled:
            point[index] = model.labeled[name].code(f"`{label}`", value)
        else:
            point[index] = arguments.number(label, value)
        if name in model.covariates:
            model.covariates[name].require_domain(f"`{label}`", point[index], point[index])
    return point


def at_reference(model: TaylorRegression, x: Array) -> Table:
    """Points (M, n) in the user's units, with the other inputs as ``read_setting`` has them."""
    others = read_setting(model, "", None)[len(x) :]
    return Table(model, [*x, *others[:, None].repeat(len(x[0]), axis=1)])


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
