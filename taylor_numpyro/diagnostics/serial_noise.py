"""Whether the noise about an unknown curve is correlated from each row to the next.

This is Durbin and Watson's test, pooled over short runs of rows. Each run has its own polynomial,
and a step wherever the response jumps, so that no curve, spike or outlier passes for correlation.
That leaves the noise's fast wiggles. They are enough: correlated noise has less of the fastest
than of the others, and independent noise has as much.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..polynomial.design import monomials
from ..polynomial.terms import terms_of
from .examination import ROUNDING
from .residuals import standardized
from .truncation import EXTRA_ORDERS, ridged

_RUN, _MIN_RUN, _MAX_RUNS = 28, 20, 24  # rows, rows, and runs that are spread over the series
_DEGREES = (5, 7, 9)  # of a run's polynomial: the first that has caught up with the curve
_STILL_RISING = 6  # an F ratio of the two powers on each side of a degree
_JUMP, _MAX_JUMPS = 4 / 0.6745, 6  # in median differences, which is 4 sds; in a run
_ALARM = 0.005  # the chance of a false alarm, shared among all tests
_SHORT, _HINT = 200, 0.05  # rows, under which that test is weak; the chance of a false hint there
_WITHOUT_STRONGEST = 1.3  # the z that must remain, since one run may hold a sharp feature
_DRIFTS = 0.5  # the correlation of a covariate with its value in the row before
_SORTED = 0.8  # the share of rising, or of falling, responses among replicates


class Correlated(NamedTuple):
    """Where correlation was found."""

    covariate: int
    by_rows: bool  # from row to row of the table, as that covariate drifts; else along its values
    sure: bool = True  # else a short series only hints at it


class _Series(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    others: np.ndarray  # (E, n), further columns that f is linear in
    weights: np.ndarray  # the roots of how many rows each one stands for


def correlated_noise(
    dx: np.ndarray, y: np.ndarray, closed: np.ndarray, levels: np.ndarray, order: int
) -> Correlated | None:
    """Test along each covariate that windows bound, and along the table if such a one drifts.

    Rows that are correlated in the table's order, while the covariates jump about, fall into
    windows at random, and do the slopes no harm.
    """
    drifting = [index for index, x in enumerate(dx) if _drifts(x)]
    sources = [Correlated(index, False) for index in np.flatnonzero(closed).tolist()]
    if len(drifting) == 1 and closed[drifting[0]] and _has_own_order(dx[drifting[0]], y):
        sources.insert(0, Correlated(drifting[0], True))
    hint = None
    for source in sources:
        runs = _runs(source, dx, y, levels, order)
        found = [score for run in runs if (score := _lag_one(run))]
        if not found:
            continue
        scores, variances = np.transpose(found)
        p = len(sources) * ndtr(-scores.sum() / np.sqrt(variances.sum()))
        if p < _ALARM and _holds_without_strongest(scores, variances):
            return source
        if p < _HINT and sum(len(run.y) for run in runs) < _SHORT:
            hint = hint or source._replace(sure=False)
    return hint


def _drifts(x: np.ndarray) -> bool:
    return bool(np.mean(np.diff(x) ** 2) < 2 * (1 - _DRIFTS) * x.var())


def _has_own_order(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the table's order is neither just that of x, nor made by sorting the response."""
    steps, rises = np.sign(np.diff(x)), np.sign(np.diff(y))
    if abs(steps.sum()) == len(steps) or abs(rises.sum()) == np.count_nonzero(rises):
        return False
    among_ties = rises[(steps == 0) & (rises != 0)]
    return len(among_ties) < _MIN_RUN or abs(among_ties.mean()) < 2 * _SORTED - 1


