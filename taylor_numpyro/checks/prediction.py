"""The polynomial, or new responses, along one covariate with the others held fixed."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..fitting.pointwise import location, predictive_stream
from ..fitting.predict import quantiles_at
from ..fitting.scope import scope_of
from ..model import arguments
from ..model.covariate import Covariate
from ..model.table import Table, read_setting
from ..results.arrays import Fit
from ..results.container import Result
from ..results.layout import read_result
from ..runtime import numerics
from .ribbons import COLUMNS, LEVELS
from .rows import Rows

MAX_FUNCTIONS = 1000
_POINTS = 81
_MARGIN = 0.25  # of the neighborhood's width


def prediction_table(
    idata: Result,
    along: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    limits: tuple[float, float] | None = None,
    variable: Literal["y", "mu"] | None = None,
    functions: int = 0,
    seed: int = 0,
) -> pd.DataFrame:
    """The table behind ``plot_prediction``: quantiles along one covariate.

    Args:
        idata: A result of ``fit`` or of ``sample_prior``.
        along: The covariate that varies. With only one, it need not be named.
        at: Values for the other covariates. By default each is at its baseline or, if a fit's
            neighborhood does not hold that, at the nearest edge. A categorical is at its reference,
            the group is the typical one, and a linear column is as near 0 as it has been.
        limits: The range of ``along``. By default the neighborhood, and a quarter of it more on
            each side.
        variable: ``"y"`` for a new response, with its noise, or ``"mu"``. By default ``"y"``,
            except for counts. It has the fitted rows' median errors, trials or
            exposure, and is given as a share of the trials or for each unit of exposure.
        functions: How many draws of mu to add.
        seed: For the noise.

    Returns:
        A row for each point: ``x`` in the covariate's units, ``in_scope``, the quantiles ``10%``
        to ``90%``, and ``draw 0``, ``draw 1``, ...

    >>> table = tn.prediction_table(idata, "temperature", at={"price": 300}, limits=(70, 100))
    >>> table["in_scope"].iloc[[0, -1]].tolist()
    [True, False]
    """
    with numerics():
        return read_slice(read_result(idata), along, at).table(limits, variable, functions, seed)


@dataclasses.dataclass(frozen=True)
class Slice:
    """The line through a point along one covariate."""

    fit: Fit
    index: int
    point: np.ndarray  # the covariates in the user's units, then the other inputs

    @property
    def name(self) -> str:
        return list(self.fit.model.covariates)[self.index]

    @property
    def covariate(self) -> Covariate:
        return self.fit.model.covariates[self.name]

    def limits(self, also: np.ndarray, margin: float = _MARGIN) -> tuple[float, float]:
        """A range that holds the neighborhood with a margin, and some other values."""
        low, high = self.covariate.offset(self.fit.neighborhood[self.index])
        reach = margin * (high - low) if low < high else self.covariate.delta_x
        ends = np.append(self.covariate.value([low - reach, high + reach]), also)
        return ends.min(), ends.max()

    def variable(self, given: str | None) -> str:
        """What to show."""
        usual = "mu" if self.fit.model.family.discrete else "y"
        return arguments.choice("variable", usual if given is None else given, ("y", "mu"))

    def table(
        self, limits: tuple[float, float] | None, variable: str | None, functions: int, seed: int
    ) -> pd.DataFrame:
        """See ``prediction_table``."""
        which = ("mu", "y").index(self.variable(variable))
        if arguments.integer("functions", functions, 0) > MAX_FUNCTIONS:
            raise ValueError(f"`functions` is {functions:,}, and the limit is {MAX_FUNCTIONS:,}.")
        low, high = (
            self.limits(np.empty(0)) if limits is None else arguments.interval("limits", limits)
        )
        self.covariate.require_domain("`limits`", low, high)
        x = self.covariate.spaced([low, high], _POINTS)
        x = np.union1d(x, self.fit.neighborhood[self.index].clip(low, high))

        fit, points = self.fit, self._points(x)
        bands = quantiles_at(fit, points, LEVELS, predictive_stream(fit, points, seed), False)
        bands[1] /= fit.model.family.size(points.given())
        columns = {"x": x, "in_scope": scope_of(fit, points)[0]}
        columns |= zip(COLUMNS, bands[which], strict=True)
        if functions:
            draws = fit.model.family.link.mu(location(fit.thinned(functions), points).T)
            columns |= {f"draw {number}": values for number, values in enumerate(draws)}
        return pd.DataFrame(columns)

    def moved(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's x and y, after moving it onto the line with its residual on the link scale."""
        x = rows.table.column(self.index)
        on_line = dataclasses.replace(rows, table=self._points(x))
        link = self.fit.model.family.link
        with np.errstate(divide="ignore", invalid="ignore"):  # A count of 0 stays there.
            seen = link.f(rows.table.y() / rows.sizes)
        return x, link.mu(seen + (on_line.fitted() - rows.fitted()))

    def _points(self, x: np.ndarray) -> Table:
        columns = [x if i == self.index else np.full(len(x), v) for i, v in enumerate(self.point)]
        for role, values in self.fit.table.given().items():
            if role != "times":
                usual = np.quantile(values[values > 0], 0.5, method="lower") if values.any() else 1
                columns.append(np.full(len(x), usual))
        return Table(self.fit.model, columns)


def read_slice(fit: Fit, along: str | None, at: Mapping[str, Any] | None) -> Slice:
    """The slice for the arguments of a public function."""
    names = list(fit.model.covariates)
    if along is None and len(names) > 1:
        raise ValueError(f"Name a covariate in `along`: {arguments.listing(map(repr, names))}.")
    point = read_setting(fit.model, "at", at)
    if not fit.is_prior:
        point = read_setting(
            fit.model, "at", fit.nearest_baseline | fit.with_levels(dict(at or {}))
        )
    return Slice(fit, 0 if along is None else arguments.place("along", along, names), point)
