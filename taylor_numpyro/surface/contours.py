"""The surface over two covariates, and where its optimum may lie."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from .. import arguments
from ..model.regression import TaylorRegression
from ..polynomial.design import design_matrix
from ..results.container import Result
from ..results.layout import read_result
from ..runtime import numerics
from .best import best_setting
from .landscape import landscape_of

_POINTS = 61


def surface_table(
    idata: Result,
    covariates: Sequence[str] | None = None,
    *,
    goal: Literal["maximum", "minimum"] = "maximum",
    fixed: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """The numbers behind ``plot_surface``.

    Args:
        idata: A result.
        covariates: Two names, across and up. By default, the first two that are not fixed.
        goal: Which optimum to show. It is the best setting in this plane that is in scope.
        fixed: Values for the other covariates, and levels. By default each is at its baseline or,
            if the neighborhood does not hold that, at the nearest edge.

    Returns:
        ``mean``, mu at the mean of f, and ``in_scope`` over (up, across). ``recommended`` over
        ``covariate``. ``credibility`` over the finer grid (region_up, region_across): the
        optimum's 90% region is where it is under 0.9.

    >>> tn.surface_table(idata, ["temperature", "price"])["mean"].dims
    ('up', 'across')
    """
    fit = read_result(idata)
    pair = two_covariates(fit.model, covariates, fixed or {})
    nearest = {name: at for name, at in fit.nearest_baseline.items() if name not in pair}
    references = {name: each.reference for name, each in fit.model.categoricals.items()}
    held = nearest | references | fit.with_levels(dict(fixed or {}))
    best, landscape = best_setting(idata, goal=goal, fixed=held), landscape_of(fit, held)
    order = [list(landscape.covariates).index(name) for name in pair]
    with numerics():
        grid, f = np.linspace(landscape.box[0], landscape.box[1], _POINTS), landscape.polynomial
        points = np.stack(np.meshgrid(*grid.T[order]), axis=-1)[..., order]
        mean = landscape.mu(design_matrix(points, f.order) @ f.coefficients.mean(axis=0))
        in_scope = landscape.in_scope(landscape.values(points))
        optima = landscape.point(best["location"].values.reshape(-1, 2))
        region, credibility = _credibility(optima, landscape.box)
    (across, up), (fine_across, fine_up) = (landscape.values(u).T[order] for u in (grid, region))
    variables = {
        "mean": (("up", "across"), mean),
        "in_scope": (("up", "across"), in_scope),
        "credibility": (("region_up", "region_across"), credibility.transpose(order[::-1])),
        "recommended": best["recommended"].sel(covariate=pair),
    }
    coords = {"across": across, "up": up, "region_across": fine_across, "region_up": fine_up}
    return xr.Dataset(variables, coords, {"fixed": held})


def two_covariates(
    model: TaylorRegression, given: Sequence[str] | None, fixed: Any = ()
) -> list[str]:
    """The names of a plane's axes."""
    free = [name for name in model.covariates if name not in fixed]
    pair = free[:2] if given is None else [given] if isinstance(given, str) else list(given)
    if len({arguments.place("covariates", name, free) for name in pair}) != 2 or len(pair) != 2:
        raise ValueError("A plane takes two free covariates; for one, use `plot_profiles`.")
    return pair


def _credibility(draws: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A grid about some points (S, 2), and the mass of the cells that are denser than each."""
    low, high = np.quantile(draws, [0.005, 0.995], axis=0)
    margin = np.maximum(0.3 * (high - low), 0.01 * np.ptp(box, axis=0) * (low == high))
    grid = np.linspace(np.maximum(low - margin, box[0]), np.minimum(high + margin, box[1]), _POINTS)
    cells = np.round((draws - grid[0]) / (grid[1] - grid[0])).astype(int).clip(0, _POINTS - 1)
    counts = np.zeros((_POINTS, _POINTS))
    np.add.at(counts, tuple(cells.T), 1 / len(draws))
    density = gaussian_filter(counts, 1.5)
    ranked, mass = np.argsort(-density, axis=None), np.empty(counts.size)
    mass[ranked] = counts.flat[ranked].cumsum()
    return grid, mass.reshape(counts.shape)
