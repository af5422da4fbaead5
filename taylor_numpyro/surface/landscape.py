"""A fit as a function of the covariates that a question leaves free."""

import dataclasses
import functools
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from .. import arguments
from ..data.table import Table, read_setting
from ..diagnostics.support import Limit
from ..errors import ExtrapolationWarning
from ..model.covariate import Covariate
from ..model.hierarchy import TYPICAL
from ..polynomial.design import design_of, monomials
from ..polynomial.polynomial import Polynomial
from ..polynomial.terms import Terms, terms_of
from ..prediction.pointwise import location
from ..prediction.scope import scope_of, support_of, within_ranges
from ..results.arrays import SAMPLE_DIMS, Fit, as_index
from ..results.container import Result
from ..results.layout import read_result
from .draw_functions import DrawFunctions

GOALS = {"maximum": 1.0, "minimum": -1.0}


@dataclasses.dataclass(frozen=True)
class Landscape:
    """Points u are the free covariates' offsets from the baseline, in steps ``delta_x``."""

    fit: Fit
    setting: np.ndarray  # of all inputs; the free ones are at their baselines
    free: list[int]

    @functools.cached_property
    def covariates(self) -> dict[str, Covariate]:
        """The free ones."""
        every = list(self.fit.model.covariates.items())
        return dict(every[index] for index in self.free)

    @functools.cached_property
    def polynomial(self) -> Polynomial:
        """The draws of f as polynomials in u, a batch of shape (S,)."""
        model, count = self.fit.model, len(self.fit.model.covariates)
        factors = Table(model, list(self.setting[:, None])).dx()[:, 0]
        factors[self.free] = model.steps[self.free]
        every, kept = terms_of(count, model.order), terms_of(len(self.free), model.order)
        used = np.union1d(model.terms.places, np.flatnonzero(every.orders < 2))
        terms = Terms(count, model.order, [every.indices[place] for place in used])
        renamed = {old: new for new, old in enumerate(self.free)}
        places = [
            kept.position[tuple(renamed[i] for i in t if i in renamed)] for t in terms.indices
        ]
        matrix = np.zeros((len(terms), len(kept)))
        matrix[range(len(terms)), places] = design_of(factors[:, None], terms)[0]
        whole = self.fit.polynomial_at(self.setting).coefficients[:, used]
        return Polynomial(whole @ (matrix / kept.multiplicity), len(self.free), model.order)

    def mu(self, f: np.ndarray) -> np.ndarray:
        """The inverse link. It rises with f, so both have the same optima."""
        return self.fit.model.family.link.mu(f)

    @property
    def box(self) -> np.ndarray:
        """The neighborhood's two corners as points, shape (2, F)."""
        return self.point(self.fit.neighborhood[self.free].T)

    def point(self, x: np.ndarray) -> np.ndarray:
        """u for the free covariates' values (..., F) in the user's units."""
        return as_steps(self.covariates.values(), x)

    def values(self, u: np.ndarray) -> np.ndarray:
        """The inverse of ``point``."""
        return from_steps(self.covariates.values(), u)

    def at(self, draws: np.ndarray, x: np.ndarray) -> np.ndarray:
        """mu for draws (...) at values (..., F) in the user's units, which broadcast."""
        if not self.free:
            f = location(self.fit, Table(self.fit.model, list(self.setting[:, None])))[0]
            return self.mu(f[draws] + np.zeros(x.shape[:-1]))
        f = self.polynomial  # Each draw is asked about many points, so those go innermost.
        weights = f.coefficients[draws] * terms_of(f.n_covariates, f.order).multiplicity
        columns = monomials(np.moveaxis(self.point(x), -1, 0), f.order)
        return self.mu(np.einsum("p...,p...->...", np.moveaxis(weights, -1, 0).copy(), columns))

    def table(self, x: np.ndarray) -> Table:
        """Values (..., F) of the free covariates, with the other inputs, as flat rows."""
        count = int(np.prod(x.shape[:-1]))
        columns = [np.broadcast_to(value, count) for value in self.setting]
        for place, index in enumerate(self.free):
            columns[index] = x[..., place].ravel()
        return Table(self.fit.model, columns)

    @functools.cached_property
    def beyond(self) -> str:
        """In words, what the fixed values lie outside of, wherever the free covariates stand."""
        point = self.table(self.fit.neighborhood[self.free, 0])
        if words := within_ranges(self.fit, point)[1]:
            return arguments.listing(words)
        if len(self.free) == len(self.fit.model.covariates):
            return ""
        limits = support_of(self.fit).limits
        return arguments.listing(each.words for each in limits if self._shuts_out(each))

    def _shuts_out(self, limit: Limit) -> bool:
        """Whether the fixed values break a limit even where the free covariates suit it best."""
        u, tied = self.box.mean(axis=0, keepdims=True), set(limit.covariates)
        if tied & set(self.free):
            if tied <= set(self.free) or limit.plane or not limit.quadratic:
                return False

            def measure(_: np.ndarray, u: np.ndarray) -> np.ndarray:
                return limit.at(self.table(self.values(u))).reshape(u.shape[:-1])

            box = self.box + np.outer([-1, 1], np.ptp(self.box, axis=0) == 0)
            (gradient,), (hessian,) = DrawFunctions(measure, box, nudge=0.5).derivatives(
                np.zeros(1), u
            )
            u = u - np.linalg.lstsq(hessian, gradient, rcond=1e-12)[0]
        return not limit.holds(self.table(self.values(u)))[0]

    def in_scope(self, x: np.ndarray) -> np.ndarray:
        """Whether values of the free covariates (..., F), with the fixed ones, are in scope."""
        with np.errstate(all="ignore"):  # A draw's stationary point may be anywhere, or NaN.
            return scope_of(self.fit, self.table(x))[0].reshape(x.shape[:-1])

    @property
    def levels(self) -> dict[str, str]:
        """The level at which it holds each categorical, and its group."""
        model = self.fit.model
        codes = {name: int(self.setting[model.inputs.index(name)]) for name in model.labeled}
        return {
            name: "typical" if code == TYPICAL else model.labeled[name].known[code]
            for name, code in codes.items()
        }


