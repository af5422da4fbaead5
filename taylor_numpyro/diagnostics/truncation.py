"""How wide a window can be before the terms that a polynomial lacks bias its value and slopes.

A window grows until the next two orders show in it. The last one before that is the pilot, which
estimates those orders. The choice is the widest window in which their bias, with the pilot's own
uncertainty counted, is a small part of the standard error.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from ..polynomial.design import monomials
from ..polynomial.terms import terms_of
from .reduction import triangle
from .residuals import orthonormal, robust_fit

EXTRA_ORDERS = 2
SPARE_ROWS = 6
_ALARM = 0.0025
_RISK = 0.03  # the mean square of bias over standard error; low, as the pilot is biased itself
_RIDGE = 1e-7  # on columns of size 1, since those of discrete covariates repeat one another
_ROUNDING = 1e3 * np.finfo(float).eps


class _Window(NamedTuple):
    """Least squares with the extra terms, in offsets that are scaled to the window."""

    number: int
    upper: np.ndarray  # the triangle of the design beside y
    units: np.ndarray  # of the extra terms' columns
    variance: float


class Truncation:
    """The rule for one model, whose windows are closed in the covariates that ``closed`` marks."""

    def __init__(self, order: int, closed: np.ndarray, robust: bool) -> None:
        terms = terms_of(len(closed), order + EXTRA_ORDERS)
        exponents, own = terms.exponents, terms.orders <= order
        involved = exponents[:, closed].sum(axis=1)
        self.kept = np.flatnonzero(own | (involved > 0))  # No window cures the lack of the others.
        self.order, self.n_own, self.robust = order, int(own.sum()), robust
        self.exponents = exponents[self.kept]
        self.targets = np.flatnonzero(own & (terms.orders <= 1) & (involved == terms.orders))
        pure = self.exponents[:, closed].max(axis=1) == terms.orders[self.kept]
        self.powers = np.flatnonzero(pure)
        self.min_rows = len(self.kept) + SPARE_ROWS

    def choose(self, windows: Iterable[tuple[int, np.ndarray, np.ndarray]]) -> int | None:
        """The best of some growing windows, each given as (its number, offsets (M, n), y).

        None if no window has enough distinct rows to judge.
        """
        passed: list[_Window] = []
        for index, dx, y in windows:
            if len(y) >= self.min_rows and (found := self._fit(index, dx, y)):
                window, p = found
                if p < _ALARM:
                    return self._widest_safe(passed) if passed else index
                passed.append(window)
        return self._widest_safe(passed) if passed else None

    def _fit(self, index: int, dx: np.ndarray, y: np.ndarray) -> tuple[_Window, float] | None:
        """A window, and the chance that noise alone makes its extra terms so large."""
        reach = np.abs(dx).max(axis=1)
        reach[reach == 0] = 1
        design = monomials(dx / reach[:, None], self.order + EXTRA_ORDERS)[self.kept]
        centered = y - np.partition(y, len(y) // 2)[len(y) // 2]
        if self.robust:  # Pull outliers in, as the check of the order does.
            fit = robust_fit(orthonormal(design[: self.n_own]), centered)
            centered += fit.clipped - fit.raw
        upper = _ridged(np.vstack([design, centered]))
        seen = np.abs(upper.diagonal()[:-1]) > 10 * _RIDGE * np.sqrt(len(y))
        if not seen[self.powers].all():
            return None
        n_extra, spare = seen[self.n_own :].sum(), len(y) - seen.sum()
        floor = _ROUNDING * np.abs(y).max() + 1e-100
        variance = max(upper[-1, -1] ** 2 / spare, floor**2)
        explained = np.sum(upper[self.n_own : -1, -1] ** 2) / variance
        units = np.prod(reach ** self.exponents[self.n_own :], axis=1)
        return _Window(index, upper, units, variance), fdtrc(n_extra, spare, explained / n_extra)

    def _widest_safe(self, passed: list[_Window]) -> int:
        own, extra, pilot = slice(self.n_own), slice(self.n_own, -1), passed[-1]
        spread = np.linalg.inv(pilot.upper[extra, extra]) / pilot.units[:, None]
        estimate = spread @ pilot.upper[extra, -1] / np.sqrt(pilot.variance)
        for window in reversed(passed):
            errors = np.linalg.inv(window.upper[own, own])[self.targets]
            bias = errors @ window.upper[own, extra] * window.units
            risk = (bias @ estimate) ** 2 + np.sum((bias @ spread) ** 2, axis=1)
            if np.all(risk <= _RISK * np.sum(errors**2, axis=1)):
                break
        return window.number


def _ridged(columns: np.ndarray) -> np.ndarray:
    size, n_rows = columns.shape
    ridge = _RIDGE * np.sqrt(n_rows) * np.eye(size, size - 1)
    both = np.hstack([columns, ridge])
    return triangle(lambda rows: both[:, rows], both.shape[1], size)
