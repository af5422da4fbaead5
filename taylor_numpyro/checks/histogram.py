"""The marginal of the response or of its residuals, observed and simulated."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from .. import arguments
from ..results.container import Result
from ..runtime import numerics
from .replicates import Replicates, read_replicates
from .ribbons import ribbons

_REACH = 7  # in sds: farther rows fall into the outer bins


def histogram_table(
    idata: Result,
    data: Any = None,
    *,
    residuals: bool = False,
    bins: int | Sequence[float] | None = None,
    seed: int = 0,
    missing: Literal["raise", "drop"] = "raise",
) -> pd.DataFrame:
    """The table behind ``plot_histogram``: how many rows fall in each bin.

    For a lognormal it is of the response's log.

    Args:
        idata: A result of ``fit`` or of ``sample_prior``.
        data: Held-out rows. By default, the result's own.
        residuals: Count the response less the posterior mean of f. This shows heavy tails that
            widely spread covariates hide in the response itself.
        bins: A number of bins, or their edges. The outer two also count all that lies beyond.
        seed: For the simulated responses.
        missing: ``"drop"`` leaves incomplete rows out.

    Returns:
        A row for each bin: its edges ``low`` and ``high``, the ``observed`` count, and the
        quantiles ``10%`` to ``90%`` of the simulated count. For a prior, in place of the counts,
        ``share`` is the bin's probability for f at a random one of the rows.

    >>> int(tn.histogram_table(idata)["observed"].sum())
    230
    """
    with numerics():
        return histogram(read_replicates(idata, data, seed, missing, residuals), residuals, bins)


def histogram(replicates: Replicates, residuals: bool, bins: Any = None) -> pd.DataFrame:
    """``histogram_table``, for replicates that several tables share."""
    edges = _edges(replicates, residuals, bins)

    def counts(values: np.ndarray) -> np.ndarray:
        below = [np.searchsorted(row, edges[1:-1]) for row in np.sort(values, axis=1)]
        return np.diff(below, prepend=0, append=values.shape[1])

    observed, simulated = replicates.compare(counts, residuals)
    table = {"low": edges[:-1], "high": edges[1:]}
    if observed is None:
        return pd.DataFrame(table | {"share": simulated.sum(axis=0) / simulated.sum()})
    return pd.DataFrame(table | {"observed": observed} | ribbons(simulated))


def _edges(replicates: Replicates, residuals: bool, bins: Any) -> np.ndarray:
    if np.ndim(bins):
        return arguments.edges("bins", bins)
    n_rows, observed = len(replicates.rows), replicates.observed
    offset = 0 if residuals else replicates.fitted
    simulated = replicates.simulated[: max(20_000 // n_rows, 50 * (observed is None), 1)] + offset
    ends = [_ends(simulated, 0.002)]
    if observed is not None:
        ends.append(_ends(observed + offset, 0))
    low, high = np.min(ends), np.max(ends)
    if observed is not None and not residuals and replicates.rows.fit.model.family.discrete:
        most = 30 if bins is None else arguments.bin_count("bins", bins)
        first, last = max(round(low), 0), max(round(high), round(low) + 1)
        width = -(-(last + 1 - first) // most)
        return np.arange(first, last + width + 1, width) - 0.5
    if bins is not None:
        return np.linspace(low, high, arguments.bin_count("bins", bins) + 1)
    count = 40 if observed is None else int(np.clip(1.5 * np.sqrt(n_rows), 6, 40))
    width = (high - low) / count
    if (
        observed is not None
        and not residuals
        and len(values := np.unique(replicates.rows.table.outcome())) > 1
    ):
        grain = np.diff(values).min()
        if width / 20 < grain < 5 * width and 2 * len(values) < n_rows:
            # A rounded response needs bins that each hold as many of its possible values.
            width = grain * max(round(width / grain), 1)
            low -= (low - values[0] - grain / 2) % grain
            return low + width * np.arange(np.ceil((high - low) / width) + 1)
    return np.linspace(low, high, count + 1)


def _ends(values: np.ndarray, trimmed: float) -> np.ndarray:
    low, below, middle, above, high = np.quantile(values, [trimmed, 0.05, 0.5, 0.95, 1 - trimmed])
    reach = _REACH * (above - below) / 3.29
    return np.clip([low, high], middle - reach, middle + reach)
