"""The best setting within bounds, for one response or for a utility of several."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr

from ..errors import ExtrapolationWarning
from ..model import arguments
from ..model.covariate import Covariate
from ..results.container import Result
from ..results.layout import read_result
from ..runtime import numerics
from .landscape import (
    Landscape,
    answer,
    as_steps,
    from_steps_within,
    landscape_of,
    read_bounds,
    read_goal,
    warn_of_fixed,
)
from .lanes import Lanes
from .maxima import general_maxima, polynomial_maxima

Utility = Callable[[dict[str, Any]], Any]


def best_setting(
    idata: Result | Sequence[Result],
    *,
    goal: Literal["maximum", "minimum"] = "maximum",
    utility: Utility | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    fixed: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """The posterior of the best setting within bounds, and the one setting to recommend.

    Args:
        idata: A result or, with a ``utility``, a list of results for different responses. Their
            draws are paired in order, as if the responses' noises were independent.
        goal: Whether the most or the least is best.
        utility: What to optimize in place of the response. It takes a dict with NumPy arrays for
            the covariates and for each response without its noise, and works elementwise. NaN
            marks a setting as not allowed.
        bounds: ``(low, high)`` for some covariates. None, and the others, keep to the neighborhood.
        fixed: As for ``stationary_point``.

    Returns:
        ``recommended`` over ``covariate``, the setting whose f is best on average, with its
        ``in_scope``. Over (chain, draw): the ``value`` of mu there, and its ``gain`` over the
        baseline, which is positive for an improvement. ``location`` over (chain, draw, covariate)
        is each draw's own best setting, with ``on_edge`` for whether a bound holds it.
        ``edge_probability`` is the share of draws that any bound holds.

    >>> best = tn.best_setting(idata, fixed={"temperature": 75, "bookings": 1000})
    >>> bool(best["edge_probability"] > 0.5)
    True
    """
    sign = read_goal(goal)
    landscapes = _landscapes(idata, utility, fixed)
    covariates: dict[str, Covariate] = {}
    for landscape in landscapes:
        warn_of_fixed(landscape, stacklevel=3)
        covariates |= {n: c for n, c in landscape.covariates.items() if n not in covariates}
    if not covariates:
        raise ValueError("`fixed` holds every covariate; leave one free, or use `predict`.")
    space = _Space(landscapes, covariates, _ends(landscapes, covariates, bounds), dict(fixed or {}))

    draws = np.arange(landscapes[0].fit.flat.shape[1])
    with numerics():
        if utility is None:
            f = landscapes[0].polynomial
            both = sign * np.vstack([f.coefficients.mean(axis=0), f.coefficients])
            u = polynomial_maxima(dataclasses.replace(f, coefficients=both), space.box)
            value, start = (landscapes[0].mu(f(at)) for at in (u[0], 0 * u[0]))
        else:
            u = space.maxima(utility, sign, draws)
            value, start = (space.utility(utility, draws, at) for at in (u[0], 0 * u[0]))
    x, on_edge = space.values(u), ((u <= space.box[0]) | (u >= space.box[1]))[1:]
    in_scope = all(each.in_scope(space.own(each, x[0])) for each in landscapes)
    if not in_scope and not any(each.beyond for each in landscapes):
        message = (
            "The recommended setting lies outside the neighborhood, where the model claims nothing."
        )
        warnings.warn(ExtrapolationWarning(message), stacklevel=2)
    along = ("covariate",)
    drawn = {"location": (along, x[1:]), "on_edge": (along, on_edge)}
    return answer(
        landscapes[0].fit,
        {"value": ((), value), "gain": ((), sign * (value - start)), **drawn},
        {
            "recommended": (along, x[0]),
            "in_scope": ((), in_scope),
            "edge_probability": ((), on_edge.any(axis=1).mean()),
        },
        covariate=tuple(covariates),
    ).assign_attrs(fixed=space.fixed)


def _landscapes(idata: Any, utility: Utility | None, fixed: Any) -> list[Landscape]:
    fits = [read_result(each) for each in (idata if isinstance(idata, list | tuple) else [idata])]
    if not fits or (len(fits) > 1 and utility is None):
        raise ValueError(
            "Pass one result, or several with a `utility` that weighs their responses."
        )
    if not (utility is None or callable(utility)):
        raise TypeError(f"`utility` must be a function of a dict, not {utility!r}.")
    if not isinstance(fixed, Mapping | None):
        raise TypeError(f"`fixed` must map covariates to values, not {fixed!r}.")
    if len({fit.flat.shape[1] for fit in fits}) > 1:
        raise ValueError("The results differ in their numbers of draws; fit them with the same.")
    inputs = [name for fit in fits for name in fit.model.inputs]
    for at, fit in enumerate(fits):
        if fit.model.response in [*inputs, *(each.model.response for each in fits[:at])]:
            raise ValueError(
                f"{fit.model.response!r} names two things in these results; rename one."
            )
    for name in fixed or {}:
        arguments.place("fixed", name, inputs)
    return [
        landscape_of(fit, {n: v for n, v in (fixed or {}).items() if n in fit.model.inputs})
        for fit in fits
    ]


def _ends(landscapes: list[Landscape], covariates: dict[str, Covariate], bounds: Any) -> np.ndarray:
    """The bounds in the user's units, (2, F): those given, or what all neighborhoods share."""
    names, ends = list(covariates), np.tile([[-np.inf], [np.inf]], len(covariates))
    for landscape in landscapes:
        for name, (low, high) in zip(
            landscape.covariates, landscape.fit.neighborhood[landscape.free], strict=True
        ):
            at = names.index(name)
            ends[:, at] = max(ends[0, at], low), min(ends[1, at], high)
    ends = read_bounds(covariates, bounds, ends)
    for at in np.flatnonzero(ends[0] >= ends[1]).tolist():
        raise ValueError(
            f"The neighborhood leaves {names[at]!r} no room; put it in `bounds` or `fixed`."
        )
    return ends


