"""The slopes of a fit at any point."""

from typing import Any, Literal

import numpy as np
import xarray as xr

from ..model.table import Table
from ..results.arrays import Fit, as_index
from ..results.container import Result
from ..runtime import chunks, numerics
from .points import read_points
from .pointwise import POINTWISE_DIMS, by_sample, location, require_draws


def slopes(
    idata: Result,
    data: Any = None,
    *,
    elasticity: bool = False,
    missing: Literal["raise", "drop"] = "raise",
) -> xr.Dataset:
    """The posterior of ∂mu/∂x at some points, in the user's units even under a transform.

    Args:
        idata: A result, or a batch.
        data: The points, as for ``predict``. By default, the baseline of each fit.
        elasticity: Give (x / mu) · ∂mu/∂x: the percent change in mu for one percent in x.
            It means little where mu may be near 0.
        missing: ``"drop"`` leaves incomplete rows out.

    Returns:
        ``slope`` over (chain, draw, obs, covariate), and ``in_scope`` over ``obs``.

    >>> hot_day = {"temperature": 85, "price": 300, "bookings": 1500}
    >>> tn.slopes(idata, hot_day)["slope"].sel(covariate="price").shape
    (4, 1000, 1)
    """
    points = read_points(idata, data, missing)
    covariates, samples = points.source.model.covariates, points.source.samples
    require_draws(points.n_draws, len(points.table), len(covariates), "ask for fewer points")

    def question(fit: Fit, table: Table, progress: bool | None) -> list[np.ndarray]:
        slope = np.empty((points.n_draws, len(table), len(covariates)))
        for rows in chunks(len(table), 2**22 // slope[:, 0].size):
            x, dx = table.x(rows), table.dx(rows).T
            rates = np.array([each.rate(x[i]) for i, each in enumerate(covariates.values())])
            factor = (rates * x if elasticity else rates).T
            gradient, own = (
                fit.polynomial.gradient(dx),
                table.take(np.arange(rows.start, rows.stop)),
            )
            codes = own.codes()
            for shift, term in zip(fit.level_draws, fit.model.level_terms, strict=True):
                if term.covariate is not None:
                    gradient[:, codes[term.categorical] == term.code, term.covariate] += shift[
                        :, None
                    ]
            np.multiply(gradient, factor, out=slope[:, rows])
            if elasticity:
                slope[:, rows] /= location(fit, own).T[..., None]
        return [slope.swapaxes(0, 1)]

    with numerics():
        slope = by_sample(samples, points.ask(question, None)[0])
    return xr.Dataset(
        {"slope": ((*POINTWISE_DIMS, "covariate"), slope), **points.labels},
        samples | {"covariate": as_index(tuple(covariates))},
    )
