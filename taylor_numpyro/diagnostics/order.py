"""Whether terms of a higher order, or the means of replicated runs, explain the residuals."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from ..polynomial.design import monomials
from ..polynomial.terms import count_terms, terms_of
from .residuals import ALIASED, Residuals, orthonormal, outside, robust_fit

# Chances of a false alarm. An odd function hides from the next order, so the one after is tried.
NEXT_ALARM, _SECOND_ALARM, _REPLICATE_ALARM = 0.025, 0.004, 0.006
MAX_NEW_TERMS = 2000  # past this, only the pure powers are tried
MIN_SPARE = 2
_MAX_WORK = 5e9  # rows × terms², for the orders after the next
_MAX_CLIMB = 12
_NAMED = 3

Whitening = Callable[[np.ndarray], np.ndarray]
"""A linear map along the last axis that makes the noise even and independent."""


class Data(NamedTuple):
    """Rows, and the model to test on them."""

    dx: np.ndarray  # (M, n)
    y: np.ndarray
    order: int
    levels: np.ndarray  # (E, n), the columns of any categoricals


class Gap(NamedTuple):
    """The test of one order's terms."""

    order: int
    p: float  # allowing for the number of terms tried
    found: bool
    terms: list[tuple[int, ...]]  # those that explain most, the best first
    share: float  # of the residuals' variance, that all the terms or else these explain
    n_seen: int  # how many of the order's terms were tried and are not aliased
    n_terms: int


class Climb(NamedTuple):
    """The order raised until nothing is missing, or until it can rise no further."""

    gap: Gap | None  # the first that was found, else the next order's; None if it has no test
    order: int
    settled: bool  # whether `order` is known to be enough
    start: Residuals  # at the model's own order
    end: Residuals  # at `order`


class LackOfFit(NamedTuple):
    """The scatter of the means of replicated runs, against that within them."""

    p: float
    ratio: float  # of the sds

    @property
    def found(self) -> bool:
        return self.p < _REPLICATE_ALARM


def columns_tried(n_covariates: int, order: int) -> int:
    """How many columns a test of the next order holds at once."""
    n_new = math.comb(n_covariates + order, order + 1)
    return count_terms(n_covariates, order) + (n_new if n_new <= MAX_NEW_TERMS else n_covariates)


def model_basis(
    u: np.ndarray, order: int, levels: np.ndarray, whiten: Whitening = np.asarray
) -> np.ndarray:
    """An orthonormal basis, (K, n), for all terms in standardized covariates, and some levels'."""
    columns, basis = whiten(monomials(u, order)), np.empty((0, u.shape[1]))
    for block in terms_of(len(u), order).blocks:
        basis = np.vstack([basis, orthonormal(outside(basis, columns[block]))])
    if len(levels):
        basis = np.vstack([basis, orthonormal(outside(basis, whiten(levels)))])
    return basis


def climb(data: Data, whiten: Whitening, rounding: float, caution: float = 1) -> Climb:
    """Test an order, for standardized covariates.

    ``rounding`` is the size of no noise, and ``caution`` divides the chances of a false alarm.
    """
    u, y, order = data.dx, whiten(data.y), data.order
    start = fit = robust_fit(model_basis(u, order, data.levels, whiten), y)
    first, reached = None, order
    while fit.scale > rounding and reached < order + _MAX_CLIMB:
        if first and not _affordable(u, reached + 1):
            break
        gap, basis = _test(fit, u, reached + 1, whiten, NEXT_ALARM / caution)
        if gap and not gap.found and gap.n_seen and _affordable(u, reached + 2):
            second, further = _test(
                fit._replace(basis=basis), u, reached + 2, whiten, _SECOND_ALARM / caution
            )
            if second and second.found:
                gap, basis = second, further
        first = first or gap
        if not (gap and gap.found):
            return Climb(first, reached, gap is not None, start, fit)
        fit, reached = robust_fit(basis, y), gap.order
    return Climb(first, reached, fit.scale <= rounding, start, fit)


