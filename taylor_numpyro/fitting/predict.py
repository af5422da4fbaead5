"""Predictions at new points: all the draws, or only their quantiles."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr

from ..model.table import Table
from ..polynomial.design import design_matrix
from ..results.container import Result
from ..results.layout import Fit, read_result
from ..runtime import chunks, map_threads, numerics, progress_bar, require_memory
from .pointwise import (
    POINTWISE_DIMS,
    by_sample,
    location,
    predictive_stream,
    require_draws,
    responses,
)
from .scope import read_points, relative_leverage


def predict(
    idata: Result,
    data: Any,
    *,
    seed: int = 0,
    quantiles: float | Sequence[float] | None = None,
    missing: Literal["raise", "drop"] = "raise",
    progress: bool | None = None,
) -> xr.Dataset:
    """Predict at new points, and warn of those outside the neighborhood.

    Args:
        idata: A result.
        data: The covariates' columns, in the user's units. A single number serves every row.
        seed: For the noise in ``y``.
        quantiles: Levels between 0 and 1. Only those quantiles are kept, so memory does not
            grow with rows times draws.
        missing: ``"drop"`` leaves incomplete rows out. Empty rows are always skipped.
        progress: Whether the quantiles show progress. By default they do after two seconds.

    Returns:
        ``mu``, the polynomial, and ``y``, a new response, over (chain, draw, obs) or over
        (quantile, obs). Over ``obs``, which holds the rows' positions in ``data``: ``in_scope``,
        and ``leverage`` as a multiple of the largest among the fitted rows. Above 1, a point is
        an extrapolation even if it is in scope.

    >>> point = {"temperature": [82], "price": [290], "bookings": [1400]}
    >>> tn.predict(idata, point)["y"].shape
    (4, 1000, 1)
    >>> tn.predict(idata, point, quantiles=[0.05, 0.95])["mu"].values.round(-2).ravel()
    array([3100., 3100.])
    """
    fit = read_result(idata)
    levels = None if quantiles is None else _levels(quantiles)
    table, in_scope, coords = read_points(fit, data, missing)
    with numerics():
        rng = predictive_stream(fit, table, seed)
        if levels is None:
            require_draws(fit, len(table), 2, "pass `quantiles` to keep only those")
            f = location(fit, table)
            mu, y = by_sample(fit, f), by_sample(fit, responses(fit, f, rng))
            dims: tuple[str, ...] = POINTWISE_DIMS
            coords |= fit.samples
        else:
            mu, y = quantiles_at(fit, table, levels, rng, progress)
            dims = ("quantile", "obs")
            coords |= {"quantile": levels}
        leverage = relative_leverage(fit, table)
    scope = {"in_scope": ("obs", in_scope), "leverage": ("obs", leverage)}
    return xr.Dataset({"mu": (dims, mu), "y": (dims, y), **scope}, coords)


def _levels(quantiles: Any) -> np.ndarray:
    levels = np.atleast_1d(quantiles)
    numeric = levels.dtype.kind in "fi" and levels.ndim == 1 and levels.size
    if not (numeric and np.all((levels >= 0) & (levels <= 1))):
        raise ValueError(f"`quantiles` must be levels between 0 and 1, not {quantiles!r}.")
    return levels.astype(float)


def quantiles_at(
    fit: Fit, table: Table, levels: np.ndarray, rng: np.random.Generator, progress: bool | None
) -> np.ndarray:
    """Quantiles of mu and of y, shape (2, level, n).

    Sorting is the cost, and float32 halves it; deviations from the mean lose nothing that
    matters there. Quantiles concern one row at a time, so all rows share their noise.
    """
    require_memory(2 * len(levels) * len(table), "These quantiles", "ask for fewer levels or rows")
    coefficients = fit.polynomial.coefficients
    n_draws, unit = len(coefficients), np.median(fit.noise["sigma"])
    center = coefficients.mean(axis=0)
    deviations = np.ascontiguousarray((coefficients - center).T / unit)
    noise = (responses(fit, np.zeros((1, n_draws)), rng) / unit).astype(np.float32)
    fraction, below = np.modf(levels * (n_draws - 1))
    below = below.astype(int)
    above = np.minimum(below + 1, n_draws - 1)
    output = np.empty((2, len(levels), len(table)))

    def fill(task: slice) -> int:
        design = design_matrix(table.dx(task).T, fit.model.order)
        picked = np.empty((2, len(design), 2 * len(levels)))
        for rows in chunks(len(design), 2**17 // n_draws):
            mu = (design[rows] @ deviations).astype(np.float32)
            for which, draws in enumerate((mu, mu + noise)):
                draws.sort(axis=1)
                picked[which, rows] = draws[:, np.append(below, above)]
        low, high = np.split(picked, 2, axis=-1)
        output[..., task] = (unit * (low + fraction * (high - low))).mT + design @ center
        return len(design)

    with progress_bar(progress, "Predicting", len(table), "row") as bar:
        for count in map_threads(fill, chunks(len(table), min(2**22 // n_draws, 1024))):
            bar.update(count)
    return output
