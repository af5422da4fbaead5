"""How much a normal model's posterior owes to its prior."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from ..model.table import Table
from .reduction import Reduction, along

_FACTORS = (10, 100)  # A bound that is far too tight still holds a term when 10 times as wide.
_MOVED = 1.28  # posterior sds: out of the central 80% interval, which is the widest that is drawn
_ALARM = 0.04  # the most that chance moves a fit whose truth is from the prior, if rows span a step
_SHORT = 0.5  # of a step


def moved_by_wider_bounds(stack: Reduction, tables: Sequence[Table]) -> np.ndarray:
    """How many posterior sds wider bounds move f and its slopes by, or 0 if that does not matter.

    Where a prior does real work, noise alone moves a fit once the bounds give way. If the rows span
    the step that the bounds were stated for, a move therefore counts only beyond that noise. Rows
    that span much less rest on bounds that nobody stated at their scale, so any move counts.

    The fits are normal given σ, which is taken from least squares. The answer has the shape
    (fit, term), for the terms of order 0 and 1.
    """
    count = np.count_nonzero(tables[0].model.terms.orders <= 1)
    rotation, singular = stack.basis[:, :count].mT, stack.singular
    variance = (stack.rss / np.maximum(stack.n_rows - stack.rank - 2, 1))[:, None]
    spread = singular**2 + variance
    sd = np.sqrt(along(variance / spread, rotation**2))
    moves = np.zeros(sd.shape)
    for factor in _FACTORS:
        gain = singular / (singular**2 + variance / factor**2) - singular / spread
        shift = np.abs(along(gain * stack.surprise, rotation))
        by_chance = -ndtri(_ALARM / (2 * count)) * np.sqrt(along(gain**2 * spread, rotation**2))
        counts = shift > _MOVED * sd
        for fit in np.flatnonzero(counts.any(axis=1)):
            if not _spans_little(tables[fit]):
                counts[fit] &= shift[fit] > by_chance[fit]
        moves[counts] = np.maximum(moves[counts], shift[counts] / sd[counts])
    return moves


def _spans_little(table: Table) -> bool:
    """Whether a covariate stays well within a step of the baseline, and the prior ignores that."""
    model = table.model
    reach = np.abs(table.dx()).max(axis=1) / model.steps
    allowed = [model.prior.any_step and each.neighborhood for each in model.covariates.values()]
    return any(0 < share < _SHORT and not ok for share, ok in zip(reach, allowed, strict=True))


def moments(reduction: Reduction, sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means and sds of the coefficients and then σ, given equally likely values of σ."""
    mean, sd = reduction.conditional(sigma)
    means = np.column_stack([mean @ reduction.basis.T, sigma])
    within = np.append(np.mean(sd**2, axis=0) @ reduction.basis.T**2, 0)
    return means.mean(axis=0), np.sqrt(within + means.var(axis=0))


def widened(reduction: Reduction, factor: float) -> Reduction:
    """The same data, measured from the prior's middle, under bounds this many times wider."""
    return reduction._replace(
        projected=reduction.surprise / factor,
        prior_mean=np.zeros_like(reduction.prior_mean),
        rss=reduction.rss / factor**2,
    )
