"""The rows that a check looks at: the fitted ones, or held-out ones."""

import dataclasses
from typing import Any, Self

import numpy as np
import pandas as pd

from ..diagnostics.order import Data
from ..model.arguments import suggestion
from ..model.columns import read_labels
from ..model.table import Table, read_table
from ..results.arrays import Fit
from ..runtime import chunks, map_threads


@dataclasses.dataclass(frozen=True)
class Rows:
    """Rows, beside the user's table that they came from, if it was given."""

    fit: Fit
    table: Table
    positions: np.ndarray  # in the user's table
    held_out: bool
    data: Any
    n_fitted: int = 0  # of held-out rows, how many equal a fitted one

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: np.ndarray) -> Self:
        """Some of the rows."""
        return dataclasses.replace(
            self, table=self.table.take(rows), positions=self.positions[rows]
        )

    def at_most(self, count: int) -> Self:
        """All rows, or a fixed random sample of them."""
        if len(self) <= count:
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(len(self), count, replace=False)))

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        """One polynomial (P,) or several (P, S) at each row: (n,) or (n, S)."""
        parts = chunks(len(self), 2**18 // len(coefficients))
        blocks = map_threads(lambda at: self.table.design(at) @ coefficients, parts)
        return np.concatenate(list(blocks))

    def fitted(self) -> np.ndarray:
        """The posterior mean of the polynomial, shape (n,)."""
        return self.values(self.fit.coefficients.mean(axis=0))

    def column(self, name: str) -> pd.Series:
        """A covariate, or any column of the user's table."""
        covariates = list(self.fit.model.covariates)
        if not isinstance(name, str):
            raise TypeError(f"Name a column of `data` by a string, not by a {type(name).__name__}.")
        if name in covariates:
            return pd.Series(self.table.column(covariates.index(name)))
        if (categorical := self.fit.model.categoricals.get(name)) is not None:
            codes = self.table.column(self.fit.model.inputs.index(name)).astype(int)
            return pd.Series(pd.Categorical.from_codes(codes, pd.Index(categorical.known)))
        if self.data is None:
            raise ValueError(
                f"{name!r} is not a covariate, and a result keeps no other columns; pass the table "
                f"that has it as `data`. {suggestion(name, covariates)}"
            )
        labels = read_labels(self.data, name, beside=covariates[0])
        if labels.shape != self.table.columns[0].shape:
            raise ValueError(f"Column {name!r} has shape {labels.shape}; give it one value a row.")
        return pd.Series(labels[self.positions]).infer_objects()


def examined(table: Table) -> Data:
    """Rows as the tests of the residuals take them."""
    return Data(table.dx(), table.y(), table.model.order, table.level_columns())


def read_rows(fit: Fit, data: Any, missing: str) -> Rows:
    """The rows of ``data``, which count as held out unless all are fitted ones, in any order."""
    if data is None:
        return Rows(fit, fit.table, fit.positions.to_numpy(), False, None)
    table = read_table(fit.model, data, response=not fit.is_prior, missing=missing)
    n_fitted = int(_hashes(table).isin(_hashes(fit.table)).sum())
    positions = np.arange(len(table)) if table.kept is None else table.kept
    return Rows(fit, table, positions, n_fitted < len(table), data, n_fitted)


def _hashes(table: Table) -> pd.Series:
    columns = {index: table.column(index) for index in range(len(table.columns))}
    return pd.util.hash_pandas_object(pd.DataFrame(columns, copy=False), index=False)
