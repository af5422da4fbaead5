"""Whether a fit can speak of new points: its neighborhood, and leverage within it."""

import functools
from typing import Any

import numpy as np

from ..diagnostics.reduction import reduce, triangle, triangle_of
from ..diagnostics.working import Working
from ..model.arguments import listing
from ..model.covariate import within
from ..model.density import Point
from ..model.parameters import priors_of
from ..model.printing import span
from ..model.table import Table
from ..results.arrays import Fit
from ..runtime import chunks, map_threads
from .units import standard_arrays

_LINEAR_ROOM = 0.1  # of a linear column's range, whose ends the rows reach only by chance


def scope_of(fit: Fit, table: Table) -> tuple[np.ndarray, str]:
    """Whether each row is in the neighborhood, and in words the covariates that some leave."""
    in_scope, beyond = np.ones(len(table), bool), []
    ranges = dict(zip(fit.model.covariates, fit.neighborhood, strict=True)) | fit.linear_ranges
    for name, (low, high) in ranges.items():
        room = _LINEAR_ROOM * (high - low) * (name in fit.model.linear)
        inside = within(table.column(fit.model.inputs.index(name)), low - room, high + room)
        in_scope &= inside
        if not inside.all():
            beyond.append(f"{name!r} ({span(low, high) if low < high else f'only {low:g}'})")
    return in_scope, listing(beyond)


def relative_leverage(fit: Fit, points: Table) -> np.ndarray:
    """Each point's hat value over the largest among the fitted rows.

    The prior enters as a ridge at the median σ, so this is finite whatever the design's rank.
    """
    kept = _kept_for(fit.model, fit.digest, fit.flat[-1, 0])
    if not kept:
        kept.append(_scaled_whitening(fit))
    return _hat_values(kept[0], points)


@functools.lru_cache(maxsize=4)
def _kept_for(*identity: Any) -> list[np.ndarray]:
    """A place for one fit's whitening, so that later predictions skip the fitted rows."""
    return []


def _scaled_whitening(fit: Fit) -> np.ndarray:
    whitening = whitening_of(fit)
    return whitening / np.sqrt(_hat_values(whitening, fit.table).max())


def whitening_of(fit: Fit) -> np.ndarray:
    """W such that WᵀW is the standard coefficients' covariance, under the typical normal noise."""
    model, fitted, n_terms = fit.model, fit.table, fit.model.n_coefficients
    if model.plain:
        sigma = np.median(fit.noise["sigma"])
        upper = triangle(lambda rows: fitted.standard_columns(rows, sigma), len(fitted), n_terms)
    else:
        working = typical_working(fitted, fit.flat.mean(axis=1))
        upper = triangle_of(working.whiten(working.arrays.columns))
    reduction = reduce(np.pad(upper, (0, 1)), np.zeros(n_terms), len(fitted), 0.0)
    return (reduction.basis * reduction.conditional(np.float64(1))[1]).T


def typical_working(table: Table, values: np.ndarray) -> Working:
    """The working model of some rows, at parameters in the user's units. It needs no response."""
    arrays, family = standard_arrays(table), table.model.family
    point = Point.from_flat(values / priors_of(table.model).scale, arrays, family.parameters)
    return Working(type(family), arrays, np.zeros(len(table)), point)


def _hat_values(whitening: np.ndarray, table: Table) -> np.ndarray:
    def part(rows: slice) -> np.ndarray:
        whitened = whitening @ table.standard_columns(rows)
        return np.einsum("pn,pn->n", whitened, whitened)

    return np.concatenate(list(map_threads(part, chunks(len(table), 2**17 // len(whitening)))))
