"""All the tests of the residuals, each made after mending what the others found.

A missing term looks like correlated, uneven and heavy-tailed noise, so the noise is judged at an
order that misses nothing. Uneven or correlated noise looks like a missing term, so where it is
found, the order is tested again with the noise whitened.
"""

from typing import NamedTuple

import numpy as np

from . import dependence, noise
from .lack_of_fit import LackOfFit, lack_of_fit
from .order import Climb, Data, climb, scaled

# Higher terms soak up a drift, so its correlation comes out low and they look more needed.
_CAUTION = 20
_MAX_LEVELS = 30  # whose noise is tried
_LONE_LEVERAGE, _WILD = 0.9, 4
_NO_TRACE = 0.1  # a p; real curvature has its largest residual too, but shows without it
ROUNDING = 1e3 * np.finfo(float).eps


class Findings(NamedTuple):
    """None, or no entries, where a test cannot be made."""

    climb: Climb
    lack_of_fit: LackOfFit  # at the order that the climb reached
    noiseless: bool
    scatter: noise.ScatterTrend | None  # along the covariates, the fitted value, then any levels
    tails: noise.Tails | None
    dependence: list[dependence.Dependence]
    cleaned: np.ndarray  # y with its outliers pulled in, for a plain model

    @property
    def order_too_low(self) -> bool:
        return any(test and test.found for test in (self.climb.gap, self.lack_of_fit))


def examine(data: Data, heaviest: float, groups: np.ndarray | None = None) -> Findings:
    """Examine some rows. ``heaviest`` is the family's greatest 1/ν."""
    y = data.y
    ascending = np.sort(y)
    gaps = np.diff(ascending)
    grain = (
        gaps[gaps > 0].min() if not data.stated and 0 < np.count_nonzero(gaps) < len(gaps) else 0.0
    )
    prepared, rounding = _prepared(data, ascending)

    plain = climb(prepared, np.asarray, rounding)
    fit, u = plain.end, prepared.dx
    cleaned = y - fit.raw + fit.clipped
    if fit.spare > 0 and fit.scale <= rounding:
        return Findings(plain, LackOfFit(obstacle="copies"), True, None, None, [], cleaned)
    if fit.spare < noise.MIN_SPARE:
        return Findings(plain, lack_of_fit(fit, data), False, None, None, [], cleaned)

    fitted = data.stated.fitted if data.stated else prepared.y - fit.raw
    fitted = fitted * (len(u) > 1 and data.order > 0)  # else no new variable
    shifts = data.levels[:_MAX_LEVELS]
    variables = np.vstack([u, fitted, shifts * np.isin(shifts, (0, 1)).all(axis=1, keepdims=True)])
    discrete = data.stated is not None and data.stated.discrete
    scatter = None if discrete else noise.scatter(noise.sizes(fit, grain), variables)
    final, scale = plain, np.ones(len(y))
    if scatter and scatter.found:
        scale = scatter.scale
        final = climb(prepared, lambda values: values / scale, 0)
    replicates = lack_of_fit(final.end, data, scale)

    sorted_by_y = np.all(y == ascending) or np.all(y == ascending[::-1])
    links = dependence.dependence(final.end, u, not sorted_by_y, groups)
    sizes = noise.sizes(final.end, grain / scale)
    if links and (link := links[0]).found:
        final = climb(prepared, lambda values: link.whiten(values / scale), 0, _CAUTION)
        if link.source == "group":  # Replicates may share a group, and so its effect.
            replicates = LackOfFit(obstacle=replicates.obstacle or "grouped")
        sizes = noise.sizes(final.end, grain / scale).times(scale)
        if not discrete and (scatter := noise.scatter(sizes, variables)) is not None:
            sizes = sizes.times(1 / scatter.scale)
    tails = None if discrete else noise.tails(sizes, heaviest)
    return Findings(final, replicates, False, scatter, tails, links, cleaned)


def hints_of_order(data: Data) -> bool:
    """Whether the first tests of ``examine`` fail the order. It is a quick screen for that."""
    prepared, rounding = _prepared(data, np.sort(data.y))
    plain = climb(prepared, np.asarray, rounding)
    return any(test and test.found for test in (plain.gap, lack_of_fit(plain.end, data)))


def _prepared(data: Data, ascending: np.ndarray) -> tuple[Data, float]:
    """The rows with scaled covariates and a centered response, and the size of no noise."""
    count = len(ascending)
    rounding = ROUNDING * np.abs(ascending[[count // 10, -1 - count // 10]]).max()
    prepared = data._replace(dx=scaled(data.dx, data.terms), y=data.y - ascending[count // 2])
    return prepared, data.stated.rounding if data.stated else rounding


def lone_cause(data: Data, found: Climb) -> tuple[int, bool] | None:
    """The one row without which no term would be missing, as after a typing error.

    Also whether it is its covariates that lie far from the others', and not its response.
    """

    def p_without(row: int) -> float:
        dx, y, levels = (np.delete(each, row, axis=-1) for each in (data.dx, data.y, data.levels))
        gap = climb(_prepared(Data(dx, y, data.terms, levels), np.sort(y))[0], np.asarray, 0).gap
        return gap.p if gap and gap.n_seen and not gap.found else 0

    if data.stated:
        return None
    leverage, misses = np.sum(found.end.basis**2, axis=0), np.abs(found.start.raw)
    far, wild = int(leverage.argmax()), int(misses.argmax())
    if leverage[far] >= _LONE_LEVERAGE >= 4 * leverage.mean() and p_without(far):
        return far, True
    if misses[wild] > _WILD * found.start.scale and p_without(wild) > _NO_TRACE:
        return wild, False
    return None
