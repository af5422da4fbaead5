"""The slopes of a fit at any point."""

from typing import Any, Literal

import numpy as np
import xarray as xr

from ..results.container import Result
from ..results.layout import as_index, read_result
from ..runtime import chunks, numerics
from .pointwise import POINTWISE_DIMS, require_draws
from .scope import read_points


def slopes(
    idata: Result,
    data: Any = None,
    *,
    elasticity: bool = False,
    missing: Literal["raise", "drop"] = "raise",
) -> xr.Dataset:
    """The posterior of ∂mu/∂x at some points, in the user's units even under a transform.

    Args:
        idata: A result.
        data: The points, as for ``predict``. By default, the baseline.
        elasticity: Give (x / mu) · ∂mu/∂x: the percent change in mu for one percent in x.
            It means little where mu may be near 0.
        missing: ``"drop"`` leaves incomplete rows out.

    Returns:
        ``slope`` over (chain, draw, obs, covariate), and ``in_scope`` over ``obs``.

    >>> hot_day = {"temperature": 85, "price": 300, "bookings": 1500}
    >>> tn.slopes(idata, hot_day)["slope"].sel(covariate="price").shape
    (4, 1000, 1)
    """
    fit = read_result(idata)
    covariates = fit.model.covariates
    if data is None:
        data = {name: covariate.baseline for name, covariate in covariates.items()}
    table, in_scope, coords = read_points(fit, data, missing)
    require_draws(fit, len(table), len(covariates), "ask for fewer points")

    slope = np.empty((len(fit.polynomial.coefficients), len(table), len(covariates)))
    with numerics():
        for rows in chunks(len(table), 2**22 // slope[:, 0].size):
            x, dx = table.x(rows), table.dx(rows).T
            rates = np.array([each.rate(x[i]) for i, each in enumerate(covariates.values())])
            factor = (rates * x if elasticity else rates).T
            np.multiply(fit.polynomial.gradient(dx), factor, out=slope[:, rows])
            if elasticity:
                slope[:, rows] /= fit.polynomial(dx)[..., None]
    slope = slope.reshape(*fit.sample_shape, *slope.shape[1:])
    return xr.Dataset(
        {"slope": ((*POINTWISE_DIMS, "covariate"), slope), "in_scope": ("obs", in_scope)},
        coords | fit.samples | {"covariate": as_index(tuple(covariates))},
    )
