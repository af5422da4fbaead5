"""Medians or scatter within bins of one column, observed and simulated."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from .. import arguments
from ..model.covariate import Covariate
from ..model.labels import Levels, distinct_labels, label_text
from ..prediction.pointwise import conditions
from ..results.container import Result
from ..runtime import numerics
from .replicates import Replicates, read_replicates
from .ribbons import ribbons
from .rows import Rows

MAX_LEVELS = 60
_DATES = ("date", "datetime", "datetime64", "period")
_EXACT_INTEGERS = 2**53  # in a float
_PADDED = r"\s*0\d"
_UNTRANSFORMED = Covariate(0, 1)


def binned_table(
    idata: Result,
    against: str | None = None,
    data: Any = None,
    *,
    residuals: bool = False,
    scatter: bool = False,
    bins: int | Sequence[float] | None = None,
    seed: int = 0,
    missing: Literal["raise", "drop"] = "raise",
) -> pd.DataFrame:
    """The table behind ``plot_binned``: the median response in each bin of a column.

    For counts it is their total over the total trials, exposure or rows. For a lognormal it is of
    the response's log.

    Args:
        idata: A result of ``fit``, or of ``sample_prior``, whose medians are of f itself.
        against: A covariate; a categorical or the groups, with a bin for each level; or any column
            of ``data``: numbers, dates, or up to 60 labels. Rows where it is empty are left out.
            By default, the fitted value.
        data: Held-out rows. Or the fitted table, for a column that the model left out.
        residuals: Take the response less the posterior mean of f. Unlike the response's own
            medians, these are flat under an adequate model, however the covariates correlate.
        scatter: In place of a median, take the residuals' sd over their pooled sd in all bins; NaN
            for a bin of one row. For counts they are Pearson residuals.
        bins: A number of bins, or their edges. Rows beyond given edges are left out.
        seed: For the simulated responses.
        missing: ``"drop"`` leaves incomplete rows out.

    Returns:
        A row for each bin that has rows: its edges ``low`` and ``high`` or its ``level``, the
        ``count`` of rows, the ``observed`` median, and the quantiles ``10%`` to ``90%`` of the
        simulated median. A column with few values gets a bin for each, with ``low == high``.

    >>> list(tn.binned_table(idata, "price", residuals=True).columns[:6])
    ['low', 'high', 'count', 'observed', '10%', '20%']
    """
    with numerics():
        replicates = read_replicates(idata, data, seed, missing, residuals or scatter)
        return binned(replicates, against, residuals, bins, scatter)


def binned(
    replicates: Replicates,
    against: str | None,
    residuals: bool,
    bins: Any = None,
    scatter: bool = False,
) -> pd.DataFrame:
    """``binned_table``, for replicates that several tables share."""
    rows = replicates.rows
    if against is None and rows.fit.is_prior:
        raise ValueError("A prior has no fitted values; name a column in `against`.")
    column = pd.Series(replicates.level) if against is None else rows.column(against)
    covariate = rows.fit.model.covariates.get(against or "", _UNTRANSFORMED)
    if against is not None and _holds_labels(column):
        codes, table = _level_bins(rows, against)
    else:
        codes, table = _bins(column, repr(against), covariate, bins)
    order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    if not len(order):
        raise ValueError(f"No row has a value of {against!r} within the bins.")
    used, counts = np.unique(codes[order], return_counts=True)
    members = [order[a:b] for a, b in itertools.pairwise([0, *counts.cumsum()])]

    def medians(values: np.ndarray) -> np.ndarray:
        output = np.empty((len(values), len(members)))
        for at, member in enumerate(members):
            inside = values.take(member, axis=1)
            inside.sort(axis=1)  # faster than a partition, which NumPy does not vectorize
            output[:, at] = (inside[:, len(member) // 2] + inside[:, (len(member) - 1) // 2]) / 2
        return output

    def rates(values: np.ndarray) -> np.ndarray:
        starts = counts.cumsum() - counts
        sizes = np.add.reduceat(rows.sizes[order], starts)
        return np.add.reduceat(values[:, order], starts, axis=1) / np.where(sizes, sizes, np.nan)

    def relative_sds(values: np.ndarray) -> np.ndarray:
        # A ratio, since fitting shrinks all observed residuals and widens all simulated ones.
        scaled, free = values / units, counts - 1
        squares = counts * np.transpose([scaled[:, member].var(axis=1) for member in members])
        with np.errstate(invalid="ignore"):
            return np.sqrt(squares / free / (squares.sum(axis=1, keepdims=True) / free.sum()))

    counted = rows.fit.model.family.discrete and not rows.fit.is_prior
    units = _predicted_sd(rows) if scatter and counted else 1.0
    statistic = relative_sds if scatter else rates if counted else medians
    observed, simulated = replicates.compare(statistic, residuals or scatter)
    columns = {name: values[used] for name, values in table.items()} | {"count": counts}
    seen = {} if observed is None else {"observed": observed}
    return pd.DataFrame(columns | seen | ribbons(simulated))


def _predicted_sd(rows: Rows) -> np.ndarray:
    """Each row's, at the posterior mean; 1 for a row that cannot vary, as without exposure."""
    given = conditions(rows.fit.averaged(), rows.table)
    variance = rows.fit.model.family.moments(rows.fitted()[:, None], given)[1][:, 0]
    return np.sqrt(np.where(variance > 0, variance, 1))