def _runs(
    source: Correlated, dx: np.ndarray, y: np.ndarray, levels: np.ndarray, order: int
) -> list[_Series]:
    """Short runs of the rows. Along a covariate, those that share a value are averaged."""
    x = dx[source.covariate]
    if source.by_rows:
        path, starts = np.arange(len(y)), np.arange(len(y) + 1)
    else:
        path = x.argsort()
        starts = np.flatnonzero(np.diff(x[path], prepend=-np.inf, append=np.inf))
    # Beside a run's own polynomial go the model's other terms, and the others' next two powers.
    terms = terms_of(len(dx), order + EXTRA_ORDERS)
    wanted = (terms.orders <= order) | (terms.exponents.max(axis=1) == terms.orders)
    others = wanted & (terms.exponents[:, source.covariate] < terms.orders)
    n_others, count = others.sum() + len(levels), len(starts) - 1
    n_runs = round(count / (_RUN + 2 * n_others)) or int(count >= _MIN_RUN + n_others)
    ends, runs = np.linspace(0, count, n_runs + 1).astype(int), []
    for run in np.linspace(0, n_runs - 1, min(n_runs, _MAX_RUNS)).astype(int):
        cuts = starts[ends[run] : ends[run + 1] + 1]
        rows, sizes = path[cuts[0] : cuts[-1]], np.diff(cuts)
        u = standardized(dx[:, rows])
        linear = monomials(u, terms.order)[others], standardized(levels[:, rows])
        columns = np.vstack([u[source.covariate], y[rows], *linear])
        means = np.add.reduceat(columns, cuts[:-1] - cuts[0], axis=1) / sizes
        runs.append(_Series(means[0], means[1], means[2:], np.sqrt(sizes)))
    return runs


def _lag_one(run: _Series) -> tuple[float, float] | None:
    """A run's lag-1 score and its variance, or None if no polynomial reaches its noise."""
    y = (run.y - np.median(run.y)) * run.weights
    powers = monomials(run.x[None] / (np.abs(run.x).max() or 1), _DEGREES[-1] + 2)
    fixed = np.vstack([powers[0], run.others])
    for _ in range(_MAX_JUMPS + 1):
        columns = np.vstack([fixed, powers[1:]]) * run.weights
        seen = ridged(np.vstack([columns, y]))[1]
        basis = np.linalg.qr(columns[seen].T)[0].T
        sizes = np.cumsum(seen)[len(fixed) - 1 :]  # of the basis, up to each degree
        residuals = _residuals(basis[: sizes[_DEGREES[0]]], y) / run.weights
        differences = np.abs(np.diff(residuals))
        if differences.max() <= _JUMP * np.median(differences):
            break
        fixed = np.vstack([fixed, np.arange(len(y)) > differences.argmax()])
    else:
        return None
    for degree in _DEGREES:
        low, size, high = sizes[[degree - 2, degree, degree + 2]]
        spare, left = len(y) - high, np.sum(_residuals(basis[:high], y) ** 2)
        if spare < _MIN_RUN / 4 or left <= spare * (ROUNDING * np.abs(run.y).max()) ** 2:
            return None
        if np.sum((basis[low:high] @ y) ** 2) <= _STILL_RISING * (high - low) * left / spare:
            return _durbin_watson(basis[:size], y)
    return None


def _residuals(basis: np.ndarray, y: np.ndarray) -> np.ndarray:
    return y - (basis @ y) @ basis


def _durbin_watson(basis: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The residuals' lag-1 correlation less its exact mean under independence, and its variance.

    Both are weighted by the degrees of freedom, so that those of several runs can be added.
    """
    residuals, spare = _residuals(basis, y), len(y) - len(basis)
    neighbors = np.zeros_like(basis)  # the basis times the matrix of the lag-1 product
    neighbors[:, 1:] += basis[:, :-1] / 2
    neighbors[:, :-1] += basis[:, 1:] / 2
    inner = neighbors @ basis.T
    mean = -np.trace(inner) / spare
    squares = (len(y) - 1) / 2 - 2 * np.sum(neighbors**2) + np.sum(inner**2)
    variance = 2 * (squares / spare - mean**2) / (spare + 2)
    correlation = residuals[1:] @ residuals[:-1] / (residuals @ residuals)
    return spare * (correlation - mean), spare**2 * variance


def _holds_without_strongest(scores: np.ndarray, variances: np.ndarray) -> bool:
    rest = np.arange(len(scores)) != np.argmax(scores / np.sqrt(variances))
    return bool(scores[rest].sum() >= _WITHOUT_STRONGEST * np.sqrt(variances[rest].sum()))