def _affordable(u: np.ndarray, order: int) -> bool:
    return u.shape[1] * count_terms(len(u), order) ** 2 <= _MAX_WORK


def _test(
    fit: Residuals, u: np.ndarray, order: int, whiten: Whitening, alarm: float
) -> tuple[Gap | None, np.ndarray]:
    """F tests of an order's terms, singly and together; also the basis with them added."""
    if fit.spare <= MIN_SPARE:
        return None, fit.basis
    n_terms = math.comb(len(u) + order - 1, order)
    if n_terms <= MAX_NEW_TERMS:
        table = terms_of(len(u), order)
        terms, columns = table.indices[table.blocks[-1]], monomials(u, order)[table.blocks[-1]]
    else:
        terms, columns = [(i,) * order for i in range(len(u))], u**order
    rest = outside(fit.basis, whiten(columns))
    seen = np.flatnonzero(np.linalg.norm(rest, axis=1) > ALIASED)
    if not len(seen):
        return Gap(order, 1.0, False, [], 0.0, 0, n_terms), fit.basis
    rest, scores = rest[seen], outside(fit.basis, fit.clipped[None])[0]

    picks, p, share = _best_terms(rest, scores, fit.spare)
    added = orthonormal(rest)
    if len(added) > fit.spare - MIN_SPARE:
        added = orthonormal(rest[picks])
    elif len(added) > 1:  # The two tests mostly agree, so their shares add up to more than 1.
        share = _share(np.sum((added @ scores) ** 2), scores)
        p = min(p / 0.7, _f_test(share, len(added), fit.spare) / 0.5, 1)
    named = [terms[at] for at in seen[picks]]
    gap = Gap(order, p, p < alarm, named, share, len(seen), n_terms)
    return gap, np.vstack([fit.basis, added])


def _best_terms(rest: np.ndarray, scores: np.ndarray, spare: int) -> tuple[list[int], float, float]:
    """Forward selection: the columns, the first one's p, and the share that they explain."""
    picks: list[int] = []
    chances, chosen, left = [], rest[:0], scores
    sizes = np.einsum("tn,tn->t", rest, rest)
    for step in range(min(_NAMED, spare - MIN_SPARE)):
        free = sizes - np.sum((rest @ chosen.T) ** 2, axis=1)
        gains = (rest @ left) ** 2 / np.maximum(free, ALIASED * sizes)
        best = int(np.argmax(gains >= gains.max() * (1 - 1e-9)))  # the first of aliased terms
        chances.append(len(rest) * _f_test(_share(gains[best], left), 1, spare - step))
        if picks and (chances[-1] > NEXT_ALARM or left @ left < ALIASED**2):
            break
        picks.append(best)
        chosen = orthonormal(rest[picks])
        left = scores - (chosen @ scores) @ chosen
    return picks, min(chances[0], 1), 1 - _share(left @ left, scores)


def _share(explained: float, scores: np.ndarray) -> float:
    return float(min(explained / max(scores @ scores, 1e-300), 1))


def _f_test(share: float, n_added: float, spare: float) -> float:
    """The chance that this many random directions explain so large a share."""
    ratio = share / max(1 - share, 1e-300) * (spare - n_added) / n_added
    return float(fdtrc(n_added, spare - n_added, ratio))


def lack_of_fit(fit: Residuals, cells: np.ndarray) -> LackOfFit | None:
    """The classical test, where rows with one number in ``cells`` are replicates."""
    counts = np.bincount(cells)
    n_between, n_within = len(counts) - len(fit.basis), len(cells) - len(counts)
    if n_between < 1 or n_within < MIN_SPARE:
        return None
    scores = outside(fit.basis, fit.clipped[None])[0]
    share = _share(np.sum(np.bincount(cells, scores) ** 2 / counts), scores)
    if share > 1 - 1e-12:  # Copies of a row are not replicates.
        return None
    ratio = np.sqrt(share / (1 - share) * n_within / n_between)
    return LackOfFit(_f_test(share, n_between, fit.spare), ratio)
