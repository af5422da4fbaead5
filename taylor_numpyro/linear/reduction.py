"""A normal linear model reduced to a size that does not depend on its rows.

The units make the prior standard: y = Zθ + σ·noise, with θ ~ normal(mean, I) and σ ~
half-normal(1). In the basis of Z's right singular vectors, the coefficients are independent
given σ. Zᵀ Z is never formed, since it squares the condition number.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..polynomial.arrays import namespace
from ..runtime import Array, chunks, map_threads

_BLOCK_VALUES = 2**18  # in one QR
_GRADED = 1e6  # past this condition number, a plain SVD may lose the small singular values
_CANCELLED = 1e-13  # a combination of columns this much smaller than they are is rounding error


class Reduction(NamedTuple):
    """Sufficient statistics. Vectors have shape (P,), and are coordinates in ``basis``.

    Those of several fits are stacked along a first axis, which σ and the answers then have too.
    """

    basis: Array  # (P, P), orthonormal columns
    singular: Array  # exactly 0 where the data see nothing
    projected: Array  # y along each left singular vector
    prior_mean: Array
    rss: Array  # what no coefficient can explain
    n_rows: Array

    def take(self, fits: Any) -> "Reduction":
        """Index the first axis; ``np.newaxis`` makes a stack of one."""
        return Reduction(*(np.asarray(field)[fits] for field in self))

    @property
    def rank(self) -> Array:
        return (self.singular != 0).sum(axis=-1)

    @property
    def surprise(self) -> Array:
        """``projected`` less its expectation under the prior."""
        return self.projected - self.singular * self.prior_mean

    def conditional(self, sigma: Array) -> tuple[Array, Array]:
        """The posterior mean and sd of each coordinate given σ: () or (S,) gives (P,) or (S, P)."""
        xp = namespace(sigma)
        spread, stretch = self._layout(sigma)
        singular, projected, prior_mean = map(stretch, self[1:4])
        variance = spread**2
        weight = 1 / (singular**2 + variance)
        mean = (singular * projected + variance * prior_mean) * weight
        sd = spread * xp.sqrt(weight)
        return (mean.mT, sd.mT) if np.ndim(sigma) > np.ndim(self.rss) else (mean, sd)

    def log_marginal(self, log_sigma: Array) -> Array:
        """The log posterior density of log σ, up to a constant, for shape () or (S,)."""
        xp = namespace(log_sigma)
        variance = xp.exp(2 * log_sigma)
        spread, stretch = self._layout(variance)
        spread = spread + stretch(self.singular) ** 2
        misfit = (xp.log(spread) + stretch(self.surprise) ** 2 / spread).sum(np.ndim(self.rss))
        power = self.singular.shape[-1] + 1 - stretch(self.n_rows)
        return power * log_sigma - 0.5 * (variance + stretch(self.rss) / variance + misfit)

    def _layout(self, values: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Values with an axis for the terms, and a function that gives a field their last axis.

        The terms go before that axis, which leaves NumPy the long one for its inner loops.
        """
        values = namespace(values).asarray(values)
        if values.ndim > np.ndim(self.rss):
            return values[..., None, :], lambda field: namespace(field).asarray(field)[..., None]
        return values[..., None], lambda field: field


def outlier_roots(residuals: np.ndarray, sigma: float, inverse_nu: float) -> np.ndarray:
    """Factors for the rows that make a normal model act like a Student-t one near a fit."""
    return np.sqrt((1 + inverse_nu) / (1 + inverse_nu * (residuals / sigma) ** 2))


def triangle(
    block: Callable[[slice], np.ndarray],
    n_rows: int,
    n_columns: int,
    advance: Callable[[int], object] = lambda rows: None,
) -> np.ndarray:
    """R of a QR, in one pass. ``block(rows)`` gives those rows as a new, transposed array."""
    parts = chunks(n_rows, max(_BLOCK_VALUES // n_columns, 4 * n_columns))
    total = np.zeros((n_columns, n_columns))
    for rows, upper in zip(parts, map_threads(lambda rows: _qr(block(rows)), parts), strict=True):
        total = _qr(np.hstack([total.T, upper.T])) if rows.start else upper
        advance(rows.stop - rows.start)
    return total


def triangle_of(columns: np.ndarray) -> np.ndarray:
    """The same for columns (C, n) that are all at hand."""
    return triangle(lambda rows: columns[:, rows].copy(), *columns.shape[::-1])


def _qr(columns: np.ndarray) -> np.ndarray:
    size = len(columns)
    factored = lapack.dgeqrf(columns.T, lwork=64 * size, overwrite_a=True)[0][:size]
    upper = np.zeros((size, size))
    np.copyto(upper[: len(factored)], factored, where=_upper_part(size)[: len(factored)])
    return upper


@functools.lru_cache(maxsize=16)
def _upper_part(size: int) -> np.ndarray:
    return np.tri(size, dtype=bool).T


def reduce(upper: np.ndarray, prior_mean: np.ndarray, n_rows: Array, min_rss: Array) -> Reduction:
    """Reduce the triangle of the design beside y, or a stack of them."""
    design = upper[..., :-1, :-1]
    left, singular, basis = _svd(design)
    projected = along(upper[..., :-1, -1], left)
    unseen = singular <= _CANCELLED * along(np.linalg.norm(design, axis=-2), np.abs(basis))
    rss = upper[..., -1, -1] ** 2 + np.vecdot(projected * unseen, projected)
    singular[unseen] = projected[unseen] = 0
    scalars = np.maximum(rss, min_rss), np.int64(n_rows)
    return Reduction(basis, singular, projected, along(prior_mean, basis), *scalars)


def along(vector: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``vector @ matrix``, for stacks of both too."""
    return (vector[..., None, :] @ matrix)[..., 0, :]


def _svd(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    left, singular, right = np.linalg.svd(matrices)
    basis = np.ascontiguousarray(right.mT)
    for at in map(tuple, np.argwhere(singular[..., 0] >= _GRADED * singular[..., -1])):
        # Jacobi's method is slower, but accurate however the columns are scaled.
        found = lapack.dgejsv(matrices[at], joba=0, jobu=1, jobr=0, jobp=0)
        values, left[at], basis[at], work, _, _ = found
        singular[at] = values * (work[0] / work[1])
    return left, singular, basis
