"""Which way to go from the baseline."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr

from .. import arguments
from ..polynomial.polynomial import Polynomial
from ..results.container import Result
from ..runtime import numerics, require_memory
from .landscape import answer, read_goal, read_landscape
from .maxima import sphere_maxima


def ascent_path(
    idata: Result,
    *,
    kind: Literal["ridge", "steepest"] = "ridge",
    goal: Literal["maximum", "minimum"] = "maximum",
    distances: Sequence[float] = (0, 0.5, 1, 1.5, 2, 2.5, 3),
    fixed: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """Settings to try at growing distances from the baseline. They are meant to leave the scope.

    Args:
        idata: A result of order 1 or more.
        kind: ``"ridge"`` takes the best point at each distance. ``"steepest"`` goes straight along
            the gradient at the baseline. At order 1 they are the same.
        goal: Whether to go up or down.
        distances: In steps ``delta_x``.
        fixed: As for ``stationary_point``.

    Returns:
        ``recommended`` over (distance, covariate), the path of the posterior mean in your units,
        with its ``in_scope``, and the ``value`` of mu there over (chain, draw, distance).
        ``location`` over (chain, draw, distance, covariate) is each draw's own path.

    >>> tn.ascent_path(idata, distances=[0, 1])["recommended"].to_pandas().round().values[0]
    array([  75.,  275., 1000.])
    """
    sign, radii = (
        read_goal(goal),
        np.array([arguments.number("distances", each) for each in np.ravel(distances)]),
    )
    arguments.choice("kind", kind, ("ridge", "steepest"))
    if not len(radii) or radii.min() < 0:
        raise ValueError(f"`distances` must be some numbers from 0 up, not {distances!r}.")
    landscape = read_landscape(idata, fixed)
    with numerics():
        f = landscape.polynomial
        size = len(f.coefficients) * len(radii) * f.n_covariates
        require_memory(6 * size, f"{len(radii):,} distances", "ask for fewer")
        both = sign * np.vstack([f.coefficients.mean(axis=0), f.coefficients])
        climbed = dataclasses.replace(f, coefficients=both)
        if kind == "steepest":
            climbed = Polynomial(both[:, : 1 + f.n_covariates], f.n_covariates, 1)
        u = sphere_maxima(climbed, radii)
        x, value = landscape.values(u), landscape.mu(f(u[0]))
        in_scope = landscape.in_scope(x[0])
    dims = ("distance", "covariate")
    return answer(
        landscape.fit,
        {"value": (("distance",), value), "location": (dims, x[1:])},
        {"recommended": (dims, x[0]), "in_scope": (("distance",), in_scope)},
        landscape.levels,
        distance=radii,
        covariate=tuple(landscape.covariates),
    )