@dataclasses.dataclass(frozen=True)
class _Space:
    """The free covariates of all fits. Points u are in the steps of the first fit that has each."""

    landscapes: list[Landscape]
    covariates: dict[str, Covariate]
    ends: np.ndarray
    fixed: dict[str, Any]

    @functools.cached_property
    def box(self) -> np.ndarray:
        return as_steps(self.covariates.values(), self.ends)

    def values(self, u: np.ndarray) -> np.ndarray:
        """In the user's units, with the bounds exact."""
        return from_steps_within(self.covariates.values(), u, self.box, self.ends)

    def own(self, landscape: Landscape, values: np.ndarray) -> np.ndarray:
        """The columns that one fit has."""
        places = [list(self.covariates).index(name) for name in landscape.covariates]
        return np.moveaxis(np.moveaxis(values, -1, 0)[places], 0, -1)

    def utility(self, function: Utility, draws: np.ndarray, u: np.ndarray) -> np.ndarray:
        """At draws (...) and points (..., F), which broadcast."""
        x, shape = self.values(u), np.broadcast_shapes(draws.shape, u.shape[:-1])
        known = self.fixed | {
            n: np.broadcast_to(x[..., i], shape) for i, n in enumerate(self.covariates)
        }
        for each in self.landscapes:
            references = {n: c.reference for n, c in each.fit.model.categoricals.items()}
            known = references | each.fit.with_levels(known)
            known[each.fit.model.response] = each.at(draws, self.own(each, x))
        found = np.asarray(function(known), float)
        if found.shape != shape:
            raise ValueError(
                f"`utility` must work elementwise, but turned shape {shape} into {found.shape}."
            )
        return found

    def maxima(self, function: Utility, sign: float, draws: np.ndarray) -> np.ndarray:
        """The best point on average, then each draw's: shape (1 + S, F)."""

        def height(draws: np.ndarray, u: np.ndarray) -> np.ndarray:
            return np.fmax(sign * self.utility(function, draws, u), -np.inf)

        def mean_height(lane: np.ndarray, u: np.ndarray) -> np.ndarray:
            means = height(draws, u[..., None, :]).mean(axis=-1)
            return means.reshape(np.broadcast_shapes(lane.shape, means.shape))

        best = general_maxima(Lanes(mean_height, self.box), draws[:1])
        if not np.isfinite(mean_height(draws[:1], best)):
            raise ValueError(
                "At every setting `utility` is NaN or infinite for some draws, so none is best on "
                "average. For a limit on a response, give a finite penalty."
            )
        return np.vstack([best, general_maxima(Lanes(height, self.box), draws)])
