"""The runs of a search: those proposed, and the results told."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from ..model.columns import column_names, read_columns
from ..model.regression import TaylorRegression
from ..model.table import read_table
from ..surface.landscape import as_steps

_SAME_SETTING = 0.02  # in steps: a told row without a number may have been rounded this much


@dataclasses.dataclass(frozen=True)
class Ledger:
    """A run's number is its row."""

    x: np.ndarray  # (n, M), in the user's units
    y: np.ndarray  # NaN for a failed or a pending run
    told: np.ndarray

    def with_pending(self, x: np.ndarray) -> "Ledger":
        blank = np.full(len(x), np.nan)
        return Ledger(
            np.vstack([self.x, x]), np.append(self.y, blank), np.append(self.told, blank == 0)
        )

    def with_results(self, numbers: np.ndarray, x: np.ndarray, y: np.ndarray) -> "Ledger":
        """Numbers of -1 make new runs."""
        new = numbers < 0
        numbers = np.where(new, len(self.y) + new.cumsum() - 1, numbers)
        ledger = self.with_pending(x[new])
        for erased in numbers[np.isnan(y) & np.isfinite(ledger.y[numbers])]:
            raise ValueError(f"Run {erased} has a result, which a blank would erase; leave it out.")
        ledger.x[numbers], ledger.y[numbers], ledger.told[numbers] = x, y, True
        return ledger

    def changes_from(self, earlier: "Ledger") -> int:
        """How many results are new or corrected."""
        padded = earlier.with_pending(self.x[len(earlier.y) :])
        same = (self.y == padded.y) | (np.isnan(self.y) & np.isnan(padded.y))
        same &= (self.told == padded.told) & (self.x == padded.x).all(axis=1)
        return int(np.count_nonzero(~same))

    def table(self, model: TaylorRegression) -> pd.DataFrame:
        status = np.select([~self.told, np.isnan(self.y)], ["pending", "failed"], "done")
        frame = pd.DataFrame(self.x, columns=list(model.covariates)).rename_axis(
            spare_name(model, "run")
        )
        return frame.assign(**{model.response: self.y, spare_name(model, "status"): status})


def spare_name(model: TaylorRegression, name: str) -> str:
    """A column name of ours that none of the user's has."""
    while name in (model.response, *model.covariates):
        name += "_"
    return name


def read_results(
    model: TaylorRegression, ledger: Ledger, results: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arguments of ``with_results``, for a table that a user tells."""
    key, names = spare_name(model, "run"), column_names(results)
    if isinstance(results, pd.DataFrame) and key not in names and results.index.name == key:
        results, names = results.reset_index(), [key, *names]
    wanted = [model.response, *[key] * (key in names)]
    if key not in names or set(names) & set(model.covariates):
        wanted += model.covariates
    columns = dict(zip(wanted, read_columns(results, wanted, model.response), strict=True))
    filled = ~np.isnan(np.array(list(columns.values()), float)).all(axis=0)
    columns = {name: values[filled].astype(float) for name, values in columns.items()}
    y = np.where(np.isfinite(y := columns[model.response]), y, np.nan)

    numbers = np.nan_to_num(columns.get(key, np.full(len(y), np.nan)), nan=-1)
    given = numbers[numbers != -1]
    for number in np.setdiff1d(given, np.arange(len(ledger.y))):
        raise ValueError(f"There is no run {number:g}; leave {key!r} blank for a run of your own.")
    if len(np.unique(given)) < len(given):
        raise ValueError(f"A run is told twice; leave {key!r} blank for a repeat of your own.")
    numbers = numbers.astype(int)
    if len(wanted) == 2 and key in wanted:
        if (numbers < 0).any():
            raise ValueError("A row has neither a run's number nor its settings.")
        return numbers, ledger.x[numbers], y
    for name in model.covariates:
        if np.isnan(columns[name]).any():
            raise ValueError(f"Column {name!r} has missing values; give each run its setting.")
    if not len(y):
        return numbers, ledger.x[:0], y
    table = read_table(model, columns, response=False)
    _match(model, ledger, numbers, table.x().T, y)
    return numbers, table.x().T, y


def _match(
    model: TaylorRegression, ledger: Ledger, numbers: np.ndarray, x: np.ndarray, y: np.ndarray
) -> None:
    """Give rows without a number that of a pending run with their setting, if there is one."""
    covariates, waiting = model.covariates.values(), ~ledger.told
    waiting[numbers[numbers >= 0]] = False
    steps, own = as_steps(covariates, ledger.x), as_steps(covariates, x)
    for row in np.flatnonzero(numbers < 0):
        apart = np.abs(steps - own[row]).max(axis=1)
        if (near := np.flatnonzero(waiting & (apart <= _SAME_SETTING))).size:
            numbers[row] = near[apart[near].argmin()]
            waiting[numbers[row]] = False
        elif (same := np.flatnonzero((apart <= 1e-12) & (ledger.y == y[row]))).size:
            raise ValueError(
                f"Row {row} repeats the setting and the result of run {same[0]}. Tell each result "
                "once, or give the runs' numbers, with which telling again does no harm."
            )
