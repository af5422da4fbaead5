"""The runs of a search: those proposed, and the results told."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from ..arguments import plain
from ..data.columns import column_names, read_columns, read_labels
from ..data.reading import read_table
from ..model.regression import TaylorRegression
from ..surface.landscape import as_steps

_SAME_SETTING = 0.25  # in steps: how far rounding may have moved a proposed run


@dataclasses.dataclass(frozen=True)
class Ledger:
    """A run's number is its row."""

    x: np.ndarray  # (n, M), in the user's units
    y: np.ndarray  # NaN unless it is done
    status: np.ndarray  # "pending", "done", "failed" or "canceled"

    @property
    def told(self) -> np.ndarray:
        return (self.status == "done") | (self.status == "failed")

    @property
    def pending(self) -> np.ndarray:
        return self.status == "pending"

    def with_pending(self, x: np.ndarray) -> "Ledger":
        y, status = np.full(len(x), np.nan), np.full(len(x), "pending", object)
        return Ledger(np.vstack([self.x, x]), np.append(self.y, y), np.append(self.status, status))

    def with_results(self, numbers: np.ndarray, x: np.ndarray, y: np.ndarray) -> "Ledger":
        """Numbers of -1 make new runs."""
        new = numbers < 0
        numbers = np.where(new, len(self.y) + new.cumsum() - 1, numbers)
        ledger = self.with_pending(x[new])
        ledger.x[numbers], ledger.y[numbers] = x, y
        ledger.status[numbers] = np.where(np.isnan(y), "failed", "done").tolist()
        return ledger

    def without(self, numbers: Any) -> "Ledger":
        """With some pending runs canceled."""
        given = np.ravel(numbers)
        for number in np.setdiff1d(given, np.flatnonzero(self.pending)).tolist():
            raise ValueError(f"Only a pending run can be canceled, and {number!r} is none.")
        canceled = np.isin(np.arange(len(self.y)), given)
        return Ledger(self.x, self.y, np.where(canceled, "canceled", self.status))

    def changes_from(self, earlier: "Ledger") -> int:
        """How many results are new or corrected."""
        padded = earlier.with_pending(self.x[len(earlier.y) :])
        same = (self.status == padded.status) & np.isclose(self.y, padded.y, 1e-14, 0, True)
        return int(np.count_nonzero(~(same & np.isclose(self.x, padded.x, 1e-14, 0).all(axis=1))))

    def table(self, model: TaylorRegression) -> pd.DataFrame:
        frame = pd.DataFrame(self.x, columns=list(model.covariates))
        more = {model.response: self.y, _spare_name(model, "status"): self.status}
        return frame.assign(**more).rename_axis(_spare_name(model, "run"))


def _spare_name(model: TaylorRegression, name: str) -> str:
    """A column name of ours that none of the user's has."""
    while name in (model.response, *model.covariates):
        name += "_"
    return name


def read_results(
    model: TaylorRegression, ledger: Ledger, results: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arguments of ``with_results``, for a table that a user tells."""
    key = _spare_name(model, "run")
    columns = _read_sheet(model, results, key)
    y, given = columns[model.response], columns.get(key, np.nan * columns[model.response])
    numbered = ~np.isnan(given)
    for number in np.setdiff1d(given[numbered], np.arange(len(ledger.y))):
        raise ValueError(f"There is no run {number:g}; runs of your own take no {key!r} number.")
    if len(np.unique(given[numbered])) < numbered.sum():
        raise ValueError(f"A run is told twice; leave {key!r} blank for a repeat of your own.")
    numbers = np.where(numbered, given, -1).astype(int)

    x = np.column_stack([columns.get(name, np.nan * y) for name in model.covariates])
    x[numbered] = np.where(np.isnan(x[numbered]), ledger.x[numbers[numbered]], x[numbered])
    if np.isnan(x).any():
        raise ValueError(f"A row has neither a {key!r} number nor its whole setting.")
    if len(y):
        read_table(model, dict(zip(model.covariates, x.T, strict=True)), response=False)
    steps, own = (as_steps(model.covariates.values(), each) for each in (ledger.x, x))

    for row in np.flatnonzero(numbered):
        number = numbers[row]
        if ledger.status[number] == "done" and np.isnan(y[row]):
            raise ValueError(f"Run {number} has a result, which a blank would erase; leave it out.")
        moved = np.abs(steps[number] - own[row]).max() > 1e-3
        if (
            ledger.status[number] == "done"
            and moved
            and not np.isclose(y[row], ledger.y[number], 1e-12, 0)
        ):
            raise ValueError(
                f"Run {number} has another setting and another result. For new runs, drop the "
                f"{key!r} column or index. To correct both, tell one at a time."
            )

    waiting = ledger.pending & ~np.isin(np.arange(len(ledger.y)), numbers)
    for row in np.flatnonzero(~numbered):
        apart = np.abs(steps - own[row]).max(axis=1)
        same = np.flatnonzero((apart <= 1e-12) & (ledger.y == y[row]))
        if (near := np.flatnonzero(waiting & (apart <= _SAME_SETTING))).size:
            numbers[row] = near[apart[near].argmin()]
            waiting[numbers[row]] = False
        elif same.size and key not in columns:
            raise ValueError(
                f"Row {row} repeats the setting and the result of run {same[0]}. Tell each result "
                f"once or, if it is a true repeat, add a blank {key!r} column."
            )
    return numbers, x, y


def _read_sheet(model: TaylorRegression, results: Any, key: str) -> dict[str, np.ndarray]:
    """The columns that it has, without the rows that are blank or marked as not run."""
    names, status = column_names(results), _spare_name(model, "status")
    if isinstance(results, pd.DataFrame) and key not in names and results.index.name == key:
        results, names = results.reset_index(), [key, *names]
    # A column that is only spelled otherwise is asked for too, so that it gets its hint.
    spelled = {plain(name) for name in names}
    numbered = key in names or key in spelled - set(map(plain, [model.response, *model.inputs]))
    settings = [name for name in model.covariates if plain(name) in spelled or not numbered]
    wanted = [model.response, *[key] * numbered, *settings]
    try:
        columns = read_columns(results, wanted, model.response)
    except ValueError as error:
        error.add_note(f"For a failed run, leave {model.response!r} blank.")
        raise
    sheet = np.array(columns, float)
    kept = ~np.isnan(sheet).all(axis=0)
    if status in names:
        marks = pd.Series(read_labels(results, status, beside=model.response).ravel())
        kept &= ~(marks.isin(["pending", "canceled"]).to_numpy() & np.isnan(sheet[0]))
    sheet[0, np.isinf(sheet[0])] = np.nan
    return dict(zip(wanted, sheet[:, kept], strict=True))
