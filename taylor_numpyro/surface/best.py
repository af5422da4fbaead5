"""The best setting in scope, for one response or for a utility of several."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr

from .. import arguments
from ..errors import ExtrapolationWarning
from ..prediction.scope import scope_of
from ..results.arrays import Fit
from ..results.container import Result
from ..results.layout import read_result
from ..runtime import numerics
from .draw_functions import DrawFunctions, DrawPolynomials
from .landscape import answer, landscape_of, read_goal, warn_of_fixed
from .maxima import general_maxima, polynomial_maxima
from .reduced import maxima_within
from .region import Region
from .space import Space

Utility = Callable[[dict[str, Any]], Any]


def best_setting(
    idata: Result | Sequence[Result],
    *,
    goal: Literal["maximum", "minimum"] = "maximum",
    utility: Utility | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    fixed: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """The posterior of the best setting in scope, and the one setting to recommend.

    Args:
        idata: A result or, with a ``utility``, a list of results for different responses. Their
            draws are paired in order, as if the responses' noises were independent.
        goal: Whether the most or the least is best.
        utility: What to optimize in place of the response. It takes a dict with NumPy arrays for
            the covariates and for each response without its noise, and works elementwise. NaN
            marks a setting as not allowed.
        bounds: ``(low, high)`` for some covariates, with None for an end of its range. Within
            that range they narrow the search. Past it they let the search leave the scope.
        fixed: As for ``stationary_point``.

    Returns:
        ``recommended`` over ``covariate``, the setting whose f is best on average, with its
        ``in_scope``. Over (chain, draw): the ``value`` of mu there, and its ``gain`` over the
        baseline, which is positive for an improvement. ``location`` over (chain, draw, covariate)
        is each draw's own best setting, with ``on_edge`` for whether a bound or the edge of the
        scope holds it. ``edge_probability`` is the share of draws that are held so. ``level``
        over ``categorical`` names the levels, and the group, for which all this holds.

    >>> best = tn.best_setting(idata, fixed={"temperature": 75, "bookings": 1000})
    >>> bool(best["edge_probability"] > 0.5)
    True
    """
    sign, fits = read_goal(goal), _read_fits(idata, utility)
    held = _read_fixed(fits, fixed)
    landscapes = [
        landscape_of(fit, {n: v for n, v in held.items() if n in fit.model.inputs}) for fit in fits
    ]
    space = Space(landscapes, bounds)
    if not space.covariates:
        raise ValueError("`fixed` holds every covariate; leave one free, or use `predict`.")
    with numerics():
        for landscape in landscapes:
            warn_of_fixed(landscape, stacklevel=3)
        if utility is None:
            u, on_edge = _response_maxima(space, sign)
            f = landscapes[0].polynomial
            value, start = (landscapes[0].mu(f(at)) for at in (u[0], 0 * u[0]))
        else:
            weighed = _Weighed(space, utility, held)
            u, on_edge = weighed.maxima(sign)
            value, start = (weighed.at(weighed.draws, at) for at in (u[0], 0 * u[0]))
        x = space.values(u)
        scopes = [scope_of(each.fit, each.table(space.own(each, x[0]))) for each in landscapes]
    beyond = [words for inside, words in scopes if not inside[0]]
    if beyond and not any(each.beyond for each in landscapes):
        message = (
            f"The recommended setting lies outside the neighborhood of {beyond[0]}, where the "
            "model claims nothing. See whether `bounds` or `fixed` keep it there."
        )
        warnings.warn(ExtrapolationWarning(message), stacklevel=2)
    along = ("covariate",)
    drawn = {"location": (along, x[1:]), "on_edge": (along, on_edge)}
    return answer(
        fits[0],
        {"value": ((), value), "gain": ((), sign * (value - start)), **drawn},
        {
            "recommended": (along, x[0]),
            "in_scope": ((), not beyond),
            "edge_probability": ((), on_edge.any(axis=1).mean()),
        },
        {name: level for each in landscapes for name, level in each.levels.items()},
        covariate=tuple(space.covariates),
    ).assign_attrs(fixed=held)


def _read_fits(idata: Any, utility: Utility | None) -> list[Fit]:
    fits = [read_result(each) for each in (idata if isinstance(idata, list | tuple) else [idata])]
    if not fits or (len(fits) > 1 and utility is None):
        raise ValueError(
            "Pass one result, or several with a `utility` that weighs their responses."
        )
    if not (utility is None or callable(utility)):
        raise TypeError(f"`utility` must be a function of a dict, not {utility!r}.")
    if len({fit.flat.shape[1] for fit in fits}) > 1:
        raise ValueError("The results differ in their numbers of draws; fit them with the same.")
    inputs = [name for fit in fits for name in fit.model.inputs]
    for at, fit in enumerate(fits):
        if fit.model.response in [*inputs, *(each.model.response for each in fits[:at])]:
            raise ValueError(
                f"{fit.model.response!r} names two things in these results; rename one."
            )
    return fits


def _read_fixed(fits: list[Fit], fixed: Any) -> dict[str, Any]:
    """With a level for every categorical, so that all the fits speak of the same one."""
    if not isinstance(fixed, Mapping | None):
        raise TypeError(f"`fixed` must map covariates to values, not {fixed!r}.")
    held = dict(fixed or {})
    for name in held:
        arguments.place("fixed", name, [each for fit in fits for each in fit.model.inputs])
    for fit in fits:
        held = fit.with_levels(held)
    for fit in fits:
        held = {name: each.reference for name, each in fit.model.categoricals.items()} | held
    return held


def _response_maxima(space: Space, sign: float) -> tuple[np.ndarray, np.ndarray]:
    """The best point on average and then each draw's, (1 + S, F); and the draws' edges."""
    f = space.landscapes[0].polynomial
    both = sign * np.vstack([f.coefficients.mean(axis=0), f.coefficients])

    def search(region: Region, draws: np.ndarray, points: np.ndarray) -> np.ndarray:
        some = dataclasses.replace(f, coefficients=both[draws])
        if region.cuts:
            return maxima_within(
                DrawPolynomials(some, region.box), region, np.arange(len(draws)), points
            )
        return polynomial_maxima(some, region.box)

    u, on_edge = space.maxima(search, np.arange(len(both)), 64 * f.n_covariates)
    return u, on_edge[1:]


@dataclasses.dataclass(frozen=True)
class _Weighed:
    """A utility of the responses of some fits."""

    space: Space
    utility: Utility
    fixed: dict[str, Any]

    @property
    def draws(self) -> np.ndarray:
        return np.arange(self.space.landscapes[0].fit.flat.shape[1])

    def at(self, draws: np.ndarray, u: np.ndarray) -> np.ndarray:
        """At draws (...) and points (..., F), which broadcast."""
        x, shape = self.space.values(u), np.broadcast_shapes(draws.shape, u.shape[:-1])
        known = self.fixed | {
            n: np.broadcast_to(x[..., i], shape) for i, n in enumerate(self.space.covariates)
        }
        for each in self.space.landscapes:
            known[each.fit.model.response] = each.at(draws, self.space.own(each, x))
        found = np.asarray(self.utility(known), float)
        if found.shape != shape:
            raise ValueError(
                f"`utility` must work elementwise, but turned shape {shape} into {found.shape}."
            )
        return found

    def maxima(self, sign: float) -> tuple[np.ndarray, np.ndarray]:
        """As ``_response_maxima``."""

        def height(draws: np.ndarray, u: np.ndarray) -> np.ndarray:
            return np.fmax(sign * self.at(draws, u), -np.inf)

        def mean_height(lane: np.ndarray, u: np.ndarray) -> np.ndarray:
            means = height(self.draws, u[..., None, :]).mean(axis=-1)
            return means.reshape(np.broadcast_shapes(lane.shape, means.shape))

        def maxima(function: Callable, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            search = functools.partial(general_maxima, DrawFunctions(function, self.space.box))
            return self.space.maxima(search, draws, 128)

        best, _ = maxima(mean_height, self.draws[:1])
        if not np.isfinite(mean_height(self.draws[:1], best)):
            raise ValueError(
                "At every setting in scope `utility` is NaN or infinite for some draws, so none is "
                "best on average. For a limit on a response, give a finite penalty."
            )
        own, on_edge = maxima(height, self.draws)
        return np.vstack([best, own]), on_edge
