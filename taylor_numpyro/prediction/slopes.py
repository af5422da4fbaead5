"""The slopes of a fit at any point."""

from typing import Any, Literal

import numpy as np
import xarray as xr

from ..data.table import Table
from ..model.hierarchy import TYPICAL
from ..polynomial.polynomial import Polynomial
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
        data: The points, as for ``predict``. By default, the baseline of each fit. Without a
            column of groups, they are in the typical one. Linear columns are held as they are.
        elasticity: Give (x / mu) · ∂mu/∂x: the percent change in mu for one percent in x.
            It means little where mu may be near 0.
        missing: ``"drop"`` leaves incomplete rows out.

    Returns:
        ``slope`` over (chain, draw, obs, covariate), and ``in_scope`` over ``obs``.

    >>> hot_day = {"temperature": 85, "price": 300, "bookings": 1500}
    >>> tn.slopes(idata, hot_day)["slope"].sel(covariate="price").shape
    (4, 1000, 1)
    """
    points = read_points(idata, data, missing, noise=False)
    covariates, samples = points.source.model.covariates, points.source.samples
    require_draws(points.n_draws, len(points.table), len(covariates), "ask for fewer points")

    def question(fit: Fit, table: Table, progress: bool | None) -> list[np.ndarray]:
        slope = np.empty((points.n_draws, len(table), len(covariates)))
        for rows in chunks(len(table), 2**22 // slope[:, 0].size):
            x, link = table.x(rows), fit.model.family.link
            rates = np.array([each.rate(x[i]) for i, each in enumerate(covariates.values())])
            factor = (rates * x if elasticity else rates).T
            np.multiply(_gradient(fit, table, rows), factor, out=slope[:, rows])
            if elasticity or link.name:
                f = location(fit, table, rows).T[..., None]
                slope[:, rows] *= link.slope(f) / (link.mu(f) if elasticity else 1)
        return [slope.swapaxes(0, 1)]

    with numerics():
        slope = by_sample(samples, points.ask(question, None)[0])
    return xr.Dataset(
        {"slope": ((*POINTWISE_DIMS, "covariate"), slope), **points.labels},
        samples | {"covariate": as_index(tuple(covariates))},
    )


def _gradient(fit: Fit, table: Table, rows: slice) -> np.ndarray:
    """That of f in transformed units, shape (S, n, M)."""
    model, dx = fit.model, table.dx(rows).T
    gradient, codes = fit.polynomial.gradient(dx), table.named(model.categoricals, rows)
    for shift, term in zip(fit.level_draws, model.level_terms, strict=True):
        if term.covariate is not None:
            gradient[:, codes[term.categorical] == term.code, term.covariate] += shift[:, None]
    for k, place in enumerate(model.terms.places[model.varying]):
        entries, groups = (
            np.eye(1, fit.polynomial.coefficients.shape[1], place)[0],
            table.groups(rows),
        )
        own = Polynomial(entries, dx.shape[1], model.order).gradient(dx)
        gradient += fit.effects[groups, k].T[..., None] * (own * (groups != TYPICAL)[:, None])
    return gradient
