"""Predictions at new points: all the draws, or only their quantiles."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr

from ..model.table import Table
from ..results.arrays import Fit
from ..results.container import Result
from ..runtime import chunks, map_threads, numerics, progress_bar, require_memory
from .points import read_points
from .pointwise import (
    by_sample,
    location,
    predictive_stream,
    require_draws,
    responses,
)
from .scope import relative_leverage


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
        idata: A result. In a batch, each point takes the nearest baseline that has it in scope,
            or the group that its row names.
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
        A batch adds each point's ``baseline`` or ``group``.

    >>> point = {"temperature": [82], "price": [290], "bookings": [1400]}
    >>> tn.predict(idata, point)["y"].shape
    (4, 1000, 1)
    >>> tn.predict(idata, point, quantiles=[0.05, 0.95])["mu"].values.round(-2).ravel()
    array([3100., 3100.])
    """
    levels = None if quantiles is None else _levels(quantiles)
    points = read_points(idata, {} if data is None else data, missing)
    n_rows, samples = len(points.table), points.source.samples

    def question(fit: Fit, table: Table, progress: bool | None) -> Sequence[np.ndarray]:
        rng = predictive_stream(fit, table, seed)
        if levels is None:
            mu = location(fit, table)
            y = responses(fit, mu, rng)
        else:
            mu, y = quantiles_at(fit, table, levels, rng, progress).mT
        return mu, y, relative_leverage(fit, table)

    if levels is None:
        require_draws(points.n_draws, n_rows, 2, "pass `quantiles` to keep only those")
    else:
        require_memory(2 * len(levels) * n_rows, "These quantiles", "ask for fewer levels or rows")
    with numerics():
        mu, y, leverage = points.ask(question, progress)
    axes = samples if levels is None else {"quantile": levels}
    drawn = {"mu": mu, "y": y}
    variables = {name: ((*axes, "obs"), by_sample(axes, each)) for name, each in drawn.items()}
    return xr.Dataset(variables | points.labels | {"leverage": ("obs", leverage)}, axes)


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
    coefficients = fit.coefficients
    n_draws, unit = len(coefficients), np.median(fit.noise["sigma"])
    center = coefficients.mean(axis=0)
    deviations = np.ascontiguousarray((coefficients - center).T / unit)
    noise = (responses(fit, np.zeros((1, n_draws)), rng) / unit).astype(np.float32)
    fraction, below = np.modf(levels * (n_draws - 1))
    below = below.astype(int)
    above = np.minimum(below + 1, n_draws - 1)
    output = np.empty((2, len(levels), len(table)))

    def fill(task: slice) -> int:
        design = table.design(task)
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