def _holds_labels(column: pd.Series) -> bool:
    """Whether a column holds other things than times and quantities.

    Numerals are labels too if a float would lose part of them: a long ID's last digits, or the
    zeros in front of a code.
    """
    kind = pd.api.types.infer_dtype(column)
    if kind == "categorical":
        return True
    if kind in _DATES or kind.startswith("timedelta"):
        return False
    if kind == "floating":  # Beside a blank pandas makes floats of IDs, which labels refuse.
        return column.hasnans and _too_long(column) and column.nunique() <= MAX_LEVELS
    values = pd.Series(column.dropna().unique())
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    if numbers.isna().any():
        return True
    if kind != "integer" and values.astype(str).str.match(_PADDED).any():
        return True
    # Very many long integers that all stay apart are quantities, such as times in nanoseconds.
    return _too_long(numbers) and (len(values) <= MAX_LEVELS or not numbers.is_unique)


def _too_long(numbers: pd.Series) -> bool:
    sizes = np.abs(numbers.to_numpy(float, na_value=np.nan))
    return bool(np.any(np.isfinite(sizes) & (sizes >= _EXACT_INTEGERS)))


def _level_bins(rows: Rows, name: str) -> tuple[np.ndarray, dict[str, Any]]:
    """As ``_bins``, with a bin for each label."""
    codes, levels = rows.labels(name)
    if len(levels) > MAX_LEVELS and name not in rows.fit.model.labeled:
        raise ValueError(
            f"Column {name!r} has {len(levels):,} labels, such as {levels[0]!r}, and the limit "
            f"is {MAX_LEVELS}; merge some, or convert it if it holds numbers or dates."
        )
    return codes, {"level": pd.Index(levels)}


def _merged(name: str, distinct: np.ndarray) -> np.ndarray:
    """The first of each run of sorted numbers that are one label, as 0.3 and 0.1 + 0.2 are."""
    texts = [label_text(value) for value in distinct]
    levels = Levels(distinct_labels(name, texts))
    places = [levels.place(name, text) for text in texts]
    return distinct[np.diff(places, prepend=-1) != 0]


def _bins(
    column: pd.Series, name: str, covariate: Covariate, bins: Any
) -> tuple[np.ndarray, dict[str, Any]]:
    """Each row's bin, or -1, and the columns that describe the bins."""
    kind = pd.api.types.infer_dtype(column)
    if kind.startswith("timedelta"):
        raise ValueError(f"Column {name} holds durations; give them as numbers in a stated unit.")
    if kind == "period":
        column = pd.Series(pd.PeriodIndex(column).to_timestamp())
    if kind in _DATES:
        dates = pd.to_datetime(column, utc=True).dt.tz_localize(None)
        start, day = dates.min(), pd.Timedelta(days=1)
        if np.ndim(bins):
            bins = (pd.to_datetime(bins, utc=True).tz_localize(None) - start) / day
        codes, spans = _bins((dates - start) / day, name, covariate, bins)
        return codes, {key: start + pd.to_timedelta(days, "D") for key, days in spans.items()}

    x = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    distinct = np.unique(finite := x[np.isfinite(x)])
    if np.ndim(bins):
        edges = arguments.edges("bins", bins)
    else:
        count = int(np.clip(np.sqrt(len(finite)) / 1.3, 5, 20))
        count = count if bins is None else arguments.bin_count("bins", bins)
        if len(distinct) <= MAX_LEVELS and len(merged := _merged(name, distinct)) <= count:
            distinct = merged
        if len(distinct) <= count:
            codes = np.where(np.isfinite(x), np.searchsorted(distinct, x, side="right") - 1, -1)
            return codes, {"low": distinct, "high": distinct}
        # Even bins over the bulk, so that one stray value does not put all others in one bin.
        bulk = np.quantile(distinct, [0.01, 0.99], method="nearest")
        edges = covariate.spaced(bulk, count + 1)
        edges[[0, -1]] = distinct[[0, -1]]
    codes = np.searchsorted(edges[1:-1], x, side="right")
    inside = (x >= edges[0]) & (x <= edges[-1])
    return np.where(inside, codes, -1), {"low": edges[:-1], "high": edges[1:]}
