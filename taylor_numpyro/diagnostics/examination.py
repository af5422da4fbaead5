"""All the tests of the residuals, each made after mending what the others found.

A missing term looks like correlated, uneven and heavy-tailed noise, so the noise is judged at an
order that misses nothing. Uneven or correlated noise looks like a missing term, so where it is
found, the order is tested again with the noise whitened.
"""

from typing import NamedTuple

import numpy as np

from . import dependence, noise
from .order import Climb, LackOfFit, climb, lack_of_fit
from .residuals import standardized

# Higher terms soak up a drift, so its correlation comes out low and they look more needed.
_CAUTION = 20
_LONE_LEVERAGE = 0.9
_ROUNDING = 1e3 * np.finfo(float).eps


class Findings(NamedTuple):
    """None, or no entries, where a test cannot be made."""

    climb: Climb
    lack_of_fit: LackOfFit | None  # at the order that the climb reached
    noiseless: bool
    scatter: noise.Scatter | None  # along the covariates, then the fitted value
    tails: noise.Tails | None
    dependence: list[dependence.Dependence]
    cleaned: np.ndarray  # y with its outliers pulled in

    @property
    def order_too_low(self) -> bool:
        return any(test and test.found for test in (self.climb.gap, self.lack_of_fit))


def examine(
    dx: np.ndarray, y: np.ndarray, order: int, heaviest: float, groups: np.ndarray | None = None
) -> Findings:
    """Examine offsets (M, n) and a response. ``heaviest`` is the family's greatest 1/ν."""
    ascending = np.sort(y)
    gaps = np.diff(ascending)
    grain = gaps[gaps > 0].min() if 0 < np.count_nonzero(gaps) < len(gaps) else 0.0
    u, centered, rounding = _prepared(dx, y, ascending)

    plain = climb(u, centered, order, np.asarray, rounding)
    fit, cells = plain.end, _cells(dx)
    cleaned = y - fit.raw + fit.clipped
    if fit.spare > 0 and fit.scale <= rounding:
        return Findings(plain, None, True, None, None, [], cleaned)
    if fit.spare < noise.MIN_SPARE:
        return Findings(plain, lack_of_fit(fit, cells), False, None, None, [], cleaned)

    variables = np.vstack([u, centered - fit.raw]) if len(u) > 1 and order else u
    scatter = noise.scatter(noise.sizes(fit, grain), variables)
    final, scale = plain, np.ones(len(y))
    if scatter and scatter.found:
        scale = scatter.scale
        final = climb(u, centered, order, lambda values: values / scale, 0)
    replicates = lack_of_fit(final.end, cells)

    sorted_by_y = np.all(y == ascending) or np.all(y == ascending[::-1])
    links = dependence.dependence(final.end, u, not sorted_by_y, groups)
    sizes = noise.sizes(final.end, grain / scale)
    if links and (link := links[0]).found:
        final = climb(u, centered, order, lambda values: link.whiten(values / scale), 0, _CAUTION)
        if link.source == "group":  # Replicates may share a group, and so its effect.
            replicates = None
        sizes = noise.sizes(final.end, grain / scale).times(scale)
        if (scatter := noise.scatter(sizes, variables)) is not None:
            sizes = sizes.times(1 / scatter.scale)
    return Findings(final, replicates, False, scatter, noise.tails(sizes, heaviest), links, cleaned)


def hints_of_order(dx: np.ndarray, y: np.ndarray, order: int) -> bool:
    """Whether the first tests of ``examine`` fail the order. It is a quick screen for that."""
    u, centered, rounding = _prepared(dx, y, np.sort(y))
    plain = climb(u, centered, order, np.asarray, rounding)
    return any(test and test.found for test in (plain.gap, lack_of_fit(plain.end, _cells(dx))))


def _prepared(
    dx: np.ndarray, y: np.ndarray, ascending: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The standardized covariates, the centered response, and the size of no noise."""
    rounding = _ROUNDING * np.abs(ascending[[len(y) // 10, -1 - len(y) // 10]]).max()
    return standardized(dx), y - ascending[len(y) // 2], rounding


def lone_cause(dx: np.ndarray, y: np.ndarray, order: int, found: Climb) -> int | None:
    """The one far row without which no term would be missing, as after a typing error."""
    leverage = np.sum(found.end.basis**2, axis=0)
    row = int(leverage.argmax())
    if leverage[row] < _LONE_LEVERAGE or leverage.mean() > _LONE_LEVERAGE / 4:
        return None
    others, y = np.delete(dx, row, axis=1), np.delete(y, row)
    gap = climb(standardized(others), y - np.median(y), order, np.asarray, 0).gap
    return row if gap and gap.n_seen and not gap.found else None


def _cells(dx: np.ndarray) -> np.ndarray:
    """A number for each row, which rows with equal covariates share."""
    cells = np.zeros(dx.shape[1], int)
    for values in dx:
        levels, codes = np.unique(values, return_inverse=True)
        distinct, cells = np.unique(cells * len(levels) + codes, return_inverse=True)
        if len(distinct) == len(cells):
            break
    return cells