def as_steps(covariates: Iterable[Covariate], x: np.ndarray) -> np.ndarray:
    """Values (..., F) in the user's units, as steps from the baseline."""
    return _last([c.offset(x[..., i]) / c.delta_x for i, c in enumerate(covariates)])


def from_steps(covariates: Iterable[Covariate], u: np.ndarray) -> np.ndarray:
    """The inverse of ``as_steps``."""
    with np.errstate(over="ignore"):
        return _last([c.value(u[..., i] * c.delta_x) for i, c in enumerate(covariates)])


def _last(columns: list[np.ndarray]) -> np.ndarray:
    """Along a last axis that is first in memory, which leaves NumPy the long ones to loop over."""
    return np.moveaxis(np.array(columns), 0, -1)


def from_steps_within(
    covariates: Iterable[Covariate], u: np.ndarray, box: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """The same within a box, whose edges give exactly its ``ends`` in the user's units."""
    x = from_steps(covariates, u).clip(*ends)
    np.copyto(x, ends[0], where=u <= box[0])
    np.copyto(x, ends[1], where=u >= box[1])
    return x


def read_bounds(
    covariates: Mapping[str, Covariate],
    bounds: Any,
    default: np.ndarray,
    within_default: bool = False,
) -> np.ndarray:
    """The low and the high ends, (2, F), in the user's units."""
    if not isinstance(bounds, Mapping | None):
        raise TypeError(f"`bounds` must map covariates to (low, high), not {bounds!r}.")
    ends = default.copy()
    for name, given in (bounds or {}).items():
        at = arguments.place("bounds", name, list(covariates))
        if np.shape(given) == (2,):  # None keeps that end.
            given = [
                own if end is None else end for end, own in zip(given, ends[:, at], strict=True)
            ]
            given = np.clip(np.array(given, float), *ends[:, at]) if within_default else given
        ends[:, at] = arguments.interval(f"bounds[{name!r}]", given)
        covariates[name].require_domain(f"`bounds[{name!r}]`", *ends[:, at])
    return ends


def read_landscape(
    idata: Result, fixed: Mapping[str, Any] | None, least_order: int = 1
) -> Landscape:
    """The landscape for the arguments of a public function, whose caller it warns."""
    landscape = landscape_of(read_result(idata), fixed)
    if (order := landscape.fit.model.order) < least_order:
        lacks, advice = "slope", ""
        if order == 1:
            lacks = "curvature"
            advice = " At order 1, `ascent_path` and `best_setting` tell where to go."
        raise ValueError(
            f"A polynomial of order {order} has no {lacks}, so this needs order {least_order} or "
            f"more.{advice}"
        )
    if not landscape.free:
        raise ValueError("`fixed` holds every covariate; leave one free, or use `predict`.")
    warn_of_fixed(landscape, stacklevel=4)
    return landscape


def landscape_of(fit: Fit, fixed: Mapping[str, Any] | None) -> Landscape:
    setting = read_setting(fit.model, "fixed", fit.with_levels(fixed))
    free = [index for index, name in enumerate(fit.model.covariates) if name not in (fixed or {})]
    return Landscape(fit, setting, free)


def warn_of_fixed(landscape: Landscape, stacklevel: int) -> None:
    if landscape.beyond:
        message = (
            f"`fixed` lies outside the neighborhood of {landscape.beyond}. The model claims "
            "nothing there, and its intervals are too narrow."
        )
        warnings.warn(ExtrapolationWarning(message), stacklevel=stacklevel)


def read_goal(goal: str) -> float:
    """The sign that makes the goal a maximum."""
    return GOALS[arguments.choice("goal", goal, GOALS)]


def answer(
    fit: Fit,
    drawn: Mapping[str, tuple],
    fixed: Mapping[str, tuple],
    levels: Mapping[str, str] | None = None,
    **labels: Any,
) -> xr.Dataset:
    """A Dataset of variables given as (dims, values). The drawn ones have a flat axis first.

    ``levels`` are those at which the answer holds.
    """
    if levels:
        fixed = {**fixed, "level": (("categorical",), np.array(list(levels.values()), object))}
        labels["categorical"] = tuple(levels)
    variables = {
        name: ((*SAMPLE_DIMS, *dims), values.reshape(*fit.sample_shape, *values.shape[1:]))
        for name, (dims, values) in drawn.items()
    }
    coords = fit.samples | {dim: as_index(values) for dim, values in labels.items()}
    return xr.Dataset(variables | dict(fixed), coords)
